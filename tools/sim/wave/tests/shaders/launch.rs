//! Initial state, scheduling, scratch and the ways in which a dispatch stops.

use std::sync::atomic::AtomicU64;

use kfdsim_wave::Target::{self, *};
use kfdsim_wave::{Access, Cause, Interrupt};

use crate::assembly::{DATA, Program};

fn cause(program: &Program) -> Cause {
    program.run().unwrap_err().cause
}

#[test]
fn every_item_of_a_ragged_grid_runs_once() {
    let (grid, group) = ([11, 7, 5], [8, 3, 4]);
    for target in Target::ALL {
        let items = if matches!(target, Gfx900 | Gfx906 | Gfx908 | Gfx1010 | Gfx1030) {
            "v_mov_b32 v1, v30"
        } else {
            "v_bfe_u32 v1, v0, 10, 10; v_bfe_u32 v2, v0, 20, 10; v_and_b32 v0, 0x3ff, v0"
        };
        let groups = if target == Gfx1201 {
            "s_mov_b32 s2, ttmp9; s_and_b32 s3, ttmp7, 0xffff; s_lshr_b32 s30, ttmp7, 16"
        } else {
            ""
        };
        let body = format!(
            "{items}; {groups}
            v_mad_u32_u24 v0, s2, 8, v0; v_mad_u32_u24 v1, s3, 3, v1; v_mad_u32_u24 v2, s30, 4, v2
            v_mad_u32_u24 v1, v2, 7, v1; v_mad_u32_u24 v0, v1, 11, v0; v_lshlrev_b32 v0, 2, v0
            v_mov_b32 v1, 0x10000; global_atomic_add v0, v1, s[4:5]; s_endpgm"
        );
        let directives = ".amdhsa_system_sgpr_workgroup_id_y 1; .amdhsa_system_sgpr_workgroup_id_z 1; .amdhsa_system_vgpr_workitem_id 2";
        let mut program = Program::with(target, &body, directives, "");
        (program.dispatch.grid, program.dispatch.workgroup) = (grid, group);
        program.run().unwrap();
        let expected: Vec<u32> = (0..1024)
            .map(|item| DATA + item + if item < 11 * 7 * 5 { 0x10000 } else { 0 })
            .collect();
        assert!(program.data() == expected, "{target:?}");
    }
}

#[test]
fn groups_that_spin_on_a_later_group_finish() {
    let body = "v_mov_b32 v2, 0; s_cmp_eq_u32 s2, 1; s_cbranch_scc0 spin; global_store_dword v2, v2, s[4:5]
        spin: s_load_dword s8, s[4:5], 0 glc; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 spin";
    let mut program = Program::new(Gfx942, body);
    (program.dispatch.grid[0], program.dispatch.threads) = (128, 1);
    program.run().unwrap();
    assert_eq!(program.data()[0], 0);
}

#[test]
fn the_grid_barrier_holds_every_group_of_a_cooperative_launch() {
    let body = "v_mov_b32 v2, 1; global_atomic_add v1, v2, s[4:5]; v_mov_b32 v2, 1499; ds_gws_barrier v2 gds
        global_load_dword v2, v1, s[4:5]; global_atomic_add v1, v2, s[4:5] offset:4; s_endpgm";
    let mut program = Program::new(Gfx1030, body);
    (
        program.dispatch.grid[0],
        program.dispatch.workgroup[0],
        program.dispatch.cooperative,
    ) = (1500, 1, true);
    program.run().unwrap();
    assert_eq!(program.data()[1], DATA + 1 + 1500 * (DATA + 1500));
}

#[test]
fn waves_that_have_ended_do_not_hold_up_a_barrier() {
    let body = "v_readfirstlane_b32 s8, v0; s_cmp_eq_u32 s8, 64; s_cbranch_scc0 stay; s_endpgm; stay: s_barrier; v_mov_b32 v1, 1";
    let mut program = Program::new(Gfx942, body);
    (program.dispatch.grid[0], program.dispatch.workgroup[0]) = (192, 192);
    assert_eq!(program.run().unwrap().iter().sum::<u32>(), 128);
}

fn using_scratch(target: Target) -> Program {
    let body = "s_mov_b32 s8, 0; scratch_store_dword off, v0, s8 offset:60; scratch_load_dword v1, off, s8 offset:60";
    Program::with(
        target,
        body,
        ".amdhsa_enable_private_segment 1; .amdhsa_private_segment_fixed_size 64",
        "",
    )
}

