//! Instructions and modes that compiled C does not reach.

use kfdsim_wave::Target::{self, *};

use crate::assembly::{DATA, Program};

#[track_caller]
fn lanes(target: Target, body: &str, expected: impl Fn(u32) -> u32) {
    let results = Program::new(target, body).run().unwrap();
    let expected: Vec<u32> = (0..results.len() as u32).map(expected).collect();
    assert!(
        results == expected,
        "{body}\ngives    {results:x?}\nexpected {expected:x?}"
    );
}

#[track_caller]
fn value(target: Target, body: &str, expected: u32) {
    lanes(target, body, |_| expected);
}

/// `body` leaves its result in s8.
#[track_caller]
fn scalar(target: Target, body: &str, expected: u32, scc: bool) {
    let report = "s_cselect_b32 s9, 1, 0; v_mov_b32 v1, s8; v_writelane_b32 v1, s9, 0";
    lanes(
        target,
        &format!("s_cmp_eq_u32 0, 1; {body}; {report}"),
        |lane| if lane == 0 { scc.into() } else { expected },
    );
}

#[test]
fn scalar_results_and_scc() {
    scalar(Gfx942, "s_add_i32 s8, 0x7fffffff, 1", 1 << 31, true);
    scalar(Gfx942, "s_add_i32 s8, -1, 1", 0, false);
    scalar(Gfx942, "s_lshl2_add_u32 s8, 0x40000001, 3", 7, true);
    scalar(Gfx942, "s_absdiff_i32 s8, -7, 5", 12, true);
    scalar(
        Gfx942,
        "s_mov_b32 s8, 7; s_mulk_i32 s8, 0xfffe",
        -14i32 as u32,
        false,
    );
    scalar(
        Gfx942,
        "s_mov_b32 s8, 0xffff; s_cmpk_eq_u32 s8, 0xffff; s_cmovk_i32 s8, 0x8000",
        0xffff_8000,
        true,
    );
    scalar(Gfx942, "s_wqm_b32 s8, 0x201", 0xf0f, true);
    scalar(Gfx942, "s_quadmask_b32 s8, 0x201", 0b101, true);
    scalar(Gfx942, "s_ff0_i32_b32 s8, -1", u32::MAX, false);
    scalar(Gfx942, "s_flbit_i32 s8, -2", 31, false);
    scalar(Gfx942, "s_bitreplicate_b64_b32 s[8:9], 5", 0x33, false);
    scalar(
        Gfx942,
        "s_mov_b32 s13, 9; s_mov_b32 m0, 3; s_movrels_b32 s8, s10",
        9,
        false,
    );
    scalar(
        Gfx1030,
        "s_andn2_saveexec_b32 s8, 0; s_mov_b32 exec_lo, -1",
        u32::MAX,
        false,
    );
    scalar(
        Gfx1201,
        "s_mov_b32 s8, 0x40400000; s_fmac_f32 s8, 2.0, 4.0; s_cmp_gt_f32 s8, 4.0",
        11f32.to_bits(),
        true,
    );
    scalar(Gfx1201, "v_s_rsq_f32 s8, 4.0", 0.5f32.to_bits(), false);
}

#[test]
fn rounding_modes() {
    // To nearest, up, down and toward zero.
    for (mode, [sum, negated, product, narrowed]) in [
        [0x3f80_0000, 0xbf80_0000, 0x7f80_0000, 0x3c01],
        [0x3f80_0001, 0xbf80_0000, 0x7f80_0000, 0x3c01],
        [0x3f80_0000, 0xbf80_0001, 0x7f7f_ffff, 0x3c00],
        [0x3f80_0000, 0xbf80_0000, 0x7f7f_ffff, 0x3c00],
    ]
    .into_iter()
    .enumerate()
    {
        let single =
            format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), {mode}; v_mov_b32 v2, 1");
        value(Gfx942, &format!("{single}; v_add_f32 v1, 1.0, v2"), sum);
        value(
            Gfx942,
            &format!("{single}; v_fma_f32 v1, -v2, v2, -1.0"),
            negated,
        );
        value(
            Gfx942,
            &format!("{single}; v_mov_b32 v2, 0x7f000000; v_mul_f32 v1, 4.0, v2"),
            product,
        );
        value(
            Gfx1030,
            &format!("s_round_mode {}; v_cvt_f16_f32 v1, 0x3f801800", mode << 2),
            narrowed,
        );
    }
}

