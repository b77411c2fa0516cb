//! One lane's value: a type and a place. It is read only when it is looked into.

mod assign;
mod children;
mod collection;
mod dynamic;
mod export;
mod fortran;
mod grid;
mod sequence;
mod summary;
mod walk;

use std::sync::Arc;

use lanescope_symbols::{BitField, FloatKind, Place, Places, Type};
use lanescope_target::{Address, Lane, LaneMask, RegisterInfo, RegisterKind, Unavailable};

pub use assign::Write;
pub use children::{Access, Child, Shape};
pub(crate) use collection::{Key, is_plain_key};
pub use export::{ArrayData, ElementKind};
pub use summary::Format;

use crate::Reader;
use crate::run::places::{bit_field_size, bit_field_value, cut, narrow, shift};
use crate::run::{Batch, Outcome, address_of};
use crate::scalar::{Number, Scalar, bits_of};
use crate::types::{Class, Layout, Pointer, defined, record_of};

#[derive(Clone, Debug)]
pub struct Value {
    ty: Type,
    place: Place,
    lane: Lane,
    /// For a bit field, whose first byte `place` is.
    bits: Option<BitField>,
    origin: Origin,
    /// Whether it is best read in hex, whatever the user's format.
    hex: bool,
    /// Whether a library class shows its members rather than what it stands for.
    raw: bool,
}

/// Where a value was written down, which decides whether an assignment may cut it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Program,
    Literal,
    /// A literal that may be meant as signed or as unsigned, such as `0xffffffff`.
    BitPattern,
}

/// An expression's value in each lane.
#[derive(Clone, Debug)]
pub struct Values {
    ty: Type,
    values: Arc<[Value]>,
}

impl Values {
    pub(crate) fn new(ty: Type, values: impl Iterator<Item = Value>) -> Self {
        Self { ty, values: values.collect() }
    }

    /// In a lane that was not asked for, the value is unavailable.
    pub fn lane(&self, lane: Lane) -> Value {
        let absent = || Value::new(self.ty.clone(), Place::Unavailable(Unavailable::other("not in this frame")), lane);
        self.values.iter().find(|value| value.lane == lane).cloned().unwrap_or_else(absent)
    }

    /// `None` if no lane has a new value. Lanes that have none keep theirs.
    pub(crate) fn filter_map(&self, change: impl Fn(&Value) -> Option<Value>) -> Option<Self> {
        let changed: Vec<Option<Value>> = self.values.iter().map(change).collect();
        let ty = changed.iter().flatten().next()?.ty.clone();
        Some(Self::new(
            ty,
            changed.into_iter().zip(self.values.iter()).map(|(new, old)| new.unwrap_or_else(|| old.clone())),
        ))
    }
}

impl Value {
    pub(crate) fn new(ty: Type, place: Place, lane: Lane) -> Self {
        Self { ty, place, lane, bits: None, origin: Origin::Program, hex: false, raw: false }
    }

    pub(crate) fn with_bits(self, bits: Option<BitField>) -> Self {
        Self { bits, ..self }
    }

    pub(crate) fn with_origin(self, origin: Origin) -> Self {
        Self { origin, ..self }
    }

    pub(crate) fn in_hex(self, hex: bool) -> Self {
        Self { hex, ..self }
    }

    /// Raw memory, as an array of bytes.
    pub fn bytes(address: Address, length: u64, lane: Lane) -> Self {
        Self::new(Type::integer(1, false).array(Some(length)), Place::Memory(address), lane).in_hex(true)
    }

    /// `place` is where the frame has the register: see [`Frame::register_place`](lanescope_symbols::Frame::register_place).
    pub fn of_register(info: &RegisterInfo, place: Place, lane: Lane) -> Self {
        let element = match (info.kind, info.element_size) {
            (RegisterKind::Float, 2) => Type::float(FloatKind::Half),
            (RegisterKind::Float, 4) => Type::float(FloatKind::Single),
            (RegisterKind::Float, 8) => Type::float(FloatKind::Double),
            (RegisterKind::Float, 10 | 16) => Type::float(FloatKind::LongDouble),
            (kind, size @ (1 | 2 | 4 | 8 | 16)) => Type::integer(size as u64, kind == RegisterKind::Integer),
            _ => Type::integer(1, false),
        };
        let count = (info.size as u64).div_ceil(element.size().unwrap_or(1));
        let ty = if count == 1 { element } else { element.array(Some(count)) };
        Self::new(ty, place, lane).in_hex(info.kind == RegisterKind::Bits)
    }

    pub fn lane(&self) -> Lane {
        self.lane
    }

    pub fn type_name(&self) -> String {
        self.ty.name().to_owned()
    }

    /// Where a pointer points or a container's elements are, and else where the value itself is.
    pub fn address(&self, reader: &Reader) -> Option<Address> {
        match self.class() {
            Class::Pointer(pointer) => {
                self.target(&pointer, reader).ok().filter(|address| !sequence::is_null(reader, *address))
            }
            Class::Container(_) => address_of(&self.sequence(reader).ok()??.start).ok(),
            Class::Shaped(shaped) => address_of(&self.grid(&shaped, reader).ok()?.layout.data).ok(),
            _ => address_of(&self.place).ok(),
        }
    }

