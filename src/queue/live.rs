//! The addresses of queues, as clients' callbacks are given them.

use std::marker::PhantomData;

use super::counted::CountedHandle;
use super::descriptor::Descriptor;

/// The address of an `hsa_queue_t` that a callback can read, for as long as this is borrowed.
#[derive(Clone, Copy)]
pub struct LiveQueue<'a>(usize, PhantomData<&'a ()>);

impl<'a> LiveQueue<'a> {
    pub(super) fn of(descriptor: &'a Descriptor) -> Self {
        Self(descriptor.address(), PhantomData)
    }

    pub(super) fn of_handle(handle: &'a CountedHandle) -> Self {
        Self(handle.address(), PhantomData)
    }

    pub fn address(self) -> usize {
        self.0
    }
}
