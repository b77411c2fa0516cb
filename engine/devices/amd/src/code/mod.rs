//! The code that is loaded on the GPUs.

mod function;
pub mod instruction;
mod object;
pub mod saves;
mod uri;

use std::collections::BTreeMap;

use lanescope_target::{Event, ModuleId, Pc};

pub use self::function::Function;
pub use self::object::CodeObject;
use crate::api::{Answer, Handle, Process, query};

/// HIP copies and fills memory with kernels of its own.
pub fn is_runtimes(kernel: &str) -> bool {
    kernel.starts_with("__amd_rocclr_")
}

/// One that cannot be read is kept as `None`, so that the user is told once.
#[derive(Default)]
pub struct Code(BTreeMap<Handle, Option<CodeObject>>);

impl Code {
    /// Brings the list up to date, and returns the changes.
    pub fn refresh(&mut self, process: &Process) -> Answer<Vec<Event>> {
        let handles = process.code_objects()?;
        let gone = self.0.extract_if(.., |handle, _| handles.binary_search(handle).is_err());
        let unloaded = gone.filter(|(_, object)| object.is_some()).map(|(handle, _)| ModuleId(handle.0));
        let (mut events, mut images): (Vec<_>, _) = (unloaded.map(Event::ModuleUnloaded).collect(), Vec::new());
        for handle in handles {
            if self.0.contains_key(&handle) {
                continue;
            }
            let uri = process.text(handle, query::CODE_URI)?;
            let object = CodeObject::load(process, handle, &uri).inspect_err(|why| {
                events
                    .push(Event::Notice(format!("Cannot read the GPU code at {uri}: {why}. It runs without symbols.")));
            });
            images.extend(object.iter().map(|object| object.image.clone()));
            self.0.insert(handle, object.ok());
        }
        events.extend((!images.is_empty()).then_some(Event::ModulesLoaded(images)));
        Ok(events)
    }

    pub fn objects(&self) -> impl Iterator<Item = &CodeObject> {
        self.0.values().flatten()
    }

    pub fn object_at(&self, pc: Pc) -> Option<&CodeObject> {
        self.objects().find(|object| object.bytes_from(pc).is_some())
    }

    /// The word that a trap at `pc` covers.
    pub fn word_at(&self, pc: Pc) -> Option<&[u8; 4]> {
        self.object_at(pc)?.bytes_from(pc)?.first_chunk()
    }
}
