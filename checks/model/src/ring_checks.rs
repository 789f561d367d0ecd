//! An engine reads each submission whole, once, and in each thread's order, as the ring wraps.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use loom::cell::Cell;
use loom::thread::yield_now;

use crate::abi::*;
use crate::circle::{Circle, Engine};
use crate::sync::{AtomicBool, AtomicU64};
use crate::{explore, spawn};

const WORDS: usize = 4;
/// Enough for the ring to fill, be padded and wrap.
const SUBMISSIONS: [u32; 3] = [0, 2, 1];

/// It may read the write pointer at any time, so the doorbell does nothing.
#[derive(Default)]
struct TinyEngine {
    /// Loom reports a read and a write of one that are not ordered.
    words: [Cell<u32>; WORDS],
    written: AtomicU64,
    read: AtomicU64,
}

// SAFETY: loom runs one thread at a time.
unsafe impl Sync for TinyEngine {}

impl Engine for TinyEngine {
    const RING_BYTES: usize = 4 * WORDS;

    unsafe fn write(&self, position: u64, words: &[u32]) {
        let places = &self.words[position as usize / 4 % WORDS..][..words.len()];
        for (place, word) in places.iter().zip(words) {
            place.set(*word);
        }
    }

    unsafe fn pad(&self, position: u64, bytes: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.write(position, &vec![0; bytes / 4]) };
    }

    unsafe fn write_pointer(&self) -> &AtomicU64 {
        &self.written
    }

    fn read_position(&self) -> u64 {
        self.read.load(Acquire)
    }

    unsafe fn ring_doorbell(&self, _: u64) {}
}

impl TinyEngine {
    /// Waits for words after `read`. Like the hardware, it takes equal offsets to mean an empty ring.
    fn take(&self, read: &mut u64) -> Vec<u32> {
        loop {
            let bytes = (self.written.load(Acquire) - *read) % Self::RING_BYTES as u64;
            if bytes > 0 {
                let places = *read as usize / 4..(*read + bytes) as usize / 4;
                let words = places
                    .map(|place| self.words[place % WORDS].get())
                    .collect();
                *read += bytes;
                self.read.store(*read, Release);
                return words;
            }
            yield_now();
        }
    }
}

/// Words that name their thread and submission. Thread 1 sends two at a time, and thread 2 three.
fn submission(thread: u32, number: u32) -> Vec<u32> {
    (0..=thread)
        .map(|word| thread << 16 | number << 8 | word)
        .collect()
}

#[test]
fn submissions_arrive_whole_and_in_order() {
    for wait_idle in [false, true] {
        explore(2, move || {
            let circle = Arc::new(Circle::new(TinyEngine::default(), wait_idle));
            let threads = [1, 2].map(|thread| {
                let circle = circle.clone();
                spawn(move || {
                    (0..SUBMISSIONS[thread as usize]).try_for_each(|number| {
                        // SAFETY: the model's engine runs nothing.
                        unsafe {
                            circle.submit(|| Ok(()), |words| *words = submission(thread, number))
                        }
                    })
                })
            });
            let (mut read, mut received) = (0, [0; 3]);
            while received != SUBMISSIONS {
                let mut words = circle
                    .engine
                    .take(&mut read)
                    .into_iter()
                    .filter(|word| *word != 0);
                while let Some(first) = words.next() {
                    let thread = first >> 16;
                    let rest = words.by_ref().take(thread as usize);
                    let whole: Vec<_> = [first].into_iter().chain(rest).collect();
                    assert_eq!(whole, submission(thread, received[thread as usize]));
                    received[thread as usize] += 1;
                }
            }
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap().unwrap());
        });
    }
}

#[test]
fn a_halt_frees_every_thread_that_waits_for_room() {
    explore(2, || {
        let (circle, halted) = (
            Arc::new(Circle::new(TinyEngine::default(), false)),
            Arc::new(AtomicBool::default()),
        );
        let threads = [1, 2].map(|thread| {
            let (circle, halted) = (circle.clone(), halted.clone());
            let running = move || {
                if halted.load(Relaxed) {
                    Err(HSA_STATUS_ERROR)
                } else {
                    Ok(())
                }
            };
            spawn(move || {
                (0..2).try_for_each(|number| {
                    // SAFETY: the model's engine runs nothing.
                    unsafe { circle.submit(&running, |words| *words = submission(thread, number)) }
                })
            })
        });
        halted.store(true, Relaxed);
        threads
            .into_iter()
            .for_each(|thread| assert_eq!(thread.join().unwrap(), Err(HSA_STATUS_ERROR)));
    });
}
