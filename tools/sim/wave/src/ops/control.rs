//! Instructions that act on the wave itself: branches, waits, messages and modes.

use super::{Action, Form, Op};
use crate::Target;
use crate::inst::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    /// Conditions that only a debugger makes true.
    Never,
    Scc(bool),
    VccIsZero(bool),
    ExecIsZero(bool),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    /// Hints, and cache operations that a coherent host needs nothing for.
    Nothing,
    Illegal,
    Fence,
    /// Waits on the counters in these bits of the immediate, for scalar and vector memory and LDS.
    /// A counter with no bits is not waited on.
    Wait([u16; 3]),
    WaitIdle,
    Branch(Condition),
    /// Saves the next address in the destination and goes to the source, if there is either.
    Jump,
    Call,
    ReturnFromTrap,
    End,
    Trap,
    SetHalt,
    Sleep,
    Barrier,
    BarrierSignal {
        reports_first: bool,
    },
    BarrierWait,
    GridBarrier,
    Message,
    MessageWithReply,
    Clock,
    GetRegister,
    SetRegister,
    /// Sets the four bits of MODE at this position.
    SetMode(u32),
    /// Skipping vector instructions can only be turned off.
    SetSkip,
    IndexingOn,
    IndexingOff,
    IndexingMode,
    IndexingIndex,
}

pub fn lookup(target: Target, name: &str) -> Option<Op> {
    use Control::*;
    use Type::{None as Void, U32, U64};
    let with = |control, dst, src| Some(Op::new(Action::Control(control), dst, &[src]));
    let control = match name {
        "getpc_b64" => return with(Jump, U64, Void),
        "setpc_b64" => return with(Jump, Void, U64),
        "swappc_b64" => return with(Jump, U64, U64),
        "call_b64" => return with(Call, U64, Void),
        "rfe_b64" => return with(ReturnFromTrap, Void, U64),
        "getreg_b32" => return with(GetRegister, U32, Void),
        "setreg_b32" => return with(SetRegister, Void, U32),
        "setreg_imm32_b32" => return Some(with(SetRegister, Void, U32)?.form(Form::LiteralAddend)),
        "sendmsg_rtn_b32" => return with(MessageWithReply, U32, Void),
        "sendmsg_rtn_b64" => return with(MessageWithReply, U64, Void),
        "memtime" | "memrealtime" => return with(Clock, U64, Void),
        "set_gpr_idx_on" => return with(IndexingOn, Void, U32),
        "set_gpr_idx_idx" => return with(IndexingIndex, Void, U32),
        "setvskip" => return Some(Op::new(Action::Control(SetSkip), Void, &[U32, U32])),
        "sleep_var" => return with(Sleep, Void, U32),
        "gws_barrier" => return with(GridBarrier, Void, U32),
        // Every barrier instruction carries the count again.
        "gws_init" => return with(Nothing, Void, U32),
        "set_gpr_idx_off" => IndexingOff,
        "set_gpr_idx_mode" => IndexingMode,
        "round_mode" => SetMode(0),
        "denorm_mode" => SetMode(4),
        "branch" => Branch(Condition::Always),
        "cbranch_scc0" | "cbranch_scc1" => Branch(Condition::Scc(name.ends_with('1'))),
        "cbranch_vccz" | "cbranch_vccnz" => Branch(Condition::VccIsZero(!name.ends_with("nz"))),
        "cbranch_execz" | "cbranch_execnz" => Branch(Condition::ExecIsZero(!name.ends_with("nz"))),
        _ if name.starts_with("cbranch_cdbg") => Branch(Condition::Never),
        "endpgm" | "endpgm_saved" => End,
        "trap" => Trap,
        "sethalt" => SetHalt,
        "code_end" => Illegal,
        "sleep" => Sleep,
        "barrier" => Barrier,
        "barrier_signal" | "barrier_signal_isfirst" => BarrierSignal {
            reports_first: name.ends_with("first"),
        },
        "barrier_wait" => BarrierWait,
        "sendmsg" => Message,
        "waitcnt" => Wait(match target.major() {
            9 => [0x0f00, 0xc00f, 0x0f00],
            10 => [0x3f00, 0xc00f, 0x3f00],
            _ => [0x03f0, 0xfc00, 0x03f0],
        }),
        "waitcnt_lgkmcnt" => Wait([0x3f, 0, 0x3f]),
        "wait_kmcnt" => Wait([0x3f, 0, 0]),
        "waitcnt_vmcnt" | "wait_loadcnt" => Wait([0, 0x3f, 0]),
        "wait_dscnt" | "wait_storecnt_dscnt" => Wait([0, 0, 0x3f]),
        "wait_loadcnt_dscnt" => Wait([0, 0x3f00, 0x3f]),
        "wait_idle" => WaitIdle,
        "wbl2" | "inv" | "invl2" | "wbinvl1" | "wbinvl1_vol" | "gl0_inv" | "gl1_inv" | "wb"
        | "wbinv" => Fence,
        "nop" | "wakeup" | "setprio" | "icache_inv" | "incperflevel" | "decperflevel"
        | "version" | "clause" | "delay_alu" => Nothing,
        _ if ["wait", "dcache", "ttracedata", "atc_probe"]
            .iter()
            .any(|family| name.starts_with(family)) =>
        {
            Nothing
        }
        _ if name.contains("prefetch") => Nothing,
        _ => return None,
    };
    with(control, Void, Void)
}
