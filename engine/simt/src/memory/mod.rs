//! The GPU's address space.
//!
//! A global address is the program's own. The top byte of any other names its space. A local or private address goes
//! on with the number of its variable, and ends in a biased offset, so that a pointer which strays to either side
//! still tells which variable it came from.

mod bus;
mod global;
mod observed;
pub mod private;
mod shared;

pub(crate) use bus::by_size;
pub use bus::{Access, Bus, Field, Reach};
pub use global::{Buffer, GlobalCache, GlobalMemory, MemoryError};
pub use observed::in_segment;
pub use shared::SharedBytes;

const CODE: u64 = 0x01;
const LOCAL: u64 = 0x7d;
const PRIVATE: u64 = 0x7e;
const TAG_SHIFT: u32 = 56;
const OFFSET_BIAS: u64 = 1 << 31;

/// How many variables of one space, or modules, addresses can tell apart.
pub const MAX_NUMBERS: usize = 1 << 24;

/// The local variable that stands for all the local memory of a group.
pub const LOCAL_SEGMENT: usize = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointee {
    Global,
    Code,
    Local(usize),
    Private(usize),
}

impl Pointee {
    #[inline]
    pub const fn of(address: u64) -> Self {
        let number = (address >> 32) as usize % MAX_NUMBERS;
        match address >> TAG_SHIFT {
            CODE => Self::Code,
            LOCAL => Self::Local(number),
            PRIVATE => Self::Private(number),
            _ => Self::Global,
        }
    }
}

pub const fn local_address(number: usize) -> u64 {
    LOCAL << TAG_SHIFT | (number as u64) << 32 | OFFSET_BIAS
}

pub const fn private_address(number: usize) -> u64 {
    PRIVATE << TAG_SHIFT | (number as u64) << 32 | OFFSET_BIAS
}

pub const fn module_base(number: u64) -> u64 {
    CODE << TAG_SHIFT | number << 32
}

/// The start of the local or private variable that `address` came from.
#[inline]
pub const fn variable_start(address: u64) -> u64 {
    address >> 32 << 32 | OFFSET_BIAS
}

/// A local or private variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// May be empty.
    pub name: String,
    pub size: u64,
    /// Its offset in the group's local memory, or its first column.
    pub at: u32,
}

/// Variables by their numbers. Those that a kernel never mentions have no room.
pub type Variables = Vec<Option<Variable>>;

/// The offset of `address` from `start`, if `size` bytes there lie in the first `length`.
#[inline]
pub fn offset_within(start: u64, length: u64, address: u64, size: u64) -> Option<u64> {
    let offset = address.wrapping_sub(start);
    (offset <= length.checked_sub(size)?).then_some(offset)
}

/// Up to eight little-endian bytes as a number.
#[inline]
pub fn word_from(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}

/// Fills `bytes` with the low end of `word`, and with zeros beyond it.
#[inline]
pub fn word_into(bytes: &mut [u8], word: u64) {
    if let Ok(four) = <&mut [u8; 4]>::try_from(&mut *bytes) {
        *four = (word as u32).to_le_bytes();
    } else if let Ok(eight) = <&mut [u8; 8]>::try_from(&mut *bytes) {
        *eight = word.to_le_bytes();
    } else {
        let source = word.to_le_bytes().into_iter().chain(std::iter::repeat(0));
        bytes.iter_mut().zip(source).for_each(|(byte, value)| *byte = value);
    }
}
