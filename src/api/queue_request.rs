//! Creating queues from descriptors.

use super::prelude::*;
use super::queue::{error_callback, kernel_priority, mask_words, scratch_hint};
use crate::agent::GpuAgent;
use crate::gpu::aql::PACKET_BYTES;
use crate::queue::{NORMAL_PRIORITY, Shape};

const REFUSED: hsa_status_t = HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;

/// # Safety
/// The descriptor's callback and CU mask must be as its declaration says.
unsafe fn create(
    runtime: &Runtime,
    gpu: GpuAgent,
    request: &hsa_amd_queue_create_desc_t,
) -> Result<usize> {
    let (version, bytes) = (request.version, request.queue_size_bytes);
    ensure!(
        version == HSA_AMD_QUEUE_CREATE_DESC_VERSION,
        INVALID_ARGUMENT,
        "version {version} of a queue's descriptor is unknown"
    );
    ensure!(
        request.traffic_class == 0
            && request.reserved_header == [0; 3]
            && request.reserved == [0; 20],
        INVALID_ARGUMENT,
        "the traffic class and reserved bytes of a queue's descriptor must be zero"
    );
    ensure!(
        bytes.is_power_of_two(),
        INVALID_ARGUMENT,
        "a queue's size is a power of two, not {bytes}"
    );
    let has = |flag: hsa_amd_queue_create_flag_t| u32::from(request.flags) & flag.0 != 0;
    let shape = Shape {
        packets: bytes / PACKET_BYTES as u32,
        ring_in_vram: has(HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF),
        priority: kernel_priority(request.priority)?,
    };
    // The descriptor stays in host memory, where the CPU's atomics on its indices work.
    ensure!(
        gpu.has_large_bar() || !has(HSA_AMD_QUEUE_CREATE_DEVICE_MEM_QUEUE_DESCRIPTOR),
        REFUSED,
        "a queue's descriptor in VRAM needs a large BAR"
    );
    match hsa_amd_queue_engine_t(request.engine_type.into()) {
        // SAFETY: the caller's promise.
        HSA_AMD_QUEUE_ENGINE_COMPUTE => unsafe { create_compute(runtime, gpu, shape, request) },
        HSA_AMD_QUEUE_ENGINE_SDMA => {
            // SAFETY: the engine's type selects the member.
            let sdma = unsafe { request.engine.sdma };
            ensure!(sdma.reserved == [0; 7], INVALID_ARGUMENT);
            let engine = Some(sdma.sdma_engine_id).filter(|id| *id != HSA_AMD_SDMA_ENGINE_ID_ANY);
            let queues = &runtime.queues;
            queues.create_sdma(gpu, bytes, shape.ring_in_vram, engine)
        }
        HSA_AMD_QUEUE_ENGINE_AIE => Err(REFUSED),
        _ => Err(INVALID_ARGUMENT),
    }
}

/// # Safety
/// As for [`create`], of a descriptor for the compute engine.
unsafe fn create_compute(
    runtime: &Runtime,
    gpu: GpuAgent,
    shape: Shape,
    request: &hsa_amd_queue_create_desc_t,
) -> Result<usize> {
    // SAFETY: the caller's promise.
    let (queues, compute) = (&runtime.queues, unsafe { request.engine.compute });
    ensure!(
        compute.reserved == [0; 3] && compute.r#type <= HSA_QUEUE_TYPE_COOPERATIVE.0,
        INVALID_ARGUMENT
    );
    // SAFETY: the caller's promise.
    let mask = unsafe { reads(&compute.cu_mask, mask_words(compute.cu_mask_count)?) }.list()?;
    let is_cooperative = compute.r#type == HSA_QUEUE_TYPE_COOPERATIVE.0;
    let address = if is_cooperative {
        queues.share_cooperative(gpu)?
    } else {
        // SAFETY: the caller's promise.
        let callback = unsafe { error_callback(runtime, request.callback, request.callback_data) };
        let private_bytes = scratch_hint(compute.private_segment_size);
        queues.create(gpu, shape, private_bytes, callback)?
    };
    let adjust = || {
        if is_cooperative && shape.priority != NORMAL_PRIORITY {
            queues.aql(address)?.0.set_priority(shape.priority)?;
        }
        if !mask.is_empty() {
            // A mask that `HSA_CU_MASK` has reduced still leaves a queue.
            queues.aql(address)?.0.set_cu_mask(gpu, mask)?;
        }
        Ok(address)
    };
    // SAFETY: no one has been given it.
    adjust().or_else(|status| unsafe { queues.destroy(address) }.and(Err(status)))
}

entry_points!(
    /// Makes a queue for each descriptor that it can, and returns the first error. `hsa_queue_destroy`
    /// ends each. An SDMA queue has one writer, and its size, indices and doorbell count bytes.
    fn hsa_amd_queue_create(
        agent: hsa_agent_t,
        #[updates(num_descs)] descs: *mut hsa_amd_queue_create_desc_t,
        num_descs: u32,
    ) -> Result<()> {
        let (runtime, mut requests) = (current!()?, descs.to_vec()?);
        ensure!(num_descs > 0, INVALID_ARGUMENT);
        let (gpu, mut outcome) = (runtime.machine.gpu(agent), Ok(()));
        for request in &mut requests {
            let made = gpu.and_then(|gpu| {
                // SAFETY: the client answers for what its descriptors point to.
                let address = unsafe { create(runtime, gpu, request) }?;
                runtime.queues.announce(address, gpu)?;
                Ok(address)
            });
            request.queue = made.unwrap_or(0) as *mut _;
            outcome = outcome.and(made.map(drop));
        }
        descs.put_all(&requests).and(outcome)
    }
);
