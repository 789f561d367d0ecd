//! In place of the hooks for `exit` and `fork`.

pub use loom::thread::ThreadId;

pub fn this_thread() -> ThreadId {
    loom::thread::current().id()
}

pub fn prepare() {}

pub fn explain_absence() {}

pub fn patience_with_handlers() {}
