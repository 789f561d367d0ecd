//! An engine reads each submission whole, once, and in each thread's order, as the ring wraps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

use shuttle::thread::{spawn, yield_now};

use crate::abi::*;
use crate::circle::{Circle, Engine};
use crate::explore;
use crate::sync::{AtomicBool, switch};

const WORDS: usize = 8;
const EACH: u32 = 4;

#[derive(Default)]
struct TinyEngine {
    words: [AtomicU32; WORDS],
    written: AtomicU64,
    read: AtomicU64,
}

impl Engine for TinyEngine {
    const RING_BYTES: usize = 4 * WORDS;

    fn write(&self, position: u64, words: &[u32]) {
        for (place, word) in self.words[position as usize / 4 % WORDS..][..words.len()]
            .iter()
            .zip(words)
        {
            switch();
            place.store(*word, SeqCst);
        }
    }

    fn pad(&self, position: u64, bytes: usize) {
        self.write(position, &vec![0; bytes / 4]);
    }

    fn publish(&self, position: u64) {
        switch();
        assert!(self.written.swap(position, SeqCst) < position);
    }

    fn read_position(&self) -> u64 {
        switch();
        self.read.load(SeqCst)
    }
}

impl TinyEngine {
    /// Like the hardware, it takes equal offsets to mean an empty ring.
    fn next_word(&self) -> u32 {
        let read = self.read.load(SeqCst);
        while (self.written.load(SeqCst) - read).is_multiple_of(Self::RING_BYTES as u64) {
            yield_now();
        }
        switch();
        let word = self.words[read as usize / 4 % WORDS].load(SeqCst);
        self.read.store(read + 4, SeqCst);
        word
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
        explore(move || {
            let circle = Arc::new(Circle::new(TinyEngine::default(), wait_idle));
            let threads = [1, 2].map(|thread| {
                let circle = circle.clone();
                spawn(move || {
                    (0..EACH).try_for_each(|number| {
                        circle.submit(|| Ok(()), |words| *words = submission(thread, number))
                    })
                })
            });
            let (mut words, mut received) =
                (std::iter::repeat_with(|| circle.engine.next_word()), [0; 3]);
            for _ in 0..2 * EACH {
                let first = words.find(|word| *word != 0).unwrap();
                let thread = first >> 16;
                let whole = Vec::from_iter(
                    [first]
                        .into_iter()
                        .chain(words.by_ref().take(thread as usize)),
                );
                assert_eq!(whole, submission(thread, received[thread as usize]));
                received[thread as usize] += 1;
            }
            threads
                .into_iter()
                .for_each(|thread| thread.join().unwrap().unwrap());
        });
    }
}

#[test]
fn a_halt_frees_every_thread_that_waits_for_room() {
    explore(|| {
        let (circle, halted) = (
            Arc::new(Circle::new(TinyEngine::default(), false)),
            Arc::new(AtomicBool::default()),
        );
        let threads = [1, 2].map(|thread| {
            let (circle, halted) = (circle.clone(), halted.clone());
            let running = move || {
                if halted.load(SeqCst) {
                    Err(HSA_STATUS_ERROR)
                } else {
                    Ok(())
                }
            };
            spawn(move || {
                (0..EACH).try_for_each(|number| {
                    circle.submit(&running, |words| *words = submission(thread, number))
                })
            })
        });
        halted.store(true, SeqCst);
        threads
            .into_iter()
            .for_each(|thread| assert_eq!(thread.join().unwrap(), Err(HSA_STATUS_ERROR)));
    });
}
