//! Agents and their caches.

use std::sync::atomic::Ordering::Relaxed;

use super::agent_info::{self, Shown};
use super::prelude::*;

/// A cache's handle is this, its agent's position, and its own position in the agent.
const CACHE_TAG: u64 = 0x4341 << 48;

pub fn check_profile(profile: hsa_profile_t) -> Result<()> {
    required(profile.name()).map(drop)
}

entry_points!(
    /// Visits the CPUs, then the GPUs. Any status but success ends the visit, and is returned.
    fn hsa_iterate_agents(
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(agent: hsa_agent_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        callback.visit(
            current!()?
                .machine
                .agents
                .iter()
                .map(|agent| agent.handle()),
        )
    }

    fn hsa_agent_get_info(
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let runtime = current!()?;
        value.check()?;
        agent_info::put(runtime, runtime.machine.agent(agent)?, value)
    }

    fn hsa_amd_image_get_info_max_dim(
        agent: hsa_agent_t,
        attribute: hsa_agent_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let has_images = current!()?.machine.agent(agent)?.gpu.is_some();
        agent_info::put_image_limit(value, if has_images { Shown::All } else { Shown::Zeros })
    }

    fn hsa_agent_get_exception_policies(
        agent: hsa_agent_t,
        profile: hsa_profile_t,
        mask: Out<u16>,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        mask.check().and(check_profile(profile))?;
        machine.agent(agent)?;
        mask.put(0)
    }

    fn hsa_agent_iterate_caches(
        agent: hsa_agent_t,
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(cache: hsa_cache_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let agent = current!()?.machine.agent(agent)?;
        let handle = |cache: usize| hsa_cache_t {
            handle: CACHE_TAG | (agent.index << 32 | cache) as u64,
        };
        callback.visit((0..agent.node.data_caches().len()).map(handle))
    }

    fn hsa_cache_get_info(
        cache: hsa_cache_t,
        attribute: hsa_cache_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let agent = current!()?
            .machine
            .agents
            .get(((cache.handle ^ CACHE_TAG) >> 32) as usize);
        let agent = agent.ok_or(HSA_STATUS_ERROR_INVALID_CACHE)?;
        let cache = agent
            .node
            .data_caches()
            .get(cache.handle as u32 as usize)
            .ok_or(HSA_STATUS_ERROR_INVALID_CACHE)?;
        let name = format!("{} L{}", agent.name(), cache.level);
        answer!(match value {
            HSA_CACHE_INFO_NAME_LENGTH => value.put(name.len() as u32),
            HSA_CACHE_INFO_NAME => {
                // SAFETY: the attribute declares room for the name and a NUL.
                unsafe { value.put_unsized((name + "\0").as_bytes()) }
            }
            HSA_CACHE_INFO_LEVEL => value.put(cache.level as u8),
            HSA_CACHE_INFO_SIZE => value.put(cache.size),
            _ => Err(INVALID_ARGUMENT),
        })
    }

    fn hsa_amd_coherency_get_type(
        agent: hsa_agent_t,
        r#type: Out<hsa_amd_coherency_type_t>,
    ) -> Result<()> {
        let coherent = current!()?.machine.gpu(agent)?.gpu.coherent.load(Relaxed);
        r#type.put(if coherent {
            HSA_AMD_COHERENCY_TYPE_COHERENT
        } else {
            HSA_AMD_COHERENCY_TYPE_NONCOHERENT
        })
    }

    /// Records the type, which current GPUs ignore.
    fn hsa_amd_coherency_set_type(
        agent: hsa_agent_t,
        r#type: hsa_amd_coherency_type_t,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        machine.agent(agent)?;
        required(r#type.name())?;
        machine
            .gpu(agent)?
            .gpu
            .coherent
            .store(r#type == HSA_AMD_COHERENCY_TYPE_COHERENT, Relaxed);
        Ok(())
    }

    /// Sets the most scratch that a queue keeps between dispatches, on a GPU with async reclaim.
    fn hsa_amd_agent_set_async_scratch_limit(agent: hsa_agent_t, threshold: usize) -> Result<()> {
        let runtime = current!()?;
        runtime
            .queues
            .set_scratch_limit(runtime.machine.gpu(agent)?, threshold as u64)
    }

    /// Does now what a GPU's first copy and first timestamp would have to. `flags` is a mask of
    /// `hsa_amd_agent_preload_flag_t`.
    fn hsa_amd_agent_preload(agent: hsa_agent_t, flags: u64) -> Result<()> {
        let runtime = current!()?;
        let gpu = runtime.machine.gpu(agent)?;
        let skips = |flag: hsa_amd_agent_preload_flag_t| flags & u64::from(flag.0) != 0;
        if !skips(HSA_AMD_AGENT_PRELOAD_SKIP_CLOCK_SYNC) {
            // No line reaches so far, so this takes a sample.
            runtime.machine.to_system_ticks(gpu, [u64::MAX >> 1])?;
        }
        if !skips(HSA_AMD_AGENT_PRELOAD_SKIP_BLITS) {
            runtime.copies.preload(gpu)?;
        }
        Ok(())
    }

    /// None of these GPUs can keep data in its L2 cache, so the only size to ask for is 0.
    fn hsa_amd_agent_set_attribute(
        agent: hsa_agent_t,
        attribute: hsa_amd_agent_attribute_t,
        value: *mut c_void,
    ) -> Result<()> {
        current!()?.machine.gpu(agent)?;
        ensure!(
            attribute.name().is_some() && !value.is_null(),
            INVALID_ARGUMENT
        );
        // SAFETY: the client passes the type that the attribute declares.
        let bytes = unsafe { value.cast::<usize>().read_unaligned() };
        ensure!(
            bytes == 0,
            INVALID_ARGUMENT,
            "no L2 cache can persist, let alone {bytes} bytes"
        );
        Ok(())
    }
);
