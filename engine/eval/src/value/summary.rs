//! A value as one bounded line.

use lanescope_symbols::{Enum, FloatKind, Place, Type, TypeKind};
use lanescope_target::{Address, Space};

use super::Value;
use super::children::{Child, Contents};
use super::sequence::{Sequence, allocation, is_null};
use crate::run::{Outcome, address_of};
use crate::scalar::{Scalar, bits_of};
use crate::types::{Class, Keys, Layout, Pointer, Slots, fields, is_character, is_text, record_of, wide_prefix};
use crate::{Reader, text};

/// A preview starts no further part once the line is this long.
const SOFT_LENGTH: usize = 120;
const MAX_LENGTH: usize = 1000;
const MAX_DEPTH: usize = 3;
const MAX_ITEMS: u64 = 16;
const MAX_STRING: u64 = 200;
const MAX_INNER_STRING: u64 = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Format {
    pub hex: bool,
}

impl Value {
    pub fn summary(&self, reader: &Reader, format: Format) -> String {
        let mut line = Line { reader, hex: format.hex || self.hex, text: String::new(), depth: 0 };
        line.value(self);
        if line.text.len() > MAX_LENGTH {
            line.text.truncate(line.text.floor_char_boundary(MAX_LENGTH));
            line.text += "...";
        }
        line.text
    }
}

struct Line<'a> {
    reader: &'a Reader<'a>,
    hex: bool,
    text: String,
    depth: usize,
}

