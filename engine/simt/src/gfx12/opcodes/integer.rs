//! Vector opcodes on integers and bits.

use super::{Cross, Effect, Opcode, Shape, bare, special};
use crate::gfx12::maths::*;
use crate::gfx12::value::*;

pub const VECTOR: &[Opcode] = table! { per_lane:
    257 v_cndmask_b32 (a: u32, b: u32, bit: bool) -> u32 = if bit { b } else { a };
    265 v_mul_i32_i24 (a: i32, b: i32) -> i32 = low24(a).wrapping_mul(low24(b));
    266 v_mul_hi_i32_i24 (a: i32, b: i32) -> u32 = high_product(low24(a), low24(b));
    267 v_mul_u32_u24 (a: u32, b: u32) -> u32 = (a & LOW24).wrapping_mul(b & LOW24);
    268 v_mul_hi_u32_u24 (a: u32, b: u32) -> u32 = high_product(a & LOW24, b & LOW24);
    273 v_min_i32 (a: i32, b: i32) -> i32 = a.min(b);
    274 v_max_i32 (a: i32, b: i32) -> i32 = a.max(b);
    275 v_min_u32 (a: u32, b: u32) -> u32 = a.min(b);
    276 v_max_u32 (a: u32, b: u32) -> u32 = a.max(b);
    280 v_lshlrev_b32 (a: u32, b: u32) -> u32 = b.wrapping_shl(a);
    281 v_lshrrev_b32 (a: u32, b: u32) -> u32 = b.wrapping_shr(a);
    282 v_ashrrev_i32 (a: u32, b: i32) -> i32 = b.wrapping_shr(a);
    283 v_and_b32 (a: u32, b: u32) -> u32 = a & b;
    284 v_or_b32 (a: u32, b: u32) -> u32 = a | b;
    285 v_xor_b32 (a: u32, b: u32) -> u32 = a ^ b;
    286 v_xnor_b32 (a: u32, b: u32) -> u32 = !(a ^ b);
    287 v_lshlrev_b64 (a: u32, b: u64) -> u64 = b.wrapping_shl(a);
    288 v_add_co_ci_u32 (a: u32, b: u32, bit: bool) -> (u32, bool) = a.carrying_add(b, bit);
    289 v_sub_co_ci_u32 (a: u32, b: u32, bit: bool) -> (u32, bool) = a.borrowing_sub(b, bit);
    290 v_subrev_co_ci_u32 (a: u32, b: u32, bit: bool) -> (u32, bool) = b.borrowing_sub(a, bit);
    293 v_add_nc_u32 (a: u32, b: u32, clamp: Clamp) -> u32 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    294 v_sub_nc_u32 (a: u32, b: u32, clamp: Clamp) -> u32 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    295 v_subrev_nc_u32 (a: u32, b: u32, clamp: Clamp) -> u32 = clamp.pick(b.saturating_sub(a), b.wrapping_sub(a));
    385 v_mov_b32 (a: u32) -> u32 = a;
    412 v_mov_b16 (a: u16) -> u16 = a;
    439 v_not_b32 (a: u32) -> u32 = !a;
    440 v_bfrev_b32 (a: u32) -> u32 = a.reverse_bits();
    441 v_clz_i32_u32 (a: u32) -> u32 = found(a.leading_zeros(), 32);
    442 v_ctz_i32_b32 (a: u32) -> u32 = found(a.trailing_zeros(), 32);
    443 v_cls_i32 (a: i32) -> u32 = found((a ^ a >> 31).leading_zeros(), 32);
    489 v_not_b16 (a: u16) -> u16 = !a;
    490 v_cvt_i32_i16 (a: i16) -> i32 = a.into();
    491 v_cvt_u32_u16 (a: u16) -> u32 = a.into();
    522 v_mad_i32_i24 (a: i32, b: i32, c: i32) -> i32 = low24(a).wrapping_mul(low24(b)).wrapping_add(c);
    523 v_mad_u32_u24 (a: u32, b: u32, c: u32) -> u32 = (a & LOW24).wrapping_mul(b & LOW24).wrapping_add(c);
    528 v_bfe_u32 (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shr(b) & (1_u32.wrapping_shl(c) - 1);
    529 v_bfe_i32 (a: i32, b: u32, c: u32) -> i32 = signed_field(a.into(), b & 31, c & 31) as i32;
    530 v_bfi_b32 (a: u32, b: u32, c: u32) -> u32 = a & b | !a & c;
    534 v_alignbit_b32 (a: u32, b: u32, c: u16) -> u32 = (joined(a, b) >> (c & 31)) as u32;
    535 v_alignbyte_b32 (a: u32, b: u32, c: u16) -> u32 = (joined(a, b) >> (8 * (c & 3))) as u32;
    538 v_min3_i32 (a: i32, b: i32, c: i32) -> i32 = a.min(b).min(c);
    539 v_min3_u32 (a: u32, b: u32, c: u32) -> u32 = a.min(b).min(c);
    541 v_max3_i32 (a: i32, b: i32, c: i32) -> i32 = a.max(b).max(c);
    542 v_max3_u32 (a: u32, b: u32, c: u32) -> u32 = a.max(b).max(c);
    544 v_med3_i32 (a: i32, b: i32, c: i32) -> i32 = a.min(b).max(a.max(b).min(c));
    545 v_med3_u32 (a: u32, b: u32, c: u32) -> u32 = a.min(b).max(a.max(b).min(c));
    546 v_sad_u8 (a: u32, b: u32, c: u32) -> u32 = byte_distance(a, b).wrapping_add(c);
    549 v_sad_u32 (a: u32, b: u32, c: u32) -> u32 = a.abs_diff(b).wrapping_add(c);
    576 v_xor3_b32 (a: u32, b: u32, c: u32) -> u32 = a ^ b ^ c;
    577 v_mad_u16 (a: u16, b: u16, c: u16) -> u16 = a.wrapping_mul(b).wrapping_add(c);
    580 v_perm_b32 (a: u32, b: u32, c: u32) -> u32 = permute_bytes(joined(a, b), c);
    581 v_xad_u32 (a: u32, b: u32, c: u32) -> u32 = (a ^ b).wrapping_add(c);
    582 v_lshl_add_u32 (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b).wrapping_add(c);
    583 v_add_lshl_u32 (a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_shl(c);
    586 v_min3_i16 (a: i16, b: i16, c: i16) -> i16 = a.min(b).min(c);
    587 v_min3_u16 (a: u16, b: u16, c: u16) -> u16 = a.min(b).min(c);
    589 v_max3_i16 (a: i16, b: i16, c: i16) -> i16 = a.max(b).max(c);
    590 v_max3_u16 (a: u16, b: u16, c: u16) -> u16 = a.max(b).max(c);
    592 v_med3_i16 (a: i16, b: i16, c: i16) -> i16 = a.min(b).max(a.max(b).min(c));
    593 v_med3_u16 (a: u16, b: u16, c: u16) -> u16 = a.min(b).max(a.max(b).min(c));
    595 v_mad_i16 (a: i16, b: i16, c: i16) -> i16 = a.wrapping_mul(b).wrapping_add(c);
    597 v_add3_u32 (a: u32, b: u32, c: u32) -> u32 = a.wrapping_add(b).wrapping_add(c);
    598 v_lshl_or_b32 (a: u32, b: u32, c: u32) -> u32 = a.wrapping_shl(b) | c;
    599 v_and_or_b32 (a: u32, b: u32, c: u32) -> u32 = a & b | c;
    600 v_or3_b32 (a: u32, b: u32, c: u32) -> u32 = a | b | c;
    601 v_mad_u32_u16 (a: u16, b: u16, c: u32) -> u32 = (u32::from(a) * u32::from(b)).wrapping_add(c);
    602 v_mad_i32_i16 (a: i16, b: i16, c: i32) -> i32 = (i32::from(a) * i32::from(b)).wrapping_add(c);
    605 v_cndmask_b16 (a: u16, b: u16, bit: bool) -> u16 = if bit { b } else { a };
    610 v_maxmin_u32 (a: u32, b: u32, c: u32) -> u32 = a.max(b).min(c);
    611 v_minmax_u32 (a: u32, b: u32, c: u32) -> u32 = a.min(b).max(c);
    612 v_maxmin_i32 (a: i32, b: i32, c: i32) -> i32 = a.max(b).min(c);
    613 v_minmax_i32 (a: i32, b: i32, c: i32) -> i32 = a.min(b).max(c);
    766 v_mad_co_u64_u32 (a: u32, b: u32, c: u64) -> (u64, bool) = (u64::from(a) * u64::from(b)).overflowing_add(c);
    767 v_mad_co_i64_i32 (a: i32, b: i32, c: i64) -> (i64, bool) = signed_multiply_add(a, b, c);
    768 v_add_co_u32 (a: u32, b: u32) -> (u32, bool) = a.overflowing_add(b);
    769 v_sub_co_u32 (a: u32, b: u32) -> (u32, bool) = a.overflowing_sub(b);
    770 v_subrev_co_u32 (a: u32, b: u32) -> (u32, bool) = b.overflowing_sub(a);
    771 v_add_nc_u16 (a: u16, b: u16, clamp: Clamp) -> u16 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    772 v_sub_nc_u16 (a: u16, b: u16, clamp: Clamp) -> u16 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    773 v_mul_lo_u16 (a: u16, b: u16) -> u16 = a.wrapping_mul(b);
    777 v_max_u16 (a: u16, b: u16) -> u16 = a.max(b);
    778 v_max_i16 (a: i16, b: i16) -> i16 = a.max(b);
    779 v_min_u16 (a: u16, b: u16) -> u16 = a.min(b);
    780 v_min_i16 (a: i16, b: i16) -> i16 = a.min(b);
    781 v_add_nc_i16 (a: i16, b: i16, clamp: Clamp) -> i16 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    782 v_sub_nc_i16 (a: i16, b: i16, clamp: Clamp) -> i16 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    797 v_bfm_b32 (a: u32, b: u32) -> u32 = (1_u32.wrapping_shl(a) - 1).wrapping_shl(b);
    798 v_bcnt_u32_b32 (a: u32, b: u32) -> u32 = a.count_ones().wrapping_add(b);
    799 v_mbcnt_lo_u32_b32 (a: u32, b: u32, lane_number: LaneNumber) -> u32 =
        (a & !(u32::MAX << lane_number.0)).count_ones().wrapping_add(b);
    803 v_cvt_pk_u16_u32 (a: u32, b: u32) -> u32 = a.min(0xffff) | b.min(0xffff) << 16;
    804 v_cvt_pk_i16_i32 (a: i32, b: i32) -> i32 = a.clamp(-0x8000, 0x7fff) & 0xffff | b.clamp(-0x8000, 0x7fff) << 16;
    805 v_sub_nc_i32 (a: i32, b: i32, clamp: Clamp) -> i32 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    806 v_add_nc_i32 (a: i32, b: i32, clamp: Clamp) -> i32 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    812 v_mul_lo_u32 (a: u32, b: u32) -> u32 = a.wrapping_mul(b);
    813 v_mul_hi_u32 (a: u32, b: u32) -> u32 = high_product(a, b);
    814 v_mul_hi_i32 (a: i32, b: i32) -> u32 = high_product(a, b);
    824 v_lshlrev_b16 (a: u16, b: u16) -> u16 = b.wrapping_shl(a.into());
    825 v_lshrrev_b16 (a: u16, b: u16) -> u16 = b.wrapping_shr(a.into());
    826 v_ashrrev_i16 (a: u16, b: i16) -> i16 = b.wrapping_shr(a.into());
    829 v_lshrrev_b64 (a: u32, b: u64) -> u64 = b.wrapping_shr(a);
    830 v_ashrrev_i64 (a: u32, b: i64) -> i64 = b.wrapping_shr(a);
    866 v_and_b16 (a: u16, b: u16) -> u16 = a & b;
    867 v_or_b16 (a: u16, b: u16) -> u16 = a | b;
    868 v_xor_b16 (a: u16, b: u16) -> u16 = a ^ b;
    800 v_mbcnt_hi_u32_b32 (_upper_lanes: u32, b: u32) -> u32 = b;
};

/// Each computes one half of its registers, and runs twice.
pub const PACKED: &[Opcode] = table! { per_lane:
    0 v_pk_mad_i16 (a: i16, b: i16, c: i16) -> i16 = a.wrapping_mul(b).wrapping_add(c);
    1 v_pk_mul_lo_u16 (a: u16, b: u16) -> u16 = a.wrapping_mul(b);
    2 v_pk_add_i16 (a: i16, b: i16, clamp: Clamp) -> i16 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    3 v_pk_sub_i16 (a: i16, b: i16, clamp: Clamp) -> i16 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    4 v_pk_lshlrev_b16 (a: u16, b: u16) -> u16 = b.wrapping_shl(a.into());
    5 v_pk_lshrrev_b16 (a: u16, b: u16) -> u16 = b.wrapping_shr(a.into());
    6 v_pk_ashrrev_i16 (a: u16, b: i16) -> i16 = b.wrapping_shr(a.into());
    7 v_pk_max_i16 (a: i16, b: i16) -> i16 = a.max(b);
    8 v_pk_min_i16 (a: i16, b: i16) -> i16 = a.min(b);
    9 v_pk_mad_u16 (a: u16, b: u16, c: u16) -> u16 = a.wrapping_mul(b).wrapping_add(c);
    10 v_pk_add_u16 (a: u16, b: u16, clamp: Clamp) -> u16 = clamp.pick(a.saturating_add(b), a.wrapping_add(b));
    11 v_pk_sub_u16 (a: u16, b: u16, clamp: Clamp) -> u16 = clamp.pick(a.saturating_sub(b), a.wrapping_sub(b));
    12 v_pk_max_u16 (a: u16, b: u16) -> u16 = a.max(b);
    13 v_pk_min_u16 (a: u16, b: u16) -> u16 = a.min(b);
    22 v_dot4_i32_iu8 [Dot] (a: u32, b: u32, c: u32) -> u32 = byte_dot(a, b, |byte| (byte as i8).into()).wrapping_add(c);
    23 v_dot4_u32_u8 [Dot] (a: u32, b: u32, c: u32) -> u32 = byte_dot(a, b, i32::from).wrapping_add(c);
};

const fn cross(code: u16, name: &'static str, sources: usize, cross: Cross) -> Opcode {
    special(code, name, [Type::B32; 3].split_at(sources).0, Type::B32, Effect::Cross(cross))
}

pub const CROSS: &[Opcode] = &[
    bare(384, "v_nop", Effect::Nothing),
    Opcode { shape: Shape::ToScalar, ..cross(386, "v_readfirstlane_b32", 1, Cross::ReadFirstLane) },
    Opcode { shape: Shape::ToScalar, ..cross(864, "v_readlane_b32", 2, Cross::ReadLane) },
    cross(865, "v_writelane_b32", 2, Cross::WriteLane),
    cross(450, "v_movreld_b32", 1, Cross::Relative { source: false, destination: true }),
    cross(451, "v_movrels_b32", 1, Cross::Relative { source: true, destination: false }),
    cross(452, "v_movrelsd_b32", 1, Cross::Relative { source: true, destination: true }),
    cross(485, "v_swap_b32", 1, Cross::Swap),
    cross(603, "v_permlane16_b32", 3, Cross::PermuteRow { other: false }),
    cross(604, "v_permlanex16_b32", 3, Cross::PermuteRow { other: true }),
    cross(783, "v_permlane16_var_b32", 2, Cross::PermuteRowByLane { other: false }),
    cross(784, "v_permlanex16_var_b32", 2, Cross::PermuteRowByLane { other: true }),
];
