//! Lists, deques, sets and maps as values.

use std::ops::Range;

use lanescope_symbols::{Place, Type};
use lanescope_target::Unavailable;

use super::walk::{MAX_NODES, Walk};
use super::{Access, Child, Format, Value};
use crate::Reader;
use crate::run::Outcome;
use crate::run::places::shift;
use crate::scalar::Number;
use crate::types::{Class, Collection, Keys, is_text, within};

/// What is compared with a collection's keys.
pub(crate) enum Key<'a> {
    Number(Number),
    Text(&'a [u8]),
}

/// Whether keys of this type can be compared with no call.
pub(crate) fn is_plain_key(ty: &Type) -> bool {
    match Class::of(ty) {
        Class::Number(_) => true,
        Class::Container(layout) => is_text(&layout.data.target),
        _ => false,
    }
}

impl Value {
    pub(crate) fn count_of(&self, collection: &Collection, reader: &Reader) -> Outcome<u64> {
        Walk { owner: self, collection, reader }.count()
    }

    /// A map's children are its values, named by their keys.
    pub(super) fn entries(&self, collection: &Collection, range: Range<u64>, reader: &Reader) -> Vec<Child> {
        let places = Walk { owner: self, collection, reader }.places(range.clone());
        let child = |(index, place): (u64, Place)| match &collection.keys {
            Keys::Map { key, value, value_offset } if !matches!(place, Place::Unavailable(_)) => {
                let name = format!("[{}]", self.beside(key, place.clone(), reader).as_key(reader));
                let is_named =
                    is_plain_key(key) && !name.contains("...") && !self.ty.strip().name().contains("multimap<");
                let access = if is_named { Access::Suffix(name.clone()) } else { Access::None };
                Child { name, value: self.beside(value, shift(&place, *value_offset), reader), access }
            }
            keys => {
                let is_map = matches!(keys, Keys::Map { .. });
                let name = if is_map { format!("[#{index}]") } else { format!("[{index}]") };
                let access = if is_map { Access::None } else { Access::Suffix(name.clone()) };
                Child { name, value: self.beside(&collection.element, place, reader), access }
            }
        };
        range.zip(places).map(child).collect()
    }

    /// As an expression would spell it: a `char` without its number.
    fn as_key(&self, reader: &Reader) -> String {
        let summary = self.summary(reader, Format::default());
        match summary.split_once(' ').filter(|_| is_text(&self.ty) && summary.ends_with('\'')) {
            Some((_, character)) => character.to_owned(),
            None => summary,
        }
    }

    pub(crate) fn nth(&self, collection: &Collection, index: i128, reader: &Reader) -> Outcome<Place> {
        let walk = Walk { owner: self, collection, reader };
        let index = within(index, walk.count()?)?;
        Ok(walk.places(index..index + 1).remove(0))
    }

    /// The elements that have this key. Every one is looked at, as the order and the hash are the program's.
    pub(crate) fn with_key(&self, collection: &Collection, wanted: &Key, reader: &Reader) -> Outcome<Vec<Place>> {
        let walk = Walk { owner: self, collection, reader };
        let ty = if let Keys::Map { key, .. } = &collection.keys { key } else { &collection.element };
        let count = Some(walk.count()?).filter(|count| *count < MAX_NODES);
        let mut found = Vec::new();
        for place in walk.places(0..count.ok_or_else(|| Unavailable::other("it is too large to search"))?) {
            if self.beside(ty, place.clone(), reader).is_key(wanted, reader)? {
                found.push(place);
            }
        }
        Ok(found)
    }

    fn is_key(&self, wanted: &Key, reader: &Reader) -> Outcome<bool> {
        Ok(match (wanted, self.scalar(reader).transpose()?, self.sequence(reader)?) {
            (Key::Number(wanted), Some((scalar, bytes)), _) => scalar.decode(&bytes) == scalar.convert(*wanted),
            (Key::Text(wanted), _, Some(text)) if text.count == wanted.len() as u64 => {
                wanted.is_empty() || self.item(&text, 0).read(reader, 0, wanted.len())? == *wanted
            }
            _ => false,
        })
    }
}
