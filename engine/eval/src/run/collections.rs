//! Looks into collections, one lane at a time: no two lanes' links need lead the same way.

use lanescope_symbols::{Place, Places};
use lanescope_target::Unavailable;

use super::Run;
use crate::Reader;
use crate::node::{Node, Op, Query};
use crate::types::Class;
use crate::value::{Key, Value};

impl Run<'_> {
    pub(super) fn ask(self, object: &Node, query: Query, operand: Option<&Node>) -> Places {
        let Class::Collection(collection) = object.class() else {
            return Places::unavailable(Unavailable::OptimizedOut);
        };
        let reader = &Reader { state: self.batch.state, wave: self.batch.wave, modules: &[] };
        let (objects, operands) = (self.locate(object), operand.map(|operand| (operand, self.load(operand))));
        self.batch.places(|lane| {
            let value = Value::new(object.ty.clone(), objects.get(lane), lane);
            let counted = |count: u64| Place::Bytes(count.to_le_bytes().into());
            let Some((operand, column)) = &operands else { return value.count_of(&collection, reader).map(counted) };
            let key = match (&operand.op, operand.class()) {
                (Op::Fixed(Place::Bytes(text)), Class::Array { .. }) => {
                    Key::Text(&text[..text.len().saturating_sub(1)])
                }
                _ => Key::Number(operand.scalar.decode(column.get(lane)?)),
            };
            if let (Query::Nth, Key::Number(index)) = (query, &key) {
                return value.nth(&collection, index.truncated(), reader);
            }
            let found = value.with_key(&collection, &key, reader)?;
            match query {
                Query::Count => Ok(counted(found.len() as u64)),
                _ => found.into_iter().next().ok_or_else(|| Unavailable::other("no element has that key")),
            }
        })
    }
}