#[test]
fn denormal_modes() {
    // Bit 0 allows denormal sources, and bit 1 denormal results.
    for mode in 0..4 {
        let set = format!("s_denorm_mode {}", mode * 5);
        value(
            Gfx1030,
            &format!("{set}; v_mul_f32 v1, 0x400000, 2.0"),
            (mode & 1) << 23,
        );
        value(
            Gfx1030,
            &format!("{set}; v_mul_f32 v1, 0x800000, 0.5"),
            (mode >> 1) << 22,
        );
        value(
            Gfx1030,
            &format!("{set}; v_mul_f16 v1, 0x8400, 0.5"),
            0x8000 | (mode >> 1) << 9,
        );
    }
    value(Gfx942, "v_rcp_f32 v1, 0x400000", f32::INFINITY.to_bits());
    value(
        Gfx90a,
        "v_mov_b32 v2, 0x800000; v_mad_f32 v1, v2, 0.5, 0",
        0,
    );
}

#[test]
fn output_modifiers() {
    value(Gfx942, "v_add_f32 v1, -4.0, 1.0 mul:2", (-6f32).to_bits());
    value(
        Gfx942,
        "v_mov_b32 v2, 0x7fc00000; v_max_f32 v1, v2, v2 clamp",
        0,
    );
    value(
        Gfx942,
        "v_mov_b32 v2, 0x7fff; v_mad_i16 v1, v2, 2, 5 clamp",
        0x7fff,
    );
    value(
        Gfx942,
        "v_mov_b32 v2, 0x7f800001; v_min_f32 v1, 1.0, v2",
        0x7fc0_0001,
    );
    value(Gfx1201, "v_min_num_f32 v1, 0x7f800001, 1.0", 1f32.to_bits());
}

#[test]
fn halves_that_an_instruction_leaves() {
    let ones = "v_mov_b32 v1, -1";
    value(Gfx942, &format!("{ones}; v_add_u16 v1, 1, v1"), 0);
    value(
        Gfx942,
        &format!("{ones}; v_mad_u16 v1, 2, 3, 4"),
        0xffff_000a,
    );
    value(
        Gfx942,
        &format!("{ones}; v_mad_u16 v1, 2, 3, 4 op_sel:[0,0,0,1]"),
        0x000a_ffff,
    );
    value(
        Gfx1030,
        &format!("{ones}; v_add_nc_u16 v1, 1, v1"),
        0xffff_0000,
    );
    value(
        Gfx1100,
        "v_mov_b32 v1, 0x10002; v_swap_b16 v1.l, v1.h",
        0x2_0001,
    );
    let load = format!("{ones}; v_mov_b32 v2, 0; global_load_short_d16_hi v1, v2, s[4:5]");
    value(Gfx942, &load, DATA << 16);
    value(Gfx906, &load, DATA << 16);
    value(Gfx900, &load, DATA << 16 | 0xffff);
    value(Gfx1030, &load, DATA << 16 | 0xffff);
    let sdwa = "v_mov_b32 v1, 0x11223344; v_mov_b32 v2, 0x8000; v_mov_b32_sdwa v1, sext(v2) dst_sel:BYTE_2";
    for (unused, expected) in [
        ("PAD", 0x0080_0000),
        ("SEXT", 0xff80_0000),
        ("PRESERVE", 0x1180_3344),
    ] {
        value(
            Gfx942,
            &format!("{sdwa} dst_unused:UNUSED_{unused} src0_sel:BYTE_1"),
            expected,
        );
    }
}

