//! Fortran's polymorphic variables and strings of deferred length, as what they stand for.

use lanescope_symbols::{Place, Type};
use lanescope_target::Unavailable;

use super::Value;
use crate::Reader;
use crate::types::fortran::{class_parts, deferred_length, type_of_table};
use crate::types::{Class, Field};

impl Value {
    /// The object of a `class(t)` variable, with the type that it has now.
    pub(super) fn class_object(&self, reader: &Reader) -> Option<Self> {
        let [data, table] = class_parts(&self.ty)?.map(|part| self.field(&part, reader));
        let address = table.number(reader).map(|address| address.truncated() as u64);
        let symbol = address.and_then(|address| reader.modules.iter().find_map(|module| module.symbol_at(address)));
        let name = symbol.and_then(|(symbol, _)| type_of_table(&symbol));
        let actual = name.and_then(|name| reader.modules.iter().find_map(|module| module.find_type(&name, None)));
        Some(match (data.class(), actual) {
            (Class::Pointer(pointer), actual) if actual.is_some() || pointer.target.size().is_some() => {
                self.beside(&actual.unwrap_or(pointer.target), data.allocated(reader), reader)
            }
            (Class::Shaped(shaped), Some(actual)) if let Ok(grid) = data.grid(&shaped, reader) => {
                self.beside(&Type::shaped(&actual, grid.layout.dimensions), grid.layout.data, reader)
            }
            _ => data,
        })
    }

    /// `pointer` is the value of `field` in this one.
    pub(super) fn deferred_string(&self, field: &Field, pointer: &Self, reader: &Reader) -> Option<Self> {
        let (character, length) = deferred_length(field)?;
        let length = self.field(&length, reader).number(reader)?.truncated();
        Some(self.beside(&character.array(u64::try_from(length).ok()), pointer.allocated(reader), reader))
    }

    fn allocated(&self, reader: &Reader) -> Place {
        let Class::Pointer(pointer) = self.class() else { return Place::Unavailable(Unavailable::OptimizedOut) };
        self.target(&pointer, reader).map_or_else(Place::Unavailable, |address| unless_null(Place::Memory(address)))
    }

    /// A variable as a Fortran frame lists it.
    pub(crate) fn in_fortran(&self) -> Self {
        Self { place: unless_null(self.place.clone()), ..self.clone() }
    }
}

/// Debug info does not tell an allocatable from a pointer or an optional argument.
fn unless_null(place: Place) -> Place {
    match place {
        Place::Memory(address) if address.offset == 0 => {
            Place::Unavailable(Unavailable::other("not allocated, associated or present"))
        }
        place => place,
    }
}
