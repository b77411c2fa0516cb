//! Turns an assignment into writes, which the caller carries out.

use lanescope_symbols::{BitField, Place};
use lanescope_target::{Address, Register, Space};

use super::sequence::allocation;
use super::{Origin, Value};
use crate::error::{Result, refuse};
use crate::run::address_of;
use crate::run::places::{bit_field_size, cut, narrow, shift};
use crate::scalar::{Number, Scalar, bits_of, fits};
use crate::types::{Class, Pointer, Vector, base_offset, is_character, is_non_trivial, is_text, same_type};
use crate::{Error, Format, Reader};

const MAX_COPY: u64 = 1 << 24;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    Memory { address: Address, bytes: Vec<u8> },
    Register { register: Register, offset: usize, bytes: Vec<u8> },
}

impl Value {
    /// The writes, in this value's lane, that give it the value of `source` as C would convert it.
    pub fn assign(&self, reader: &Reader, source: &Value) -> Result<Vec<Write>> {
        let bytes = match self.class() {
            Class::Container(_) | Class::Collection(_) | Class::Slots(_) | Class::Pointer(_)
                if self.is_library_class() =>
            {
                refuse!("`{}` cannot be assigned without running the program; assign to what it holds", self.ty)
            }
            Class::Shaped(_) => refuse!("a whole array cannot be assigned; assign its elements"),
            Class::Array { element, count } if is_character(&element) => source.as_padded(reader, self, count)?,
            Class::Number(_) if is_character(&self.ty) => source.as_padded(reader, self, Some(1))?,
            // A conversion would round it to a double.
            Class::Number(Scalar::Extended) if matches!(source.class(), Class::Number(Scalar::Extended)) => {
                source.read(reader, 0, Scalar::Extended.size())?
            }
            Class::Number(scalar) => match self.bits {
                Some(bits) => self.merge_bits(bits, source.converted(reader, self, scalar, bits.width)?, reader)?,
                None => scalar.bytes(source.converted(reader, self, scalar, scalar.size() as u32 * 8)?),
            },
            Class::Pointer(pointer) => pointer.scalar.bytes(source.as_pointer(reader, self, &pointer)?),
            Class::Vector(vector) => source.as_vector(reader, self, &vector)?,
            Class::Array { element, count } if is_text(&element) && source.origin == Origin::Literal => {
                source.as_string(reader, self, count)?
            }
            _ => source.as_copy(reader, self)?,
        };
        writes(&narrow(&self.place, 0, bytes.len()), &bytes)
    }

    fn mismatch(&self, target: &Value) -> Error {
        Error::Invalid(format!("`{}` cannot be assigned to `{}`", self.ty, target.ty))
    }

    /// This number, to be stored in `width` bits of the format `to`.
    fn converted(&self, reader: &Reader, target: &Value, to: Scalar, width: u32) -> Result<Number> {
        let scalar = self.scalar(reader).filter(|_| to == Scalar::Bool || !matches!(self.class(), Class::Pointer(_)));
        let (from, bytes) = scalar.ok_or_else(|| self.mismatch(target))??;
        let number = from.decode(&bytes);
        let (whole, value) = (number.as_f64().fract() == 0.0, number.truncated());
        let kept = match to {
            _ if self.origin == Origin::Program => to.convertible(number).is_ok(),
            Scalar::Bool => whole && fits(value, 1, false),
            Scalar::Integer { .. } if self.origin == Origin::BitPattern => {
                fits(value, width, true) || fits(value, width, false)
            }
            Scalar::Integer { signed, .. } => whole && fits(value, width, signed),
            _ => to.convert(number).as_f64().is_finite() && to.convert(number).is_true() == number.is_true(),
        };
        if !kept {
            let room = if target.bits.is_some() { format!("{width} bits of ") } else { String::new() };
            refuse!("{} does not fit in {room}`{}`", self.summary(reader, Format::default()), target.ty);
        }
        Ok(to.convert(number))
    }

    fn merge_bits(&self, field: BitField, number: Number, reader: &Reader) -> Result<Vec<u8>> {
        let old = self.read(reader, 0, bit_field_size(field))?;
        let mask = ((1_u128 << field.width.min(120)) - 1) << (field.offset % 8);
        let merged = bits_of(&old) & !mask | (number.truncated() as u128) << (field.offset % 8) & mask;
        Ok(merged.to_le_bytes().into_iter().take(old.len()).collect())
    }

