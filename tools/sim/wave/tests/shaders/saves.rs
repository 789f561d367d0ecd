//! Context save, with a handler that keeps only the PC and four scalar registers. The kernel's own
//! handler runs in the tests of `kfdsim --linux`.

use std::sync::atomic::Ordering::Relaxed;

use kfdsim_wave::{Cause, Checkpoint, SaveArea, SaveSetup, Stop, Target};

use crate::assembly::{DATA, Program};
use crate::traps::with_handler;

const GROUPS: u32 = 5;
const ROUNDS: u32 = 7;
/// The one compute unit then holds one group, so none is saved before it has set its registers.
const LDS_BYTES: u32 = 64 << 10;
/// 64 vector registers, 112 scalar ones, the hardware's, a gap and the LDS.
const GROUP_BYTES: u64 = 64 * 256 + 448 + 128 + 64 + LDS_BYTES as u64;

/// Each group adds one to the first word of data in each round.
fn counting(area_bytes: u64) -> (Program, SaveSetup) {
    let body = format!(
        "s_mov_b32 s6, 0; s_mov_b32 s7, 1
        again: s_atomic_add s7, s[4:5], 0; s_sleep 1; s_add_u32 s6, s6, 1; s_cmp_lt_u32 s6, {ROUNDS}
        s_cbranch_scc1 again; s_endpgm"
    );
    let record = "s_mov_b32 ttmp2, exec_lo; s_and_b32 ttmp3, exec_hi, 0xffff";
    let handler = format!(
        "s_branch save
        {record}; s_load_dwordx2 ttmp[0:1], ttmp[2:3], 0; s_load_dwordx4 s[4:7], ttmp[2:3], 16
        s_waitcnt lgkmcnt(0); s_rfe_b64 ttmp[0:1]
        save: s_sendmsg sendmsg(MSG_SAVEWAVE)
        {record}; s_store_dwordx2 ttmp[0:1], ttmp[2:3], 0; s_store_dwordx4 s[4:7], ttmp[2:3], 16
        s_endpgm_saved"
    );
    let mut program = with_handler(Target::Gfx90a, &body, &handler);
    program.dispatch.grid[0] *= GROUPS;
    program.dispatch.group_segment_size = LDS_BYTES;
    program.dispatch.scratch.xccs = 1;
    program.gpu.saves_when_idle = true;
    (program.dispatch.trap_handler.iter_mut()).for_each(|it| it.is_first_level = true);
    let start = program.gpu.allocate(vec![0; area_bytes as usize / 4]);
    let setup = SaveSetup {
        areas: vec![SaveArea {
            waves: start..start + area_bytes,
            stack_bytes: 4096,
        }],
        compute_units: 1,
        sets_ttmps: true,
        halts_new_waves: false,
    };
    (program, setup)
}

/// Runs until every resident wave sleeps.
fn run_briefly(
    (program, setup): &(Program, SaveSetup),
    from: Checkpoint,
) -> Result<Option<Checkpoint>, Stop> {
    program.gpu.has_idled.store(false, Relaxed);
    kfdsim_wave::run_until_saved(&program.gpu, &program.dispatch, setup, from)
}

#[test]
fn a_half_launched_grid_does_each_round_once() {
    let queue = counting(GROUP_BYTES);
    let (mut from, mut saves) = (Checkpoint::default(), 0);
    while let Some(saved) = run_briefly(&queue, from).unwrap() {
        assert_eq!(saved.stacks[0].wave_bytes, GROUP_BYTES);
        (from, saves) = (saved, saves + 1);
    }
    assert_eq!(saves, GROUPS * ROUNDS);
    assert_eq!(queue.0.data()[0], DATA + GROUPS * ROUNDS);
}

#[test]
fn an_area_that_is_too_small_stops_the_dispatch() {
    let queue = counting(GROUP_BYTES - 4);
    let stop = run_briefly(&queue, Checkpoint::default()).unwrap_err();
    let address = queue.1.areas[0].waves.end;
    assert_eq!(stop.cause, Cause::SaveAreaFull { address });
}

#[test]
fn a_damaged_control_stack_stops_the_dispatch() {
    let queue = counting(GROUP_BYTES);
    let saved = run_briefly(&queue, Checkpoint::default()).unwrap().unwrap();
    for entry in 2..saved.stacks[0].words.len() {
        let mut damaged = saved.clone();
        damaged.stacks[0].words[entry] ^= 1;
        let stop = run_briefly(&queue, damaged).unwrap_err();
        assert!(stop.to_string().contains("control stack"), "{stop}");
    }
}
