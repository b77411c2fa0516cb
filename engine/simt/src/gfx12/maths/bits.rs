//! Integers and bit fields.

pub const LOW24: u32 = 0xff_ffff;

#[inline]
pub fn low24(value: i32) -> i32 {
    value << 8 >> 8
}

/// A search for a bit gives all ones when it has passed over the whole `width`.
#[inline]
pub fn found(count: u32, width: u32) -> u32 {
    if count == width { u32::MAX } else { count }
}

#[inline]
pub fn joined(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline]
pub fn high_product(a: impl Into<i64>, b: impl Into<i64>) -> u32 {
    (a.into().wrapping_mul(b.into()) >> 32) as u32
}

/// The flag is bit 64 of the exact result.
pub fn signed_multiply_add(a: i32, b: i32, c: i64) -> (i64, bool) {
    let exact = i128::from(a) * i128::from(b) + i128::from(c);
    (exact as i64, exact < 0)
}

pub fn shift_and_add(a: u32, shift: u32, b: u32) -> (u32, bool) {
    let exact = (u64::from(a) << shift) + u64::from(b);
    (exact as u32, exact > u32::MAX.into())
}

pub fn field(value: u64, start: u32, width: u32) -> u64 {
    value >> start & !u64::MAX.unbounded_shl(width)
}

pub fn signed_field(value: i64, start: u32, width: u32) -> i64 {
    let unused = 64_u32.saturating_sub(width);
    (value >> start).unbounded_shl(unused).unbounded_shr(unused)
}

pub fn byte_distance(a: u32, b: u32) -> u32 {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| u32::from(a.abs_diff(b))).sum()
}

pub fn byte_dot(a: u32, b: u32, widen: fn(u8) -> i32) -> u32 {
    a.to_le_bytes().into_iter().zip(b.to_le_bytes()).map(|(a, b)| widen(a) * widen(b)).sum::<i32>() as u32
}

/// Adds the products of the low halves and of the high ones in turn, as the loop that it is compiled from does.
pub fn half_dot(a: u32, b: u32, start: f32) -> f32 {
    let half = |both: u32, shift: u32| half::f16::from_bits((both >> shift) as u16).to_f32();
    start + half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16)
}

/// Each byte of `selectors` picks a byte of `source`, the sign of one of its halves, zero or all ones.
pub fn permute_bytes(source: u64, selectors: u32) -> u32 {
    let bytes = source.to_le_bytes();
    u32::from_le_bytes(selectors.to_le_bytes().map(|selector| match usize::from(selector) {
        index @ 0..8 => bytes[index],
        index @ 8..12 => (bytes[2 * (index - 8) + 1] as i8 >> 7) as u8,
        12 => 0,
        _ => 0xff,
    }))
}
