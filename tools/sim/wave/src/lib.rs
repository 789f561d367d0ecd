//! An interpreter for AMDGPU compute shaders.
//!
//! [`run`] executes one [`Dispatch`] against a [`Machine`], which supplies memory, code and
//! interrupts. The crate knows nothing of drivers or packets.
//!
//! `opcodes` names each opcode per generation, `ops` gives each name one meaning, `decode` finds
//! the operands and `exec` applies the result to a `wave`, mostly by lowering it to `pass`es.
//! `launch` and `schedule` make and run waves, and `save` takes them off the GPU and puts them back.

mod code;
mod decode;
mod dispatch;
mod exec;
mod float;
mod inst;
mod launch;
mod machine;
mod opcodes;
mod ops;
mod pass;
mod save;
mod schedule;
mod simd;
mod stop;
mod target;
mod texture;
mod watch;
mod wave;

pub use dispatch::{Dispatch, Scratch, TrapHandler};
pub use machine::{Access, FetchError, Interrupt, Machine, Mapping, Sample};
pub use save::{Checkpoint, ControlStack, SaveArea, SaveSetup};
pub use schedule::{run, run_until_saved};
pub use simd::lanes_of;
pub use stop::{Cause, Stop};
pub use target::Target;
pub use watch::{Event, Operation, Path, Scope, Site, Touch, Watcher};
