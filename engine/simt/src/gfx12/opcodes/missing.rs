//! The names of the opcodes that the built-in GPU does not run, so that it can say which one a kernel has come to.

use super::Family;

/// Numbers and names, by turns.
const LISTS: &[(Family, &str)] = &[
    (
        Family::Sop1,
        "20 s_bitreplicate_b64_b32 26 s_quadmask_b32 27 s_quadmask_b64 28 s_wqm_b32 29 s_wqm_b64
         33 s_and_saveexec_b64 35 s_or_saveexec_b64 37 s_xor_saveexec_b64 39 s_nand_saveexec_b64
         41 s_nor_saveexec_b64 43 s_xnor_saveexec_b64 45 s_and_not0_saveexec_b64 47 s_or_not0_saveexec_b64
         49 s_and_not1_saveexec_b64 51 s_or_not1_saveexec_b64 53 s_and_not0_wrexec_b64 55 s_and_not1_wrexec_b64
         68 s_movrelsd_2_b32 74 s_rfe_b64 79 s_barrier_signal_isfirst 80 s_get_barrier_state 81 s_barrier_init
         82 s_barrier_join 83 s_alloc_vgpr",
    ),
    (Family::Sopk, "18 s_setreg_b32 19 s_setreg_imm32_b32 20 s_call_b64"),
    (
        Family::Sopp,
        "1 s_setkill 2 s_sethalt 11 s_wait_event 21 s_barrier_leave 31 s_code_end 49 s_endpgm_saved 55 s_sendmsghalt
         56 s_incperflevel 57 s_decperflevel 58 s_ttracedata 59 s_ttracedata_imm",
    ),
    (
        Family::Smem,
        "16 s_buffer_load_b32 17 s_buffer_load_b64 18 s_buffer_load_b128 19 s_buffer_load_b256 20 s_buffer_load_b512
         21 s_buffer_load_b96 24 s_buffer_load_i8 25 s_buffer_load_u8 26 s_buffer_load_i16 27 s_buffer_load_u16
         34 s_atc_probe 35 s_atc_probe_buffer",
    ),
    (
        Family::Vector,
        "316 v_pk_fmac_f16 398 v_cvt_off_f32_i4 411 v_pipeflush 456 v_movrelsd_2_b32 482 v_sat_pk_u8_i16
         483 v_cvt_norm_i16_f16 484 v_cvt_norm_u16_f16 486 v_swap_b16 487 v_permlane64_b32 488 v_swaprel_b32
         492 v_cvt_f32_fp8 493 v_cvt_f32_bf8 494 v_cvt_pk_f32_fp8 495 v_cvt_pk_f32_bf8 521 v_fma_dx9_zero_f32
         524 v_cubeid_f32 525 v_cubesc_f32 526 v_cubetc_f32 527 v_cubema_f32 533 v_lerp_u8 536 v_mullit_f32
         547 v_sad_hi_u8 548 v_sad_u16 550 v_cvt_pk_u8_f32 569 v_msad_u8 570 v_qsad_pk_u16_u8 571 v_mqsad_pk_u16_u8
         573 v_mqsad_u32_u8 614 v_dot2_f16_f16 615 v_dot2_bf16_bf16 774 v_cvt_pk_i16_f32 775 v_cvt_pk_u16_f32
         786 v_cvt_pk_norm_i16_f16 787 v_cvt_pk_norm_u16_f16 801 v_cvt_pk_norm_i16_f32 802 v_cvt_pk_norm_u16_f32
         873 v_cvt_pk_fp8_f32 874 v_cvt_pk_bf8_f32 875 v_cvt_sr_fp8_f32 876 v_cvt_sr_bf8_f32",
    ),
    (
        Family::Packed,
        "24 v_dot8_i32_iu4 25 v_dot8_u32_u4 26 v_dot2_f32_bf16
         36 v_dot4_f32_fp8_bf8 37 v_dot4_f32_bf8_fp8 38 v_dot4_f32_fp8_fp8 39 v_dot4_f32_bf8_bf8
         64 v_wmma_f32_16x16x16_f16 65 v_wmma_f32_16x16x16_bf16 66 v_wmma_f16_16x16x16_f16
         67 v_wmma_bf16_16x16x16_bf16 68 v_wmma_i32_16x16x16_iu8 69 v_wmma_i32_16x16x16_iu4
         70 v_wmma_f32_16x16x16_fp8_fp8 71 v_wmma_f32_16x16x16_fp8_bf8 72 v_wmma_f32_16x16x16_bf8_fp8
         73 v_wmma_f32_16x16x16_bf8_bf8 74 v_wmma_i32_16x16x32_iu4 80 v_swmmac_f32_16x16x32_f16
         81 v_swmmac_f32_16x16x32_bf16 82 v_swmmac_f16_16x16x32_f16 83 v_swmmac_bf16_16x16x32_bf16
         84 v_swmmac_i32_16x16x32_iu8 85 v_swmmac_i32_16x16x32_iu4 86 v_swmmac_i32_16x16x64_iu4
         87 v_swmmac_f32_16x16x32_fp8_fp8 88 v_swmmac_f32_16x16x32_fp8_bf8 89 v_swmmac_f32_16x16x32_bf8_fp8
         90 v_swmmac_f32_16x16x32_bf8_bf8",
    ),
    (
        Family::Shared,
        "12 ds_mskor_b32 44 ds_mskor_rtn_b32 46 ds_storexchg_2addr_rtn_b32 47 ds_storexchg_2addr_stride64_rtn_b32
         61 ds_consume 62 ds_append 76 ds_mskor_b64 108 ds_mskor_rtn_b64 110 ds_storexchg_2addr_rtn_b64
         111 ds_storexchg_2addr_stride64_rtn_b64 126 ds_condxchg32_rtn_b64 154 ds_pk_add_f16 155 ds_pk_add_bf16
         170 ds_pk_add_rtn_f16 171 ds_pk_add_rtn_bf16 176 ds_store_addtid_b32 177 ds_load_addtid_b32
         224 ds_bvh_stack_push4_pop1_rtn_b32 225 ds_bvh_stack_push8_pop1_rtn_b32 226 ds_bvh_stack_push8_pop2_rtn_b64",
    ),
    (
        Family::Memory,
        "40 load_addtid_b32 41 store_addtid_b32 83 load_block 84 store_block 87 load_tr_b128 88 load_tr_b64
         89 atomic_pk_add_f16 90 atomic_pk_add_bf16 115 atomic_ordered_add_b64",
    ),
];

pub fn all() -> impl Iterator<Item = (Family, u16, &'static str)> {
    LISTS.iter().flat_map(|&(family, list)| {
        let mut words = list.split_whitespace();
        std::iter::from_fn(move || Some((family, words.next()?.parse().ok()?, words.next()?)))
    })
}
