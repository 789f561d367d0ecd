//! Timestamps of dispatches and copies, in ticks of `HSA_SYSTEM_INFO_TIMESTAMP`.

use super::prelude::*;

entry_points!(
    /// Has the queue time each packet that has a completion signal.
    fn hsa_amd_profiling_set_profiler_enabled(
        queue: *mut hsa_queue_t,
        enable: c_int,
    ) -> Result<()> {
        current!()?
            .queues
            .set_profiling(queue as usize, enable != 0)
    }

    fn hsa_amd_profiling_async_copy_enable(enable: bool) -> Result<()> {
        current!()?.copies.set_profiling(enable)
    }

    fn hsa_amd_profiling_get_dispatch_time(
        agent: hsa_agent_t,
        signal: hsa_signal_t,
        time: Out<hsa_amd_profiling_dispatch_time_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        time.check()?;
        let (gpu, ticks) = (
            runtime.machine.gpu(agent)?,
            // SAFETY: the client keeps its signals during the call.
            unsafe { runtime.signals.get(signal) }?.dispatch_ticks(),
        );
        let [start, end] = runtime.machine.to_system_span(gpu, ticks)?;
        time.put(hsa_amd_profiling_dispatch_time_t { start, end })
    }

    fn hsa_amd_profiling_get_async_copy_time(
        signal: hsa_signal_t,
        time: Out<hsa_amd_profiling_async_copy_time_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        time.check()?;
        // SAFETY: the client keeps its signals during the call.
        let (agent, ticks) = unsafe { runtime.signals.get(signal) }?
            .copy_ticks()
            .ok_or(HSA_STATUS_ERROR)?;
        let [start, end] = match runtime.machine.agents[agent].as_gpu() {
            Some(gpu) => runtime.machine.to_system_span(gpu, ticks)?,
            None if ticks.contains(&0) => [0; 2],
            None => ticks,
        };
        time.put(hsa_amd_profiling_async_copy_time_t { start, end })
    }

    fn hsa_amd_profiling_convert_tick_to_system_domain(
        agent: hsa_agent_t,
        agent_tick: u64,
        system_tick: Out<u64>,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        system_tick.check()?;
        system_tick.put(machine.to_system_ticks(machine.gpu(agent)?, [agent_tick])?[0])
    }

    /// From now on, pairs each GPU's clock with the system's by the quickest of several readings.
    fn hsa_amd_enable_high_precision_timestamps() -> Result<()> {
        current!()?.machine.read_clocks_precisely();
        Ok(())
    }
);
