//! Creating and destroying signals, and their handlers.

use super::prelude::*;
use crate::memory::Pool;
use crate::signal::{Condition, Signal};

#[inline(always)]
fn create(
    runtime: &Runtime,
    value: Value,
    consumers: InArray<hsa_agent_t>,
    attributes: u64,
    signal: Out<hsa_signal_t>,
) -> Result<()> {
    signal.check()?;
    if attributes & u64::from(HSA_AMD_SIGNAL_IPC.0) != 0 {
        return signal.put(runtime.signals.create_shared(value)?.handle());
    }
    let for_host = is_for_host(runtime, consumers, attributes)?;
    signal.put(runtime.signals.create(value, for_host)?.handle())
}

#[inline(always)]
fn is_for_host(
    runtime: &Runtime,
    consumers: InArray<hsa_agent_t>,
    attributes: u64,
) -> Result<bool> {
    if attributes & u64::from(HSA_AMD_SIGNAL_AMD_GPU_ONLY.0) != 0 {
        return Ok(false);
    }
    let consumers = consumers.slice()?;
    if consumers.is_empty() {
        return Ok(true);
    }
    ensure!(
        consumers.iter().collect::<foldhash::HashSet<_>>().len() == consumers.len(),
        INVALID_ARGUMENT
    );
    let mut cpus = runtime.machine.cpus();
    Ok(cpus.any(|cpu| consumers.contains(&cpu.handle())))
}