    fn as_pointer(&self, reader: &Reader, target: &Value, to: &Pointer) -> Result<Number> {
        let address = match self.class() {
            Class::Pointer(from) => match (self.target(&from, reader)?, base_offset(&from.target, &to.target)) {
                (null @ Address { offset: 0, .. }, _) => null,
                (address, Some(Some(offset))) => address.plus(offset),
                (_, Some(None)) => {
                    refuse!("`{}` is a virtual base; cast the pointer to `{}` first", to.target, target.ty)
                }
                (address, None) => address,
            },
            Class::Array { .. } if self.origin == Origin::Literal => {
                refuse!("the program has no memory for a new string")
            }
            Class::Array { .. } | Class::Function => address_of(&self.place)?,
            Class::Number(Scalar::Integer { .. }) => {
                return self.converted(reader, target, to.scalar, to.scalar.size() as u32 * 8);
            }
            _ => return Err(self.mismatch(target)),
        };
        let is_flat = |space| matches!(space, Space::Generic | Space::Global | Space::Constant);
        let block = |space| allocation(reader, Address { space, ..address }).map(|block| block.space);
        let same_spelling =
            address.space == to.space || address.offset == 0 || is_flat(address.space) && is_flat(to.space);
        if !same_spelling && (block(to.space).is_none() || block(to.space) != block(address.space)) {
            refuse!("`{}` points into another address space than `{}`", self.ty, target.ty);
        }
        Ok(Number::Integer(address.offset.into()))
    }

    fn as_vector(&self, reader: &Reader, target: &Value, to: &Vector) -> Result<Vec<u8>> {
        let component = |index: usize| match self.class() {
            Class::Vector(from) if from.count == to.count => {
                Ok(self.part(&from.element, (index * from.scalar.size()) as u64, reader))
            }
            Class::Number(_) => Ok(self.clone()),
            _ => Err(self.mismatch(target)),
        };
        let convert = |index| {
            Ok(to.scalar.bytes(component(index)?.converted(reader, target, to.scalar, to.scalar.size() as u32 * 8)?))
        };
        (0..to.count).map(convert).collect::<Result<Vec<_>>>().map(|parts| parts.concat())
    }

    fn as_string(&self, reader: &Reader, target: &Value, room: Option<u64>) -> Result<Vec<u8>> {
        match self.class() {
            Class::Array { count: Some(size), .. } if Some(size) <= room => Ok(self.read(reader, 0, size as usize)?),
            Class::Array { .. } => refuse!("the string and its final zero do not fit in `{}`", target.ty),
            _ => Err(self.mismatch(target)),
        }
    }

    fn as_padded(&self, reader: &Reader, target: &Value, room: Option<u64>) -> Result<Vec<u8>> {
        let is_string =
            matches!(self.class(), Class::Array { element, .. } if is_text(&element)) || is_character(&self.ty);
        let sizes = self.ty.size().zip(room).filter(|(size, room)| is_string && *size.max(room) <= MAX_COPY);
        let (size, room) = sizes.ok_or_else(|| self.mismatch(target))?;
        let mut text = self.read(reader, 0, size as usize)?;
        text.pop_if(|_| self.origin == Origin::Literal);
        if text.trim_ascii_end().len() as u64 > room {
            refuse!("the string does not fit in `{}`", target.ty);
        }
        text.resize(room as usize, b' ');
        Ok(text)
    }

    fn as_copy(&self, reader: &Reader, target: &Value) -> Result<Vec<u8>> {
        if is_non_trivial(&target.ty) {
            refuse!("copying a `{}` takes more than its bytes; assign its members", target.ty);
        }
        match target.ty.size().filter(|_| same_type(&self.ty, &target.ty)) {
            Some(size) if size <= MAX_COPY => Ok(self.read(reader, 0, size as usize)?),
            Some(_) => refuse!("`{}` is larger than the 16 MiB that can be assigned at once", target.ty),
            None => Err(self.mismatch(target)),
        }
    }
}

fn writes(place: &Place, bytes: &[u8]) -> Result<Vec<Write>> {
    Ok(match place {
        Place::Memory(address) => vec![Write::Memory { address: *address, bytes: bytes.into() }],
        Place::Register { register, offset } => {
            vec![Write::Register { register: *register, offset: *offset, bytes: bytes.into() }]
        }
        Place::Bytes(_) => {
            refuse!("this value is computed or constant: it is not stored anywhere, so it cannot be changed")
        }
        Place::Unavailable(why) => refuse!("this value cannot be changed: {why}"),
        Place::Pieces(_) => {
            let (mut all, mut rest) = (Vec::new(), bytes);
            for piece in cut(place, 0, bytes.len() as u64) {
                if (piece.bits | piece.bit_offset) % 8 != 0 {
                    refuse!("this value is packed into parts of bytes, so it cannot be changed");
                }
                let part;
                (part, rest) = rest.split_at(piece.bits as usize / 8);
                all.extend(writes(&shift(&piece.place, piece.bit_offset / 8), part)?);
            }
            if !rest.is_empty() {
                refuse!("this value cannot be changed: part of it is optimized out");
            }
            all
        }
    })
}
