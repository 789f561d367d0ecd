//! Allocating, sharing, locking and freeing memory.

use super::pool::{pool, region};
use super::prelude::*;
use crate::memory::{Options, Pool, PoolKind};
use crate::shortage;
use crate::thunk::GpuSet;

#[inline]
fn allocate(
    runtime: &Runtime,
    pool: Pool,
    options: Options,
    size: usize,
    gpus: GpuSet,
) -> Result<*mut c_void> {
    let address = runtime.memory.allocate(pool, options, size, gpus);
    Ok(address.inspect_err(|status| shortage::explain(runtime, pool, size, *status))? as *mut _)
}

/// # Safety
/// An allocation at `ptr` must be the caller's to free.
#[inline]
unsafe fn free(runtime: &Runtime, ptr: *mut c_void) -> Result<()> {
    let memory = &runtime.memory;
    if ptr.is_null() {
        Ok(())
    } else {
        // SAFETY: the caller's promise.
        unsafe { memory.free(ptr as usize) }
    }
}

/// # Safety
/// As for [`Memory::lock`](crate::memory::Memory::lock).
unsafe fn lock(
    runtime: &Runtime,
    pool: Pool,
    address: usize,
    size: usize,
    agents: &[hsa_agent_t],
    agent_ptr: Out<*mut c_void>,
) -> Result<()> {
    ensure!(address != 0 && size > 0, INVALID_ARGUMENT);
    agent_ptr.put(std::ptr::null_mut())?;
    let gpus = runtime.machine.gpus_or_all(agents)?;
    // HIP tries this on each IPC signal that it opens, and expects no message from the refusal.
    ensure!(!runtime.signals.is_shared_at(address), HSA_STATUS_ERROR);
    // SAFETY: the caller's promise.
    agent_ptr.put(unsafe { runtime.memory.lock(pool, address, size, gpus) }? as *mut _)
}

