//! Creating and destroying signals, and their handlers.

use super::prelude::*;
use crate::signal::Condition;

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
    let mut for_host = attributes & u64::from(HSA_AMD_SIGNAL_AMD_GPU_ONLY.0) == 0;
    let consumers = if for_host { consumers.slice()? } else { &[] };
    if !consumers.is_empty() {
        ensure!(
            consumers.iter().collect::<foldhash::HashSet<_>>().len() == consumers.len(),
            INVALID_ARGUMENT
        );
        for_host = runtime
            .machine
            .cpus()
            .any(|cpu| consumers.contains(&cpu.handle()));
    }
    signal.put(runtime.signals.create(value, for_host)?.handle())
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
