//! The children of one value. Large arrays are split here, since some editors never ask for pages.

use std::ops::Range;

use lanescope_engine::Inspector;
use lanescope_engine::eval::{Child, Shape};

use super::{Item, Node, Result, Slot};

/// The most elements, or ranges of them, in one level.
pub const FAN_OUT: u64 = 256;

/// The parts in which `range` is shown, none larger than it need be. `None` if it is small enough as it is.
pub fn split(range: Range<u64>, leaf: u64) -> Option<impl Iterator<Item = Range<u64>>> {
    let (count, mut size) = (range.end - range.start, leaf);
    while count.div_ceil(size) > FAN_OUT {
        size *= FAN_OUT;
    }
    let end = range.end;
    (count > leaf).then(|| range.step_by(size as usize).map(move |start| start..start.saturating_add(size).min(end)))
}

pub fn children(inspector: Inspector, slot: &Slot, range: Option<Range<u64>>) -> Result<Vec<Item>> {
    let view = inspector.view(slot.focus.thread)?;
    let reader = view.reader();
    let item = |child: Child| {
        let expression = slot.expression.as_ref().and_then(|parent| child.access.apply(parent));
        Item::value(child.name, Slot { value: child.value, expression, ..*slot })
    };
    let (range, raw) = match (range, slot.value.shape(&reader)) {
        (Some(range), _) => (range, None),
        (None, Shape::Indexed(count)) => (0..count, slot.value.raw()),
        (None, Shape::Named(count)) => {
            return Ok(slot.value.children(&reader, 0..count).into_iter().map(item).collect());
        }
        (None, Shape::Leaf) => return Ok(Vec::new()),
    };
    let part = |part: Range<u64>| {
        Item::text(format!("[{}..{}]", part.start, part.end - 1), "", Some(Node::Range(slot.clone(), part)))
    };
    let mut items: Vec<Item> = match split(range.clone(), FAN_OUT) {
        Some(parts) => parts.map(part).collect(),
        None => slot.value.children(&reader, range).into_iter().map(item).collect(),
    };
    items.extend(raw.map(item));
    Ok(items)
}