#[test]
fn both_halves_of_a_dual_instruction_read_first() {
    lanes(
        Gfx1100,
        "v_mov_b32 v2, 100; v_dual_mov_b32 v2, v0 :: v_dual_add_nc_u32 v1, v2, v31",
        |lane| 100 + 4 * lane,
    );
}

#[test]
fn inactive_lanes() {
    let odd = "s_mov_b32 exec_lo, 0xaaaaaaaa";
    let swap =
        "v_mov_b32 v1, 99; s_mov_b32 exec_lo, 0xaaaaaaaa; v_mov_b32_dpp v1, v0 quad_perm:[1,0,3,2]";
    value(Gfx1030, swap, 99);
    lanes(Gfx1030, &format!("{swap} bound_ctrl:1"), |lane| {
        if lane % 2 == 1 { 0 } else { 99 }
    });
    lanes(Gfx1030, &format!("{swap} fi:1"), |lane| {
        if lane % 2 == 1 { lane - 1 } else { 99 }
    });
    lanes(
        Gfx1030,
        &format!("{odd}; v_cmpx_gt_u32 8, v0; v_mov_b32 v1, exec_lo"),
        |lane| if lane < 8 && lane % 2 == 1 { 0xaa } else { 0 },
    );
    lanes(
        Gfx1030,
        "ds_swizzle_b32 v1, v0 offset:swizzle(ROTATE,0,3)",
        |lane| (lane + 3) % 32,
    );
}

#[test]
fn register_indexing() {
    lanes(
        Gfx942,
        "s_set_gpr_idx_on 3, gpr_idx(DST); v_mov_b32 v2, v0; s_set_gpr_idx_off; v_mov_b32 v1, v5",
        |lane| lane,
    );
    lanes(Gfx1030, "s_mov_b32 m0, 21; v_movrels_b32 v1, v10", |lane| {
        4 * lane
    });
    lanes(
        Gfx942,
        "v_accvgpr_write_b32 a1, v0; v_accvgpr_mov_b32 a2, a1; v_mov_b32 v1, v34",
        |lane| lane,
    );
}

#[test]
fn buffers_check_their_range() {
    for target in Target::ALL {
        let raw = if target.major() == 9 {
            0x2_0000
        } else {
            0x3100_0000
        };
        let descriptor = |stride: u32, records: u32, flags: u32| {
            format!(
                "s_mov_b32 s8, s4; s_or_b32 s9, s5, {}; s_mov_b32 s10, {records}; s_mov_b32 s11, {flags}; s_mov_b32 s12, 8",
                stride << 16
            )
        };
        let load = format!(
            "{}; buffer_load_dwordx2 v[2:3], v31, s[8:11], s12 offen offset:4",
            descriptor(0, 48, raw)
        );
        lanes(target, &format!("{load}; v_mov_b32 v1, v2"), |lane| {
            if lane < 9 { DATA + 3 + lane } else { 0 }
        });
        lanes(target, &format!("{load}; v_mov_b32 v1, v3"), |lane| {
            if lane < 8 { DATA + 4 + lane } else { 0 }
        });
        let indexed = format!(
            "{}; buffer_load_dword v1, v0, s[8:11], s12 idxen",
            descriptor(12, 5, 0x1100_0000)
        );
        lanes(target, &indexed, |lane| {
            if lane < 5 { DATA + 2 + 3 * lane } else { 0 }
        });
        let scalar = "s_buffer_load_dwordx2 s[14:15], s[8:11], 4; s_add_u32 s14, s14, s15; v_mov_b32 v1, s14";
        value(
            target,
            &format!("{}; {scalar}", descriptor(0, 8, raw)),
            DATA + 1,
        );
        let program = Program::new(
            target,
            &format!(
                "{}; buffer_store_dword v0, v31, s[8:11], s12 offen",
                descriptor(0, 16, raw)
            ),
        );
        program.run().unwrap();
        assert_eq!(program.data()[1..5], [DATA + 1, 0, 1, DATA + 4]);
    }
}

