//! Opcodes that run once for the wave.

use std::sync::atomic::Ordering;

use half::f16;

use super::{Condition, Control, Cross, Effect, Opcode, Shape, bare, special};
use crate::gfx12::maths::*;
use crate::gfx12::value::*;

pub const UNARY: &[Opcode] = table! { once:
    0 s_mov_b32 (a: u32) -> u32 = a;
    1 s_mov_b64 (a: u64) -> u64 = a;
    2 s_cmov_b32 [Accumulate] (a: u32, scc: bool, old: u32) -> u32 = if scc { a } else { old };
    3 s_cmov_b64 [Accumulate] (a: u64, scc: bool, old: u64) -> u64 = if scc { a } else { old };
    4 s_brev_b32 (a: u32) -> u32 = a.reverse_bits();
    5 s_brev_b64 (a: u64) -> u64 = a.reverse_bits();
    8 s_ctz_i32_b32 (a: u32) -> u32 = found(a.trailing_zeros(), 32);
    9 s_ctz_i32_b64 (a: u64) -> u32 = found(a.trailing_zeros(), 64);
    10 s_clz_i32_u32 (a: u32) -> u32 = found(a.leading_zeros(), 32);
    11 s_clz_i32_u64 (a: u64) -> u32 = found(a.leading_zeros(), 64);
    12 s_cls_i32 (a: i32) -> u32 = found((a ^ a >> 31).leading_zeros(), 32);
    13 s_cls_i32_i64 (a: i64) -> u32 = found((a ^ a >> 63).leading_zeros(), 64);
    14 s_sext_i32_i8 (a: u32) -> i32 = (a as i8).into();
    15 s_sext_i32_i16 (a: u32) -> i32 = (a as i16).into();
    16 s_bitset0_b32 [Accumulate] (bit: u32, old: u32) -> u32 = old & !1_u32.wrapping_shl(bit);
    17 s_bitset0_b64 [Accumulate] (bit: u32, old: u64) -> u64 = old & !1_u64.wrapping_shl(bit);
    18 s_bitset1_b32 [Accumulate] (bit: u32, old: u32) -> u32 = old | 1_u32.wrapping_shl(bit);
    19 s_bitset1_b64 [Accumulate] (bit: u32, old: u64) -> u64 = old | 1_u64.wrapping_shl(bit);
    21 s_abs_i32 (a: i32) -> Tested<i32> = Tested(a.wrapping_abs());
    22 s_bcnt0_i32_b32 (a: u32) -> Tested<u32> = Tested(a.count_zeros());
    23 s_bcnt0_i32_b64 (a: u64) -> Tested<u32> = Tested(a.count_zeros());
    24 s_bcnt1_i32_b32 (a: u32) -> Tested<u32> = Tested(a.count_ones());
    25 s_bcnt1_i32_b64 (a: u64) -> Tested<u32> = Tested(a.count_ones());
    30 s_not_b32 (a: u32) -> Tested<u32> = Tested(!a);
    31 s_not_b64 (a: u64) -> Tested<u64> = Tested(!a);
    32 s_and_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a & exec);
    34 s_or_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a | exec);
    36 s_xor_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a ^ exec);
    38 s_nand_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!(a & exec));
    40 s_nor_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!(a | exec));
    42 s_xnor_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!(a ^ exec));
    44 s_and_not0_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!a & exec);
    46 s_or_not0_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!a | exec);
    48 s_and_not1_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a & !exec);
    50 s_or_not1_saveexec_b32 [SaveExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a | !exec);
    52 s_and_not0_wrexec_b32 [WriteExec] (a: u32, exec: u32) -> Tested<u32> = Tested(!a & exec);
    54 s_and_not1_wrexec_b32 [WriteExec] (a: u32, exec: u32) -> Tested<u32> = Tested(a & !exec);
    96 s_ceil_f32 (a: f32) -> f32 = a.ceil();
    97 s_floor_f32 (a: f32) -> f32 = a.floor();
    98 s_trunc_f32 (a: f32) -> f32 = a.trunc();
    99 s_rndne_f32 (a: f32) -> f32 = a.round_ties_even();
    100 s_cvt_f32_i32 (a: i32) -> f32 = a as f32;
    101 s_cvt_f32_u32 (a: u32) -> f32 = a as f32;
    102 s_cvt_i32_f32 (a: f32) -> i32 = a as i32;
    103 s_cvt_u32_f32 (a: f32) -> u32 = a as u32;
    104 s_cvt_f16_f32 (a: f32) -> f16 = f16::from_f32(a);
    105 s_cvt_f32_f16 (a: f16) -> f32 = a.to_f32();
    106 s_cvt_hi_f32_f16 (a: u32) -> f32 = f16::from_bits((a >> 16) as u16).to_f32();
    107 s_ceil_f16 (a: f16) -> f16 = a.through(f64::ceil);
    108 s_floor_f16 (a: f16) -> f16 = a.through(f64::floor);
    109 s_trunc_f16 (a: f16) -> f16 = a.through(f64::trunc);
    110 s_rndne_f16 (a: f16) -> f16 = a.through(f64::round_ties_even);
};

