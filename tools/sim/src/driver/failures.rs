//! The rules of `--fail`, as they apply to this process.

use crate::host::inside;
use kfdsim_machine::rule::{self, Call, Effect, Rule};
use libc::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, Once};

/// Each rule, with the number of calls that it has matched.
static RULES: Mutex<Vec<(Rule, u64)>> = Mutex::new(Vec::new());
/// Without rules no call takes the lock, which a forked child could inherit held.
static HAS_RULES: AtomicBool = AtomicBool::new(false);
pub static INJECTED: AtomicU64 = AtomicU64::new(0);

pub fn replace_rules(text: &str) -> Result<(), String> {
    let rules = text.lines().map(|line| Ok((line.parse()?, 0)));
    let rules: Vec<_> = rules.collect::<Result<_, String>>()?;
    HAS_RULES.store(!rules.is_empty(), Relaxed);
    *RULES.lock().unwrap() = rules;
    Ok(())
}

/// Allocators call `mmap` before anything may allocate, so only the other calls read the variable.
pub fn adopt_launchers_rules() {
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
