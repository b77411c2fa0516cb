//! The operators and getters of collections, tuples, optionals and variants.

use lanescope_symbols::{Place, Type};
use lanescope_target::Unavailable;

use super::Checker;
use super::operators::{decay, integer_operand, string_literal};
use crate::error::{Result, refuse};
use crate::node::{Node, Op, Query};
use crate::scalar::Scalar;
use crate::syntax::Binary;
use crate::types::{Class, Collection, Keys, Slots, defined, scalar_type};
use crate::value::is_plain_key;

fn ask(ty: Type, object: Node, query: Query, operand: Option<Node>) -> Node {
    Node::new(ty, Op::Ask { object: object.into(), query, operand: operand.map(Box::new) })
}

fn tag(object: Node, slots: &Slots) -> Option<Node> {
    slots.tag.map(|(offset, scalar)| object.part(offset, scalar_type(scalar)))
}

/// Whether a `std::optional` has a value.
pub(super) fn engaged(object: &Node) -> Option<Node> {
    let Class::Slots(slots) = object.class() else { return None };
    tag(object.clone(), &slots).filter(|_| slots.is_optional)
}

impl Checker<'_> {
    /// A map is indexed by key, and never gains one. The others are indexed by position.
    pub(super) fn index_collection(&self, object: Node, collection: &Collection, index: Node) -> Result<Node> {
        let (element, modules) = (collection.element.clone(), self.site.modules);
        Ok(match &collection.keys {
            Keys::Map { key, value, value_offset } => {
                let key = key_operand(key, index)?;
                ask(element, object, Query::Find, Some(key)).part(*value_offset, defined(value, modules))
            }
            _ => ask(defined(&element, modules), object, Query::Nth, Some(integer_operand(index, "an index")?)),
        })
    }

    /// `None` if that method has to be called.
    pub(super) fn collection_method(
        &self,
        object: Node,
        collection: &Collection,
        name: &str,
        argument: Option<Node>,
    ) -> Result<Option<Node>> {
        let number = |value| Node::integer(Scalar::INT, value);
        let size = ask(scalar_type(Scalar::ULONG), object.clone(), Query::Count, None);
        let key = if let Keys::Map { key, .. } = &collection.keys { key } else { &collection.element };
        Ok(Some(match (name, argument, &collection.keys) {
            ("size", None, _) => size,
            ("empty", None, _) => size.binary(Binary::Equal, Scalar::ULONG, number(0)),
            ("front", None, Keys::None) => self.index(object, number(0))?,
            ("back", None, Keys::None) => self.index(object, size.binary(Binary::Subtract, Scalar::LONG, number(1)))?,
            ("at", Some(index), Keys::None | Keys::Map { .. }) => self.index(object, index)?,
            ("count" | "contains", Some(wanted), Keys::Set | Keys::Map { .. }) => {
                let count = ask(size.ty, object, Query::Count, Some(key_operand(key, wanted)?));
                if name == "count" { count } else { count.convert(Type::bool()) }
            }
            _ => return Ok(None),
        }))
    }

    pub(super) fn slot(&self, object: Node, slots: &Slots, number: &Node) -> Result<Node> {
        let number = number.constant().and_then(|number| u64::try_from(number.truncated()).ok());
        let Some(slot) = slots.slots.iter().find(|slot| Some(slot.number) == number) else {
            refuse!("`{}` takes the number of one of its types, as in `[0]`", object.ty)
        };
        let held = self.field_at(object.clone(), slot.offset, &slot.ty);
        let Some(tag) = tag(object, slots) else { return Ok(held) };
        let why = if slots.is_optional { "the optional is empty" } else { "the variant holds another alternative" };
        let absent = Node::new(held.ty.clone(), Op::Fixed(Place::Unavailable(Unavailable::other(why))));
        let holds = tag.binary(Binary::Equal, Scalar::ULONG, Node::integer(Scalar::ULONG, slot.number));
        Ok(Node::new(held.ty.clone(), Op::Conditional(holds.into(), held.into(), absent.into())))
    }

    fn field_at(&self, object: Node, offset: u64, ty: &Type) -> Node {
        self.object(ty, object.part(offset, Type::void()).op)
    }

    pub(super) fn slots_method(&self, object: Node, slots: &Slots, name: &str) -> Result<Option<Node>> {
        Ok(match (name, slots.is_optional) {
            ("value", true) => Some(self.deref(object)?),
            ("has_value", true) => engaged(&object),
            ("index", false) => tag(object, slots).map(|tag| tag.convert(scalar_type(Scalar::ULONG))),
            _ => None,
        })
    }
}

fn key_operand(key: &Type, operand: Node) -> Result<Node> {
    let is_number = matches!(Class::of(key), Class::Number(_));
    match string_literal(&operand) {
        Some(_) if is_plain_key(key) && !is_number => Ok(operand),
        None if is_number && matches!(decay(operand.clone()).class(), Class::Number(_)) => Ok(decay(operand)),
        _ => refuse!("a `{key}` key cannot be looked up by a `{}`; only numbers and string literals can", operand.ty),
    }
}
