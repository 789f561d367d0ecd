//! The runtime's own trap handlers, under waves that go on afterwards.

use kfdsim_wave::Target::{self, *};
use kfdsim_wave::{Cause, Sample, TrapHandler};

use crate::assembly::Program;
use crate::gpu::DOORBELL;
use crate::traps::with_handler;

const BREAKPOINT: &str = "s_trap 1";
const TRAP_MESSAGE: u32 = 1 << 11 | DOORBELL;
/// Undoes what a new kernel does for gfx12's scheduling mode.
const OLD_GFX12_KERNEL: &str = "s_bfe_u32 ttmp2, ttmp1, 26 | 2 << 16
    s_setreg_b32 hwreg(HW_REG_WAVE_SCHED_MODE), ttmp2; s_andn2_b32 ttmp1, ttmp1, 3 << 26";

/// EXEC, VCC and SCC. Each is zero in one of them, since that is a flag of its own.
const STATES: [(u64, u64, u32); 3] = [
    (0x1234_5678_9abc_def0, 0, 1),
    (0xf000_0001_0000_0003, 0x8765_4321_0fed_cba9, 0),
    (0, 1 << 40 | 1, 1),
];

fn binary(source: &str, target: Target) -> String {
    let built_for = match (source, target) {
        ("sampling", Gfx90a) => "gfx90a",
        (_, Gfx900 | Gfx906 | Gfx908 | Gfx90a) => "gfx900",
        (_, Gfx942 | Gfx950) => "gfx942",
        (_, Gfx1010) => "gfx1010",
        (_, Gfx1030) => "gfx1030",
        (_, Gfx1100 | Gfx1151) => "gfx1100",
        (_, Gfx1201) => "gfx1200",
    };
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../src/gpu/code");
    format!(".incbin \"{folder}/{source}.{built_for}.bin\"; after_handler: .fill 4, 4, 0")
}

/// A wave that takes on a state, runs `event`, and then records all of that state.
fn wave(target: Target, (exec, vcc, scc): (u64, u64, u32), event: &str, handler: &str) -> Program {
    let (register, value, status) = match target.major() {
        9 => ("HW_REG_IB_STS", 0x2b << 15, "HW_REG_STATUS"),
        10 if target == Gfx1010 => ("HW_REG_IB_STS", 0x6b << 15 | 1 << 25, "HW_REG_STATUS"),
        12 => ("HW_REG_WAVE_SCHED_MODE", 2, "HW_REG_STATE_PRIV"),
        _ => ("HW_REG_IB_STS", 0, "HW_REG_STATUS"),
    };
    let pair = |name, value: u64| {
        format!(
            "s_mov_b32 {name}_lo, {}; s_mov_b32 {name}_hi, {}",
            value as u32,
            value >> 32
        )
    };
    let scalars = ["exec_lo", "exec_hi", "vcc_lo", "vcc_hi", "m0", "src_scc"]
        .map(|it| ("mov", it.to_owned()));
    let registers = [register, status, "HW_REG_STATUS", "HW_REG_MODE"]
        .map(|it| ("getreg", format!("hwreg({it})")));
    // Kernels on gfx12 read their workgroup's ids from these.
    let ids = ["ttmp7", "ttmp9"]
        .map(|it| ("mov", it.to_owned()))
        .into_iter()
        .filter(|_| target == Gfx1201);
    let reads: Vec<_> = scalars
        .into_iter()
        .chain(registers)
        .chain(ids)
        .zip(8..)
        .collect();
    let save: String = reads
        .iter()
        .map(|((how, what), to)| format!("s_{how}_b32 s{to}, {what};"))
        .collect();
    let record: String = reads
        .iter()
        .map(|(_, from)| format!("v_writelane_b32 v1, s{from}, {from};"))
        .collect();
    let body = format!(
        "s_load_dword s3, s[4:5], 0; v_add_f32 v0, 1.0, v0; v_mov_b32 v1, 0x5151
        s_setreg_imm32_b32 hwreg({register}), {value}; s_mov_b32 m0, 0xabcd; {}; {}; s_cmp_eq_u32 {scc}, 1
        {event}
        {save} {record} s_mov_b64 exec, -1; global_store_dword v31, v0, s[4:5] offset:1024",
        pair("vcc", vcc),
        pair("exec", exec),
    );
    let mut program = with_handler(target, &body, handler);
    program.dispatch.trap_handler.as_mut().unwrap().tma = 0;
    program.gpu.debugger = match target {
        Gfx942 | Gfx950 | Gfx1030 => |pc, _| Some(pc),
        Gfx1201 => |_, ttmps| Some(parked_pc(ttmps[10], ttmps)),
        _ => |_, ttmps| Some(parked_pc(ttmps[7], ttmps)),
    };
    program
}

fn parked_pc(low: u32, ttmps: &[u32; 16]) -> u64 {
    u64::from(ttmps[11] >> 7 & 0xffff) << 32 | u64::from(low)
}

/// Checks that `event` changes nothing in any of the states, and gives each program to `check`.
#[track_caller]
fn assert_unnoticed<T>(
    target: Target,
    (event, handler): (&str, &str),
    prepare: impl Fn(&mut Program) -> T,
    check: impl Fn(&Program, T),
) {
    for state in STATES {
        let (calm, mut disturbed) = (
            wave(target, state, "", "s_endpgm"),
            wave(target, state, event, handler),
        );
        let prepared = prepare(&mut disturbed);
        let [calm, after] =
            [&calm, &disturbed].map(|program| (program.run().unwrap(), program.data()));
        assert_eq!(calm.0[8..10], [state.0 as u32, (state.0 >> 32) as u32]);
        assert_eq!(after.0, calm.0, "{target:?} {event}");
        assert!(after.1 == calm.1, "{target:?} {event}: v0 changed");
        check(&disturbed, prepared);
    }
}

