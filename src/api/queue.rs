//! Creating, tuning and destroying queues.

use std::sync::Arc;

use super::pool::region;
use super::prelude::*;
use crate::queue::{ErrorCallback, NORMAL_PRIORITY};

fn address_of(queue: *const hsa_queue_t) -> Result<usize> {
    ensure!(!queue.is_null(), INVALID_ARGUMENT);
    Ok(queue as usize)
}

/// The words that hold a CU mask of `bits`.
fn mask_words(bits: u32) -> Result<u32> {
    ensure!(
        bits.is_multiple_of(32),
        INVALID_ARGUMENT,
        "the length of a CU mask is a multiple of 32 bits, not {bits}"
    );
    Ok(bits / 32)
}

entry_points!(
    /// `size` is a power of two of packets. Without a `callback`, an error of the queue aborts the
    /// process. The segment sizes are hints, and `UINT32_MAX` gives none.
    fn hsa_queue_create(
        agent: hsa_agent_t,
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
        // The LDS is shared out at each dispatch, so there is nothing to set aside.
        let _ = group_segment_size;
        let (runtime, data) = (current!()?, Opaque::new(data));
        queue.check()?;
        ensure!(
            size.is_power_of_two() && r#type <= HSA_QUEUE_TYPE_COOPERATIVE.0,
            INVALID_ARGUMENT
        );
        let gpu = runtime
            .machine
            .agent(agent)?
            .as_gpu()
            .ok_or(HSA_STATUS_ERROR)?;
        if r#type == HSA_QUEUE_TYPE_COOPERATIVE.0 {
            return queue.put(runtime.queues.share_cooperative(gpu)? as *mut _);
        }
        let callback = callback.map(|callback| -> ErrorCallback {
            let queues = Arc::downgrade(&runtime.queues);
            Box::new(move |status, queue| {
                let queue = queues
                    .upgrade()
                    .map_or(queue, |queues| queues.client_address(queue));
                // SAFETY: the client's callback takes its own queue and data.
                unsafe { callback(status, queue as *mut _, data.get()) }
            })
        });
        let private_bytes =
            Some(private_segment_size).filter(|bytes| ![0, u32::MAX].contains(bytes));
        queue.put(runtime.queues.create(gpu, size, private_bytes, callback)? as *mut _)
    }

    /// Creates a queue whose packets the client consumes itself.
    fn hsa_soft_queue_create(
        region: hsa_region_t,
        size: u32,
        r#type: hsa_queue_type32_t,
        features: u32,
        doorbell_signal: hsa_signal_t,
        queue: Out<*mut hsa_queue_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        queue.check()?;
        ensure!(
            region.handle != 0 && doorbell_signal.handle != 0,
            INVALID_ARGUMENT
        );
        ensure!(
            size.is_power_of_two() && r#type <= HSA_QUEUE_TYPE_SINGLE.0 && features != 0,
            INVALID_ARGUMENT
        );
        let (pool, doorbell) = (
            self::region(runtime, region)?,
            // SAFETY: the client keeps its signals during the call.
            unsafe { runtime.signals.get(doorbell_signal) }?,
        );
        queue.put(
            runtime
                .queues
                .create_soft(pool, size, r#type, features, doorbell)? as *mut _,
        )
    }

    fn hsa_queue_destroy(queue: *mut hsa_queue_t) -> Result<()> {
        let (runtime, address) = (current!()?, address_of(queue)?);
        // As stock does. HIP goes on to free what the handler that woke it is still using.
        if runtime.queues.leaves_gpu_when_destroyed(address) {
            let patience = crate::lifecycle::patience_with_handlers();
            runtime.signals.finish_due_handlers(patience);
        }
        runtime.queues.destroy(address)
    }

    /// Stops the queue for good. It must still be destroyed.
    fn hsa_queue_inactivate(queue: *mut hsa_queue_t) -> Result<()> {
        current!()?.queues.inactivate(address_of(queue)?)
    }

    /// `num_cu_mask_count` is a multiple of 32 bits, and 0 asks for every CU.
    fn hsa_amd_queue_cu_set_mask(
        queue: *const hsa_queue_t,
        num_cu_mask_count: u32,
        #[reads(num_cu_mask_count / 32)] cu_mask: *const u32,
    ) -> Result<()> {
        let (queue, gpu) = current!()?.queues.aql(queue as usize)?;
        mask_words(num_cu_mask_count)?;
        checked(queue.set_cu_mask(gpu, cu_mask.slice()?)?)
    }

    fn hsa_amd_queue_cu_get_mask(
        queue: *const hsa_queue_t,
        num_cu_mask_count: u32,
        #[writes(num_cu_mask_count / 32)] cu_mask: *mut u32,
    ) -> Result<()> {
        let (queue, gpu) = current!()?.queues.aql(queue as usize)?;
        ensure!(num_cu_mask_count > 0, INVALID_ARGUMENT);
        let mut mask = queue.cu_mask(gpu);
        mask.resize(mask_words(num_cu_mask_count)? as usize, 0);
        cu_mask.put_all(&mask)
    }

    fn hsa_amd_queue_set_priority(
        queue: *mut hsa_queue_t,
        priority: hsa_amd_queue_priority_t,
    ) -> Result<()> {
        let (queue, _) = current!()?.queues.aql(address_of(queue)?)?;
        queue.set_priority(match priority {
            HSA_AMD_QUEUE_PRIORITY_LOW => 0,
            HSA_AMD_QUEUE_PRIORITY_NORMAL => NORMAL_PRIORITY,
            HSA_AMD_QUEUE_PRIORITY_HIGH => 11,
            _ => return Err(INVALID_ARGUMENT),
        })
    }

    fn hsa_amd_queue_get_info(
        queue: *mut hsa_queue_t,
        attribute: hsa_queue_info_attribute_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let (queue, gpu) = current!()?.queues.aql(queue as usize)?;
        answer!(match value {
            HSA_AMD_QUEUE_INFO_AGENT => value.put(gpu.agent.handle()),
            HSA_AMD_QUEUE_INFO_DOORBELL_ID => value.put(queue.doorbell_address()),
            _ => Err(INVALID_ARGUMENT),
        })
    }
);