#[test]
fn lds() {
    lanes(
        Gfx942,
        "ds_write_b32 v31, v0 offset:1000; ds_read_b32 v1, v31 offset:1000",
        |lane| if lane < 6 { lane } else { 0 },
    );
    lanes(
        Gfx942,
        "s_mov_b32 m0, 16; ds_write_addtid_b32 v0 offset:8; ds_read_b32 v1, v31 offset:24",
        |lane| lane,
    );
    lanes(
        Gfx942,
        "s_mov_b32 m0, 64; global_load_lds_dword v31, s[4:5] offset:4; ds_read_b32 v1, v31 offset:68",
        |lane| DATA + 1 + lane,
    );
    value(
        Gfx942,
        "ds_write_b32 v1, v1; s_mov_b32 m0, 0; ds_append v1; ds_append v1",
        64,
    );
    let masked = "v_mov_b32 v2, 0xff; v_mov_b32 v3, 0x0f; ds_write_b32 v31, v2; ds_mskor_b32 v31, v3, v0; ds_read_b32 v1, v31";
    lanes(Gfx942, masked, |lane| 0xf0 | lane);
}

#[test]
fn scalar_stores_and_atomics() {
    let body = "s_mov_b32 s8, 5; s_store_dword s8, s[4:5], 4; s_atomic_add s8, s[4:5], 8 glc; v_mov_b32 v1, s8";
    let program = Program::new(Gfx942, body);
    assert_eq!(program.run().unwrap()[0], DATA + 2);
    assert_eq!(program.data()[..4], [DATA, 5, DATA + 7, DATA + 3]);
}

#[test]
fn clocks() {
    value(Gfx942, "s_memrealtime s[8:9]; v_mov_b32 v1, s9", 0x12);
    value(
        Gfx1100,
        "s_sendmsg_rtn_b64 s[8:9], sendmsg(MSG_RTN_GET_REALTIME); v_mov_b32 v1, s8",
        0x3456_789a,
    );
}

#[test]
fn mad_rounds_its_product_and_fma_does_not() {
    // The square of 1 + 2^-12 ends in 2^-24, which f32 has no room for. The addend is an f16.
    let operands = "v_mov_b32 v2, 0x3f800800; v_mov_b32 v3, 0xbc00";
    let mixed = |name| format!("{operands}; v_{name}_mix_f32 v1, v2, v2, v3 op_sel_hi:[0,0,1]");
    let rounded = 2f32.powi(-11);
    value(Gfx900, &mixed("mad"), rounded.to_bits());
    value(Gfx906, &mixed("fma"), (rounded + 2f32.powi(-24)).to_bits());
    let accumulate = format!("{operands}; v_mov_b32 v1, -1.0; v_mac_f32 v1, v2, v2");
    value(Gfx1010, &accumulate, rounded.to_bits());
    let high =
        format!("{operands}; v_mov_b32 v1, 7; v_mad_mixhi_f16 v1, v2, v2, v3 op_sel_hi:[0,0,1]");
    value(Gfx900, &high, 0x1000_0007);
    // Only f32's denormals are lost.
    let tiny =
        |halves| format!("v_mov_b32 v2, 1; v_mad_mix_f32 v1, v2, 1.0, 0 op_sel_hi:[{halves},0,0]");
    value(Gfx900, &tiny(1), 2f32.powi(-24).to_bits());
    value(Gfx900, &tiny(0), 0);
}

#[test]
fn gfx908_has_an_accumulation_register_beside_each_vector_register() {
    let body =
        "v_mov_b32 v63, 1; v_mov_b32 v4, 2; v_accvgpr_write_b32 a0, 4; v_accvgpr_write_b32 a62, 8
        v_accvgpr_write_b32 a63, 16; v_accvgpr_read_b32 v1, a0; v_accvgpr_read_b32 v2, a62
        v_accvgpr_read_b32 v3, a63; v_add3_u32 v1, v1, v2, v3; v_add3_u32 v1, v1, v4, v63";
    value(Gfx908, body, 31);
}
