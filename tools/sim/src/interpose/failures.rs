//! Failures on request: the rules of `--fail`, and the functions by which a program causes its own.

use super::calls::text;
use super::inside;
use crate::driver::Process;
use crate::rule::{self, Call, Effect, Rule};
use libc::{c_char, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, Once};

/// Each rule, with the number of calls that it has matched.
static RULES: Mutex<Vec<(Rule, u64)>> = Mutex::new(Vec::new());
/// Without rules no call takes the lock, which a forked child could inherit held.
static HAS_RULES: AtomicBool = AtomicBool::new(false);
pub static INJECTED: AtomicU64 = AtomicU64::new(0);

fn replace_rules(text: &str) -> Result<(), String> {
    let rules = text.lines().map(|line| Ok((line.parse()?, 0)));
    let rules: Vec<_> = rules.collect::<Result<_, String>>()?;
    HAS_RULES.store(!rules.is_empty(), Relaxed);
    *RULES.lock().unwrap() = rules;
    Ok(())
}

/// Allocators call `mmap` before anything may allocate, so only the other calls read the variable.
fn adopt_launchers_rules() {
    static ADOPTED: Once = Once::new();
    ADOPTED.call_once(|| {
        let text = std::env::var(rule::VARIABLE).unwrap_or_default();
        inside(|| replace_rules(&text)).unwrap_or_else(|error| crate::log::say(&error));
    });
}

/// Applies the rules to a call of the program's, and gives the error that it must fail with.
pub fn check(call: Call, name: &[u8]) -> Result<(), c_int> {
    if call != Call::Mmap {
        adopt_launchers_rules();
    }
    if !HAS_RULES.load(Relaxed) {
        return Ok(());
    }
    let mut effect = None;
    for (rule, matched) in RULES.lock().unwrap().iter_mut() {
        if rule.matches(call, name) {
            *matched += 1;
            effect = effect.or(rule
                .nth
                .is_none_or(|nth| nth == *matched)
                .then_some(rule.effect));
        }
    }
    INJECTED.fetch_add(effect.is_some().into(), Relaxed);
    match effect {
        Some(Effect::Fail(errno)) => return Err(errno),
        Some(Effect::Stall(time)) => std::thread::sleep(time),
        None => {}
    }
    Ok(())
}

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
