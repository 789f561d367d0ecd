//! Entry to and return from a second-level trap handler.

use kfdsim_wave::Target::{self, *};
use kfdsim_wave::{Cause, Interrupt, TrapHandler};

use crate::assembly::{DATA, Program};
use crate::gpu::{DOORBELL, PACKET_INDEX};

const MISALIGNED_ATOMIC: &str = "global_atomic_add v1, v1, s[4:5] offset:2";
const BEYOND_THE_APERTURES: &str =
    "v_mov_b32 v2, 0; v_mov_b32 v3, 0x70000; trapping: flat_load_dword v1, v[2:3]";

pub fn with_handler(target: Target, body: &str, handler: &str) -> Program {
    let mut program = Program::with(
        target,
        body,
        "",
        &format!(".p2align 8\nhandler: {}", handler.replace(';', "\n")),
    );
    program.dispatch.trap_handler = Some(TrapHandler {
        tba: program.gpu.symbols["handler"],
        tma: program.data_address(),
        is_first_level: false,
    });
    program
}

/// The register that ttmp12 saves, its halt bit, the exception flags, and a wait for scalar results.
fn dialect(target: Target) -> (&'static str, u32, &'static str, &'static str) {
    match target {
        Gfx1201 => (
            "hwreg(HW_REG_STATE_PRIV)",
            14,
            "hwreg(HW_REG_EXCP_FLAG_PRIV)",
            "s_wait_kmcnt 0",
        ),
        _ => (
            "hwreg(HW_REG_STATUS)",
            13,
            "hwreg(HW_REG_TRAPSTS)",
            "s_waitcnt lgkmcnt(0)",
        ),
    }
}

#[test]
fn the_handler_learns_what_happened_and_halts_the_wave() {
    for target in Target::ALL {
        let (state, halt, flags, wait) = dialect(target);
        let doorbell = match target.major() {
            ..=10 => "s_sendmsg sendmsg(MSG_GET_DOORBELL); s_mov_b32 m0, exec_lo".into(),
            _ => format!(
                "s_sendmsg_rtn_b32 ttmp3, sendmsg(MSG_RTN_GET_DOORBELL); {wait}; s_mov_b32 m0, ttmp3"
            ),
        };
        let handler = format!(
            "s_getreg_b32 ttmp4, {flags}; {doorbell}; s_sendmsg sendmsg(MSG_INTERRUPT)
            s_bitset1_b32 ttmp12, {halt}; s_setreg_b32 {state}, ttmp12; s_mov_b32 ttmp5, 55; s_rfe_b64 ttmp[0:1]"
        );
        let (id_shift, violation, illegal) = if target == Gfx1201 {
            (28, 1 << 4, 1 << 6)
        } else {
            (16, 1 << 8, 1 << 11)
        };
        for (body, id, flag) in [
            ("trapping: s_trap 2", 2, 0),
            ("trapping: .long 0xffffffff", 0, illegal),
            (&format!("trapping: {MISALIGNED_ATOMIC}"), 0, violation),
            (BEYOND_THE_APERTURES, 0, violation),
        ] {
            let program = with_handler(target, body, &handler);
            let stop = program.run().unwrap_err();
            let Cause::Halted { ttmps } = stop.cause else {
                panic!("{target:?} {body}: {stop}")
            };
            let (pc, tma) = (program.gpu.symbols["trapping"], program.data_address());
            assert_eq!(stop.pc, pc);
            assert_eq!(ttmps[..2], [pc as u32, (pc >> 32) as u32 | id << id_shift]);
            assert_eq!(ttmps[4..6], [flag, 55]);
            assert_eq!(ttmps[14..], [tma as u32, (tma >> 32) as u32]);
            let packet_index = match target {
                Gfx942 | Gfx950 => ttmps[11] >> 6,
                Gfx1201 => ttmps[8],
                _ => ttmps[6],
            };
            assert_eq!(packet_index & 0x1ff_ffff, PACKET_INDEX);
            assert_eq!(
                *program.gpu.interrupts.lock().unwrap(),
                [Interrupt {
                    data: DOORBELL,
                    privileged: true
                }]
            );
        }
    }
}

#[test]
fn a_wave_resumes_with_the_scc_that_the_handler_restores() {
    for target in Target::ALL {
        let handler = format!(
            "s_add_u32 ttmp0, ttmp0, 4; s_setreg_b32 {}, ttmp12; s_rfe_b64 ttmp[0:1]",
            dialect(target).0
        );
        let program = with_handler(
            target,
            "s_cmp_eq_u32 0, 0; s_trap 3; s_cselect_b32 s8, 7, 9; v_mov_b32 v1, s8",
            &handler,
        );
        assert_eq!(program.run().unwrap()[0], 7);
    }
}

#[test]
fn a_handler_must_wait_for_its_loads() {
    for target in Target::ALL {
        let vector_wait = if target == Gfx1201 {
            "s_wait_loadcnt 1"
        } else {
            "s_waitcnt vmcnt(1)"
        };
        let run = |handler: &str| {
            let handler = format!("{handler}; s_add_u32 ttmp0, ttmp0, 4; s_rfe_b64 ttmp[0:1]");
            with_handler(target, "s_trap 3", &handler)
                .run()
                .map(|results| results[0])
                .map_err(|stop| stop.to_string())
        };
        let scalar = |wait| {
            run(&format!(
                "s_load_dword ttmp4, ttmp[14:15], 4; {wait}; v_mov_b32 v1, ttmp4"
            ))
        };
        assert_eq!(scalar(dialect(target).3), Ok(DATA + 1));
        assert!(
            scalar(vector_wait)
                .unwrap_err()
                .contains("v_mov_b32 in the trap handler uses ttmp4 without waiting")
        );
        let loads = "global_load_dword v2, v1, s[4:5]; global_load_dword v3, v1, s[4:5]";
        assert_eq!(
            run(&format!("{loads}; {vector_wait}; v_mov_b32 v1, v2")),
            Ok(DATA)
        );
        assert!(
            run(&format!("{loads}; {vector_wait}; v_mov_b32 v1, v3"))
                .unwrap_err()
                .contains("uses v3")
        );
    }
}

#[test]
fn without_a_handler_the_cause_stops_the_dispatch() {
    let cause = |body| Program::new(Gfx942, body).run().unwrap_err().cause;
    assert_eq!(cause("s_trap 2"), Cause::Trap { id: 2 });
    assert_eq!(
        cause(".long 0xffffffff"),
        Cause::IllegalInstruction { word: u32::MAX }
    );
    assert_eq!(
        cause(BEYOND_THE_APERTURES),
        Cause::MemoryViolation { address: 7 << 48 }
    );
}
