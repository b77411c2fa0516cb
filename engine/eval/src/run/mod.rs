//! Runs checked expressions over the lanes of a wave.
//!
//! A node is either located, which gives each lane's place and reads nothing of the value itself, or loaded, which
//! gives a column of its bytes. A lane that fails carries its reason up the tree, and the other lanes go on.

mod batch;
mod collections;
mod load;
mod locate;
pub(crate) mod places;
mod sections;
mod strings;
mod words;

use std::sync::Arc;

use lanescope_symbols::{Frame, Place, Places, Type};
use lanescope_target::{Lane, LaneMask, Space};

pub(crate) use batch::{Batch, Outcome, address_of, unknown_size};

use crate::geometry::Fact;
use crate::node::{Node, Op};
use crate::types::Class;
use crate::value::{Origin, Value, Values};
use crate::{Error, Scope};

/// An expression that is ready to run at the site for which it was checked.
#[derive(Clone)]
pub struct Checked {
    pub(crate) root: Arc<Node>,
    /// The root as a `bool`, or why it is not a condition.
    pub(crate) truth: Result<Arc<Node>, Error>,
    pub(crate) origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub true_lanes: LaneMask,
    /// The lanes in which the condition has no value, and the reason in the lowest of them.
    pub failed: Option<(LaneMask, String)>,
}

impl Checked {
    /// Objects are located but not read, so their values are those at the time when they are looked into.
    pub fn run(&self, scope: &Scope) -> Values {
        values(&self.root, scope, self.origin)
    }

    pub fn test(&self, scope: &Scope) -> Verdict {
        let truth = match &self.truth {
            Ok(truth) => truth,
            Err(error) => {
                return Verdict { true_lanes: LaneMask::NONE, failed: Some((scope.lanes, error.to_string())) };
            }
        };
        if let Some(true_lanes) = Run::new(scope).decide_quickly(truth) {
            return Verdict { true_lanes, failed: None };
        }
        let (column, true_lanes) = Run::new(scope).decide(truth);
        let failed = scope.lanes - column.valid();
        let reason = failed.lowest().and_then(|lane| column.get(lane).err());
        Verdict { true_lanes, failed: reason.map(|reason| (failed, reason.to_string())) }
    }

    /// Refuses an expression that is neither true nor false, such as a struct.
    pub fn condition(self) -> Result<Self, Error> {
        self.truth.clone().map(|_| self)
    }
}

impl std::fmt::Debug for Checked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Checked").field(&self.root.ty).finish()
    }
}

#[derive(Clone, Copy)]
struct Run<'a> {
    batch: Batch<'a>,
    frame: &'a Frame,
}

impl<'a> Run<'a> {
    fn new(scope: &Scope<'a>) -> Self {
        Self { batch: Batch { state: scope.state, wave: scope.wave, lanes: scope.lanes }, frame: scope.frame }
    }

    fn only(self, lanes: LaneMask) -> Self {
        Self { batch: self.batch.only(lanes), ..self }
    }

    /// Each lane's own type and place.
    fn resolve(self, node: &Node) -> (impl Fn(Lane) -> Outcome<Type>, Places) {
        let (ty, places) = match (&node.op, node.class()) {
            // The address of a variable keeps the variable's space.
            (Op::AddressOf(_) | Op::Advance { .. } | Op::Convert(_), Class::Pointer(pointer)) => {
                let (space, column) = self.pointer(node);
                let ty = if space == pointer.space { node.ty.clone() } else { pointer.target.pointer(space) };
                (Some(ty), self.batch.places(|lane| Ok(Place::Bytes(column.get(lane)?.into()))))
            }
            (Op::BitField(bytes, _), _) => (None, self.locate(bytes)),
            _ => (None, self.locate(node)),
        };
        let types = self.types(node);
        (move |lane| ty.clone().map_or_else(|| types.get(lane), Ok), places)
    }
}

pub(crate) fn values(node: &Node, scope: &Scope, origin: Origin) -> Values {
    let (ty, places) = Run::new(scope).resolve(node);
    let bits = if let Op::BitField(_, bits) = node.op { Some(bits) } else { None };
    let hex = matches!(node.op, Op::Fact(Fact::ActiveMask));
    let value = |lane| match ty(lane) {
        Ok(ty) => Value::new(ty, places.get(lane), lane).with_bits(bits).with_origin(origin).in_hex(hex),
        Err(why) => Value::new(node.ty.clone(), Place::Unavailable(why), lane),
    };
    Values::new(node.ty.clone(), scope.lanes.iter().map(value))
}

/// The space that a pointer's value is an offset in.
pub(crate) fn space_of(pointer: &Node, scope: &Scope, lane: Lane) -> Space {
    Run::new(scope).only(LaneMask::only(lane)).pointer(pointer).0
}

/// One lane's value, with zeros for a vector's padding.
pub(crate) fn bytes_of(node: &Node, scope: &Scope, lane: Lane, size: usize) -> Outcome<Vec<u8>> {
    let run = Run::new(scope).only(LaneMask::only(lane));
    let column = match node.class() {
        Class::Number(_) | Class::Vector(_) => run.load(node),
        _ => run.batch.read(&run.locate(node), 0, size),
    };
    let mut bytes = column.get(lane)?.to_vec();
    bytes.resize(size, 0);
    Ok(bytes)
}
