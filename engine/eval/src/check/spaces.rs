//! Pointers into different address spaces. On a GPU, `&tile[0]` may be an offset where a pointer to the same element is
//! a generic address, and only the hardware knows how one maps to the other.

use lanescope_target::Space;

use super::Checker;
use super::operators::{self, decay};
use crate::error::{Result, refuse};
use crate::node::{Node, Op};
use crate::types::Class;

impl Checker<'_> {
    /// The space of two pointers that meet in an operator, if it is one of offsets. Refuses two that are spelled apart.
    pub(super) fn common_space(&self, left: &Node, right: &Node) -> Result<Option<Space>> {
        if !self.site.module().is_some_and(|module| module.has_offset_spaces()) {
            return Ok(None);
        }
        let space = match [left, right].map(|node| self.space_of(&decay(node.clone()))) {
            [Some(a), Some(b)] if a != b => refuse!(
                "one pointer is {} and the other {}, and this GPU spells the two differently; use what they point to",
                spelling(a),
                spelling(b)
            ),
            [a, b] => a.or(b),
        };
        Ok(space.filter(|space| *space != Space::Generic))
    }

    /// `?:`, whose result keeps the space of its sides.
    pub(super) fn choice(&self, condition: Node, yes: Node, no: Node) -> Result<Node> {
        let chosen = operators::conditional(condition, yes.clone(), no.clone())?;
        let Class::Pointer(pointer) = chosen.class() else { return Ok(chosen) };
        Ok(match self.common_space(&yes, &no)? {
            Some(space) if space != pointer.space => chosen.convert(pointer.target.pointer(space)),
            _ => chosen,
        })
    }

    /// `None` for what is no pointer, and for one that is made from a number, such as `nullptr`.
    fn space_of(&self, node: &Node) -> Option<Space> {
        let Class::Pointer(pointer) = node.class() else { return None };
        let space = match &node.op {
            Op::Fixed(_) => return None,
            Op::AddressOf(object) => self.home_of(object),
            Op::Advance { pointer, .. } => self.space_of(pointer)?,
            Op::Convert(operand) if pointer.space == Space::Generic => self.space_of(operand)?,
            _ => pointer.space,
        };
        Some(if matches!(space, Space::Shared | Space::Private) { space } else { Space::Generic })
    }

    fn home_of(&self, object: &Node) -> Space {
        match &object.op {
            Op::Variable(module, variable) => variable.space(module, self.site.pc),
            Op::Deref(pointer) => self.space_of(pointer).unwrap_or_default(),
            Op::Part(whole, _) | Op::Element { base: whole, .. } | Op::Repeat(whole, _) => self.home_of(whole),
            Op::Conditional(_, yes, _) => self.home_of(yes),
            _ => Space::Generic,
        }
    }
}

fn spelling(space: Space) -> &'static str {
    match space {
        Space::Shared => "an offset in shared memory",
        Space::Private => "an offset in private memory",
        _ => "a generic address",
    }
}
