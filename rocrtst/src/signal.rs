//! Signals.

use std::ops::Deref;

use crate::*;

pub const FOREVER: u64 = u64::MAX;

pub struct Signal(rocr_client::Signal<'static>);

impl Signal {
    #[track_caller]
    #[inline]
    pub fn new(value: i64) -> Self {
        Self(rocr_client::Signal::new(runtime(), value).unwrap())
    }

    #[track_caller]
    pub fn with_attribute(value: i64, attribute: hsa_amd_signal_attribute_t) -> Self {
        // SAFETY: there are no consumers to read, and `out` passes a valid pointer.
        Self::adopt(out(|signal| unsafe {
            hsa_amd_signal_create(value, 0, null(), attribute.0.into(), signal)
        }))
    }

    /// Takes over a signal that the caller has created.
    pub fn adopt(signal: hsa_signal_t) -> Self {
        // SAFETY: the test answers for the handle.
        Self(unsafe { rocr_client::Signal::from_raw(runtime(), signal) })
    }

    pub fn many(count: usize, value: i64) -> Vec<Self> {
        (0..count).map(|_| Self::new(value)).collect()
    }

    #[inline]
    pub fn load(&self) -> i64 {
        self.0.load()
    }

    #[inline]
    pub fn store(&self, value: i64) {
        self.0.store(value)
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
        self.0.wait_once(condition, value, ticks, state)
    }

    #[inline]
    pub fn wait_for(&self, value: i64, state: hsa_wait_state_t) {
        self.0.wait_for(value, state)
    }

    /// Sleeps until the value is 0.
    #[inline]
    pub fn wait(&self) {
        self.0.wait()
    }

    /// Calls `handler` when the value meets the condition, for as long as it returns true.
    #[track_caller]
    pub fn on<F>(&self, condition: hsa_signal_condition_t, value: i64, handler: F)
    where
        F: FnMut(i64) -> bool + Send + 'static,
    {
        unsafe extern "C" fn call<F: FnMut(i64) -> bool>(value: i64, handler: *mut c_void) -> bool {
            // SAFETY: this is the box below. The runtime makes one call at a time, and none after `false`.
            let mut handler = unsafe { Box::from_raw(handler.cast::<F>()) };
            let again = handler(value);
            if again {
                Box::leak(handler);
            }
            again
        }
        let handler = Box::into_raw(Box::new(handler)).cast();
        // SAFETY: `call` and `handler` agree on the type.
        unsafe { hsa_amd_signal_async_handler(**self, condition, value, Some(call::<F>), handler) }
            .check();
    }
}

pub fn handles(signals: &[Signal]) -> Vec<hsa_signal_t> {
    signals.iter().map(|signal| **signal).collect()
}

impl Deref for Signal {
    type Target = hsa_signal_t;

    #[inline]
    fn deref(&self) -> &hsa_signal_t {
        self.0.raw()
    }
}