entry_points!(
    /// Every GPU can use host memory from this call.
    fn hsa_memory_allocate(region: hsa_region_t, size: usize, ptr: Out<*mut c_void>) -> Result<()> {
        let runtime = current!()?;
        ensure!(size > 0 && !ptr.is_null(), INVALID_ARGUMENT);
        let pool = self::region(runtime, region)?;
        let gpus = if pool.is_host() {
            runtime.machine.visible_gpus
        } else {
            GpuSet::EMPTY
        };
        ptr.put(allocate(runtime, pool, Options::empty(), size, gpus)?)
    }

    /// Only the pool's owner can use the memory, until `hsa_amd_agents_allow_access`. `flags` is a
    /// mask of `hsa_amd_memory_pool_flag_t`.
    fn hsa_amd_memory_pool_allocate(
        memory_pool: hsa_amd_memory_pool_t,
        size: usize,
        flags: u32,
        ptr: Out<*mut c_void>,
    ) -> Result<()> {
        let runtime = current!()?;
        ensure!(size > 0 && !ptr.is_null(), INVALID_ARGUMENT);
        let (pool, options) = (pool(runtime, memory_pool)?, Options::of_client(flags));
        ptr.put(allocate(runtime, pool, options, size, GpuSet::EMPTY)?)
    }

    fn hsa_memory_free(ptr: *mut c_void) -> Result<()> {
        // SAFETY: the client frees only what is its own.
        unsafe { free(current!()?, ptr) }
    }

    fn hsa_amd_memory_pool_free(ptr: *mut c_void) -> Result<()> {
        // SAFETY: the client frees only what is its own.
        unsafe { free(current!()?, ptr) }
    }

    /// Makes these agents, and the owner, the ones that can use an allocation. `flags` is null.
    fn hsa_amd_agents_allow_access(
        num_agents: u32,
        #[reads(num_agents)] agents: *const hsa_agent_t,
        flags: *const u32,
        ptr: *const c_void,
    ) -> Result<()> {
        let runtime = current!()?;
        ensure!(
            num_agents > 0 && flags.is_null() && !ptr.is_null(),
            INVALID_ARGUMENT
        );
        runtime.memory.allow_access(ptr as usize, agents.slice()?)
    }

    /// Checks its arguments. Coarse-grained memory needs no change of owner on these GPUs.
    fn hsa_memory_assign_agent(
        ptr: *mut c_void,
        agent: hsa_agent_t,
        access: hsa_access_permission_t,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        ensure!(
            !ptr.is_null()
                && (HSA_ACCESS_PERMISSION_RO.0..=HSA_ACCESS_PERMISSION_RW.0).contains(&access.0),
            INVALID_ARGUMENT
        );
        machine.agent(agent).map(drop)
    }

    /// A hint that changes nothing. `hsa_amd_memory_lock` is what lets GPUs use host memory.
    fn hsa_memory_register(ptr: *mut c_void, size: usize) -> Result<()> {
        current!()?;
        ensure!(size > 0 || ptr.is_null(), INVALID_ARGUMENT);
        Ok(())
    }

    fn hsa_memory_deregister(ptr: *mut c_void, size: usize) -> Result<()> {
        let _ = (ptr, size);
        current!().map(drop)
    }

    /// Lets the agents, or with none listed all of them, use the client's own memory at `agent_ptr`.
    fn hsa_amd_memory_lock(
        host_ptr: *mut c_void,
        size: usize,
        #[reads(num_agent)] agents: *mut hsa_agent_t,
        num_agent: c_int,
        agent_ptr: Out<*mut c_void>,
    ) -> Result<()> {
        let runtime = current!()?;
        let pool = Pool {
            owner: runtime.machine.first_cpu(),
            kind: PoolKind::Extended,
        };
        // SAFETY: the client locks only memory of its own.
        unsafe {
            lock(
                runtime,
                pool,
                host_ptr as usize,
                size,
                agents.list()?,
                agent_ptr,
            )
        }
    }

    /// As `hsa_amd_memory_lock`, with the coherence of a host pool. `flags` is 0.
    fn hsa_amd_memory_lock_to_pool(
        host_ptr: *mut c_void,
        size: usize,
        #[reads(num_agent)] agents: *mut hsa_agent_t,
        num_agent: c_int,
        pool: hsa_amd_memory_pool_t,
        _flags: u32,
        agent_ptr: Out<*mut c_void>,
    ) -> Result<()> {
        let runtime = current!()?;
        let pool = self::pool(runtime, pool)?;
        ensure!(pool.is_host(), HSA_STATUS_ERROR_INVALID_MEMORY_POOL);
        // SAFETY: the client locks only memory of its own.
        unsafe {
            lock(
                runtime,
                pool,
                host_ptr as usize,
                size,
                agents.list()?,
                agent_ptr,
            )
        }
    }

    fn hsa_amd_memory_unlock(host_ptr: *mut c_void) -> Result<()> {
        // SAFETY: the client has finished with it.
        unsafe { current!()?.memory.unlock(host_ptr as usize) };
        Ok(())
    }

    /// Calls `callback` just before the allocation around `ptr` is freed.
    fn hsa_amd_register_deallocation_callback(
        ptr: *mut c_void,
        callback: hsa_amd_deallocation_callback_t,
        user_data: *mut c_void,
    ) -> Result<()> {
        let (memory, callback) = (&current!()?.memory, required(callback)?);
        ensure!(!ptr.is_null(), INVALID_ARGUMENT);
        let (address, data) = (Opaque::new(ptr), Opaque::new(user_data));
        // SAFETY: the client's callback takes its own pointers.
        let call = move || unsafe { callback(address.get(), data.get()) };
        memory.add_free_callback(ptr as usize, (callback as usize, Box::new(call)))
    }

    fn hsa_amd_deregister_deallocation_callback(
        ptr: *mut c_void,
        callback: hsa_amd_deallocation_callback_t,
    ) -> Result<()> {
        current!()?
            .memory
            .remove_free_callback(ptr as usize, required(callback)? as usize)
    }
);
