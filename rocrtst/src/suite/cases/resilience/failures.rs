//! Each call into the kernel fails in its turn.

use std::io::Write;

use super::conditions::*;
use super::tour;

const MACHINE: &str = "--dkms --gpu gfx1100,gfx942";
const SHARES: usize = 4;

/// Fails every `SHARES`th ioctl, mmap or open of a tour, each in a process of its own.
unsafe fn sweep(share: usize) {
    let mut code = tempfile::tempfile().unwrap();
    code.write_all(&object_for_target("basic", "gfx11-generic").unwrap())
        .unwrap();
    library();
    // Asking opens a file of the simulator's, which every child must inherit alike.
    let mut healthy = holdings();
    let counts = in_child(|| {
        tour::take(&code);
        // A thread that has been joined is listed for a moment longer.
        pause();
        holdings().map(|it| it.1)
    });

    healthy
        .iter_mut()
        .zip(counts)
        .for_each(|(entry, count)| entry.1 = count);
    let failed = (share + 1..).step_by(SHARES).take_while(|nth| {
        in_child(|| {
            eprintln!("failing call {nth}");
            fail(&format!("any,nth={nth}"));
            tour::take(&code);
            fail("");
            assert_holds_at_most(healthy);
            counter(c"injected")
        }) == 1
    });
    let failed = failed.count();
    assert!(failed > 50, "only {failed} calls were made to fail");
    crate::case::figure("calls made to fail", failed as f64, "");
}

cases!(
    #[machine(MACHINE)]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("crashes or leaks when a call fails")]
    fn any_call_may_fail_1_of_4() {
        sweep(0);
    }

    #[machine(MACHINE)]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("crashes or leaks when a call fails")]
    fn any_call_may_fail_2_of_4() {
        sweep(1);
    }

    #[machine(MACHINE)]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("crashes or leaks when a call fails")]
    fn any_call_may_fail_3_of_4() {
        sweep(2);
    }

    #[machine(MACHINE)]
    #[needs_imitation("to make calls fail")]
    #[stock_fails("crashes or leaks when a call fails")]
    fn any_call_may_fail_4_of_4() {
        sweep(3);
    }
);