    /// The memory that the object itself takes.
    pub fn extent(&self, reader: &Reader) -> Option<(Address, u64)> {
        if let Class::Shaped(shaped) = self.class() {
            let grid = self.grid(&shaped, reader).ok()?;
            return address_of(&grid.layout.data).ok().zip(grid.dense_size());
        }
        address_of(&self.place).ok().zip(self.bits.map(|bits| bit_field_size(bits) as u64).or(self.ty.size()))
    }

    /// For a bit field, its own bits in its [extent](Self::extent).
    pub fn bit_mask(&self) -> Option<u128> {
        self.bits.map(|bits| ((1 << bits.width.min(120)) - 1) << (bits.offset % 8))
    }

    /// The value that it would have with `bytes` at `offset` in its [extent](Self::extent).
    #[must_use]
    pub fn with_bytes(&self, reader: &Reader, offset: u64, bytes: &[u8]) -> Self {
        let grid = if let Class::Shaped(shaped) = self.class() { self.grid(&shaped, reader).ok() } else { None };
        let (ty, place) = match grid {
            Some(grid) => (Type::shaped(&grid.element, grid.layout.dimensions), grid.layout.data),
            None => (self.ty.clone(), self.place.clone()),
        };
        let size = bytes.len() as u64;
        let parts = [cut(&place, 0, offset), cut(&Place::Bytes(bytes.into()), 0, size)];
        let rest = cut(&place, offset.saturating_add(size), 1 << 56);
        Self { ty, place: Place::Pieces(parts.into_iter().flatten().chain(rest).collect()), ..self.clone() }
    }

    /// For a number or a pointer, and for a `sycl::id<1>` and the like, which stand for one.
    pub fn number(&self, reader: &Reader) -> Option<Number> {
        let (scalar, bytes) = self.scalar(reader)?.ok()?;
        Some(match scalar.decode(&bytes) {
            Number::Integer(value) if scalar == Scalar::WIDEST && value < 0 => Number::Float(value as u128 as f64),
            number => number,
        })
    }

    /// Why the value as a whole cannot be had. Parts of one that can may still be unavailable.
    pub fn unavailable(&self, reader: &Reader) -> Option<Unavailable> {
        if let Some(scalar) = self.scalar(reader) {
            return scalar.err();
        }
        match (self.class(), &self.place) {
            (Class::Item, _) if self.ty.size() <= Some(1) => None,
            (_, Place::Unavailable(why)) => Some(why.clone()),
            (Class::Container(_), _) => self.sequence(reader).err(),
            (Class::Collection(collection), _) => self.count_of(&collection, reader).err(),
            (Class::Shaped(shaped), _) => self.grid(&shaped, reader).err(),
            (Class::Function, _) => None,
            (_, Place::Memory(_)) if self.ty.size() != Some(0) => {
                self.read(reader, 0, 1).err().filter(|why| *why != Unavailable::Unwritten)
            }
            _ => None,
        }
    }

    fn class(&self) -> Class {
        if self.raw { Class::Record } else { Class::of(&self.ty) }
    }

    fn is_library_class(&self) -> bool {
        record_of(&self.ty).is_some() && !matches!(self.class(), Class::Record) && !Layout::is_window_type(&self.ty)
    }

    fn batch<'a>(&self, reader: &Reader<'a>) -> (Batch<'a>, Places) {
        (
            Batch { state: reader.state, wave: reader.wave, lanes: LaneMask::only(self.lane) },
            Places::Same(self.place.clone()),
        )
    }

    fn read(&self, reader: &Reader, offset: u64, size: usize) -> Outcome<Vec<u8>> {
        narrow(&self.place, offset, size).read(reader.state, reader.wave.id, self.lane, 0, size)
    }

    /// The format and bytes of a value that is one number.
    fn scalar(&self, reader: &Reader) -> Option<Outcome<(Scalar, Vec<u8>)>> {
        let (scalar, offset) = match self.class() {
            Class::Number(scalar) => (scalar, 0),
            Class::Pointer(pointer) => (pointer.scalar, pointer.offset),
            Class::Vector(vector) if vector.count == 1 => (vector.scalar, 0),
            _ => return None,
        };
        let bytes = match self.bits {
            Some(bits) => self
                .read(reader, 0, bit_field_size(bits))
                .map(|bytes| scalar.bytes(bit_field_value(bits, scalar, &bytes))),
            None => self.read(reader, offset, scalar.size()),
        };
        Some(bytes.map(|bytes| (scalar, bytes)))
    }

    fn target(&self, pointer: &Pointer, reader: &Reader) -> Outcome<Address> {
        let bytes = self.read(reader, pointer.offset, pointer.scalar.size())?;
        Ok(Address { space: pointer.space, offset: bits_of(&bytes) as u64 }.plus(pointer.in_node.unwrap_or(0)))
    }

    /// Another value in the same lane.
    fn beside(&self, ty: &Type, place: Place, reader: &Reader) -> Self {
        Self::new(defined(ty, reader.modules), place, self.lane).in_hex(self.hex)
    }

    fn part(&self, ty: &Type, offset: u64, reader: &Reader) -> Self {
        self.beside(ty, shift(&self.place, offset), reader)
    }
}