impl Line<'_> {
    fn value(&mut self, value: &Value) {
        if let Err(why) = self.available(value.class_object(self.reader).as_ref().unwrap_or(value)) {
            self.text += &format!("<{why}>");
        }
    }

    /// Writes nothing if it fails.
    fn available(&mut self, value: &Value) -> Outcome<()> {
        let class = value.class();
        if let Some(scalar) = value.scalar(self.reader) {
            let (scalar, bytes) = scalar?;
            match class {
                Class::Pointer(pointer) => self.pointer(value, &pointer)?,
                _ => self.text += &self.number(value, scalar, &bytes),
            }
            return Ok(());
        }
        value.unavailable(self.reader).map_or(Ok(()), Err)?;
        match class {
            Class::Function => self.address(address_of(&value.place)?, true),
            Class::Opaque if value.ty.strip().name() == "void" => self.text += "void",
            Class::Opaque if matches!(value.ty.strip().kind(), TypeKind::Float(FloatKind::Quad)) => {
                self.text += &text::quad(&value.read(self.reader, 0, 16)?);
            }
            Class::Opaque if let TypeKind::MemberPointer { class, .. } = value.ty.strip().kind() => {
                self.member_pointer(value, class)?;
            }
            Class::Opaque => {
                let size =
                    value.ty.size().filter(|size| (1..=16).contains(size)).ok_or_else(crate::run::unknown_size)?;
                self.text += &text::number(Scalar::WIDEST, &value.read(self.reader, 0, size as usize)?, true);
            }
            Class::Complex(part) => self
                .complex(&value.part(&part, 0, self.reader), &value.part(&part, part.size().unwrap_or(0), self.reader)),
            Class::Record if record_of(&value.ty).is_some_and(|record| record.incomplete) => {
                self.text += "<incomplete type>";
            }
            _ => self.aggregate(value, &class)?,
        }
        Ok(())
    }

    fn number(&self, value: &Value, scalar: Scalar, bytes: &[u8]) -> String {
        let digits = text::number(scalar, bytes, self.hex);
        match (value.ty.strip().kind(), bytes) {
            (TypeKind::Enum(enumeration), _) => {
                enumerators(enumeration, scalar.decode(bytes).truncated()).unwrap_or(digits)
            }
            (TypeKind::Bool, [truth @ (0 | 1), rest @ ..])
                if value.ty.name().starts_with("logical") && rest.iter().all(|byte| *byte == 0) =>
            {
                format!(".{}.", *truth == 1)
            }
            _ if is_character(&value.ty) => text::quoted(bytes, '"'),
            (_, [b' '..=b'~']) if is_text(&value.ty) && self.depth == 0 => {
                format!("{digits} {}", text::quoted(bytes, '\''))
            }
            _ => digits,
        }
    }

    /// One to data is an offset. One to a method starts with an address, or with 1 more than an offset in the vtable.
    fn member_pointer(&mut self, value: &Value, class: &Type) -> Outcome<()> {
        let word = bits_of(&value.read(self.reader, 0, 8)?) as u64;
        let member = || fields(class).into_iter().find(|field| field.offset() == Some(word));
        match (value.ty.size() == Some(8), word) {
            (true, u64::MAX) | (false, 0) => self.text += "nullptr",
            (true, _) if let Some(field) = member() => self.text += &format!("&{}::{}", field.owner, field.name),
            (false, _) if word % 2 == 1 => self.text += &format!("virtual method {}", word / 8),
            (is_data, _) => self.address(Address::generic(word), !is_data),
        }
        Ok(())
    }

    fn complex(&mut self, real: &Value, imaginary: &Value) {
        self.value(real);
        let start = self.text.len();
        self.value(imaginary);
        let negative = self.text[start..].starts_with('-');
        self.text.replace_range(start..start + usize::from(negative), if negative { " - " } else { " + " });
        self.text += "i";
    }

    fn address(&mut self, address: Address, with_symbol: bool) {
        self.text += &format!("{:#x}", address.offset);
        let mut modules = self.reader.modules.iter().filter(|_| with_symbol && address.offset != 0);
        match modules.find_map(|module| module.symbol_at(address.offset)) {
            Some((name, 0)) => self.text += &format!(" <{name}>"),
            Some((name, offset)) => self.text += &format!(" <{name}+{offset}>"),
            None => {}
        }
    }

    fn pointer(&mut self, value: &Value, pointer: &Pointer) -> Outcome<()> {
        let address = value.target(pointer, self.reader)?;
        let sequence = value.sequence(self.reader)?;
        let is_code = matches!(Class::of(&pointer.target), Class::Function);
        // A GPU's code and data have separate addresses.
        self.address(address, is_code || self.reader.wave.placement.is_none() && pointer.target.size().is_none());
        if is_null(self.reader, address) {
            return Ok(());
        }
        let space = match allocation(self.reader, address).map_or(address.space, |block| block.space) {
            Space::Shared => Some("shared".to_owned()),
            Space::Private => Some("private".to_owned()),
            _ => None,
        };
        let unit = if pointer.target.size().is_some() { "element" } else { "byte" };
        let count = sequence.as_ref().map(|sequence| sequence.count);
        let length = count
            .filter(|_| self.depth == 0)
            .map(|count| format!("{count} {unit}{}", if count == 1 { "" } else { "s" }));
        let derived = value.pointee(pointer, self.reader)?.and_then(|pointee| pointee.most_derived(self.reader));
        let notes: Vec<String> =
            space.into_iter().chain(length).chain(derived.map(|whole| whole.type_name())).collect();
        if !notes.is_empty() {
            self.text += &format!(" ({})", notes.join(", "));
        }
        if reads_as_text(&pointer.target) {
            let string =
                self.string(&Value::new(pointer.target.clone(), Place::Memory(address), value.lane), count, true);
            self.text += &format!(" {}", string.unwrap_or_else(|why| format!("<{why}>")));
        } else if value.is_library_class()
            && self.depth == 0
            && let Some(pointee) = value.pointee(pointer, self.reader)?
        {
            self.text += " -> ";
            self.depth += 1;
            self.value(&pointee);
            self.depth -= 1;
        }
        Ok(())
    }

    /// The characters from `start` on, of which there are at most `room`.
    fn string(&self, start: &Value, room: Option<u64>, ends_at_zero: bool) -> Outcome<String> {
        let limit = if self.depth == 0 { MAX_STRING } else { MAX_INNER_STRING };
        let unit = start.ty.size().unwrap_or(1);
        let wanted = room.unwrap_or(u64::MAX).min(limit) * unit;
        let zero = |bytes: &[u8]| bytes.chunks_exact(unit as usize).position(|one| ends_at_zero && bits_of(one) == 0);
        let (mut bytes, mut chunk) = (Vec::new(), wanted);
        // The string may end just before memory that cannot be read, so a read that fails is halved.
        while (bytes.len() as u64) < wanted && zero(&bytes).is_none() {
            match start.read(self.reader, bytes.len() as u64, chunk.min(wanted - bytes.len() as u64) as usize) {
                Ok(more) => bytes.extend(more),
                Err(_) if chunk > 1 => chunk /= 2,
                Err(why) if bytes.is_empty() => return Err(why),
                Err(_) => break,
            }
        }
        let end = zero(&bytes).map(|count| count * unit as usize);
        let whole = end.is_some() || Some(bytes.len() as u64 / unit) == room;
        bytes.truncate(end.unwrap_or(bytes.len()));
        let quoted = match wide_prefix(&start.ty) {
            Some(prefix) => format!("{prefix}{}", text::quoted(&text::narrowed(&bytes, unit as usize), '"')),
            None => text::quoted(&bytes, '"'),
        };
        Ok(quoted + if whole { "" } else { "..." })
    }

    fn aggregate(&mut self, value: &Value, class: &Class) -> Outcome<()> {
        match (value.contents(self.reader)?, class) {
            (Contents::Items(sequence), _) => self.items(value, &sequence, class)?,
            (Contents::Cells(grid), _) => {
                self.text += &(grid.bounds() + " ");
                self.list(grid.count, |line, index| line.value(&value.cell(&grid, index, line.reader).value));
            }
            (Contents::Entries(collection, count), _) => {
                self.text += &format!("size={count} ");
                let shown = if self.depth < MAX_DEPTH { count.min(MAX_ITEMS) } else { 0 };
                let entries = value.entries(&collection, 0..shown, self.reader);
                self.list(count, |line, index| {
                    line.child(&entries[index as usize], matches!(collection.keys, Keys::Map { .. }));
                });
            }
            (Contents::Parts(parts), Class::Slots(Slots { is_optional: true, .. })) => match parts.first() {
                // Or an empty one within would pass for the outer one.
                Some(held) if matches!(held.value.class(), Class::Slots(Slots { is_optional: true, .. })) => {
                    self.list(1, |line, _| line.value(&held.value));
                }
                Some(held) if self.depth < MAX_DEPTH => {
                    self.depth += 1;
                    self.value(&held.value);
                    self.depth -= 1;
                }
                Some(_) => self.text += "...",
                None => self.text += "nullopt",
            },
            (_, Class::Array { .. }) => {
                self.address(address_of(&value.place)?, false);
                self.text += " (unknown length)";
            }
            (Contents::Parts(parts), _) => {
                self.text.extend(value.most_derived(self.reader).map(|whole| whole.type_name() + " "));
                let named = !matches!(class, Class::Vector(_) | Class::Slots(Slots { tag: None, .. }));
                self.list(parts.len() as u64, |line, index| line.child(&parts[index as usize], named));
            }
        }
        Ok(())
    }

    fn child(&mut self, child: &Child, named: bool) {
        if named {
            self.text += &format!("{} = ", child.name);
        }
        self.value(&child.value);
    }

    fn items(&mut self, value: &Value, sequence: &Sequence, class: &Class) -> Outcome<()> {
        let is_container = matches!(class, Class::Container(_));
        if reads_as_text(&sequence.element)
            && sequence.rows.is_none()
            && (!is_container || value.ty.strip().name().contains("basic_string"))
        {
            self.text += &self.string(
                &value.item(sequence, 0),
                Some(sequence.count),
                !is_container && !is_character(&sequence.element),
            )?;
            return Ok(());
        }
        if is_container && !Layout::is_window_type(&value.ty) {
            let shape =
                sequence.rows.as_ref().map_or(vec![sequence.count], |(_, window)| window.shape[..window.rank].to_vec());
            self.text += &format!("size={} ", shape.iter().map(u64::to_string).collect::<Vec<_>>().join("x"));
        }
        self.list(sequence.count, |line, index| line.value(&value.item(sequence, index)));
        Ok(())
    }

    fn list(&mut self, count: u64, write: impl Fn(&mut Self, u64)) {
        self.text += "{";
        self.depth += 1;
        for index in 0..count {
            self.text += if index > 0 { ", " } else { "" };
            if index == MAX_ITEMS || self.depth > MAX_DEPTH || self.text.len() > SOFT_LENGTH {
                self.text += "...";
                break;
            }
            write(self, index);
        }
        self.depth -= 1;
        self.text += "}";
    }
}

fn reads_as_text(element: &Type) -> bool {
    is_text(element) || wide_prefix(element).is_some()
}

/// The value's name, or the names of its flags.
fn enumerators(enumeration: &Enum, value: i128) -> Option<String> {
    let known = &enumeration.enumerators;
    if let Some(exact) = known.iter().find(|enumerator| enumerator.value == value) {
        return Some(exact.name.to_string());
    }
    let are_flags = known.len() > 2 && known.iter().all(|enumerator| enumerator.value.count_ones() <= 1);
    let set = || known.iter().filter(|enumerator| enumerator.value & value != 0);
    let covered = are_flags && value != 0 && set().fold(0, |sum, enumerator| sum | enumerator.value) == value;
    covered.then(|| set().map(|enumerator| &*enumerator.name).collect::<Vec<_>>().join(" | "))
}
