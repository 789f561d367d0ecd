//! The functions by which a program causes its own failures.

use super::calls::text;
use crate::driver::Process;
use crate::driver::failures::{adopt_launchers_rules, replace_rules};
use crate::host::inside;
use libc::{c_char, c_int};

/// Replaces this process's rules with those in `rules`, one to a line. Gives -1 for a bad rule.
#[unsafe(no_mangle)]
unsafe extern "C" fn kfdsim_fail(rules: *const c_char) -> c_int {
    adopt_launchers_rules();
    // SAFETY: the caller passes a C string or null.
    let replaced = inside(|| replace_rules(&unsafe { text(rules) }));
    replaced
        .inspect_err(|error| crate::log::say(error))
        .map_or(-1, |()| 0)
}

/// Resets a GPU as the kernel does after a hang. Gives -1 if there is no GPU of that index.
#[unsafe(no_mangle)]
extern "C" fn kfdsim_reset_gpu(index: u32) -> c_int {
    inside(|| Process::current()?.reset(index as usize)).map_or(-1, |()| 0)
}
