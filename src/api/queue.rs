//! Creating, tuning and destroying queues.

use std::sync::Arc;

use super::pool::region;
use super::prelude::*;
use crate::queue::{ErrorCallback, NORMAL_PRIORITY, READ_INDEX, Shape, WRITE_INDEX};

fn address_of(queue: *const hsa_queue_t) -> Result<usize> {
    ensure!(!queue.is_null(), INVALID_ARGUMENT);
    Ok(queue as usize)
}

/// The words that hold a CU mask of `bits`.
pub(super) fn mask_words(bits: u32) -> Result<u32> {
    ensure!(
        bits.is_multiple_of(32),
        INVALID_ARGUMENT,
        "the length of a CU mask is a multiple of 32 bits, not {bits}"
    );
    Ok(bits / 32)
}

pub(super) fn scratch_hint(private_segment_size: u32) -> Option<u32> {
    Some(private_segment_size).filter(|bytes| ![0, u32::MAX].contains(bytes))
}

/// On the kernel's scale.
pub(super) fn kernel_priority(priority: hsa_amd_queue_priority_t) -> Result<u32> {
    match priority {
        HSA_AMD_QUEUE_PRIORITY_LOW => Ok(0),
        HSA_AMD_QUEUE_PRIORITY_NORMAL => Ok(NORMAL_PRIORITY),
        HSA_AMD_QUEUE_PRIORITY_HIGH => Ok(11),
        _ => Err(INVALID_ARGUMENT),
    }
}