const FROM_RELATIVE: Effect = Effect::Cross(Cross::Relative { source: true, destination: false });
const TO_RELATIVE: Effect = Effect::Cross(Cross::Relative { source: false, destination: true });

pub const UNARY_SPECIAL: &[Opcode] = &[
    special(64, "s_movrels_b32", &[Type::B32], Type::B32, FROM_RELATIVE),
    special(65, "s_movrels_b64", &[Type::B64], Type::B64, FROM_RELATIVE),
    special(66, "s_movreld_b32", &[Type::B32], Type::B32, TO_RELATIVE),
    special(67, "s_movreld_b64", &[Type::B64], Type::B64, TO_RELATIVE),
    special(71, "s_getpc_b64", &[], Type::B64, Effect::Control(Control::GetPc)),
    special(72, "s_setpc_b64", &[Type::B64], Type::None, Effect::Control(Control::SetPc)),
    special(73, "s_swappc_b64", &[Type::B64], Type::B64, Effect::Control(Control::SwapPc)),
    special(76, "s_sendmsg_rtn_b32", &[], Type::B32, Effect::Control(Control::Ask)),
    special(77, "s_sendmsg_rtn_b64", &[], Type::B64, Effect::Control(Control::Ask)),
    special(78, "s_barrier_signal", &[Type::B32], Type::None, Effect::Nothing),
    special(88, "s_sleep_var", &[Type::B32], Type::None, Effect::Control(Control::Sleep)),
];

