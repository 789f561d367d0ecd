//! Counted queues: any number of handles on a few hardware queues of each priority.
//!
//! Each handle has an address of its own, where a client finds a copy of the queue's descriptor.
//! The indices cannot be copied, so calls on them go through [`descriptor_behind`].

use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::sync::Arc;

use super::aql::{AqlQueue, ErrorCallback, Shape};
use super::descriptor::Snapshot;
use super::{LiveQueue, Queue, Queues};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::thunk::lock;

/// Set in the address of a handle, and in no other queue's, since those start a page.
const HANDLE_BIT: usize = 64;

#[repr(C, align(128))]
pub struct CountedHandle {
    real_address: usize,
    pub(super) real: Arc<AqlQueue>,
    callback: Option<ErrorCallback>,
    copy: DescriptorCopy,
}

#[repr(C, align(64))]
struct DescriptorCopy(UnsafeCell<Snapshot>);

// SAFETY: the runtime only takes its address, which it gives to the client.
unsafe impl Sync for DescriptorCopy {}

const _: () = assert!(offset_of!(CountedHandle, copy) == HANDLE_BIT);

/// A hardware queue, which is kept when its last handle is released.
pub struct SharedQueue {
    queue: Arc<AqlQueue>,
    priority: u32,
    users: u32,
}

/// The descriptor that has a queue's indices.
///
/// # Safety
/// The queue must exist.
#[inline]
pub unsafe fn descriptor_behind(queue: usize) -> usize {
    if queue & HANDLE_BIT == 0 {
        return queue;
    }
    // SAFETY: the caller's promise, and the bit says that the address is inside a handle.
    unsafe { (*((queue - HANDLE_BIT) as *const CountedHandle)).real_address }
}

impl CountedHandle {
    pub(super) fn address(&self) -> usize {
        self.copy.0.get() as usize
    }
}

impl Queues {
    /// Returns a new handle's address. A hardware queue is made only if each of the others has a user.
    pub fn acquire_counted(
        &self,
        gpu: GpuAgent,
        priority: u32,
        callback: Option<ErrorCallback>,
    ) -> Result<usize> {
        let config = &self.machine.config;
        let mut pool = lock(&self.per_gpu(gpu).counted);
        let fits = |shared: &SharedQueue| shared.priority == priority && shared.queue.is_working();
        let (mut count, mut least_used) = (0, None);
        for (place, shared) in pool.iter().enumerate().filter(|it| fits(it.1)) {
            count += 1;
            if least_used.is_none_or(|(_, users)| shared.users < users) {
                least_used = Some((place, shared.users));
            }
        }
        let place = match least_used {
            Some((place, users)) if users == 0 || count >= config.counted_queues => place,
            _ => {
                let shape = Shape {
                    priority,
                    ..Shape::of(config.counted_queue_packets.0)
                };
                let queue = self.open(gpu, shape, None)?;
                let descriptor = &queue.kit().descriptor;
                // One sharer may want timestamps, and cannot know that no other will turn them off.
                descriptor.set_profiling(true);
                pool.push(SharedQueue {
                    queue,
                    priority,
                    users: 0,
                });
                pool.len() - 1
            }
        };
        pool[place].users += 1;
        let real = pool[place].queue.clone();
        drop(pool);
        let handle = Arc::new(CountedHandle {
            real_address: real.address(),
            copy: DescriptorCopy(real.kit().descriptor.snapshot().into()),
            real,
            callback,
        });
        Ok(self.publish(handle.address(), Queue::Counted(handle)))
    }

    /// The handle's callback is not running when this returns, unless it is the caller.
    ///
    /// # Safety
    /// The client must have finished with the queue.
    pub unsafe fn release_counted(&self, address: usize) -> Result<()> {
        let is_counted = matches!(self.get(address), Ok(Queue::Counted(_)));
        // SAFETY: the caller's promise.
        let Some(Queue::Counted(handle)) = is_counted
            .then(|| unsafe { self.clients.remove(address) })
            .flatten()
        else {
            return Err(HSA_STATUS_ERROR);
        };
        let (real, gpu) = (&handle.real, self.machine.gpu_at(handle.real.agent()));
        let (is_working, mut pool) = (real.is_working(), lock(&self.per_gpu(gpu).counted));
        let is_finished = |shared: &mut SharedQueue| {
            let is_this = Arc::ptr_eq(&shared.queue, real);
            shared.users -= u32::from(is_this);
            is_this && shared.users == 0 && !is_working
        };
        let finished = pool.extract_if(.., is_finished).next();
        drop(pool);
        if finished.is_some() {
            // SAFETY: its last handle has gone, and it has left the pool.
            unsafe { self.close(real) };
        } else if !is_working {
            self.wait_for_callback();
        }
        Ok(())
    }

    /// How many handles `queue` has, if it is counted.
    pub(super) fn users_of(&self, queue: &Arc<AqlQueue>) -> Option<u32> {
        let pool = lock(&self.per_gpu(self.machine.gpu_at(queue.agent())).counted);
        let shared = pool.iter().find(|it| Arc::ptr_eq(&it.queue, queue))?;
        Some(shared.users)
    }

    /// Calls the callback of each handle on `queue`, and says whether there was any.
    ///
    /// # Safety
    /// As for [`Self::report`].
    pub(super) unsafe fn tell_sharers(&self, queue: &AqlQueue, status: hsa_status_t) -> bool {
        let has_callback = |_, entry: &Queue| match entry {
            Queue::Counted(it) if it.real_address == queue.address() && it.callback.is_some() => {
                Some(it.clone())
            }
            _ => None,
        };
        let handles = self.clients.select(has_callback);
        for handle in &handles {
            // An earlier callback may have released it.
            if let (Some(callback), Ok(_)) = (&handle.callback, self.get(handle.address())) {
                // SAFETY: a release from here on finds that the queue has failed, and waits.
                unsafe { callback.call(status, LiveQueue::of_handle(handle)) };
            }
        }
        !handles.is_empty()
    }
}
