//! Arrays, vectors, containers and pointers into GPU memory, all seen as rows of elements.

use lanescope_symbols::{Place, Type};
use lanescope_target::{Address, Allocation, Space};

use super::Value;
use crate::Reader;
use crate::run::places::shift;
use crate::run::{Outcome, address_of};
use crate::types::{Class, Layout, Pointer, Window, defined, record_of};

pub struct Sequence {
    pub element: Type,
    pub start: Place,
    pub count: u64,
    /// Of a container with more than one dimension, whose items are rows.
    pub rows: Option<(Layout, Window)>,
}

pub fn allocation(reader: &Reader, address: Address) -> Option<Allocation> {
    reader.state.allocation(reader.wave.placement.as_ref().map(|_| reader.wave.id), address)
}

/// On hardware, shared and private memory start at 0.
pub fn is_null(reader: &Reader, address: Address) -> bool {
    address.offset == 0 && allocation(reader, address).is_none()
}

/// The elements from `address` to the end of its block.
fn rest_of_block(element: &Type, address: Address, block: Allocation) -> Option<Sequence> {
    let bytes = block.size.checked_sub(address.offset.checked_sub(block.start.offset)?)?;
    let count = bytes.checked_div(element.size()?)?;
    Some(Sequence { element: element.clone(), start: Place::Memory(address), count, rows: None })
}

impl Value {
    /// `None` for a value that has no elements, or an unknown number of them.
    pub(super) fn sequence(&self, reader: &Reader) -> Outcome<Option<Sequence>> {
        let row = |element: &Type, start, count| Sequence {
            element: defined(element, reader.modules),
            start,
            count,
            rows: None,
        };
        Ok(match self.class() {
            // CUDA's `extern __shared__ T d[]` is described as empty, and takes the rest of the group's memory.
            Class::Array { element, count: Some(0) }
                if let Place::Memory(address @ Address { space: Space::Shared, .. }) = self.place =>
            {
                allocation(reader, address).and_then(|block| rest_of_block(&element, address, block))
            }
            Class::Array { element, count: Some(count) } => Some(row(&element, self.place.clone(), count)),
            Class::Array { element, count: None } => {
                let address = address_of(&self.place)?;
                allocation(reader, address).and_then(|block| rest_of_block(&element, address, block))
            }
            Class::Vector(vector) => Some(row(&vector.element, self.place.clone(), vector.count as u64)),
            Class::Pointer(pointer) => {
                let address = self.target(&pointer, reader)?;
                allocation(reader, address).and_then(|block| pointed_at(&pointer, address, block, reader))
            }
            Class::Container(mut layout) => {
                layout.data.target = defined(&layout.data.target, reader.modules);
                let (batch, places) = self.batch(reader);
                let window = batch.windows(&places, &layout)(self.lane)?;
                let start = Place::Memory(Address { space: layout.data.space, offset: window.data });
                let sequence = row(&layout.data.target, start, window.shape[0]);
                Some(Sequence { rows: (window.rank > 1).then_some((layout, window)), ..sequence })
            }
            _ => None,
        })
    }

    pub(super) fn item(&self, sequence: &Sequence, index: u64) -> Value {
        let size = sequence.element.size();
        let (ty, place) = match (&sequence.rows, size) {
            (_, None) => (sequence.element.clone(), Err(crate::run::unknown_size())),
            (None, Some(size)) => (sequence.element.clone(), Ok(shift(&sequence.start, index.wrapping_mul(size)))),
            (Some((layout, window)), Some(size)) => (
                layout.window_type(window.rank - 1),
                window.row(index.into(), size).map(|row| Place::Bytes(row.to_bytes().into())),
            ),
        };
        Value::new(ty, place.unwrap_or_else(Place::Unavailable), self.lane).in_hex(self.hex)
    }

    /// What a pointer or a container leads to, as an array, if that is in `space`.
    pub(crate) fn elements_in(&self, space: Space, reader: &Reader) -> Option<Value> {
        let (address, element) = match self.class() {
            Class::Pointer(pointer) => (self.target(&pointer, reader).ok()?, element_of(&pointer, reader)),
            _ => self
                .sequence(reader)
                .ok()?
                .and_then(|sequence| Some((address_of(&sequence.start).ok()?, sequence.element)))?,
        };
        let block = allocation(reader, address);
        (block.map_or(address.space, |block| block.space) == space).then_some(())?;
        let count = match (self.class(), self.sequence(reader).ok()?) {
            (Class::Container(_), Some(Sequence { rows: None, count, .. })) => count,
            (Class::Container(_), _) => return Some(self.clone()),
            _ => rest_of_block(&element, address, block?)?.count,
        };
        Some(Value::new(element.array(Some(count)), Place::Memory(address), self.lane))
    }
}

fn element_of(pointer: &Pointer, reader: &Reader) -> Type {
    if pointer.target.strip().name() == "void" {
        Type::integer(1, false)
    } else {
        defined(&pointer.target, reader.modules)
    }
}

/// `None` where the pointer leads to one object, as `this` does.
fn pointed_at(pointer: &Pointer, address: Address, block: Allocation, reader: &Reader) -> Option<Sequence> {
    let sequence = rest_of_block(&element_of(pointer, reader), address, block)?;
    let is_one_record =
        record_of(&sequence.element).is_some() && (sequence.count == 1 || block.space == Space::Private);
    let is_one_scalar = sequence.count == 1 && block.space == Space::Private;
    (sequence.count > 0 && !is_one_record && !is_one_scalar).then_some(sequence)
}
