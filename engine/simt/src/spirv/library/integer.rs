//! OpenCL's integer functions. They are computed in `i128`, where only an unsigned 64-bit product can overflow.

use spirv::{Op, OpenclStd100Op as Std};

use super::Function;

pub fn extend<const BITS: u32>(bits: u64, signed: bool) -> i128 {
    if signed { ((bits << (64 - BITS)) as i64 >> (64 - BITS)).into() } else { bits.into() }
}

pub fn wrap<const BITS: u32>(value: i128) -> u64 {
    value as u64 & u64::MAX >> (64 - BITS)
}

pub fn saturate<const BITS: u32>(value: i128, signed: bool) -> u64 {
    let lowest = if signed { -1 << (BITS - 1) } else { 0 };
    wrap::<BITS>(value.clamp(lowest, lowest + (1 << BITS) - 1))
}

/// The function and the number of its operands.
pub fn function<const BITS: u32>(op: Std) -> Option<(usize, Function)> {
    let signed = matches!(
        op,
        Std::s_abs
            | Std::s_abs_diff
            | Std::s_add_sat
            | Std::s_sub_sat
            | Std::s_mad_sat
            | Std::s_hadd
            | Std::s_rhadd
            | Std::s_clamp
            | Std::s_max
            | Std::s_min
            | Std::s_mul_hi
            | Std::s_mad_hi
            | Std::s_mul24
            | Std::s_mad24
    );
    if signed { arithmetic::<BITS, true>(op) } else { arithmetic::<BITS, false>(op).or_else(|| bitwise::<BITS>(op)) }
}

fn arithmetic<const BITS: u32, const SIGNED: bool>(op: Std) -> Option<(usize, Function)> {
    macro_rules! exact {
        ($arity:literal, |$x:ident, $y:pat_param, $z:pat_param| $body:expr) => {
            (
                $arity,
                Function::Each(|x, y, z| {
                    let [$x, $y, $z] = [x, y, z].map(|bits| extend::<BITS>(bits, SIGNED));
                    wrap::<BITS>($body.into())
                }),
            )
        };
    }
    Some(match op {
        Std::s_abs | Std::u_abs => exact!(1, |x, _, _| x.abs()),
        Std::s_abs_diff | Std::u_abs_diff => exact!(2, |x, y, _| (x - y).abs()),
        Std::s_add_sat | Std::u_add_sat => exact!(2, |x, y, _| saturate::<BITS>(x + y, SIGNED)),
        Std::s_sub_sat | Std::u_sub_sat => exact!(2, |x, y, _| saturate::<BITS>(x - y, SIGNED)),
        Std::s_mad_sat | Std::u_mad_sat => {
            exact!(3, |x, y, z| saturate::<BITS>(x.saturating_mul(y).saturating_add(z), SIGNED))
        }
        Std::s_hadd | Std::u_hadd => exact!(2, |x, y, _| (x + y) >> 1),
        Std::s_rhadd | Std::u_rhadd => exact!(2, |x, y, _| (x + y + 1) >> 1),
        Std::s_clamp | Std::u_clamp => exact!(3, |x, low, high| x.max(low).min(high)),
        Std::s_max | Std::u_max => exact!(2, |x, y, _| x.max(y)),
        Std::s_min | Std::u_min => exact!(2, |x, y, _| x.min(y)),
        Std::s_mul_hi | Std::u_mul_hi => exact!(2, |x, y, _| x.wrapping_mul(y) >> BITS),
        Std::s_mad_hi | Std::u_mad_hi => exact!(3, |x, y, z| (x.wrapping_mul(y) >> BITS) + z),
        // The result is the implementation's choice unless both factors fit in 24 bits.
        Std::s_mul24 | Std::u_mul24 => exact!(2, |x, y, _| x.wrapping_mul(y)),
        Std::s_mad24 | Std::u_mad24 => exact!(3, |x, y, z| x.wrapping_mul(y).wrapping_add(z)),
        _ => return None,
    })
}

fn bitwise<const BITS: u32>(op: Std) -> Option<(usize, Function)> {
    Some(match op {
        Std::clz => (1, Function::Each(|x, _, _| (x << (64 - BITS)).leading_zeros().min(BITS).into())),
        Std::ctz => (1, Function::Each(|x, _, _| x.trailing_zeros().min(BITS).into())),
        Std::popcount => (1, core::<BITS>(Op::BitCount)?),
        Std::rotate => (2, Function::Each(rotate::<BITS>)),
        Std::s_upsample | Std::u_upsample => (2, Function::Each(|high, low, _| high.unbounded_shl(BITS) | low)),
        _ => return None,
    })
}

fn rotate<const BITS: u32>(x: u64, count: u64, _: u64) -> u64 {
    let count = count as u32 % BITS;
    wrap::<BITS>((x << count | x.unbounded_shr(BITS - count)).into())
}

pub fn core<const BITS: u32>(op: Op) -> Option<Function> {
    Some(Function::Each(match op {
        Op::BitCount => |x, _, _| x.count_ones().into(),
        Op::BitReverse => |x, _, _| x.reverse_bits() >> (64 - BITS),
        _ => return None,
    }))
}
