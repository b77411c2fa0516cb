//! Opcodes that load, store and update memory. The names of flat, global and scratch ones lack that first word.

use std::sync::atomic::Ordering;

use super::{Control, Cross, Effect, Opcode, bare, special};
use crate::gfx12::maths::{max_number, min_number};
use crate::gfx12::value::{Type, Value};

/// The part of a register that a transfer of one or two bytes uses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Whole,
    Low,
    High,
}

impl Half {
    /// In bytes.
    #[inline]
    pub fn offset(self) -> usize {
        if self == Self::High { 2 } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub enum Transfer {
    /// With a `stride`, there are two addresses, whose offsets count that many bytes.
    Load {
        size: u8,
        signed: bool,
        half: Half,
        stride: u16,
    },
    Store {
        size: u8,
        half: Half,
        stride: u16,
    },
    Atomic(Atomic),
}

#[derive(Clone, Copy)]
pub struct Atomic {
    pub size: u8,
    /// Whether there is a second operand.
    pub compares: bool,
    /// For shared memory. Other instructions have a bit for it.
    pub returns: bool,
    /// The new value, from the old one and the operands.
    pub change: Change,
}

type Change = fn(u64, u64, u64) -> u64;

macro_rules! changes {
    ($($name:ident $kind:ty = |$old:ident, $data:ident| $new:expr;)*) => {$(
        const $name: Change = |old, data, _| {
            let ($old, $data) = (<$kind>::unpack(old), <$kind>::unpack(data));
            <$kind>::pack($new)
        };
    )*};
}

// Operands are zero-extended and results are cut, so most changes serve both sizes.
changes! {
    SWAP u64 = |_old, data| data;
    ADD u64 = |old, data| old.wrapping_add(data);
    SUB u64 = |old, data| old.wrapping_sub(data);
    RSUB u64 = |old, data| data.wrapping_sub(old);
    SUB_CLAMP u64 = |old, data| old.saturating_sub(data);
    COND_SUB u64 = |old, data| old.checked_sub(data).unwrap_or(old);
    INC u64 = |old, data| if old >= data { 0 } else { old + 1 };
    DEC u64 = |old, data| if old == 0 || old > data { data } else { old - 1 };
    AND u64 = |old, data| old & data;
    OR u64 = |old, data| old | data;
    XOR u64 = |old, data| old ^ data;
    MIN u64 = |old, data| old.min(data);
    MAX u64 = |old, data| old.max(data);
    MIN_I32 i32 = |old, data| old.min(data);
    MAX_I32 i32 = |old, data| old.max(data);
    MIN_I64 i64 = |old, data| old.min(data);
    MAX_I64 i64 = |old, data| old.max(data);
    ADD_F32 f32 = |old, data| old + data;
    MIN_F32 f32 = |old, data| min_number(old, data);
    MAX_F32 f32 = |old, data| max_number(old, data);
    MIN_F64 f64 = |old, data| min_number(old, data);
    MAX_F64 f64 = |old, data| max_number(old, data);
}

const fn load_part(code: u16, name: &'static str, size: u8, signed: bool, half: Half) -> Opcode {
    bare(code, name, Effect::Transfer(Transfer::Load { size, signed, half, stride: 0 }))
}

const fn load(code: u16, name: &'static str, size: u8) -> Opcode {
    load_part(code, name, size, false, Half::Whole)
}

const fn load_two(code: u16, name: &'static str, size: u8, stride: u16) -> Opcode {
    bare(code, name, Effect::Transfer(Transfer::Load { size, signed: false, half: Half::Whole, stride }))
}

const fn store(code: u16, name: &'static str, size: u8) -> Opcode {
    store_two(code, name, size, 0)
}

const fn store_high(code: u16, name: &'static str, size: u8) -> Opcode {
    bare(code, name, Effect::Transfer(Transfer::Store { size, half: Half::High, stride: 0 }))
}

const fn store_two(code: u16, name: &'static str, size: u8, stride: u16) -> Opcode {
    bare(code, name, Effect::Transfer(Transfer::Store { size, half: Half::Whole, stride }))
}

const fn atomic(code: u16, name: &'static str, size: u8, returns: bool, change: Change) -> Opcode {
    bare(code, name, Effect::Transfer(Transfer::Atomic(Atomic { size, compares: false, returns, change })))
}

const fn exchange(code: u16, name: &'static str, size: u8, returns: bool) -> Opcode {
    let change: Change = |old, new, expected| if old == expected { new } else { old };
    bare(code, name, Effect::Transfer(Transfer::Atomic(Atomic { size, compares: true, returns, change })))
}

pub const SCALAR: &[Opcode] = &[
    load(0, "s_load_b32", 4),
    load(1, "s_load_b64", 8),
    load(2, "s_load_b128", 16),
    load(3, "s_load_b256", 32),
    load(4, "s_load_b512", 64),
    load(5, "s_load_b96", 12),
    load_part(8, "s_load_i8", 1, true, Half::Whole),
    load(9, "s_load_u8", 1),
    load_part(10, "s_load_i16", 2, true, Half::Whole),
    load(11, "s_load_u16", 2),
    bare(33, "s_dcache_inv", Effect::Nothing),
    bare(36, "s_prefetch_inst", Effect::Nothing),
    bare(37, "s_prefetch_inst_pc_rel", Effect::Nothing),
    bare(38, "s_prefetch_data", Effect::Nothing),
    bare(39, "s_buffer_prefetch_data", Effect::Nothing),
    bare(40, "s_prefetch_data_pc_rel", Effect::Nothing),
];

pub const VECTOR: &[Opcode] = &[
    load(16, "load_u8", 1),
    load_part(17, "load_i8", 1, true, Half::Whole),
    load(18, "load_u16", 2),
    load_part(19, "load_i16", 2, true, Half::Whole),
    load(20, "load_b32", 4),
    load(21, "load_b64", 8),
    load(22, "load_b96", 12),
    load(23, "load_b128", 16),
    store(24, "store_b8", 1),
    store(25, "store_b16", 2),
    store(26, "store_b32", 4),
    store(27, "store_b64", 8),
    store(28, "store_b96", 12),
    store(29, "store_b128", 16),
    load_part(30, "load_d16_u8", 1, false, Half::Low),
    load_part(31, "load_d16_i8", 1, true, Half::Low),
    load_part(32, "load_d16_b16", 2, false, Half::Low),
    load_part(33, "load_d16_hi_u8", 1, false, Half::High),
    load_part(34, "load_d16_hi_i8", 1, true, Half::High),
    load_part(35, "load_d16_hi_b16", 2, false, Half::High),
    store_high(36, "store_d16_hi_b8", 1),
    store_high(37, "store_d16_hi_b16", 2),
    atomic(51, "atomic_swap_b32", 4, false, SWAP),
    exchange(52, "atomic_cmpswap_b32", 4, false),
    atomic(53, "atomic_add_u32", 4, false, ADD),
    atomic(54, "atomic_sub_u32", 4, false, SUB),
    atomic(55, "atomic_sub_clamp_u32", 4, false, SUB_CLAMP),
    atomic(56, "atomic_min_i32", 4, false, MIN_I32),
    atomic(57, "atomic_min_u32", 4, false, MIN),
    atomic(58, "atomic_max_i32", 4, false, MAX_I32),
    atomic(59, "atomic_max_u32", 4, false, MAX),
    atomic(60, "atomic_and_b32", 4, false, AND),
    atomic(61, "atomic_or_b32", 4, false, OR),
    atomic(62, "atomic_xor_b32", 4, false, XOR),
    atomic(63, "atomic_inc_u32", 4, false, INC),
    atomic(64, "atomic_dec_u32", 4, false, DEC),
    atomic(65, "atomic_swap_b64", 8, false, SWAP),
    exchange(66, "atomic_cmpswap_b64", 8, false),
    atomic(67, "atomic_add_u64", 8, false, ADD),
    atomic(68, "atomic_sub_u64", 8, false, SUB),
    atomic(69, "atomic_min_i64", 8, false, MIN_I64),
    atomic(70, "atomic_min_u64", 8, false, MIN),
    atomic(71, "atomic_max_i64", 8, false, MAX_I64),
    atomic(72, "atomic_max_u64", 8, false, MAX),
    atomic(73, "atomic_and_b64", 8, false, AND),
    atomic(74, "atomic_or_b64", 8, false, OR),
    atomic(75, "atomic_xor_b64", 8, false, XOR),
    atomic(76, "atomic_inc_u64", 8, false, INC),
    atomic(77, "atomic_dec_u64", 8, false, DEC),
    atomic(80, "atomic_cond_sub_u32", 4, false, COND_SUB),
    atomic(81, "atomic_min_num_f32", 4, false, MIN_F32),
    atomic(82, "atomic_max_num_f32", 4, false, MAX_F32),
    atomic(86, "atomic_add_f32", 4, false, ADD_F32),
    bare(43, "inv", Effect::Control(Control::Fence(Ordering::Acquire))),
    bare(44, "wb", Effect::Control(Control::Fence(Ordering::Release))),
    bare(79, "wbinv", Effect::Control(Control::Fence(Ordering::AcqRel))),
];

pub const SHARED: &[Opcode] = &[
    atomic(0, "ds_add_u32", 4, false, ADD),
    atomic(1, "ds_sub_u32", 4, false, SUB),
    atomic(2, "ds_rsub_u32", 4, false, RSUB),
    atomic(3, "ds_inc_u32", 4, false, INC),
    atomic(4, "ds_dec_u32", 4, false, DEC),
    atomic(5, "ds_min_i32", 4, false, MIN_I32),
    atomic(6, "ds_max_i32", 4, false, MAX_I32),
    atomic(7, "ds_min_u32", 4, false, MIN),
    atomic(8, "ds_max_u32", 4, false, MAX),
    atomic(9, "ds_and_b32", 4, false, AND),
    atomic(10, "ds_or_b32", 4, false, OR),
    atomic(11, "ds_xor_b32", 4, false, XOR),
    store(13, "ds_store_b32", 4),
    store_two(14, "ds_store_2addr_b32", 4, 4),
    store_two(15, "ds_store_2addr_stride64_b32", 4, 256),
    exchange(16, "ds_cmpstore_b32", 4, false),
    atomic(18, "ds_min_num_f32", 4, false, MIN_F32),
    atomic(19, "ds_max_num_f32", 4, false, MAX_F32),
    atomic(21, "ds_add_f32", 4, false, ADD_F32),
    store(30, "ds_store_b8", 1),
    store(31, "ds_store_b16", 2),
    atomic(32, "ds_add_rtn_u32", 4, true, ADD),
    atomic(33, "ds_sub_rtn_u32", 4, true, SUB),
    atomic(34, "ds_rsub_rtn_u32", 4, true, RSUB),
    atomic(35, "ds_inc_rtn_u32", 4, true, INC),
    atomic(36, "ds_dec_rtn_u32", 4, true, DEC),
    atomic(37, "ds_min_rtn_i32", 4, true, MIN_I32),
    atomic(38, "ds_max_rtn_i32", 4, true, MAX_I32),
    atomic(39, "ds_min_rtn_u32", 4, true, MIN),
    atomic(40, "ds_max_rtn_u32", 4, true, MAX),
    atomic(41, "ds_and_rtn_b32", 4, true, AND),
    atomic(42, "ds_or_rtn_b32", 4, true, OR),
    atomic(43, "ds_xor_rtn_b32", 4, true, XOR),
    atomic(45, "ds_storexchg_rtn_b32", 4, true, SWAP),
    exchange(48, "ds_cmpstore_rtn_b32", 4, true),
    atomic(50, "ds_min_num_rtn_f32", 4, true, MIN_F32),
    atomic(51, "ds_max_num_rtn_f32", 4, true, MAX_F32),
    load(54, "ds_load_b32", 4),
    load_two(55, "ds_load_2addr_b32", 4, 4),
    load_two(56, "ds_load_2addr_stride64_b32", 4, 256),
    load_part(57, "ds_load_i8", 1, true, Half::Whole),
    load(58, "ds_load_u8", 1),
    load_part(59, "ds_load_i16", 2, true, Half::Whole),
    load(60, "ds_load_u16", 2),
    atomic(64, "ds_add_u64", 8, false, ADD),
    atomic(65, "ds_sub_u64", 8, false, SUB),
    atomic(66, "ds_rsub_u64", 8, false, RSUB),
    atomic(67, "ds_inc_u64", 8, false, INC),
    atomic(68, "ds_dec_u64", 8, false, DEC),
    atomic(69, "ds_min_i64", 8, false, MIN_I64),
    atomic(70, "ds_max_i64", 8, false, MAX_I64),
    atomic(71, "ds_min_u64", 8, false, MIN),
    atomic(72, "ds_max_u64", 8, false, MAX),
    atomic(73, "ds_and_b64", 8, false, AND),
    atomic(74, "ds_or_b64", 8, false, OR),
    atomic(75, "ds_xor_b64", 8, false, XOR),
    store(77, "ds_store_b64", 8),
    store_two(78, "ds_store_2addr_b64", 8, 8),
    store_two(79, "ds_store_2addr_stride64_b64", 8, 512),
    exchange(80, "ds_cmpstore_b64", 8, false),
    atomic(82, "ds_min_num_f64", 8, false, MIN_F64),
    atomic(83, "ds_max_num_f64", 8, false, MAX_F64),
    atomic(96, "ds_add_rtn_u64", 8, true, ADD),
    atomic(97, "ds_sub_rtn_u64", 8, true, SUB),
    atomic(98, "ds_rsub_rtn_u64", 8, true, RSUB),
    atomic(99, "ds_inc_rtn_u64", 8, true, INC),
    atomic(100, "ds_dec_rtn_u64", 8, true, DEC),
    atomic(101, "ds_min_rtn_i64", 8, true, MIN_I64),
    atomic(102, "ds_max_rtn_i64", 8, true, MAX_I64),
    atomic(103, "ds_min_rtn_u64", 8, true, MIN),
    atomic(104, "ds_max_rtn_u64", 8, true, MAX),
    atomic(105, "ds_and_rtn_b64", 8, true, AND),
    atomic(106, "ds_or_rtn_b64", 8, true, OR),
    atomic(107, "ds_xor_rtn_b64", 8, true, XOR),
    atomic(109, "ds_storexchg_rtn_b64", 8, true, SWAP),
    exchange(112, "ds_cmpstore_rtn_b64", 8, true),
    atomic(114, "ds_min_num_rtn_f64", 8, true, MIN_F64),
    atomic(115, "ds_max_num_rtn_f64", 8, true, MAX_F64),
    load(118, "ds_load_b64", 8),
    load_two(119, "ds_load_2addr_b64", 8, 8),
    load_two(120, "ds_load_2addr_stride64_b64", 8, 512),
    atomic(121, "ds_add_rtn_f32", 4, true, ADD_F32),
    atomic(152, "ds_cond_sub_u32", 4, false, COND_SUB),
    atomic(153, "ds_sub_clamp_u32", 4, false, SUB_CLAMP),
    store_high(160, "ds_store_b8_d16_hi", 1),
    store_high(161, "ds_store_b16_d16_hi", 2),
    load_part(162, "ds_load_u8_d16", 1, false, Half::Low),
    load_part(163, "ds_load_u8_d16_hi", 1, false, Half::High),
    load_part(164, "ds_load_i8_d16", 1, true, Half::Low),
    load_part(165, "ds_load_i8_d16_hi", 1, true, Half::High),
    load_part(166, "ds_load_u16_d16", 2, false, Half::Low),
    load_part(167, "ds_load_u16_d16_hi", 2, false, Half::High),
    atomic(168, "ds_cond_sub_rtn_u32", 4, true, COND_SUB),
    atomic(169, "ds_sub_clamp_rtn_u32", 4, true, SUB_CLAMP),
    store(222, "ds_store_b96", 12),
    store(223, "ds_store_b128", 16),
    load(254, "ds_load_b96", 12),
    load(255, "ds_load_b128", 16),
    bare(20, "ds_nop", Effect::Nothing),
    special(53, "ds_swizzle_b32", &[Type::B32], Type::B32, Effect::Cross(Cross::Swizzle)),
    special(178, "ds_permute_b32", &[Type::B32; 2], Type::B32, Effect::Cross(Cross::Push)),
    special(179, "ds_bpermute_b32", &[Type::B32; 2], Type::B32, Effect::Cross(Cross::Pull { from_inactive: false })),
    special(205, "ds_bpermute_fi_b32", &[Type::B32; 2], Type::B32, Effect::Cross(Cross::Pull { from_inactive: true })),
];
