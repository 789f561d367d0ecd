//! Runs code built by LLVM 22 on the interpreter.

mod compiled;
mod gpu;
mod toolchain;
