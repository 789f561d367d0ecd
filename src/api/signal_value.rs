//! Reading and changing the values of signals.

use std::sync::atomic::Ordering::SeqCst;

use super::prelude::*;
use crate::signal::Signal;

/// These calls have no way to report an error, so they take the handle on trust.
///
/// # Safety
/// The signal must exist while `signal` is borrowed, unless its only use is one change, and then until the
/// new value can be seen.
/// If it is a queue's doorbell, it may only be read, or be stored to with the index of a packet that the
/// queue's owner has written.
#[inline]
pub unsafe fn exists(signal: &hsa_signal_t) -> &Signal {
    // SAFETY: the caller's promise.
    unsafe { Signal::at(signal.handle as usize) }
        .expect("a signal operation was given a null handle")
}

atomic_entry_points!(
    fn [hsa_signal_load_relaxed, hsa_signal_load_scacquire, hsa_signal_load_acquire](
        #[exists] signal: hsa_signal_t
    ) -> Value {
        signal.load()
    }

    /// On a queue's doorbell, this tells the GPU of the packets up to the index `value`.
    fn [hsa_signal_store_relaxed](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.store(value)
    }

    /// On a queue's doorbell, this tells the GPU of the packets up to the index `value`.
    fn [hsa_signal_store_screlease, hsa_signal_store_release](
        #[exists] signal: hsa_signal_t, value: hsa_signal_value_t
    ) {
        signal.store_drained(value)
    }

    /// Stores without waking any waiter.
    fn [hsa_signal_silent_store_relaxed, hsa_signal_silent_store_screlease](
        #[exists] signal: hsa_signal_t, value: hsa_signal_value_t
    ) {
        signal.store_silently(value)
    }

    /// Returns the value before.
    fn [
        hsa_signal_exchange_relaxed,
        hsa_signal_exchange_scacquire,
        hsa_signal_exchange_screlease,
        hsa_signal_exchange_scacq_screl,
        hsa_signal_exchange_acquire,
        hsa_signal_exchange_release,
        hsa_signal_exchange_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) -> Value {
        signal.update(|word| word.swap(value, SeqCst))
    }

    /// Stores `value` if the signal has the one expected, and returns the value before.
    fn [
        hsa_signal_cas_relaxed,
        hsa_signal_cas_scacquire,
        hsa_signal_cas_screlease,
        hsa_signal_cas_scacq_screl,
        hsa_signal_cas_acquire,
        hsa_signal_cas_release,
        hsa_signal_cas_acq_rel,
    ](#[exists] signal: hsa_signal_t, expected: hsa_signal_value_t, value: hsa_signal_value_t) -> Value {
        signal.update(|word| {
            word.compare_exchange(expected, value, SeqCst, SeqCst).unwrap_or_else(|found| found)
        })
    }

    fn [
        hsa_signal_add_relaxed,
        hsa_signal_add_scacquire,
        hsa_signal_add_screlease,
        hsa_signal_add_scacq_screl,
        hsa_signal_add_acquire,
        hsa_signal_add_release,
        hsa_signal_add_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.update(|word| word.fetch_add(value, SeqCst));
    }

    fn [
        hsa_signal_subtract_relaxed,
        hsa_signal_subtract_scacquire,
        hsa_signal_subtract_screlease,
        hsa_signal_subtract_scacq_screl,
        hsa_signal_subtract_acquire,
        hsa_signal_subtract_release,
        hsa_signal_subtract_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.update(|word| word.fetch_sub(value, SeqCst));
    }

    fn [
        hsa_signal_and_relaxed,
        hsa_signal_and_scacquire,
        hsa_signal_and_screlease,
        hsa_signal_and_scacq_screl,
        hsa_signal_and_acquire,
        hsa_signal_and_release,
        hsa_signal_and_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.update(|word| word.fetch_and(value, SeqCst));
    }

    fn [
        hsa_signal_or_relaxed,
        hsa_signal_or_scacquire,
        hsa_signal_or_screlease,
        hsa_signal_or_scacq_screl,
        hsa_signal_or_acquire,
        hsa_signal_or_release,
        hsa_signal_or_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.update(|word| word.fetch_or(value, SeqCst));
    }

    fn [
        hsa_signal_xor_relaxed,
        hsa_signal_xor_scacquire,
        hsa_signal_xor_screlease,
        hsa_signal_xor_scacq_screl,
        hsa_signal_xor_acquire,
        hsa_signal_xor_release,
        hsa_signal_xor_acq_rel,
    ](#[exists] signal: hsa_signal_t, value: hsa_signal_value_t) {
        signal.update(|word| word.fetch_xor(value, SeqCst));
    }
);
