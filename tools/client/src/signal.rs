//! Signals.

use std::marker::PhantomData;

use rocr_abi::*;

use crate::call::{out, released};
use crate::{Result, Runtime, raw};

pub struct Signal<'r> {
    raw: hsa_signal_t,
    runtime: PhantomData<&'r Runtime>,
}

impl<'r> Signal<'r> {
    #[inline]
    pub fn new(runtime: &'r Runtime, value: i64) -> Result<Self> {
        // SAFETY: there are no consumers to read, `out` passes a valid pointer, and the signal is new.
        unsafe {
            let raw = out(|it| call!(hsa_signal_create(value, 0, std::ptr::null(), it)))?;
            Ok(Self::from_raw(runtime, raw))
        }
    }

    /// # Safety
    /// `raw` is a signal of this runtime and no doorbell, and nothing else destroys it.
    #[inline]
    pub unsafe fn from_raw(_: &'r Runtime, raw: hsa_signal_t) -> Self {
        let runtime = PhantomData;
        Self { raw, runtime }
    }

    #[inline]
    pub fn raw(&self) -> &hsa_signal_t {
        &self.raw
    }

    #[inline]
    pub fn load(&self) -> i64 {
        // SAFETY: this value keeps the signal alive.
        unsafe { raw::hsa_signal_load_scacquire(self.raw) }
    }

    #[inline]
    pub fn store(&self, value: i64) {
        // SAFETY: this value keeps the signal alive.
        unsafe { raw::hsa_signal_store_screlease(self.raw, value) }
    }

    /// One call of the wait, which is allowed to return early.
    #[inline]
    pub fn wait_once(
        &self,
        condition: hsa_signal_condition_t,
        value: i64,
        ticks: u64,
        state: hsa_wait_state_t,
    ) -> i64 {
        // SAFETY: this value keeps the signal alive.
        unsafe { raw::hsa_signal_wait_scacquire(self.raw, condition, value, ticks, state) }
    }

    #[inline]
    pub fn wait_for(&self, value: i64, state: hsa_wait_state_t) {
        while self.wait_once(HSA_SIGNAL_CONDITION_EQ, value, u64::MAX, state) != value {}
    }

    /// Sleeps until the value is 0.
    #[inline]
    pub fn wait(&self) {
        self.wait_for(0, HSA_WAIT_STATE_BLOCKED);
    }
}

impl Drop for Signal<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this value owns the signal.
        released(unsafe { call!(hsa_signal_destroy(self.raw)) });
    }
}
