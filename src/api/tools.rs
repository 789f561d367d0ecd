//! What profilers and tracers call, mostly through the dispatch tables.

use std::sync::Arc;

use super::prelude::*;
use super::queue::hsa_queue_create;
use crate::gpu::aql::Packet;
use crate::hooks::packet_log;
use crate::queue::{LiveQueue, write_intercepted};

/// # Safety
/// There must be `count` packets, which are as [`write_intercepted`] needs.
unsafe extern "C" fn write_packets(packets: *const c_void, count: u64) {
    super::boundary::guard("a packet writer", || {
        // SAFETY: the tool passes `count` packets.
        let packets = (count > 0).then(|| unsafe {
            std::slice::from_raw_parts(packets.cast::<Packet>(), count as usize)
        });
        // SAFETY: the tool answers for its packets.
        unsafe { write_intercepted(packets.unwrap_or_default()) };
    })
}

entry_points!(
    /// `flags` is 8 bytes, with a bit for each `hsa_amd_log_flag_t`. `file` is a `FILE*` that stays
    /// open while the log is on, or null for standard error.
    fn hsa_amd_enable_logging(#[reads(8)] flags: *mut u8, file: *mut c_void) -> Result<()> {
        let flags = u64::from_le_bytes(*required(flags.slice()?.first_chunk())?);
        // SAFETY: the client keeps its file open.
        unsafe { packet_log::start(flags, file.cast()) };
        Ok(())
    }
);

extension_entry_points!(
    /// Like `hsa_queue_create`, for a queue whose packets pass through interceptors.
    fn hsa_amd_queue_intercept_create(
        agent_handle: hsa_agent_t,
        size: u32,
        r#type: hsa_queue_type32_t,
        callback: Option<
            unsafe extern "C" fn(status: hsa_status_t, source: *mut hsa_queue_t, data: *mut c_void),
        >,
        data: *mut c_void,
        private_segment_size: u32,
        group_segment_size: u32,
        queue: Out<*mut hsa_queue_t>,
    ) -> Result<()> {
        let (queues, mut real) = (&current!()?.queues, std::ptr::null_mut());
        queue.check()?;
        // SAFETY: the arguments are the client's own, for a call of the same signature.
        checked(unsafe {
            hsa_queue_create(
                agent_handle,
                size,
                r#type,
                callback,
                data,
                private_segment_size,
                group_segment_size,
                Out::to(&mut real),
            )
        })?;
        let real = real as usize;
        let front = queues
            .intercept(real)
            // SAFETY: no one has been given it.
            .or_else(|status| unsafe { queues.destroy(real) }.and(Err(status)))?;
        queue.put(front as *mut _)
    }

    /// Adds an interceptor, which sees packets before those that were added earlier.
    fn hsa_amd_queue_intercept_register(
        queue: *mut hsa_queue_t,
        callback: hsa_amd_queue_intercept_handler,
        user_data: *mut c_void,
    ) -> Result<()> {
        let (queues, callback, data) = (
            &current!()?.queues,
            required(callback)?,
            Opaque::new(user_data),
        );
        queues
            .intercept_queue(queue as usize)?
            .add(Arc::new(move |packets, index| {
                // SAFETY: the tool's callback takes these packets and its own data.
                unsafe {
                    callback(
                        packets.as_ptr().cast(),
                        packets.len() as u64,
                        index,
                        data.get(),
                        Some(write_packets),
                    )
                }
            }));
        Ok(())
    }

    /// Sets the one callback that is told of the queues that the runtime makes for itself.
    fn hsa_amd_runtime_queue_create_register(
        callback: hsa_amd_runtime_queue_notifier,
        user_data: *mut c_void,
    ) -> Result<()> {
        let (queues, callback, data) = (
            &current!()?.queues,
            required(callback)?,
            Opaque::new(user_data),
        );
        // SAFETY: the tool's callback takes its own data.
        let notify = move |queue: LiveQueue, agent| unsafe {
            callback(queue.address() as *const _, agent, data.get())
        };
        queues
            .internal_observer
            .set(Box::new(notify))
            .map_err(|_| HSA_STATUS_ERROR)
    }
);
