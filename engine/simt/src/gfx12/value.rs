//! The types of operands. An opcode's row names them in Rust, and decoding and disassembly follow from that.

use half::f16;

pub const LANES: usize = 32;

/// One 32-bit register in every lane.
pub type Row = [u32; LANES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    None,
    /// SCC for a scalar instruction, and the lane's bit of a mask for a vector one.
    Bit,
    /// Whether the instruction asks for saturation.
    Clamp,
    LaneNumber,
    B16,
    F16,
    B32,
    F32,
    B64,
    /// A literal is sign-extended.
    I64,
    F64,
}

impl Type {
    #[inline]
    pub const fn is_wide(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    #[inline]
    pub const fn is_narrow(self) -> bool {
        matches!(self, Self::B16 | Self::F16)
    }

    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub const fn registers(self) -> u16 {
        1 + self.is_wide() as u16
    }
}

pub trait Value: Copy {
    const TYPE: Type;
    fn unpack(bits: u64) -> Self;
    fn pack(self) -> u64;
}

#[derive(Clone, Copy)]
pub struct Clamp(bool);

impl Clamp {
    #[inline]
    pub fn pick<T>(self, saturated: T, wrapped: T) -> T {
        if self.0 { saturated } else { wrapped }
    }
}

#[derive(Clone, Copy)]
pub struct LaneNumber(pub u32);

macro_rules! values {
    ($($rust:ty, $kind:ident, |$bits:ident| $unpack:expr, |$value:ident| $pack:expr;)*) => {$(
        impl Value for $rust {
            const TYPE: Type = Type::$kind;
            #[inline(always)]
            fn unpack($bits: u64) -> Self {
                $unpack
            }
            #[inline(always)]
            fn pack(self) -> u64 {
                let $value = self;
                $pack
            }
        }
    )*};
}

values! {
    (), None, |_bits| (), |_value| 0;
    bool, Bit, |bits| bits as u32 != 0, |value| value.into();
    Clamp, Clamp, |bits| Self(bits as u32 != 0), |value| value.0.into();
    LaneNumber, LaneNumber, |bits| Self(bits as u32), |value| value.0.into();
    u16, B16, |bits| bits as u16, |value| value.into();
    i16, B16, |bits| bits as i16, |value| (value as u16).into();
    f16, F16, |bits| Self::from_bits(bits as u16), |value| value.to_bits().into();
    u32, B32, |bits| bits as u32, |value| value.into();
    i32, B32, |bits| bits as i32, |value| (value as u32).into();
    f32, F32, |bits| Self::from_bits(bits as u32), |value| value.to_bits().into();
    u64, B64, |bits| bits, |value| value;
    i64, I64, |bits| bits as i64, |value| value as u64;
    f64, F64, |bits| Self::from_bits(bits), |value| value.to_bits();
}

/// What an opcode computes: a value, and perhaps a flag for SCC or for the lane's bit of a mask.
pub trait Outcome {
    const TYPE: Type;
    const SETS_FLAG: bool;
    fn split(self) -> (u64, bool);
}

impl<T: Value> Outcome for T {
    const TYPE: Type = T::TYPE;
    const SETS_FLAG: bool = false;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.pack(), false)
    }
}

impl<T: Value> Outcome for (T, bool) {
    const TYPE: Type = T::TYPE;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.pack(), self.1)
    }
}

/// The outcome of a comparison.
pub struct Flag(pub bool);

impl Outcome for Flag {
    const TYPE: Type = Type::None;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (0, self.0)
    }
}

/// A value that sets the flag unless it is zero.
pub struct Tested<T>(pub T);

impl<T: Value> Outcome for Tested<T> {
    const TYPE: Type = T::TYPE;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.pack(), self.0.pack() != 0)
    }
}

/// What a vector opcode works on. Each value has its low and its high word.
#[derive(Default)]
pub struct Rows {
    pub sources: [[Row; 2]; 4],
    pub result: [Row; 2],
    /// All ones or zero.
    pub flag: Row,
}

/// Each lane's bit of a mask.
pub const BITS: Row = {
    let (mut bits, mut lane) = ([0; LANES], 0);
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// Copies the lanes in `mask`.
#[inline(always)]
pub fn blend(target: &mut Row, source: &Row, mask: u32) {
    if mask == u32::MAX {
        *target = *source;
        return;
    }
    for lane in 0..LANES {
        target[lane] ^= (target[lane] ^ source[lane]) & u32::from(mask & BITS[lane] != 0).wrapping_neg();
    }
}
