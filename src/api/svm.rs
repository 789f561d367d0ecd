//! Shared virtual memory, on which HIP builds managed memory.

use super::prelude::*;

entry_points!(
    /// Applies to every page that the range touches. An attribute or agent may be given only once.
    fn hsa_amd_svm_attributes_set(
        ptr: *mut c_void,
        size: usize,
        #[reads(attribute_count)] attribute_list: *mut hsa_amd_svm_attribute_pair_t,
        attribute_count: usize,
    ) -> Result<()> {
        // SAFETY: the client names only pages of its own.
        unsafe {
            current!()?
                .shared
                .set(ptr as usize, size, attribute_list.slice()?)
        }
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
        let Runtime {
            shared,
            signals,
            machine,
            ..
        } = current!()?;
        let dependencies = dep_signals
            .slice()?
            .iter()
            // SAFETY: the client keeps its signals during the call.
            .map(|signal| unsafe { signals.get(*signal) }?.keep())
            .collect::<Result<_>>()?;
        let completion = (completion_signal.handle != 0)
            // SAFETY: the client keeps its signals during the call.
            .then(|| unsafe { signals.get(completion_signal) }?.keep())
            .transpose()?;
        shared.prefetch(
            signals,
            (ptr as usize, size),
            machine.agent(agent)?,
            dependencies,
            completion,
        )
    }
);