pub const BINARY: &[Opcode] = table! { once:
    0 s_add_co_u32 (a: u32, b: u32) -> (u32, bool) = a.overflowing_add(b);
    1 s_sub_co_u32 (a: u32, b: u32) -> (u32, bool) = a.overflowing_sub(b);
    2 s_add_co_i32 (a: i32, b: i32) -> (i32, bool) = a.overflowing_add(b);
    3 s_sub_co_i32 (a: i32, b: i32) -> (i32, bool) = a.overflowing_sub(b);
    4 s_add_co_ci_u32 (a: u32, b: u32, scc: bool) -> (u32, bool) = a.carrying_add(b, scc);
    5 s_sub_co_ci_u32 (a: u32, b: u32, scc: bool) -> (u32, bool) = a.borrowing_sub(b, scc);
    6 s_absdiff_i32 (a: i32, b: i32) -> Tested<i32> = Tested(a.wrapping_sub(b).wrapping_abs());
    8 s_lshl_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a.wrapping_shl(b));
    9 s_lshl_b64 (a: u64, b: u32) -> Tested<u64> = Tested(a.wrapping_shl(b));
    10 s_lshr_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a.wrapping_shr(b));
    11 s_lshr_b64 (a: u64, b: u32) -> Tested<u64> = Tested(a.wrapping_shr(b));
    12 s_ashr_i32 (a: i32, b: u32) -> Tested<i32> = Tested(a.wrapping_shr(b));
    13 s_ashr_i64 (a: i64, b: u32) -> Tested<i64> = Tested(a.wrapping_shr(b));
    14 s_lshl1_add_u32 (a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 1, b);
    15 s_lshl2_add_u32 (a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 2, b);
    16 s_lshl3_add_u32 (a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 3, b);
    17 s_lshl4_add_u32 (a: u32, b: u32) -> (u32, bool) = shift_and_add(a, 4, b);
    18 s_min_i32 (a: i32, b: i32) -> (i32, bool) = (a.min(b), a < b);
    19 s_min_u32 (a: u32, b: u32) -> (u32, bool) = (a.min(b), a < b);
    20 s_max_i32 (a: i32, b: i32) -> (i32, bool) = (a.max(b), a >= b);
    21 s_max_u32 (a: u32, b: u32) -> (u32, bool) = (a.max(b), a >= b);
    22 s_and_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a & b);
    23 s_and_b64 (a: u64, b: u64) -> Tested<u64> = Tested(a & b);
    24 s_or_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a | b);
    25 s_or_b64 (a: u64, b: u64) -> Tested<u64> = Tested(a | b);
    26 s_xor_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a ^ b);
    27 s_xor_b64 (a: u64, b: u64) -> Tested<u64> = Tested(a ^ b);
    28 s_nand_b32 (a: u32, b: u32) -> Tested<u32> = Tested(!(a & b));
    29 s_nand_b64 (a: u64, b: u64) -> Tested<u64> = Tested(!(a & b));
    30 s_nor_b32 (a: u32, b: u32) -> Tested<u32> = Tested(!(a | b));
    31 s_nor_b64 (a: u64, b: u64) -> Tested<u64> = Tested(!(a | b));
    32 s_xnor_b32 (a: u32, b: u32) -> Tested<u32> = Tested(!(a ^ b));
    33 s_xnor_b64 (a: u64, b: u64) -> Tested<u64> = Tested(!(a ^ b));
    34 s_and_not1_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a & !b);
    35 s_and_not1_b64 (a: u64, b: u64) -> Tested<u64> = Tested(a & !b);
    36 s_or_not1_b32 (a: u32, b: u32) -> Tested<u32> = Tested(a | !b);
    37 s_or_not1_b64 (a: u64, b: u64) -> Tested<u64> = Tested(a | !b);
    38 s_bfe_u32 (a: u32, b: u32) -> Tested<u32> = Tested(field(a.into(), b & 31, b >> 16 & 127) as u32);
    39 s_bfe_i32 (a: i32, b: u32) -> Tested<i32> = Tested(signed_field(a.into(), b & 31, b >> 16 & 127) as i32);
    40 s_bfe_u64 (a: u64, b: u32) -> Tested<u64> = Tested(field(a, b & 63, b >> 16 & 127));
    41 s_bfe_i64 (a: i64, b: u32) -> Tested<i64> = Tested(signed_field(a, b & 63, b >> 16 & 127));
    42 s_bfm_b32 (a: u32, b: u32) -> u32 = (1_u32.wrapping_shl(a) - 1).wrapping_shl(b);
    43 s_bfm_b64 (a: u32, b: u32) -> u64 = (1_u64.wrapping_shl(a) - 1).wrapping_shl(b);
    44 s_mul_i32 (a: u32, b: u32) -> u32 = a.wrapping_mul(b);
    45 s_mul_hi_u32 (a: u32, b: u32) -> u32 = high_product(a, b);
    46 s_mul_hi_i32 (a: i32, b: i32) -> u32 = high_product(a, b);
    48 s_cselect_b32 (a: u32, b: u32, scc: bool) -> u32 = if scc { a } else { b };
    49 s_cselect_b64 (a: u64, b: u64, scc: bool) -> u64 = if scc { a } else { b };
    50 s_pack_ll_b32_b16 (a: u32, b: u32) -> u32 = a & 0xffff | b << 16;
    51 s_pack_lh_b32_b16 (a: u32, b: u32) -> u32 = a & 0xffff | b & 0xffff_0000;
    52 s_pack_hh_b32_b16 (a: u32, b: u32) -> u32 = a >> 16 | b & 0xffff_0000;
    53 s_pack_hl_b32_b16 (a: u32, b: u32) -> u32 = a >> 16 | b << 16;
    69 s_fmaak_f32 [LiteralThird] (a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c);
    70 s_fmamk_f32 [LiteralSecond] (a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c);
    71 s_fmac_f32 [Accumulate] (a: f32, b: f32, c: f32) -> f32 = a.mul_add(b, c);
    72 s_cvt_pk_rtz_f16_f32 (a: f32, b: f32) -> u32 = pair(half_toward_zero(a), half_toward_zero(b));
    78 s_fmac_f16 [Accumulate] (a: f16, b: f16, c: f16) -> f16 = a.fused(b, c);
    64 s_add_f32 (a: f32, b: f32) -> f32 = a + b;
    65 s_sub_f32 (a: f32, b: f32) -> f32 = a - b;
    66 s_min_num_f32 (a: f32, b: f32) -> f32 = min_number(a, b);
    67 s_max_num_f32 (a: f32, b: f32) -> f32 = max_number(a, b);
    68 s_mul_f32 (a: f32, b: f32) -> f32 = a * b;
    79 s_minimum_f32 (a: f32, b: f32) -> f32 = minimum(a, b);
    80 s_maximum_f32 (a: f32, b: f32) -> f32 = maximum(a, b);
    73 s_add_f16 (a: f16, b: f16) -> f16 = a + b;
    74 s_sub_f16 (a: f16, b: f16) -> f16 = a - b;
    75 s_min_num_f16 (a: f16, b: f16) -> f16 = min_number(a, b);
    76 s_max_num_f16 (a: f16, b: f16) -> f16 = max_number(a, b);
    77 s_mul_f16 (a: f16, b: f16) -> f16 = a * b;
    81 s_minimum_f16 (a: f16, b: f16) -> f16 = minimum(a, b);
    82 s_maximum_f16 (a: f16, b: f16) -> f16 = maximum(a, b);
    83 s_add_nc_u64 (a: u64, b: u64) -> u64 = a.wrapping_add(b);
    84 s_sub_nc_u64 (a: u64, b: u64) -> u64 = a.wrapping_sub(b);
    85 s_mul_u64 (a: u64, b: u64) -> u64 = a.wrapping_mul(b);
};

