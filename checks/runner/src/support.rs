//! What the cases of both suites use: test data, threads, and waiting without a library's help.

use std::time::Duration;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// An endless, repeatable series of well-mixed numbers.
pub fn random(seed: u64) -> impl Iterator<Item = u64> {
    (seed << 32..).map(|index| {
        let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
    })
}

/// Bytes that differ from those of another seed, and from themselves at any shift.
pub fn pattern(seed: u64, size: usize) -> Vec<u8> {
    let words: Vec<u32> = random(seed)
        .map(|it| (it >> 8) as u32)
        .take(size.div_ceil(4))
        .collect();
    zerocopy::IntoBytes::as_bytes(&words[..])[..size].to_vec()
}

/// Compares large buffers without printing them.
#[track_caller]
pub fn assert_bytes(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len());
    if actual != expected {
        let at = actual
            .iter()
            .zip(expected)
            .position(|(a, b)| a != b)
            .unwrap();
        panic!(
            "byte {at} of {} is {:#x}, not {:#x}",
            actual.len(),
            actual[at],
            expected[at]
        );
    }
}

/// Polls until `condition` holds. Whoever started the process limits its time.
pub fn eventually(mut condition: impl FnMut() -> bool) {
    while !condition() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Gives work that should be blocked the time to go wrong.
pub fn pause() {
    std::thread::sleep(Duration::from_millis(50));
}

/// Runs `work(0)` to `work(count - 1)` at once, each on a thread of its own.
pub fn in_threads<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let start = std::sync::Barrier::new(count);
    let run = |index| {
        start.wait();
        work(index)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..count)
            .map(|index| scope.spawn(move || run(index)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    })
}
