//! There is one runtime at a time, and whoever finds it finds it whole until they have finished.

use crate::hooks::Tables;
use crate::lifecycle::{Call, begin_exit, init, is_running, shared, shut_down};
use crate::runtime::{RUNNING, Runtime, TOOL};
use crate::{explore, spawn};

fn stop() -> crate::error::Result<()> {
    // SAFETY: each scenario ends its own calls before its last shutdown.
    unsafe { shut_down() }
}

/// Whether an entry point finds a runtime that has not been stopped.
fn call() -> bool {
    // SAFETY: no scenario lets the last shutdown overlap this.
    unsafe { Call::begin() }.runtime().is_ok_and(Runtime::work)
}

fn use_runtime() {
    init(&Tables).unwrap();
    assert!(call());
    stop().unwrap();
}

fn assert_stopped() {
    assert!(!is_running() && RUNNING.get() == 0 && stop().is_err());
}

#[test]
fn users_come_and_go_in_any_order() {
    explore(3, || {
        let other = spawn(use_runtime);
        use_runtime();
        other.join().unwrap();
        assert_stopped();
    });
}

#[test]
fn a_tool_may_be_a_user_while_the_runtime_starts() {
    TOOL.set(use_runtime);
    users_come_and_go_in_any_order();
    TOOL.set(|| ());
}

#[test]
fn a_call_that_races_with_the_start_finds_a_whole_runtime_or_none() {
    explore(3, || {
        let early = spawn(call);
        init(&Tables).unwrap();
        early.join().unwrap();
        stop().unwrap();
        assert_stopped();
    });
}

#[test]
fn a_shared_runtime_outlasts_the_shutdown() {
    explore(3, || {
        // SAFETY: it is only used.
        let outsider = spawn(|| unsafe { shared() }.is_ok_and(|runtime| runtime.work()));
        use_runtime();
        outsider.join().unwrap();
        assert_stopped();
    });
}

#[test]
fn a_runtime_that_exit_has_found_is_never_freed() {
    explore(3, || {
        init(&Tables).unwrap();
        // SAFETY: the model's runtime has no parts to mix up.
        let exiting = spawn(|| unsafe { begin_exit() }.map(Runtime::work));
        stop().unwrap();
        exiting.join().unwrap();
        assert_stopped();
    });
}