fn messages(program: &Program) -> Vec<u32> {
    program
        .gpu
        .interrupts
        .lock()
        .unwrap()
        .iter()
        .map(|it| it.data)
        .collect()
}

#[test]
fn a_wave_goes_on_unchanged_after_a_breakpoint() {
    for target in Target::ALL {
        let mut handlers = vec![binary("handler", target)];
        let can_sample = matches!(target, Gfx90a | Gfx942 | Gfx950 | Gfx1201);
        handlers.extend(can_sample.then(|| binary("sampling", target)));
        if target == Gfx1201 {
            handlers.extend(
                handlers
                    .clone()
                    .iter()
                    .map(|it| format!("{OLD_GFX12_KERNEL}; {it}")),
            );
        }
        for handler in &handlers {
            for (event, sent) in [(BREAKPOINT, &[TRAP_MESSAGE][..]), ("s_trap 3", &[])] {
                assert_unnoticed(
                    target,
                    (event, handler),
                    |_| (),
                    |it, ()| assert_eq!(messages(it), sent),
                );
            }
        }
    }
}

#[test]
fn a_message_for_an_old_kernel_leaves_the_wave_unchanged() {
    const EVENT: u32 = 77;
    for target in Target::ALL.into_iter().filter(|it| *it != Gfx1201) {
        let prepare = |program: &mut Program| {
            let (mailbox, words) = (
                program.gpu.allocate([0; 2]),
                program.gpu.allocate([0; 1028]),
            );
            program
                .gpu
                .write(words, &[mailbox as u32, (mailbox >> 32) as u32, EVENT]);
            program.dispatch.trap_handler.as_mut().unwrap().tma = words;
            (mailbox, words + 16 + 4 * u64::from(DOORBELL))
        };
        assert_unnoticed(
            target,
            (BREAKPOINT, &binary("handler", target)),
            prepare,
            |program, (mailbox, word)| {
                assert_eq!(
                    [mailbox, word].map(|it| program.gpu.read(it).next().unwrap()),
                    [EVENT, TRAP_MESSAGE]
                );
                assert_eq!(messages(program), [EVENT]);
            },
        );
    }
}

#[test]
fn a_wave_goes_on_unchanged_after_samples_that_are_kept_and_lost() {
    const ROOM: u32 = 4;
    for (target, sample) in [
        (Gfx90a, Sample::HostTrap),
        (Gfx942, Sample::HostTrap),
        (Gfx942, Sample::Snapshot),
        (Gfx1201, Sample::HostTrap),
    ] {
        let prepare = |program: &mut Program| {
            let (counters, ring) = (program.gpu.allocate([0; 4]), program.gpu.allocate([0; 128]));
            program.gpu.write(
                ring,
                &[counters as u32, (counters >> 32) as u32, ROOM, ROOM - 1],
            );
            let rings = program.gpu.symbols["after_handler"];
            program
                .gpu
                .write(rings, &[ring as u32, (ring >> 32) as u32].repeat(2));
            program.gpu.sample = Some((
                sample,
                TrapHandler {
                    tba: program.gpu.symbols["handler"],
                    tma: 0,
                    is_first_level: false,
                },
            ));
            counters
        };
        let long_wait = ".rept 2000; s_nop 0; .endr";
        assert_unnoticed(
            target,
            (long_wait, &binary("sampling", target)),
            prepare,
            |program, counters| {
                let counts: Vec<_> = program.gpu.read(counters).collect();
                assert!(counts[1] == ROOM && counts[2] > 0, "{counts:?}");
            },
        );
    }
}

#[test]
fn a_gfx12_wave_stops_only_for_what_is_enabled() {
    let (math_error, trap) = (Some(1 << 12 | DOORBELL), Some(TRAP_MESSAGE));
    for (flags, math_flags, enabled, message) in [
        (0xf | 1 << 7 | 1 << 9 | 1 << 11, 0x7f, 0, None),
        (0, 2, 0x17d | 1 << 7, None),
        (0, 2, 2, math_error),
        (4, 0, 1 << 7, trap),
        (1 << 8, 0, 0, trap),
        (1 << 9, 0, 1 << 8, trap),
        (0, 0, 1 << 9, trap),
        (1 << 4, 0, 0, Some(1 << 15 | DOORBELL)),
    ] {
        let first_level = format!(
            "s_setreg_imm32_b32 hwreg(HW_REG_EXCP_FLAG_PRIV), {flags}
            s_setreg_imm32_b32 hwreg(HW_REG_EXCP_FLAG_USER), {math_flags}
            s_setreg_imm32_b32 hwreg(HW_REG_TRAP_CTRL), {enabled}; {}",
            binary("handler", Gfx1201)
        );
        let program = with_handler(Gfx1201, "s_trap 3", &first_level);
        // Debuggers find "stopped" and the trap's id at the top of ttmp6.
        let halted = program.run().is_err_and(
            |stop| matches!(stop.cause, Cause::Halted { ttmps } if ttmps[6] >> 25 & 0x3f == 0x23),
        );
        assert_eq!(
            (halted, messages(&program).pop()),
            (message.is_some(), message),
            "{flags:#x} {enabled:#x}"
        );
    }
}
