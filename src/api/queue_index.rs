//! The read and write indices of queues.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::prelude::*;
use crate::queue::{READ_INDEX, WRITE_INDEX, descriptor_behind};

struct Indices<'call> {
    read: &'call AtomicU64,
    write: &'call AtomicU64,
}

/// These calls have no way to report an error, so they take the pointer on trust.
///
/// # Safety
/// The queue must exist while `queue` is borrowed, and its indices be changed only as its owner asks.
#[inline]
unsafe fn exists(queue: &*const hsa_queue_t) -> Indices<'_> {
    // SAFETY: the caller's promise.
    let descriptor = unsafe { descriptor_behind(*queue as usize) };
    // SAFETY: a descriptor has both indices.
    let index = |offset| unsafe { AtomicU64::from_ptr((descriptor + offset) as *mut u64) };
    Indices {
        read: index(READ_INDEX),
        write: index(WRITE_INDEX),
    }
}

atomic_entry_points!(
    fn [
        hsa_queue_load_read_index_relaxed,
        hsa_queue_load_read_index_scacquire,
        hsa_queue_load_read_index_acquire,
    ](#[exists] queue: *const hsa_queue_t) -> Index {
        queue.read.load(Acquire)
    }

    fn [
        hsa_queue_store_read_index_relaxed,
        hsa_queue_store_read_index_screlease,
        hsa_queue_store_read_index_release,
    ](#[exists] queue: *const hsa_queue_t, value: u64) {
        queue.read.store(value, Release)
    }

    fn [
        hsa_queue_load_write_index_relaxed,
        hsa_queue_load_write_index_scacquire,
        hsa_queue_load_write_index_acquire,
    ](#[exists] queue: *const hsa_queue_t) -> Index {
        queue.write.load(Acquire)
    }

    fn [
        hsa_queue_store_write_index_relaxed,
        hsa_queue_store_write_index_screlease,
        hsa_queue_store_write_index_release,
    ](#[exists] queue: *const hsa_queue_t, value: u64) {
        queue.write.store(value, Release)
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
    ](#[exists] queue: *const hsa_queue_t, expected: u64, value: u64) -> Index {
        queue.write.compare_exchange(expected, value, AcqRel, Acquire).unwrap_or_else(|found| found)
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
    ](#[exists] queue: *const hsa_queue_t, value: u64) -> Index {
        queue.write.fetch_add(value, AcqRel)
    }
);