/// # Safety
/// While its queue exists, `callback` must be safe to call with that and `data`. The result is for
/// that queue alone.
pub(super) unsafe fn error_callback(
    runtime: &Runtime,
    callback: Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    data: *mut c_void,
) -> Option<ErrorCallback> {
    let (callback, data) = (callback?, Opaque::new(data));
    let queues = Arc::downgrade(&runtime.queues);
    Some(ErrorCallback::new(move |status, queue| {
        let queue = queue.address();
        let queue = queues
            .upgrade()
            .map_or(queue, |queues| queues.client_address(queue));
        // SAFETY: the caller's promise.
        unsafe { callback(status, queue as *mut _, data.get()) }
    }))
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
        let runtime = current!()?;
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
        let shape = Shape {
            ring_in_vram: runtime.machine.config.ring_in_vram,
            ..Shape::of(size)
        };
        // SAFETY: the client's callback takes its own queue and data.
        let callback = unsafe { error_callback(runtime, callback, data) };
        let private_bytes = scratch_hint(private_segment_size);
        queue.put(runtime.queues.create(gpu, shape, private_bytes, callback)? as *mut _)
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
            // SAFETY: the doorbell is the client's to keep.
            unsafe {
                runtime
                    .queues
                    .create_soft(pool, size, r#type, features, doorbell)
            }? as *mut _,
        )
    }

    fn hsa_queue_destroy(queue: *mut hsa_queue_t) -> Result<()> {
        let (runtime, address) = (current!()?, address_of(queue)?);
        // As stock does. HIP goes on to free what the handler that woke it is still using.
        if runtime.queues.leaves_gpu_when_destroyed(address) {
            let patience = crate::lifecycle::patience_with_handlers();
            runtime.signals.finish_due_handlers(patience);
        }
        // SAFETY: the client has finished with it.
        unsafe { runtime.queues.destroy(address) }
    }

    /// Stops the queue for good. It must still be destroyed.
    fn hsa_queue_inactivate(queue: *mut hsa_queue_t) -> Result<()> {
        let (queues, queue) = (&current!()?.queues, address_of(queue)?);
        // SAFETY: as with stock, the client has stopped submitting to the queue.
        unsafe { queues.inactivate(queue) }
    }

    /// `num_cu_mask_count` is a multiple of 32 bits, and 0 asks for every CU.
    fn hsa_amd_queue_cu_set_mask(
        queue: *const hsa_queue_t,
        num_cu_mask_count: u32,
        #[reads(num_cu_mask_count / 32)] cu_mask: *const u32,
    ) -> Result<()> {
        let (queue, gpu) = current!()?.queues.unshared(queue as usize)?;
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
        let (queue, _) = current!()?.queues.unshared(address_of(queue)?)?;
        queue.set_priority(kernel_priority(priority)?)
    }

    /// Gives a new handle on the least used of at most `GPU_MAX_HW_QUEUES` queues of this priority.
    /// `type` is `HSA_QUEUE_TYPE_MULTI`. Use the handle's indices only through the `hsa_queue_*` calls.
    fn hsa_amd_counted_queue_acquire(
        agent: hsa_agent_t,
        r#type: hsa_queue_type_t,
        priority: hsa_amd_queue_priority_t,
        callback: Option<
            unsafe extern "C" fn(status: hsa_status_t, source: *mut hsa_queue_t, data: *mut c_void),
        >,
        data: *mut c_void,
        _flags: u64,
        queue: Out<*mut hsa_queue_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        queue.check()?;
        let priority = kernel_priority(priority)?;
        ensure!(
            r#type == HSA_QUEUE_TYPE_MULTI,
            HSA_STATUS_ERROR_INVALID_QUEUE_CREATION
        );
        let gpu = runtime.machine.gpu(agent)?;
        // SAFETY: the client's callback takes its own queue and data.
        let callback = unsafe { error_callback(runtime, callback, data) };
        queue.put(runtime.queues.acquire_counted(gpu, priority, callback)? as *mut _)
    }

    /// Ends the handle. Its hardware queue is kept for the next.
    fn hsa_amd_counted_queue_release(queue: *mut hsa_queue_t) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { current!()?.queues.release_counted(address_of(queue)?) }
    }

    fn hsa_amd_queue_get_info(
        queue: *mut hsa_queue_t,
        attribute: hsa_queue_info_attribute_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let queue = current!()?.queues.info(queue as usize)?;
        let (fault_address, fault_reasons) = queue.fault.unwrap_or_default();
        answer!(match value {
            HSA_AMD_QUEUE_INFO_AGENT => value.put(queue.gpu.agent.handle()),
            HSA_AMD_QUEUE_INFO_DOORBELL_ID => value.put(queue.doorbell),
            HSA_QUEUE_INFO_USE_COUNT => value.put(queue.users.unwrap_or(u32::MAX)),
            HSA_QUEUE_INFO_HW_ID => value.put(queue.id as u32),
            // No queue has a metadata ring.
            HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MAJOR
            | HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MINOR
            | HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MAJOR
            | HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_BARRIER_PKT_VERSION_MINOR => value.put(u8::MAX),
            HSA_AMD_QUEUE_INFO_PROPERTIES => value.put([0u8; 8]),
            HSA_AMD_QUEUE_INFO_VM_FAULT_STATUS => value.put(queue.fault.is_some()),
            HSA_AMD_QUEUE_INFO_VM_FAULT_ADDRESS => value.put(fault_address),
            HSA_AMD_QUEUE_INFO_VM_FAULT_REASON => value.put(fault_reasons),
            HSA_AMD_QUEUE_INFO_ENGINE_TYPE => value.put(match queue.sdma_engine {
                Some(_) => HSA_AMD_QUEUE_ENGINE_SDMA,
                None => HSA_AMD_QUEUE_ENGINE_COMPUTE,
            }),
            HSA_AMD_QUEUE_INFO_SDMA_ENGINE_ID => value.put(required(queue.sdma_engine)?),
            HSA_AMD_QUEUE_INFO_READ_POINTER => value.put(queue.indices + READ_INDEX),
            HSA_AMD_QUEUE_INFO_WRITE_POINTER => value.put(queue.indices + WRITE_INDEX),
            _ => Err(INVALID_ARGUMENT),
        })
    }
);
