//! Runs code built by LLVM 22 on the interpreter.

mod assembly;
mod compiled;
mod gpu;
mod instructions;
mod launch;
mod runtime_handlers;
mod saves;
mod toolchain;
mod traps;
