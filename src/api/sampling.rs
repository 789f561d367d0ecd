//! PC sampling and streaming performance counters. Both need AMD's DKMS driver.

use super::boundary::guard;
use super::prelude::*;
use crate::sampling::{Request, Sampling};
use crate::thunk::uapi::dkms::{Spm, spm_op};

fn sampling(runtime: &Runtime) -> Result<&Sampling> {
    ensure!(
        !runtime.machine.config.disable_pc_sampling,
        HSA_STATUS_ERROR_NOT_INITIALIZED
    );
    Ok(&runtime.sampling)
}

/// # Safety
/// Only the callback that it was handed to may call it, with what came with it and room for the size.
unsafe extern "C" fn copy_samples(
    samples: *mut c_void,
    size: usize,
    destination: *mut c_void,
) -> hsa_status_t {
    guard("copying PC samples", || {
        ensure!(
            !samples.is_null() && !destination.is_null(),
            INVALID_ARGUMENT
        );
        // SAFETY: the client passes on what its callback was given, during that callback.
        let samples = unsafe { *samples.cast::<&[u8]>() };
        ensure!(
            size == samples.len(),
            HSA_STATUS_ERROR_EXCEPTION,
            "{} bytes of samples are ready, and must be copied all at once",
            samples.len()
        );
        // SAFETY: the client has room for `size` bytes.
        unsafe {
            samples
                .as_ptr()
                .copy_to_nonoverlapping(destination.cast(), size)
        };
        Ok(())
    })
}

type Consumer = Box<dyn Fn(&[u8], usize) + Send + Sync>;

/// # Safety
/// `ready` must be safe to call with `data`, on any thread, for as long as the result lasts.
unsafe fn consumes(
    ready: &hsa_ven_amd_pcs_data_ready_callback_t,
    data: *mut c_void,
) -> Option<Consumer> {
    let (ready, data) = ((*ready)?, Opaque::new(data));
    // SAFETY: the caller's promise.
    Some(Box::new(move |mut samples: &[u8], lost| unsafe {
        ready(
            data.get(),
            samples.len(),
            lost,
            Some(copy_samples),
            (&raw mut samples).cast(),
        );
    }))
}

/// # Safety
/// A `kernel_id` must name the GPU's session of that method.
unsafe fn create(
    runtime: &Runtime,
    kernel_id: Option<u32>,
    agent: hsa_agent_t,
    (method, units): (hsa_ven_amd_pcs_method_kind_t, hsa_ven_amd_pcs_units_t),
    [interval, buffer_size]: [usize; 2],
    consumer: Option<Consumer>,
    session: Out<hsa_ven_amd_pcs_t>,
) -> Result<()> {
    let (sampling, gpu) = (sampling(runtime)?, runtime.machine.gpu(agent)?);
    session.check()?;
    let consumer = required(consumer)?;
    let request = Request {
        method,
        units,
        interval,
        buffer_size,
        kernel_id,
        consumer,
    };
    // SAFETY: the caller's promise.
    let handle = unsafe { sampling.create(gpu, request) }?;
    session.put(hsa_ven_amd_pcs_t { handle })
}

/// # Safety
/// The kernel writes to `request.dest_buf` until the next such call.
unsafe fn stream_counters(
    runtime: &Runtime,
    agent: hsa_agent_t,
    op: u32,
    request: &mut Spm,
) -> Result<()> {
    let machine = &runtime.machine;
    request.op = op;
    // SAFETY: the caller's promise.
    let result = unsafe {
        machine
            .driver
            .stream_counters(machine.gpu(agent)?.gpu.device, request)
    };
    result.map_err(|error| explained!(HSA_STATUS_ERROR, "cannot stream counters: {error}"))
}

