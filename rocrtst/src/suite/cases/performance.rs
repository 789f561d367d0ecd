//! Latency and bandwidth. These report their times, and judge only the results.

use std::time::Instant;

use super::support::*;
use crate::case::figure;

const ROUNDS: u32 = 500;

/// Reports the mean time of `round`, after one that pays for any set-up.
fn time_each(what: &str, mut round: impl FnMut()) {
    round();
    let start = Instant::now();
    (0..ROUNDS).for_each(|_| round());
    figure(what, (start.elapsed() / ROUNDS).as_secs_f64() * 1e6, "µs");
}

/// Calls `measure` with a packet that adds one to a word, and checks that it ran `count` times.
fn with_counting_packet(
    count: u32,
    measure: impl FnOnce(&Queue, hsa_kernel_dispatch_packet_t, &Signal),
) {
    let system = System::start();
    let (queue, program, done) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(0),
    );
    let (total, one) = (system.host(4), system.host_with(1u32.as_bytes()));
    let kernel = program.kernel("axpy");
    let arguments = kernel.arguments(&system, &[total.argument(), one.argument(), pair(1, 1)]);
    measure(&queue, kernel.packet(1, &arguments, &done), &done);
    assert_eq!(total.words(), [count]);
}

unsafe fn time_copy(what: &str, to: Place, from: Place, size: usize) {
    const COPIES: usize = 4;
    copy(to, from, size);
    let start = Instant::now();
    (0..COPIES).for_each(|_| copy(to, from, size));
    figure(
        what,
        (COPIES * size) as f64 / start.elapsed().as_secs_f64() / 1e9,
        "GB/s",
    );
}

cases!(
    fn dispatch_latency() {
        with_counting_packet(2 * (ROUNDS + 1), |queue, packet, done| {
            for (name, state) in [("spinning", HSA_WAIT_STATE_ACTIVE), ("blocked", BLOCKED)] {
                time_each(name, || {
                    done.store(1);
                    queue.submit(packet);
                    done.wait_for(0, state);
                });
            }
        });
    }

    fn dispatch_rate() {
        with_counting_packet(4 * ROUNDS, |queue, packet, done| {
            let start = Instant::now();
            done.store((4 * ROUNDS).into());
            (0..4 * ROUNDS).for_each(|_| queue.submit(packet));
            done.wait();
            figure(
                "back to back",
                f64::from(4 * ROUNDS) / start.elapsed().as_secs_f64() / 1e3,
                "thousand/s",
            );
        });
    }

    fn copy_latency() {
        let system = System::start();
        let (source, target) = (system.host_with(&pattern(1, 64)), system.vram(64));
        time_each("64 bytes to VRAM", || {
            copy(
                (target.address, system.gpu),
                (source.address, system.cpu),
                64,
            )
        });
        assert_bytes(&target.download(), source.bytes());
    }

    fn copy_bandwidth() {
        const SIZE: usize = 8 * MIB;
        let system = System::start();
        let (source, result) = (system.host_with(&pattern(1, SIZE)), system.host(SIZE));
        let (first, second) = (system.vram(SIZE), system.vram(SIZE));
        let [near, far] = [&first, &second].map(|it| (it.address, system.gpu));
        time_copy("to VRAM", near, (source.address, system.cpu), SIZE);
        time_copy("within VRAM", far, near, SIZE);
        time_copy("from VRAM", (result.address, system.cpu), far, SIZE);
        assert_bytes(result.bytes(), source.bytes());
    }
);
