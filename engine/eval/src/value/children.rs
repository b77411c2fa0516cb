//! What a value expands to.

use std::ops::Range;

use lanescope_symbols::Place;
use lanescope_target::Unavailable;

use super::Value;
use super::grid::Grid;
use super::sequence::{Sequence, is_null};
use crate::check::component_names;
use crate::run::Outcome;
use crate::scalar::bits_of;
use crate::syntax::Form;
use crate::types::fortran::deferred_length;
use crate::types::{
    Class, Collection, Field, Pointer, Property, Slots, Source, base_offset, fields, is_character, is_reference,
    properties, same_type,
};
use crate::{Reader, parse};

/// For one call.
const MAX_CHILDREN: u64 = 65_536;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Leaf,
    Named(u64),
    Indexed(u64),
}

#[derive(Clone, Debug)]
pub struct Child {
    pub name: String,
    pub value: Value,
    pub access: Access,
}

/// How a child's expression follows from its parent's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Access {
    /// Such as `.x` or `[3]`.
    Suffix(String),
    /// A member that only a derived class has: that class, and a suffix that starts with `.` or `->`.
    Derived(String, String),
    Deref,
    Same,
    /// The child has no expression.
    None,
}

impl Access {
    pub fn apply(&self, parent: &str) -> Option<String> {
        // A cast whose type is not known here parses as something else that needs parentheses.
        let is_postfix = matches!(
            parse(parent).ok()?.tree.form,
            Form::Name(_) | Form::Member(..) | Form::Index(..) | Form::Call(..)
        );
        let operand = if is_postfix { parent.to_owned() } else { format!("({parent})") };
        let expression = match self {
            Self::Suffix(suffix) => operand + suffix,
            Self::Derived(class, suffix) => {
                format!("(({class} {}){operand}){suffix}", if suffix.starts_with('.') { '&' } else { '*' })
            }
            Self::Deref => format!("*{operand}"),
            Self::Same => parent.to_owned(),
            Self::None => return None,
        };
        parse(&expression).is_ok().then_some(expression)
    }
}

pub(super) enum Contents {
    Items(Sequence),
    Cells(Grid),
    /// With their count.
    Entries(Box<Collection>, u64),
    /// Without the `[raw]` child.
    Parts(Vec<Child>),
}

impl Value {
    pub fn shape(&self, reader: &Reader) -> Shape {
        match self.expansion(reader) {
            Contents::Items(sequence) => Shape::Indexed(sequence.count),
            Contents::Cells(grid) => Shape::Indexed(grid.count),
            Contents::Entries(_, count) => Shape::Indexed(count),
            Contents::Parts(parts) if parts.is_empty() => Shape::Leaf,
            Contents::Parts(parts) => Shape::Named(parts.len() as u64),
        }
    }

    /// The children in `range`, of those that [`Value::shape`] counts. The others cost nothing.
    pub fn children(&self, reader: &Reader, range: Range<u64>) -> Vec<Child> {
        let end = range.end.min(range.start.saturating_add(MAX_CHILDREN));
        match self.expansion(reader) {
            Contents::Items(sequence) => {
                (range.start..end.min(sequence.count)).map(|index| self.indexed(&sequence, index)).collect()
            }
            Contents::Cells(grid) => {
                (range.start..end.min(grid.count)).map(|index| self.cell(&grid, index, reader)).collect()
            }
            Contents::Entries(collection, count) => self.entries(&collection, range.start..end.min(count), reader),
            Contents::Parts(parts) => parts.into_iter().take(end as usize).skip(range.start as usize).collect(),
        }
    }

    /// The members behind a library class that reads as a value. It is the last of [`Shape::Named`] children, but
    /// [`Shape::Indexed`] counts only elements, so there it goes beside them.
    pub fn raw(&self) -> Option<Child> {
        let has_members = self.is_library_class() && !fields(&self.ty).is_empty();
        has_members.then(|| Child {
            name: "[raw]".into(),
            value: Self { raw: true, ..self.clone() },
            access: Access::Same,
        })
    }

    fn expansion(&self, reader: &Reader) -> Contents {
        if let Some(object) = self.class_object(reader) {
            return object.expansion(reader);
        }
        match self.unavailable(reader).map_or_else(|| self.contents(reader), Err) {
            Ok(Contents::Cells(grid)) if grid.count > 0 => Contents::Cells(grid),
            Ok(Contents::Items(sequence)) if sequence.count > 0 && !is_character(&sequence.element) => {
                Contents::Items(sequence)
            }
            Ok(entries @ Contents::Entries(_, 1..)) => entries,
            Ok(Contents::Parts(parts)) => Contents::Parts(parts.into_iter().chain(self.raw()).collect()),
            // The members of a corrupt container tell what is wrong with it.
            _ => {
                Contents::Parts(self.raw().filter(|raw| raw.value.unavailable(reader).is_none()).into_iter().collect())
            }
        }
    }

