//! Finding memory pools and regions, and their attributes.

use zerocopy::FromZeros;

use super::prelude::*;
use crate::memory::{Pool, PoolKind};
use crate::thunk::uapi::kfd::{LinkFlags, link_type};
use crate::thunk::{HUGE_PAGE, Link, page_size};

/// The attributes that a region has too, under the same numbers.
const SHARED_WITH_REGIONS: [hsa_amd_memory_pool_info_t; 6] = [
    HSA_AMD_MEMORY_POOL_INFO_SEGMENT,
    HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS,
    HSA_AMD_MEMORY_POOL_INFO_SIZE,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT,
];

#[inline]
pub fn region(runtime: &Runtime, region: hsa_region_t) -> Result<Pool<'_>> {
    Pool::by_handle(&runtime.machine, region.handle).ok_or(HSA_STATUS_ERROR_INVALID_REGION)
}

#[inline]
pub fn pool(runtime: &Runtime, pool: hsa_amd_memory_pool_t) -> Result<Pool<'_>> {
    Pool::by_handle(&runtime.machine, pool.handle).ok_or(HSA_STATUS_ERROR_INVALID_MEMORY_POOL)
}

fn put_region_info(runtime: &Runtime, pool: Pool, value: Answer<hsa_region_info_t>) -> Result<()> {
    let is_global = pool.kind != PoolKind::Group;
    let bank = if is_global {
        pool.owner.node.memory()
    } else {
        &Default::default()
    };
    answer!(match value {
        HSA_REGION_INFO_SEGMENT => value.put(if is_global {
            HSA_REGION_SEGMENT_GLOBAL
        } else {
            HSA_REGION_SEGMENT_GROUP
        }),
        HSA_REGION_INFO_GLOBAL_FLAGS => value.put(pool.global_flags()),
        HSA_REGION_INFO_SIZE => value.put(pool.size()),
        HSA_REGION_INFO_ALLOC_MAX_SIZE => value.put(pool.largest_allocation(&runtime.machine)),
        HSA_REGION_INFO_RUNTIME_ALLOC_ALLOWED => value.put(is_global),
        HSA_REGION_INFO_RUNTIME_ALLOC_GRANULE | HSA_REGION_INFO_RUNTIME_ALLOC_ALIGNMENT => {
            value.put(if is_global { page_size() } else { 0 })
        }
        HSA_AMD_REGION_INFO_HOST_ACCESSIBLE => value.put(pool.is_host()),
        HSA_AMD_REGION_INFO_BASE => match pool.owner.as_gpu().filter(|_| !is_global) {
            Some(gpu) => value.put(runtime.machine.driver.apertures(gpu.gpu.device)?.lds_base),
            None => value.put(0usize),
        },
        HSA_AMD_REGION_INFO_BUS_WIDTH => value.put(bank.width),
        HSA_AMD_REGION_INFO_MAX_CLOCK_FREQUENCY => value.put(bank.mem_clk_max),
        _ => Err(INVALID_ARGUMENT),
    })
}

fn describe(link: &Link) -> hsa_amd_memory_pool_link_info_t {
    hsa_amd_memory_pool_link_info_t {
        min_latency: link.min_latency,
        max_latency: link.max_latency,
        min_bandwidth: link.min_bandwidth,
        max_bandwidth: link.max_bandwidth,
        atomic_support_32bit: link.allows(LinkFlags::NO_ATOMICS_32_BIT),
        atomic_support_64bit: link.allows(LinkFlags::NO_ATOMICS_64_BIT),
        coherent_support: link.allows(LinkFlags::NON_COHERENT),
        link_type: match link.r#type {
            link_type::PCIE => HSA_AMD_LINK_INFO_TYPE_PCIE,
            link_type::QPI => HSA_AMD_LINK_INFO_TYPE_QPI,
            link_type::INFINIBAND => HSA_AMD_LINK_INFO_TYPE_INFINBAND,
            link_type::XGMI => HSA_AMD_LINK_INFO_TYPE_XGMI,
            _ => HSA_AMD_LINK_INFO_TYPE_HYPERTRANSPORT,
        },
        numa_distance: link.weight,
    }
}

