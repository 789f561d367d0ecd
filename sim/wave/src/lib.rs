//! An interpreter for AMDGPU compute shaders.
//!
//! [`run`] executes one [`Dispatch`] against a [`Machine`], which supplies memory, code and
//! interrupts. The crate knows nothing of drivers or packets.

mod dispatch;
mod machine;
mod stop;
mod target;

pub use dispatch::{Dispatch, Scratch, TrapHandler};
pub use machine::{Access, FetchError, Interrupt, Machine, Mapping};
pub use stop::{Cause, Stop};
pub use target::Target;

/// Runs every workgroup of `dispatch` to its end, or until one wave stops them all.
pub fn run(_machine: &dyn Machine, dispatch: &Dispatch) -> Result<(), Stop> {
    Err(Stop {
        pc: dispatch.kernel_object,
        group: [0; 3],
        cause: Cause::UnknownInstruction {
            encoding: "any",
            opcode: 0,
            words: Vec::new(),
        },
    })
}