    pub(super) fn contents(&self, reader: &Reader) -> Outcome<Contents> {
        let parts = match (self.class(), self.sequence(reader)?) {
            (Class::Vector(vector), Some(sequence)) if vector.swizzles && vector.count <= 16 => {
                let named = |(index, name): (usize, String)| Child {
                    access: Access::Suffix(format!(".{name}")),
                    name,
                    value: self.item(&sequence, index as u64),
                };
                component_names(vector.count).enumerate().map(named).collect()
            }
            (Class::Vector(_), Some(sequence)) => {
                (0..sequence.count).map(|index| self.indexed(&sequence, index)).collect()
            }
            (_, Some(sequence)) => return Ok(Contents::Items(sequence)),
            (Class::Pointer(pointer), _) => self.pointee_parts(&pointer, reader)?,
            (Class::Collection(collection), _) => {
                let count = self.count_of(&collection, reader)?;
                return Ok(Contents::Entries(collection, count));
            }
            (Class::Shaped(shaped), _) => return self.grid(&shaped, reader).map(Contents::Cells),
            (Class::Slots(slots), _) => self.held(&slots, reader)?,
            (Class::Record, _) => self.members(".", reader),
            (Class::Item | Class::Complex(_), _) => {
                properties(&self.ty).iter().filter_map(|property| self.property(property, reader)).collect()
            }
            _ => Vec::new(),
        };
        Ok(Contents::Parts(parts))
    }

    fn indexed(&self, sequence: &Sequence, index: u64) -> Child {
        let name = format!("[{index}]");
        let is_void = matches!(self.class(), Class::Pointer(pointer) if pointer.target.size().is_none());
        Child {
            access: if is_void { Access::None } else { Access::Suffix(name.clone()) },
            name,
            value: self.item(sequence, index),
        }
    }

    /// `None` for a null pointer, and where there is nothing to show.
    pub(super) fn pointee(&self, pointer: &Pointer, reader: &Reader) -> Outcome<Option<Value>> {
        let address = self.target(pointer, reader)?;
        let pointee = self.beside(&pointer.target, Place::Memory(address), reader);
        Ok((pointee.ty.size().is_some() && !is_null(reader, address)).then_some(pointee))
    }

    fn pointee_parts(&self, pointer: &Pointer, reader: &Reader) -> Outcome<Vec<Child>> {
        Ok(match self.pointee(pointer, reader)? {
            Some(pointee) if matches!(pointee.class(), Class::Record) => pointee.members("->", reader),
            Some(value) => vec![Child { name: "*".into(), value, access: Access::Deref }],
            None => Vec::new(),
        })
    }

    fn members(&self, operator: &str, reader: &Reader) -> Vec<Child> {
        let derived = self.most_derived(reader);
        let whole = derived.as_ref().unwrap_or(self);
        let child = |field: &Field| {
            let name = field.label();
            let suffix = format!("{operator}{name}");
            let is_inherited = same_type(&field.owner, &self.ty) || base_offset(&self.ty, &field.owner).is_some();
            let access = match &derived {
                Some(derived) if !is_inherited => Access::Derived(derived.type_name(), suffix),
                _ => Access::Suffix(suffix),
            };
            let value = whole.field(field, reader);
            Child { access, name, value: whole.deferred_string(field, &value, reader).unwrap_or(value) }
        };
        let all = fields(&whole.ty);
        let lengths: Vec<_> = all.iter().filter_map(|field| Some(deferred_length(field)?.1.name)).collect();
        all.iter().filter(|field| !lengths.contains(&field.name)).map(child).collect()
    }

    fn held(&self, slots: &Slots, reader: &Reader) -> Outcome<Vec<Child>> {
        let tag = slots.tag.map(|(offset, scalar)| self.read(reader, offset, scalar.size())).transpose()?;
        let tag = tag.map(|bytes| bits_of(&bytes) as u64);
        let held = slots.slots.iter().filter(|slot| tag.is_none_or(|tag| tag == slot.number));
        let children = held.map(|slot| {
            let name = if slots.is_optional { "value".into() } else { format!("[{}]", slot.number) };
            let access = if slots.is_optional { Access::Deref } else { Access::Suffix(name.clone()) };
            Child { name, value: self.part(&slot.ty, slot.offset, reader).referent(reader), access }
        });
        let children: Vec<Child> = children.collect();
        if children.is_empty() && !(slots.is_optional && tag == Some(0)) {
            return Err(Unavailable::other("valueless, or not yet constructed"));
        }
        Ok(children)
    }

    pub(super) fn field(&self, field: &Field, reader: &Reader) -> Value {
        let (batch, places) = self.batch(reader);
        let place = field.path.iter().fold(places, |places, step| batch.step(places, *step)).get(self.lane);
        self.beside(&field.ty, place, reader).with_bits(field.bits).referent(reader)
    }

    /// A reference stands for its target.
    pub(crate) fn referent(self, reader: &Reader) -> Value {
        match self.class() {
            Class::Pointer(reference) if is_reference(&self.ty) => {
                let place = self.target(&reference, reader).map_or_else(Place::Unavailable, Place::Memory);
                self.beside(&reference.target, place, reader)
            }
            _ => self,
        }
    }

    fn property(&self, property: &Property, reader: &Reader) -> Option<Child> {
        let name = property.label?.to_owned();
        let computed = |words: Outcome<Vec<u64>>| {
            let bytes = words.map(|words| Place::Bytes(words.into_iter().flat_map(u64::to_le_bytes).collect()));
            self.beside(&property.ty, bytes.unwrap_or_else(Place::Unavailable), reader)
        };
        let value = match property.source {
            Source::Stored(offset) => self.part(&property.ty, offset, reader),
            Source::Triple(triple, rank) => {
                computed(triple.reversed(reader.wave, self.lane, rank).map(Iterator::collect))
            }
            Source::Fact(fact) => computed(fact.of(reader.wave, self.lane).map(|word| vec![word])),
        };
        Some(Child { name, value, access: Access::Suffix(format!(".{}()", property.method)) })
    }
}