pub const COMPARE: &[Opcode] = table! { once:
    0 s_cmp_eq_i32 (a: i32, b: i32) -> Flag = Flag(a == b);
    1 s_cmp_lg_i32 (a: i32, b: i32) -> Flag = Flag(a != b);
    2 s_cmp_gt_i32 (a: i32, b: i32) -> Flag = Flag(a > b);
    3 s_cmp_ge_i32 (a: i32, b: i32) -> Flag = Flag(a >= b);
    4 s_cmp_lt_i32 (a: i32, b: i32) -> Flag = Flag(a < b);
    5 s_cmp_le_i32 (a: i32, b: i32) -> Flag = Flag(a <= b);
    6 s_cmp_eq_u32 (a: u32, b: u32) -> Flag = Flag(a == b);
    7 s_cmp_lg_u32 (a: u32, b: u32) -> Flag = Flag(a != b);
    8 s_cmp_gt_u32 (a: u32, b: u32) -> Flag = Flag(a > b);
    9 s_cmp_ge_u32 (a: u32, b: u32) -> Flag = Flag(a >= b);
    10 s_cmp_lt_u32 (a: u32, b: u32) -> Flag = Flag(a < b);
    11 s_cmp_le_u32 (a: u32, b: u32) -> Flag = Flag(a <= b);
    12 s_bitcmp0_b32 (a: u32, b: u32) -> Flag = Flag(a.wrapping_shr(b) & 1 == 0);
    13 s_bitcmp1_b32 (a: u32, b: u32) -> Flag = Flag(a.wrapping_shr(b) & 1 == 1);
    14 s_bitcmp0_b64 (a: u64, b: u32) -> Flag = Flag(a.wrapping_shr(b) & 1 == 0);
    15 s_bitcmp1_b64 (a: u64, b: u32) -> Flag = Flag(a.wrapping_shr(b) & 1 == 1);
    16 s_cmp_eq_u64 (a: u64, b: u64) -> Flag = Flag(a == b);
    17 s_cmp_lg_u64 (a: u64, b: u64) -> Flag = Flag(a != b);
};