entry_points!(
    /// Lists the ways that the GPU can be sampled or, while it has sessions, those in use.
    fn hsa_ven_amd_pcs_iterate_configuration(
        agent: hsa_agent_t,
        configuration_callback: hsa_ven_amd_pcs_iterate_configuration_callback_t,
        callback_data: *mut c_void,
    ) -> Result<()> {
        let configurations =
            sampling(current!()?)?.configurations(current!()?.machine.gpu(agent)?)?;
        let callback = required(configuration_callback)?;
        for configuration in &configurations {
            // SAFETY: the client's callback takes its own data.
            if unsafe { callback(configuration, callback_data) } == HSA_STATUS_INFO_BREAK {
                break;
            }
        }
        Ok(())
    }

    /// The callback gets `buffer_size` bytes at a time, a multiple of 128. A GPU has one session of
    /// each method at most. `latency` is not used.
    fn hsa_ven_amd_pcs_create(
        agent: hsa_agent_t,
        method: hsa_ven_amd_pcs_method_kind_t,
        units: hsa_ven_amd_pcs_units_t,
        interval: usize,
        _latency: usize,
        buffer_size: usize,
        #[consumes(client_callback_data)]
        data_ready_callback: hsa_ven_amd_pcs_data_ready_callback_t,
        client_callback_data: *mut c_void,
        pc_sampling: Out<hsa_ven_amd_pcs_t>,
    ) -> Result<()> {
        // SAFETY: it names no session.
        unsafe {
            create(
                current!()?,
                None,
                agent,
                (method, units),
                [interval, buffer_size],
                data_ready_callback,
                pc_sampling,
            )
        }
    }

    /// Takes over the session `pcs_id`, which the caller has had the driver create.
    fn hsa_ven_amd_pcs_create_from_id(
        pcs_id: u32,
        agent: hsa_agent_t,
        method: hsa_ven_amd_pcs_method_kind_t,
        units: hsa_ven_amd_pcs_units_t,
        interval: usize,
        _latency: usize,
        buffer_size: usize,
        #[consumes(client_callback_data)]
        data_ready_callback: hsa_ven_amd_pcs_data_ready_callback_t,
        client_callback_data: *mut c_void,
        pc_sampling: Out<hsa_ven_amd_pcs_t>,
    ) -> Result<()> {
        // SAFETY: the client vouches for its own session.
        unsafe {
            create(
                current!()?,
                Some(pcs_id),
                agent,
                (method, units),
                [interval, buffer_size],
                data_ready_callback,
                pc_sampling,
            )
        }
    }

    /// Samples that have not been flushed are dropped.
    fn hsa_ven_amd_pcs_destroy(pc_sampling: hsa_ven_amd_pcs_t) -> Result<()> {
        sampling(current!()?)?.destroy(pc_sampling.handle)
    }

    fn hsa_ven_amd_pcs_start(pc_sampling: hsa_ven_amd_pcs_t) -> Result<()> {
        sampling(current!()?)?.start(pc_sampling.handle)
    }

    fn hsa_ven_amd_pcs_stop(pc_sampling: hsa_ven_amd_pcs_t) -> Result<()> {
        sampling(current!()?)?.stop(pc_sampling.handle)
    }

    /// Calls the session's callback with all samples so far. The callback itself must not flush.
    fn hsa_ven_amd_pcs_flush(pc_sampling: hsa_ven_amd_pcs_t) -> Result<()> {
        sampling(current!()?)?.flush(pc_sampling.handle)
    }

    fn hsa_amd_spm_acquire(preferred_agent: hsa_agent_t) -> Result<()> {
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        unsafe {
            stream_counters(
                current!()?,
                preferred_agent,
                spm_op::ACQUIRE,
                &mut Spm::default(),
            )
        }
    }

    fn hsa_amd_spm_release(preferred_agent: hsa_agent_t) -> Result<()> {
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        unsafe {
            stream_counters(
                current!()?,
                preferred_agent,
                spm_op::RELEASE,
                &mut Spm::default(),
            )
        }
    }

    /// Waits up to `timeout` milliseconds for the last buffer to fill, reports on it, and goes on in
    /// `dest`. A null `dest` stops the stream.
    fn hsa_amd_spm_set_dest_buffer(
        preferred_agent: hsa_agent_t,
        size_in_bytes: usize,
        timeout: InOut<u32>,
        size_copied: Out<u32>,
        dest: *mut c_void,
        is_data_loss: Out<bool>,
    ) -> Result<()> {
        current!()?.machine.gpu(preferred_agent)?;
        size_copied.check().and(is_data_loss.check())?;
        let mut request = Spm {
            dest_buf: dest as u64,
            buf_size: u32::try_from(size_in_bytes).unwrap_or(u32::MAX),
            timeout: timeout.get()?,
            ..Spm::default()
        };
        // SAFETY: a buffer that the request names is the client's, which keeps it until its next request.
        let result = unsafe {
            stream_counters(
                current!()?,
                preferred_agent,
                spm_op::SET_DESTINATION,
                &mut request,
            )
        };
        timeout.offer(request.timeout);
        size_copied.offer(request.bytes_copied);
        is_data_loss.offer(request.has_data_loss != 0);
        result
    }
);
