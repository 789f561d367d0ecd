//! The decoder against LLVM.
