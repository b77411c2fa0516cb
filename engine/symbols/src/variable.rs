//! Variables, and the rules that say where they are.

use std::path::Path;
use std::sync::Arc;

use lanescope_target::{Inspect, Lane, LaneMask, Unavailable, Wave};

use crate::{Frame, Module, Places, Type};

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

#[derive(Clone, Debug)]
pub struct Location;

impl Variable {
    pub fn locate(&self, _: &Module, _: &dyn Inspect, _: &Wave, _: &Frame, _: LaneMask) -> Places {
        Places::unavailable(Unavailable::OptimizedOut)
    }
    pub fn type_in(&self, _: &Module, _: &dyn Inspect, _: &Wave, _: &Frame, _: Lane) -> Type {
        self.ty.clone()
    }
}