pub const IMMEDIATE: &[Opcode] = table! { once:
    0 s_movk_i32 (k: i32) -> i32 = k;
    2 s_cmovk_i32 [Accumulate] (k: i32, scc: bool, old: i32) -> i32 = if scc { k } else { old };
    15 s_addk_co_i32 [Accumulate] (k: i32, old: i32) -> (i32, bool) = old.overflowing_add(k);
    16 s_mulk_i32 [Accumulate] (k: i32, old: i32) -> i32 = old.wrapping_mul(k);
};

pub const IMMEDIATE_SPECIAL: &[Opcode] = &[
    bare(1, "s_version", Effect::Nothing),
    special(17, "s_getreg_b32", &[], Type::B32, Effect::Control(Control::GetRegister)),
];

const fn branch(code: u16, name: &'static str, condition: Condition) -> Opcode {
    bare(code, name, Effect::Control(Control::Branch(condition)))
}

const WAIT_FOR_STORES: Effect = Effect::Control(Control::Fence(Ordering::Release));

pub const PROGRAM: &[Opcode] = &[
    bare(3, "s_sleep", Effect::Control(Control::Sleep)),
    bare(16, "s_trap", Effect::Control(Control::Trap)),
    bare(17, "s_round_mode", Effect::Control(Control::RoundMode)),
    bare(18, "s_denorm_mode", Effect::Control(Control::DenormalMode)),
    bare(20, "s_barrier_wait", Effect::Control(Control::Barrier)),
    bare(48, "s_endpgm", Effect::Control(Control::End)),
    branch(32, "s_branch", Condition::Always),
    branch(33, "s_cbranch_scc0", Condition::Scc(false)),
    branch(34, "s_cbranch_scc1", Condition::Scc(true)),
    branch(35, "s_cbranch_vccz", Condition::AnyVcc(false)),
    branch(36, "s_cbranch_vccnz", Condition::AnyVcc(true)),
    branch(37, "s_cbranch_execz", Condition::AnyExec(false)),
    branch(38, "s_cbranch_execnz", Condition::AnyExec(true)),
    bare(0, "s_nop", Effect::Nothing),
    bare(5, "s_clause", Effect::Nothing),
    bare(7, "s_delay_alu", Effect::Nothing),
    bare(8, "s_wait_alu", Effect::Nothing),
    bare(9, "s_waitcnt", Effect::Nothing),
    bare(10, "s_wait_idle", Effect::Nothing),
    bare(52, "s_wakeup", Effect::Nothing),
    bare(53, "s_setprio", Effect::Nothing),
    bare(54, "s_sendmsg", Effect::Nothing),
    bare(60, "s_icache_inv", Effect::Nothing),
    bare(64, "s_wait_loadcnt", Effect::Nothing),
    bare(65, "s_wait_storecnt", WAIT_FOR_STORES),
    bare(66, "s_wait_samplecnt", Effect::Nothing),
    bare(67, "s_wait_bvhcnt", Effect::Nothing),
    bare(68, "s_wait_expcnt", Effect::Nothing),
    bare(70, "s_wait_dscnt", Effect::Nothing),
    bare(71, "s_wait_kmcnt", Effect::Nothing),
    bare(72, "s_wait_loadcnt_dscnt", Effect::Nothing),
    bare(73, "s_wait_storecnt_dscnt", WAIT_FOR_STORES),
];
