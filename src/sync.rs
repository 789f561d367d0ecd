//! What the code that threads race in takes from the standard library.
//!
//! `model/` builds that same code against a scheduler of its own, by replacing this module.

pub use std::hint::spin_loop;
pub use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32};
pub use std::sync::{Condvar, Mutex, MutexGuard};
pub use std::thread::sleep;

pub use std::time::Instant;
