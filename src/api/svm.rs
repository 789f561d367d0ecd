//! Shared virtual memory, on which HIP builds managed memory.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use super::virtual_memory::range;
use crate::signal::KeptSignal;

/// # Safety
/// As for [`Signals::get`](crate::signal::Signals::get), of each signal.
unsafe fn keep(
    runtime: &Runtime,
    dependencies: &[hsa_signal_t],
    completion: hsa_signal_t,
) -> Result<(Vec<KeptSignal>, Option<KeptSignal>)> {
    // SAFETY: the caller's promise.
    let keep = |signal: &hsa_signal_t| unsafe { runtime.signals.get(*signal) }?.keep();
    Ok((
        dependencies.iter().map(keep).collect::<Result<_>>()?,
        (completion.handle != 0)
            .then(|| keep(&completion))
            .transpose()?,
    ))
}

/// Without `gpus`, the ranges stay on the host.
///
/// # Safety
/// As for [`keep`], and the ranges' contents must be the caller's to give up.
unsafe fn discard(
    runtime: &Runtime,
    (starts, sizes): (&[*mut c_void], &[usize]),
    gpus: Option<&[hsa_agent_t]>,
    dependencies: &[hsa_signal_t],
    completion: hsa_signal_t,
) -> Result<()> {
    let machine = &runtime.machine;
    ensure!(
        !starts.is_empty() && gpus.is_none_or(|gpus| gpus.len() == starts.len()),
        INVALID_ARGUMENT
    );
    ensure!(
        machine.xnack,
        HSA_STATUS_ERROR_XNACK_DISABLED,
        "pages can be discarded only with XNACK, by which GPUs get new ones"
    );
    let ranges = (0..starts.len()).map(|index| {
        let range = range(starts[index], sizes[index])?;
        let agent = match gpus {
            Some(gpus) => machine.gpu(gpus[index])?.agent,
            None => machine.first_cpu(),
        };
        // SAFETY: the caller's promise.
        let region = unsafe { runtime.memory.ordinary_pages_around(&range) }?;
        Ok(((region, range), agent))
    });
    let ranges = ranges.collect::<Result<_>>()?;
    // SAFETY: the caller's promise.
    unsafe {
        let (dependencies, completion) = keep(runtime, dependencies, completion)?;
        runtime
            .shared
            .discard(&runtime.signals, ranges, dependencies, completion)
    }
}

entry_points!(
    /// Applies to every page that the range touches. An attribute or agent may be given only once.
    fn hsa_amd_svm_attributes_set(
        ptr: *mut c_void,
        size: usize,
        #[reads(attribute_count)] attribute_list: *mut hsa_amd_svm_attribute_pair_t,
        attribute_count: usize,
    ) -> Result<()> {
        let Runtime { shared, memory, .. } = current!()?;
        // SAFETY: the client names only pages of its own.
        unsafe { shared.set(ptr as usize, size, attribute_list.slice()?) }?;
        // SAFETY: it leaves the addresses alone.
        unsafe {
            memory.inspect_reservation(ptr as usize, |_, it| {
                it.is_shared.store(it.with_pages, Relaxed)
            })
        };
        Ok(())
    }

    /// Fills in the value of each pair. An access query has an agent as its value, and gets its
    /// answer in place of its attribute.
    fn hsa_amd_svm_attributes_get(
        ptr: *mut c_void,
        size: usize,
        #[updates(attribute_count)] attribute_list: *mut hsa_amd_svm_attribute_pair_t,
        attribute_count: usize,
    ) -> Result<()> {
        let (shared, mut pairs) = (&current!()?.shared, attribute_list.to_vec()?);
        if pairs.is_empty() {
            return Ok(());
        }
        shared.get(ptr as usize, size, &mut pairs)?;
        attribute_list.put_all(&pairs)
    }

    /// Moves the pages to the agent once every dependency is 0, and then decrements
    /// `completion_signal` unless it is null.
    fn hsa_amd_svm_prefetch_async(
        ptr: *mut c_void,
        size: usize,
        agent: hsa_agent_t,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
    ) -> Result<()> {
        let runtime = current!()?;
        // SAFETY: the client keeps its signals during the call.
        let (dependencies, completion) =
            unsafe { keep(runtime, dep_signals.slice()?, completion_signal) }?;
        runtime.shared.prefetch(
            &runtime.signals,
            (ptr as usize, size),
            runtime.machine.agent(agent)?,
            dependencies,
            completion,
        )
    }

    /// As a prefetch to the host, after which the whole pages in the ranges may turn to zeros until
    /// they are written. The ranges were reserved with `HSA_AMD_VMEM_ADDRESS_NO_REGISTER`.
    fn hsa_amd_svm_discard_batch_async(
        #[reads(count)] ptrs: *mut *mut c_void,
        #[reads(count)] sizes: *mut usize,
        count: u32,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
    ) -> Result<()> {
        let (runtime, ranges) = (current!()?, (ptrs.slice()?, sizes.slice()?));
        // SAFETY: the client gives the contents up, and keeps its signals during the call.
        unsafe {
            discard(
                runtime,
                ranges,
                None,
                dep_signals.list()?,
                completion_signal,
            )
        }
    }

    /// Discards each range, and then prefetches it to the GPU at the same index.
    fn hsa_amd_svm_discard_and_prefetch_batch_async(
        #[reads(count)] ptrs: *mut *mut c_void,
        #[reads(count)] sizes: *mut usize,
        count: u32,
        #[reads(num_dst_agents)] dst_agents: *const hsa_agent_t,
        num_dst_agents: u32,
        num_dep_signals: u32,
        #[reads(num_dep_signals)] dep_signals: *const hsa_signal_t,
        completion_signal: hsa_signal_t,
    ) -> Result<()> {
        let (runtime, gpus) = (current!()?, Some(dst_agents.slice()?));
        let ranges = (ptrs.slice()?, sizes.slice()?);
        // SAFETY: as above.
        unsafe {
            discard(
                runtime,
                ranges,
                gpus,
                dep_signals.list()?,
                completion_signal,
            )
        }
    }
);
