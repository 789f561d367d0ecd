//! Why a dispatch ended early.

use crate::Access;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause} at pc {pc:#x} in workgroup {group:?}")]
pub struct Stop {
    pub pc: u64,
    pub group: [u32; 3],
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    /// A VM fault, which is the driver's to report. Only a wave that can be saved traps on one.
    #[error("memory fault on {access} of {address:#x}")]
    MemoryFault { address: u64, access: Access },
    /// The address is where the area ends.
    #[error("the context-save area is too small for the waves")]
    SaveAreaFull { address: u64 },
    #[error("code at {address:#x} changed since the last instruction-cache invalidation")]
    StaleCode { address: u64 },
    /// An instruction that hardware may have, and the interpreter does not.
    #[error(
        "unknown instruction {}({encoding} opcode {opcode}, words {words:08x?})",
        mnemonic.as_ref().map_or(String::new(), |name| format!("{name} "))
    )]
    UnknownInstruction {
        mnemonic: Option<String>,
        encoding: &'static str,
        opcode: u32,
        words: Vec<u32>,
    },
    /// This and the next two enter the trap handler instead, if there is one.
    #[error("illegal instruction {word:#010x}")]
    IllegalInstruction { word: u32 },
    #[error("memory violation: {address:#x} is misaligned or outside every aperture")]
    MemoryViolation { address: u64 },
    #[error("s_trap {id}")]
    Trap { id: u8 },
    /// A wave that cannot be saved halted, normally because the trap handler said so after sending
    /// its interrupt.
    #[error("wave halted")]
    Halted { ttmps: [u32; 16] },
    /// Something that hardware would answer with a hang or with silent corruption.
    #[error("{0}")]
    Undefined(String),
    #[error("cancelled")]
    Cancelled,
}