entry_points!(
    /// Visits the agent's own regions if it is a GPU, then those of host memory.
    fn hsa_agent_iterate_regions(
        agent: hsa_agent_t,
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(region: hsa_region_t, data: *mut c_void) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        let own = machine
            .agent(agent)?
            .as_gpu()
            .map(|gpu| Pool::all_of(machine, gpu.agent));
        let mut host: Vec<_> = machine
            .cpus()
            .flat_map(|cpu| Pool::all_of(machine, cpu))
            .collect();
        host.sort_by_key(|pool| !matches!(pool.kind, PoolKind::Fine | PoolKind::Kernarg));
        let regions = own.into_iter().flatten().chain(host);
        callback.visit(regions.map(|pool| hsa_region_t {
            handle: pool.handle(),
        }))
    }

    fn hsa_region_get_info(
        region: hsa_region_t,
        attribute: hsa_region_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let runtime = current!()?;
        put_region_info(runtime, self::region(runtime, region)?, value)
    }

    /// Visits the pools that the agent owns.
    fn hsa_amd_agent_iterate_memory_pools(
        agent: hsa_agent_t,
        #[visits(data)] callback: Option<
            unsafe extern "C" fn(
                memory_pool: hsa_amd_memory_pool_t,
                data: *mut c_void,
            ) -> hsa_status_t,
        >,
        data: *mut c_void,
    ) -> Result<()> {
        let machine = &current!()?.machine;
        let pools = Pool::all_of(machine, machine.agent(agent)?);
        callback.visit(pools.into_iter().map(|pool| hsa_amd_memory_pool_t {
            handle: pool.handle(),
        }))
    }

    fn hsa_amd_memory_pool_get_info(
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_memory_pool_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let runtime = current!()?;
        let pool = pool(runtime, memory_pool)?;
        let is_global = pool.kind != PoolKind::Group;
        if SHARED_WITH_REGIONS.contains(&attribute) {
            // SAFETY: each has the same type for a region.
            return put_region_info(runtime, pool, unsafe {
                value.as_if_for(hsa_region_info_t(attribute.0))
            });
        }
        answer!(match value {
            HSA_AMD_MEMORY_POOL_INFO_ALLOC_MAX_SIZE => {
                value.put(pool.largest_allocation(&runtime.machine))
            }
            HSA_AMD_MEMORY_POOL_INFO_SIGNAL_CAPABLE => value.put(pool.can_hold_signals()),
            HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL => value.put(pool.is_host()),
            HSA_AMD_MEMORY_POOL_INFO_LOCATION if pool.is_host() => {
                value.put(HSA_AMD_MEMORY_POOL_LOCATION_CPU)
            }
            HSA_AMD_MEMORY_POOL_INFO_LOCATION if is_global => {
                value.put(HSA_AMD_MEMORY_POOL_LOCATION_GPU)
            }
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE => value.put(match is_global {
                false => 0,
                true if pool.is_host() || runtime.machine.config.disable_caches => page_size(),
                true => HUGE_PAGE,
            }),
            _ => Err(INVALID_ARGUMENT),
        })
    }

    /// Says how an agent reaches a pool.
    fn hsa_amd_agent_memory_pool_get_info(
        agent: hsa_agent_t,
        memory_pool: hsa_amd_memory_pool_t,
        attribute: hsa_amd_agent_memory_pool_info_t,
        #[answers(attribute)] value: *mut c_void,
    ) -> Result<()> {
        let runtime = current!()?;
        value.check()?;
        let (agent, pool) = (runtime.machine.agent(agent)?, pool(runtime, memory_pool)?);
        let access = pool.access_from(&runtime.machine, agent);
        let link = || {
            runtime
                .machine
                .link(agent, pool.owner)
                .filter(|_| access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
        };
        answer!(match value {
            HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS => value.put(access),
            HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS => value.put(u32::from(link().is_some())),
            HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO => {
                let hop = link().as_ref().map_or_else(FromZeros::new_zeroed, describe);
                // SAFETY: the attribute declares room for one even where there is no hop.
                unsafe { value.put_unsized(&[hop]) }
            }
            _ => Err(INVALID_ARGUMENT),
        })
    }

    /// Memory never moves between pools, so this fails with `HSA_STATUS_ERROR_OUT_OF_RESOURCES`.
    fn hsa_amd_memory_pool_can_migrate(
        src_memory_pool: hsa_amd_memory_pool_t,
        dst_memory_pool: hsa_amd_memory_pool_t,
        result: Out<bool>,
    ) -> Result<()> {
        let runtime = current!()?;
        result
            .check()
            .and(pool(runtime, src_memory_pool))
            .and(pool(runtime, dst_memory_pool))?;
        result
            .put(false)
            .and(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))
    }

    /// Memory never moves between pools, so this fails with `HSA_STATUS_ERROR_OUT_OF_RESOURCES`.
    fn hsa_amd_memory_migrate(
        ptr: *const c_void,
        memory_pool: hsa_amd_memory_pool_t,
        flags: u32,
    ) -> Result<()> {
        let runtime = current!()?;
        ensure!(!ptr.is_null() && flags == 0, INVALID_ARGUMENT);
        pool(runtime, memory_pool).and(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))
    }
);
