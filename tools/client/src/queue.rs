//! Queues and their packets.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering};

use rocr_abi::*;

use crate::call::{checked, out, released};
use crate::raw::*;
use crate::{Agent, FINE, KERNARG, Kernel, Result, Signal};

/// A packet header with the barrier bit and system-scope fences.
#[inline]
pub fn header(kind: hsa_packet_type_t) -> u16 {
    (kind.0
        | 1 << HSA_PACKET_HEADER_BARRIER.0
        | HSA_FENCE_SCOPE_SYSTEM.0 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | HSA_FENCE_SCOPE_SYSTEM.0 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0) as u16
}

/// The type of `hsa_queue_create`.
pub type CreateQueue = unsafe fn(
    hsa_agent_t,
    u32,
    u32,
    Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    *mut c_void,
    u32,
    u32,
    *mut *mut hsa_queue_t,
) -> hsa_status_t;

type OnError = dyn Fn(hsa_status_t, *mut hsa_queue_t) + Send + Sync;

/// A boxed callback. The runtime keeps its address, which a `Box` would claim as unique.
struct Callback(NonNull<OnError>);

impl Drop for Callback {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and its queue is gone.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

pub struct Queue<'r> {
    raw: *mut hsa_queue_t,
    gpu: Agent<'r>,
    _on_error: Callback,
}

// SAFETY: any thread may destroy a queue, and the callback is `Send`.
unsafe impl Send for Queue<'_> {}
// SAFETY: no safe method changes the queue.
unsafe impl Sync for Queue<'_> {}

impl<'r> Queue<'r> {
    /// A queue for any number of threads. `on_error` runs on a thread of the runtime's.
    pub fn new(
        gpu: Agent<'r>,
        on_error: impl Fn(hsa_status_t) + Send + Sync + 'static,
    ) -> Result<Self> {
        let on_error = move |status, _| on_error(status);
        // SAFETY: each queue of this kind is a new one.
        unsafe { Self::made_by(hsa_queue_create, gpu, 256, HSA_QUEUE_TYPE_MULTI, on_error) }
    }

    /// # Safety
    /// `create` has the contract of `hsa_queue_create`. If the queue has other owners, as a
    /// cooperative one may, it has no error once this value is gone.
    pub unsafe fn made_by<F>(
        create: CreateQueue,
        gpu: Agent<'r>,
        size: u32,
        kind: hsa_queue_type_t,
        on_error: F,
    ) -> Result<Self>
    where
        F: Fn(hsa_status_t, *mut hsa_queue_t) + Send + Sync + 'static,
    {
        unsafe extern "C" fn report<F: Fn(hsa_status_t, *mut hsa_queue_t)>(
            status: hsa_status_t,
            queue: *mut hsa_queue_t,
            on_error: *mut c_void,
        ) {
            // SAFETY: this is the queue's own callback, which outlives it.
            (unsafe { &*on_error.cast::<F>() })(status, queue)
        }
        let on_error = Callback(NonNull::from(Box::leak(Box::new(on_error))));
        let (data, unknown) = (on_error.0.as_ptr().cast(), u32::MAX);
        let raw = out(|it| {
            // SAFETY: the caller's promise, and `report` and `data` agree on the type.
            let status = unsafe {
                create(
                    gpu.raw(),
                    size,
                    kind.0,
                    Some(report::<F>),
                    data,
                    unknown,
                    unknown,
                    it,
                )
            };
            checked("hsa_queue_create", status)
        })?;
        Ok(Self {
            raw,
            gpu,
            _on_error: on_error,
        })
    }

    pub fn raw(&self) -> *mut hsa_queue_t {
        self.raw
    }

    /// Runs a kernel on `count` work-items in workgroups of up to `group`, and waits for it. Two 32-bit
    /// arguments share an element.
    ///
    /// # Safety
    /// The kernel is in a live, frozen executable for this GPU. With these arguments it uses only
    /// memory that the GPU may, and writes none that the program is using.
    pub unsafe fn run(
        &self,
        kernel: Kernel,
        count: u32,
        group: u16,
        arguments: &[u64],
    ) -> Result<()> {
        let bytes = kernel.argument_bytes(arguments);
        let mut block = self
            .gpu
            .nearest_cpu()?
            .pool(FINE | KERNARG)?
            .allocate(bytes.len())?;
        block.share(&[self.gpu])?;
        block.write(&bytes)?;
        let done = Signal::new(self.gpu.runtime(), 1)?;
        let packet = kernel.dispatch(count, group, block.extent().address, *done.raw());
        // SAFETY: the caller's promise, and the arguments and the signal outlive the wait.
        unsafe { submit(self.raw, packet) };
        done.wait();
        Ok(())
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        // SAFETY: this value owns the queue.
        released(unsafe { call!(hsa_queue_destroy(self.raw)) });
    }
}

/// Waits for a free slot, publishes a packet in it and rings the doorbell.
///
/// # Safety
/// `queue` is live, `P` has no padding, and the packet is sound to run.
#[inline]
pub unsafe fn submit<P: Copy>(queue: *mut hsa_queue_t, packet: P) {
    const { assert!(size_of::<P>() == 64) };
    // SAFETY: the caller's promise, and the slot is ours once the read index has passed it.
    unsafe {
        let words: [u32; 16] = std::mem::transmute_copy(&packet);
        let hsa_queue_t {
            base_address,
            size,
            doorbell_signal,
            ..
        } = *queue;
        let index = hsa_queue_add_write_index_relaxed(queue, 1);
        while index - hsa_queue_load_read_index_scacquire(queue) >= size.into() {
            std::thread::yield_now();
        }
        let slot = base_address
            .cast::<u32>()
            .add(16 * (index as usize & (size as usize - 1)));
        slot.add(1).copy_from(words[1..].as_ptr(), 15);
        AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
        hsa_signal_store_screlease(doorbell_signal, index as i64);
    }
}