#[test]
fn scratch_interleaves_lanes_in_the_top_slot() {
    for (target, lanes) in [(Gfx942, 64), (Gfx1100, 32), (Gfx1201, 32)] {
        let program = using_scratch(target);
        assert!(program.run().unwrap().into_iter().eq(0..lanes));
        let ring: Vec<u32> = program.gpu.read(program.dispatch.scratch.base).collect();
        assert!(
            ring[ring.len() - lanes as usize..]
                .iter()
                .copied()
                .eq(0..lanes)
        );
    }
}

#[test]
fn scratch_registers_are_taken_at_their_word() {
    let mut program = using_scratch(Gfx942);
    program.dispatch.scratch.tmpring_size += 1;
    assert!(matches!(
        cause(&program),
        Cause::MemoryFault {
            access: Access::Write,
            ..
        }
    ));
    program.dispatch.scratch.tmpring_size = 4 << 12 | 1;
    (program.dispatch.grid[0], program.dispatch.workgroup[0]) = (128, 128);
    assert!(
        cause(&program)
            .to_string()
            .contains("no room for a workgroup of 2 waves")
    );
    (
        program.dispatch.grid[0],
        program.dispatch.workgroup[0],
        program.dispatch.cooperative,
    ) = (192, 64, true);
    assert!(
        cause(&program)
            .to_string()
            .contains("3 workgroups has scratch for 2")
    );
}

#[test]
fn a_fault_names_its_address_and_instruction() {
    let program = Program::new(Gfx942, "global_load_dwordx2 v[2:3], v1, s[4:5] offset:4092");
    let stop = program.run().unwrap_err();
    assert_eq!(
        stop.cause,
        Cause::MemoryFault {
            address: program.data_address() + 4096,
            access: Access::Read
        }
    );
    assert_eq!(stop.pc, program.gpu.symbols["body"]);
    let jump = Program::new(Gfx942, "s_mov_b64 s[8:9], 64; s_setpc_b64 s[8:9]");
    assert_eq!(
        cause(&jump),
        Cause::MemoryFault {
            address: 64,
            access: Access::Execute
        }
    );
}

#[test]
fn stale_code_stops_only_a_wave_that_reaches_it() {
    let mut program = Program::new(Gfx942, "s_branch over; skipped: s_nop 0; over: s_nop 0");
    program.gpu.stale_word = Some(program.gpu.symbols["skipped"]);
    program.run().unwrap();
    let address = program.gpu.symbols["over"];
    program.gpu.stale_word = Some(address);
    assert_eq!(cause(&program), Cause::StaleCode { address });
}

#[test]
fn an_unknown_instruction_is_named() {
    let message = cause(&Program::new(Gfx942, "s_cbranch_join s1")).to_string();
    assert_eq!(
        message,
        "unknown instruction s_cbranch_join (SOP1 opcode 46, words [be802e01])"
    );
}

#[test]
fn endless_loops_can_be_cancelled() {
    for body in [
        "again: s_branch again",
        "again: s_sleep 1; s_branch again",
        "again: s_barrier; s_branch again",
    ] {
        let mut program = Program::new(Gfx942, body);
        program.gpu.polls_left = AtomicU64::new(3);
        assert_eq!(cause(&program), Cause::Cancelled);
    }
}

#[test]
fn a_kernel_can_interrupt_the_host() {
    for target in Target::ALL {
        let program = Program::new(target, "s_mov_b32 m0, 77; s_sendmsg sendmsg(MSG_INTERRUPT)");
        program.run().unwrap();
        assert_eq!(
            *program.gpu.interrupts.lock().unwrap(),
            [Interrupt {
                data: 77,
                privileged: false
            }]
        );
    }
}

/// A kernel that jumps into data must end in a report, not in a panic of the simulator.
#[test]
fn random_words_run_or_stop_with_a_cause() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for target in Target::ALL {
        let mut program = Program::new(
            target,
            "s_mov_b64 s[8:9], s[4:5]; v_mov_b32 v2, s4; v_mov_b32 v3, s5; noise: .fill 4, 4, 0; s_endpgm",
        );
        let (noise, mut finished) = (program.gpu.symbols["noise"], 0);
        let end = program.gpu.read(noise + 16).next().unwrap();
        for _ in 0..30_000 {
            let operands = rng.u32(..) & rng.u32(..);
            program.gpu.write(
                noise,
                &[
                    rng.u32(..) | (u32::from(rng.bool()) * 0xc000_0000),
                    operands,
                    end,
                    end,
                ],
            );
            program.gpu.polls_left = AtomicU64::new(1);
            finished += u32::from(kfdsim_wave::run(&program.gpu, &program.dispatch).is_ok());
        }
        assert!(finished > 3000, "{target:?} finished only {finished}");
    }
}
