//! Statics that a forked child does not inherit.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering};

/// A value that starts afresh in each process.
///
/// The kernel's state does not survive `fork`, and a lock that another thread held at that moment
/// would stay locked in the child. The parent's value is abandoned there, never dropped.
pub struct ProcessLocal<T> {
    current: AtomicPtr<(u32, T)>,
    shared: PhantomData<T>,
}

impl<T: Default + Sync + 'static> ProcessLocal<T> {
    pub const fn new() -> Self {
        Self {
            current: AtomicPtr::new(std::ptr::null_mut()),
            shared: PhantomData,
        }
    }

    /// The value of whichever process made one last, without the system call that checks which.
    pub fn latest(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null or comes from a box that is never freed.
        unsafe { self.current.load(Ordering::Acquire).as_ref() }.map(|(_, value)| value)
    }

    pub fn get(&self) -> &'static T {
        let process = std::process::id();
        loop {
            let seen = self.current.load(Ordering::Acquire);
            // SAFETY: the pointer is null or comes from a box that is never freed.
            if let Some((owner, value)) = unsafe { seen.as_ref() }
                && *owner == process
            {
                return value;
            }
            let fresh = Box::into_raw(Box::new((process, T::default())));
            // The loser of a race abandons its empty value and takes the winner's.
            let _ = self
                .current
                .compare_exchange(seen, fresh, Ordering::AcqRel, Ordering::Acquire);
        }
    }
}