/// Adds to `made`, and leaves there what it has made before a failure.
fn create_all<'a>(
    runtime: &'a Runtime,
    pool: Pool,
    values: &[Value],
    for_host: bool,
    made: &mut Vec<&'a Signal>,
) -> Result<()> {
    let Runtime {
        signals, machine, ..
    } = runtime;
    // HIP has one GPU wait for another's signals without asking whether it can reach them.
    let is_within_reach = machine
        .gpus()
        .all(|it| pool.access_from(machine, it.agent) != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
    if let Some(gpu) = pool.owner.as_gpu().filter(|_| is_within_reach) {
        let users = machine.gpus().map(|it| it.gpu.device.index);
        made.extend(signals.create_in_vram(gpu, users.collect(), values, for_host)?);
    }
    for value in &values[made.len()..] {
        made.push(signals.create(*value, for_host)?);
    }
    Ok(())
}

entry_points!(
    /// With no consumers listed, any agent may wait on the signal.
    fn hsa_signal_create(
        initial_value: hsa_signal_value_t,
        num_consumers: u32,
        #[reads(num_consumers)] consumers: *const hsa_agent_t,
        signal: Out<hsa_signal_t>,
    ) -> Result<()> {
        create(current!()?, initial_value, consumers, 0, signal)
    }

    /// `attributes` is a mask of `hsa_amd_signal_attribute_t`.
    fn hsa_amd_signal_create(
        initial_value: hsa_signal_value_t,
        num_consumers: u32,
        #[reads(num_consumers)] consumers: *const hsa_agent_t,
        attributes: u64,
        signal: Out<hsa_signal_t>,
    ) -> Result<()> {
        create(current!()?, initial_value, consumers, attributes, signal)
    }

    /// Makes `count` signals in a pool that is `HSA_AMD_MEMORY_POOL_INFO_SIGNAL_CAPABLE`, or none.
    /// `hsa_signal_destroy` ends each. They cannot be shared with other processes.
    fn hsa_amd_signal_batch_create(
        count: u32,
        #[reads(count)] initial_values: *const hsa_signal_value_t,
        num_consumers: u32,
        #[reads(num_consumers)] consumers: *const hsa_agent_t,
        attributes: u64,
        pool: hsa_amd_memory_pool_t,
        batch: Out<hsa_amd_signal_batch_t>,
        #[writes(count)] signals: *mut hsa_signal_t,
    ) -> Result<()> {
        let (runtime, values) = (current!()?, initial_values.slice()?);
        batch.check().and(signals.check())?;
        ensure!(
            count > 0 && attributes & u64::from(HSA_AMD_SIGNAL_IPC.0) == 0,
            INVALID_ARGUMENT
        );
        let for_host = is_for_host(runtime, consumers, attributes)?;
        let (pool, mut made) = (
            super::pool::pool(runtime, pool)?,
            Vec::with_capacity(values.len()),
        );
        ensure!(
            pool.can_hold_signals(),
            HSA_STATUS_ERROR_INVALID_MEMORY_POOL
        );
        let handle = create_all(runtime, pool, values, for_host, &mut made)
            .and_then(|()| runtime.signal_batches.insert(()))
            .inspect_err(|_| {
                for signal in &made {
                    // SAFETY: no one has been given it.
                    let _ = unsafe { runtime.signals.destroy(signal) };
                }
            })?;
        signals.put_all(&Vec::from_iter(made.into_iter().map(Signal::handle)))?;
        batch.put(hsa_amd_signal_batch_t { handle })
    }

    /// Its signals stay, and their memory goes with the last of them.
    fn hsa_amd_signal_batch_destroy(batch: hsa_amd_signal_batch_t) -> Result<()> {
        required(current!()?.signal_batches.remove(batch.handle))
    }

    /// Gives the driver's event that a GPU fires for the signal, or 0. Signals may share one.
    fn hsa_amd_signal_get_event_id(signal: hsa_signal_t, event_id: Out<u32>) -> Result<()> {
        // SAFETY: the client keeps its signals during the call.
        let signal = unsafe { current!()?.signals.get(signal) }?;
        event_id.put(signal.interrupt().map_or(0, |(_, event)| event))
    }

    fn hsa_signal_destroy(signal: hsa_signal_t) -> Result<()> {
        let signals = &current!()?.signals;
        ensure!(signal.handle != 0, INVALID_ARGUMENT);
        // SAFETY: the client keeps its signals during the call.
        let signal = unsafe { signals.get(signal) }?;
        ensure!(!signal.is_doorbell(), HSA_STATUS_ERROR_INVALID_SIGNAL);
        // SAFETY: the client has finished with the signal.
        unsafe { signals.destroy(signal) }
    }

    /// Only for a signal that raises no interrupt, since a direct write wakes no one.
    fn hsa_amd_signal_value_pointer(
        signal: hsa_signal_t,
        value_ptr: Out<*mut Volatile<hsa_signal_value_t>>,
    ) -> Result<()> {
        // SAFETY: the client keeps its signals during the call.
        let signal = unsafe { current!()?.signals.get(signal) }?;
        ensure!(
            signal.interrupt().is_none() && !signal.is_doorbell(),
            INVALID_ARGUMENT
        );
        value_ptr.put(signal.value_address() as *mut _)
    }

    /// Calls `handler` on the runtime's thread when the condition holds, for as long as it returns
    /// true. A signal that was created for GPUs alone is refused.
    fn hsa_amd_signal_async_handler(
        signal: hsa_signal_t,
        cond: hsa_signal_condition_t,
        value: hsa_signal_value_t,
        handler: hsa_amd_signal_handler,
        arg: *mut c_void,
    ) -> Result<()> {
        let (signals, handler, arg) = (&current!()?.signals, required(handler)?, Opaque::new(arg));
        let (signal, condition) = (
            // SAFETY: the client keeps its signals during the call.
            unsafe { signals.get(signal) }?,
            Condition {
                kind: cond,
                operand: value,
            },
        );
        ensure!(signal.is_for_host(), HSA_STATUS_ERROR_INVALID_SIGNAL);
        ensure!(condition.is_known(), INVALID_ARGUMENT);
        // SAFETY: the client's handler takes its own argument.
        signals.watch(
            signal,
            condition,
            Box::new(move |value| unsafe { handler(value, arg.get()) }),
        )
    }

    /// Calls `callback` once, on the thread that runs signal handlers.
    fn hsa_amd_async_function(
        callback: Option<unsafe extern "C" fn(arg: *mut c_void)>,
        arg: *mut c_void,
    ) -> Result<()> {
        let (signals, callback, arg) =
            (&current!()?.signals, required(callback)?, Opaque::new(arg));
        // SAFETY: the client's callback takes its own argument.
        signals.defer(Box::new(move || unsafe { callback(arg.get()) }))
    }
);
