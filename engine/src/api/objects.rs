//! The objects that traced calls have made and not yet released.

use std::collections::HashMap;

use lanescope_target::Pc;

use super::call::RuntimeCall;
use super::table::{Effect, Kind};

const MAX_OBJECTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Queue,
    Program,
    Kernel,
    /// An OpenCL buffer, which has a handle and no address.
    Buffer,
    /// Memory that a pointer reaches.
    Memory,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub kind: ObjectKind,
    pub handle: u64,
    pub size: Option<u64>,
    /// A kernel's name or a program's path, in quotes.
    pub name: Option<String>,
    pub made_by: String,
    pub made_at: Pc,
    pub(crate) context: Option<u64>,
    pub(crate) device: Option<u64>,
    serial: u64,
    references: u64,
}

#[derive(Default)]
pub struct Objects {
    live: HashMap<u64, Object>,
    made: u64,
}

impl Objects {
    /// Oldest first.
    pub fn all(&self) -> Vec<Object> {
        let mut all: Vec<_> = self.live.values().cloned().collect();
        all.sort_by_key(|object| object.serial);
        all
    }

    pub(super) fn apply(&mut self, call: &RuntimeCall) {
        let Some(effect) = call.function.effect.filter(|_| call.failure.is_none()) else { return };
        let named = if effect == Effect::FreesLast { call.arguments.last() } else { call.arguments.first() };
        let handle = named.map_or(0, |argument| argument.word);
        match (effect, call.made, self.live.get_mut(&handle)) {
            (Effect::Retains, _, Some(object)) => object.references += 1,
            (Effect::Releases, _, Some(object)) if object.references > 1 => object.references -= 1,
            (Effect::Releases | Effect::FreesLast, ..) => drop(self.live.remove(&handle)),
            (Effect::Makes(kind), Some(handle), _) => self.add(kind, handle, call),
            _ => {}
        }
    }

    fn add(&mut self, kind: ObjectKind, handle: u64, call: &RuntimeCall) {
        self.made += 1;
        let name = call.arguments.iter().find(|argument| argument.kind == Kind::Text && argument.name != "options");
        let object = Object {
            kind,
            handle,
            size: call.word("size"),
            name: name.map(|argument| argument.text.clone()),
            made_by: call.name().to_owned(),
            made_at: call.return_to,
            context: call.word("context"),
            device: call.word("device"),
            serial: self.made,
            references: 1,
        };
        if self.live.len() < MAX_OBJECTS {
            self.live.insert(handle, object);
        }
    }
}
