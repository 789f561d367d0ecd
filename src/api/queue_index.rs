//! The read and write indices of queues.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::prelude::*;
use crate::queue::{READ_INDEX, WRITE_INDEX};

/// These calls have no way to report an error, so they take the pointer on trust.
#[inline]
fn index<'call>(queue: *const hsa_queue_t, offset: usize) -> &'call AtomicU64 {
    // SAFETY: the client passes a queue that exists, and each is the start of a descriptor.
    unsafe { AtomicU64::from_ptr(queue.cast_mut().byte_add(offset).cast()) }
}

atomic_entry_points!(
    fn [
        hsa_queue_load_read_index_relaxed,
        hsa_queue_load_read_index_scacquire,
        hsa_queue_load_read_index_acquire,
    ](queue: *const hsa_queue_t) -> Index {
        index(queue, READ_INDEX).load(Acquire)
    }

    fn [
        hsa_queue_store_read_index_relaxed,
        hsa_queue_store_read_index_screlease,
        hsa_queue_store_read_index_release,
    ](queue: *const hsa_queue_t, value: u64) {
        index(queue, READ_INDEX).store(value, Release)
    }

    fn [
        hsa_queue_load_write_index_relaxed,
        hsa_queue_load_write_index_scacquire,
        hsa_queue_load_write_index_acquire,
    ](queue: *const hsa_queue_t) -> Index {
        index(queue, WRITE_INDEX).load(Acquire)
    }

    fn [
        hsa_queue_store_write_index_relaxed,
        hsa_queue_store_write_index_screlease,
        hsa_queue_store_write_index_release,
    ](queue: *const hsa_queue_t, value: u64) {
        index(queue, WRITE_INDEX).store(value, Release)
    }

    /// Returns the index before.
    fn [
        hsa_queue_cas_write_index_relaxed,
        hsa_queue_cas_write_index_scacquire,
        hsa_queue_cas_write_index_screlease,
        hsa_queue_cas_write_index_scacq_screl,
        hsa_queue_cas_write_index_acquire,
        hsa_queue_cas_write_index_release,
        hsa_queue_cas_write_index_acq_rel,
    ](queue: *const hsa_queue_t, expected: u64, value: u64) -> Index {
        let word = index(queue, WRITE_INDEX);
        word.compare_exchange(expected, value, AcqRel, Acquire).unwrap_or_else(|found| found)
    }

    /// Reserves `value` packets, and returns the index of the first.
    fn [
        hsa_queue_add_write_index_relaxed,
        hsa_queue_add_write_index_scacquire,
        hsa_queue_add_write_index_screlease,
        hsa_queue_add_write_index_scacq_screl,
        hsa_queue_add_write_index_acquire,
        hsa_queue_add_write_index_release,
        hsa_queue_add_write_index_acq_rel,
    ](queue: *const hsa_queue_t, value: u64) -> Index {
        index(queue, WRITE_INDEX).fetch_add(value, AcqRel)
    }
);
