//! A variable of the program.

use std::path::Path;
use std::sync::Arc;

use lanescope_target::{Inspect, Lane, LaneMask, Pc, Peek, Space, Wave};

use crate::location::{Machine, Op};
use crate::types::{Bound, MAX_CHAIN};
use crate::{Frame, Location, Module, Places, Type, TypeKind};

#[derive(Clone, Debug)]
pub struct Variable {
    /// Qualified for a global.
    pub name: Arc<str>,
    pub ty: Type,
    pub file: Option<Arc<Path>>,
    /// Of the declaration, or 0.
    pub line: u32,
    pub is_parameter: bool,
    /// Made by the compiler, as `this` is.
    pub artificial: bool,
    /// An inner scope has another of this name.
    pub shadowed: bool,
    pub location: Location,
}

impl Variable {
    /// `module` is the one that gave the variable. For a local, `frame` is at the address that was asked about.
    pub fn locate(&self, module: &Module, state: &dyn Inspect, wave: &Wave, frame: &Frame, lanes: LaneMask) -> Places {
        let host = self.host_frame(module, frame);
        Machine::new(module, state, wave.id, host.as_ref().unwrap_or(frame)).locate(&self.location, lanes)
    }

    /// The space that its address at `pc` is an offset in, where its rule tells that with no read. Else `Generic`.
    pub fn space(&self, module: &Module, pc: Pc) -> Space {
        let ops = self.location.at(module.own(pc)).into_iter().flat_map(|rule| rule.parts()).flat_map(|part| &part.ops);
        let named = ops.rev().find_map(|op| match op {
            Op::InSpace(space) => Some(*space),
            Op::FrameBase | Op::Cfa | Op::Interleaved => Some(module.architecture().stack_space()),
            _ => None,
        });
        if self.location.is_shared() { Space::Shared } else { named.unwrap_or_default() }
    }

    /// The same place as [`Variable::locate`] finds, if it can be told with no read.
    #[inline]
    pub fn peek(&self, module: &Module, frame: &Frame) -> Option<Peek<'static>> {
        self.location.peek(module, frame)
    }

    /// The nearest frame of the routine that has the variable, as gfortran leaves the static link unset. Without one,
    /// only a static variable can be found.
    fn host_frame(&self, module: &Module, frame: &Frame) -> Option<Frame> {
        let entry = module.loaded(self.location.host?);
        let mut callers = std::iter::successors(frame.caller_frame(), |(_, frame)| frame.caller_frame());
        let host =
            callers.find(|(module, frame)| module.function_at(frame.lookup_pc).is_some_and(|it| it.entry == entry));
        Some(host.map_or_else(Frame::lost, |(_, frame)| frame.clone()))
    }

    /// The variable's type, with the lengths that its variable-length arrays have in one lane.
    pub fn type_in(&self, module: &Module, state: &dyn Inspect, wave: &Wave, frame: &Frame, lane: Lane) -> Type {
        let host = self.host_frame(module, frame);
        with_lengths(&self.ty, &Machine::new(module, state, wave.id, host.as_ref().unwrap_or(frame)), lane, MAX_CHAIN)
            .unwrap_or_else(|| self.ty.clone())
    }
}

/// `None` if the type has no length to fill in.
fn with_lengths(ty: &Type, machine: &Machine<'_>, lane: Lane, depth: usize) -> Option<Type> {
    let fill = |inner: &Type| with_lengths(inner, machine, lane, depth.checked_sub(1)?);
    let filled = |inner: &Type| fill(inner).unwrap_or_else(|| inner.clone());
    let length = |Bound { quantity, addend }: &Bound| {
        u64::try_from(quantity.value(machine, lane).ok()?.checked_add(*addend)?).ok()
    };
    let kind = match ty.kind() {
        TypeKind::Array { element, count } => match &ty.definition().bound {
            Some(bound) => TypeKind::Array { element: filled(element), count: length(bound) },
            None => TypeKind::Array { element: fill(element)?, count: *count },
        },
        TypeKind::Shaped(shaped) => TypeKind::Shaped(shaped.in_frame(filled(&shaped.element), machine, lane)),
        TypeKind::Pointer { target, space } => TypeKind::Pointer { target: fill(target)?, space: *space },
        TypeKind::Reference { target, space, rvalue } => {
            TypeKind::Reference { target: fill(target)?, space: *space, rvalue: *rvalue }
        }
        TypeKind::Qualified { qualifier, inner } => TypeKind::Qualified { qualifier: *qualifier, inner: fill(inner)? },
        TypeKind::Typedef(inner) => return fill(inner),
        _ => return None,
    };
    Some(Type::derived(kind))
}
