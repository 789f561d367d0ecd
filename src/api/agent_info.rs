//! The attributes of agents.

use zerocopy::FromZeros;

use super::prelude::*;
use super::{extension, isa};
use crate::agent::{Agent, GpuAgent, TICKS_PER_SECOND};
use crate::queue::{LEAST_PACKETS, MOST_PACKETS};
use crate::thunk::uapi::kfd::Capability;

const USUAL_CACHE_LINE: u32 = 64;
const MOST_GROUPS: hsa_amd_dim3_t = hsa_amd_dim3_t {
    x: i32::MAX as u64,
    y: u16::MAX as u64,
    z: u16::MAX as u64,
};

pub fn put(runtime: &Runtime, agent: &Agent, value: Answer<hsa_agent_info_t>) -> Result<()> {
    let properties = agent.properties();
    answer!(match value {
        HSA_AGENT_INFO_NAME => value.put_text(agent.name()),
        HSA_AMD_AGENT_INFO_PRODUCT_NAME => value.put_text(agent.product_name()),
        HSA_AMD_AGENT_INFO_UUID => value.put_all((agent.uuid() + "\0").as_bytes()),
        HSA_AGENT_INFO_MACHINE_MODEL => value.put(HSA_MACHINE_MODEL_LARGE),
        HSA_AGENT_INFO_DEFAULT_FLOAT_ROUNDING_MODE
        | HSA_AGENT_INFO_BASE_PROFILE_DEFAULT_FLOAT_ROUNDING_MODES => {
            value.put(HSA_DEFAULT_FLOAT_ROUNDING_MODE_NEAR)
        }
        HSA_AGENT_INFO_QUEUE_TYPE => value.put(HSA_QUEUE_TYPE_MULTI),
        HSA_AGENT_INFO_NODE | HSA_AMD_AGENT_INFO_DRIVER_NODE_ID => value.put(agent.node.id),
        HSA_AGENT_INFO_VERSION_MAJOR | HSA_AGENT_INFO_VERSION_MINOR => value.put(1u16),
        HSA_AGENT_INFO_CACHE_SIZE => value.put(cache_sizes(agent)),
        HSA_AGENT_INFO_FAST_F16_OPERATION => value.put(agent.gpu.is_some()),
        HSA_AMD_AGENT_INFO_CHIP_ID => value.put(properties.device_id),
        HSA_AMD_AGENT_INFO_BDFID => value.put(properties.location_id),
        HSA_AMD_AGENT_INFO_DOMAIN => value.put(properties.domain),
        HSA_AMD_AGENT_INFO_MAX_ADDRESS_WATCH_POINTS => {
            value.put(1u32 << properties.capability_field(Capability::WATCH_POINTS_BITS_MASK))
        }
        HSA_AMD_AGENT_INFO_ASIC_REVISION => {
            value.put(properties.capability_field(Capability::ASIC_REVISION_MASK))
        }
        HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => {
            value.put(properties.simd_per_cu * properties.max_waves_per_simd)
        }
        HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU => value.put(properties.simd_per_cu),
        HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES => value.put(properties.shader_engines()),
        HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE => value.put(properties.simd_arrays_per_engine),
        HSA_AMD_AGENT_INFO_AQL_EXTENSIONS => {
            let has_clusters = agent.as_gpu().is_some_and(|gpu| gpu.traits().has_clusters);
            value.put(u64::from(has_clusters) << HSA_AMD_AQL_PROPERTY_EXT_DISPATCH.0)
        }
        HSA_AMD_AGENT_INFO_PM4_EMULATION => value.put(false),
        HSA_AMD_AGENT_INFO_LUID => value.put(hsa_luid_t::new_zeroed()),
        HSA_AMD_AGENT_INFO_CUID => value.put([0u8; 16]),
        HSA_AMD_AGENT_INFO_HOST_ALLOC_DMABUF_SUPPORTED => {
            value.put(runtime.machine.driver.is_at_least(15))
        }
        _ => match agent.as_gpu() {
            Some(gpu) => put_for_gpu(runtime, gpu, value),
            None => put_for_cpu(agent, value),
        },
    })
}

/// In bytes, by level. A GPU's first level is that of one CU, and its others are totals.
fn cache_sizes(agent: &Agent) -> [u32; 4] {
    let mut sizes = [0u32; 4];
    for cache in agent.node.main_caches() {
        let Some(size) = sizes.get_mut(cache.level.wrapping_sub(1) as usize) else {
            continue;
        };
        *size = match (&agent.gpu, cache.level) {
            // A CPU's size is in bytes already, but rocminfo has always shown it scaled again.
            (None, _) => cache.size.wrapping_mul(1024),
            (Some(_), _) => size.wrapping_add(cache.size.wrapping_mul(1024)),
        };
    }
    sizes
}

fn put_for_gpu(runtime: &Runtime, gpu: GpuAgent, value: Answer<hsa_agent_info_t>) -> Result<()> {
    let (machine, properties, device) = (&runtime.machine, gpu.properties(), gpu.gpu.device);
    let has_images = || gpu.traits().images.are_supported;
    let if_images = |count: u32| if has_images() { count } else { 0 };
    answer!(match value {
        HSA_AGENT_INFO_DEVICE => value.put(HSA_DEVICE_TYPE_GPU),
        HSA_AGENT_INFO_VENDOR_NAME => value.put_text("AMD"),
        HSA_AGENT_INFO_FEATURE => value.put(HSA_AGENT_FEATURE_KERNEL_DISPATCH),
        HSA_AGENT_INFO_PROFILE => value.put(HSA_PROFILE_BASE),
        HSA_AGENT_INFO_WAVEFRONT_SIZE => value.put(properties.wave_front_size),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => value.put([isa::LARGEST_GROUP; 3]),
        HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => value.put(u32::from(isa::LARGEST_GROUP)),
        HSA_AGENT_INFO_GRID_MAX_DIM => value.put(isa::LARGEST_GRID),
        HSA_AGENT_INFO_GRID_MAX_SIZE => value.put(u32::MAX),
        HSA_AGENT_INFO_FBARRIER_MAX_SIZE => value.put(isa::FBARRIERS),
        HSA_AGENT_INFO_QUEUES_MAX => value.put(machine.config.queues_max()),
        HSA_AGENT_INFO_QUEUE_MIN_SIZE => value.put(LEAST_PACKETS),
        HSA_AGENT_INFO_QUEUE_MAX_SIZE => value.put(MOST_PACKETS),
        HSA_AGENT_INFO_ISA => value.put(isa::handle(gpu.gpu.isa)),
        HSA_AGENT_INFO_EXTENSIONS => value.put(extension::mask(runtime, true)),
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES => value.put(if_images(128)),
        HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES => value.put(if_images(64)),
        HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS => value.put(if_images(16)),
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => {
            let mut caches = gpu.agent.node.main_caches().iter();
            let second_level = caches.find(|cache| cache.level == 2 && cache.cache_line_size != 0);
            value.put(second_level.map_or(USUAL_CACHE_LINE, |cache| cache.cache_line_size))
        }
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => value.put(properties.compute_units()),
        HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT => {
            value.put(cooperative_units(runtime, gpu))
        }
        HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES => value.put(properties.num_gws != 0),
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY => value.put(properties.max_engine_clk_fcompute),
        HSA_AMD_AGENT_INFO_MEMORY_WIDTH => value.put(gpu.agent.node.memory().width),
        HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY => value.put(gpu.agent.node.memory().mem_clk_max),
        HSA_AMD_AGENT_INFO_MEMORY_AVAIL => value.put(runtime.available_memory(gpu)?),
        HSA_AMD_AGENT_INFO_HDP_FLUSH => {
            // Not every GPU has the registers, and clients take null to mean so.
            let page = machine
                .driver
                .register_page(device)
                .inspect_err(|error| log::info!("{error}"));
            value.put(page.map_or([0; 2], |page| {
                [page.address(), page.address() + size_of::<u32>()]
            }))
        }
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => {
            value.put(properties.has(Capability::COHERENT_HOST_ACCESS))
        }
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => {
            value.put(u64::from(device.info()?.gpu_counter_freq) * 1000)
        }
        HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID => value.put(device.info()?.family),
        HSA_AMD_AGENT_INFO_UCODE_VERSION => value.put(properties.fw_version % 1024),
        HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION => value.put(properties.sdma_fw_version % 1024),
        HSA_AMD_AGENT_INFO_NUM_SDMA_ENG => value.put(properties.num_sdma_engines),
        HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG => value.put(properties.num_sdma_xgmi_engines),
        HSA_AMD_AGENT_INFO_IOMMU_SUPPORT => value.put(if properties.has(Capability::ATS_PRESENT) {
            HSA_IOMMU_SUPPORT_V2
        } else {
            HSA_IOMMU_SUPPORT_NONE
        }),
        HSA_AMD_AGENT_INFO_NUM_XCC => value.put(properties.xccs()),
        HSA_AMD_AGENT_INFO_DRIVER_UID => value.put(device.gpu_id),
        HSA_AMD_AGENT_INFO_NEAREST_CPU => value.put(machine.nearest_cpu(gpu.agent).handle()),
        // The constant is the number of a bit, although it looks like a mask.
        HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES => {
            value.put(u64::from(device.is_apu()?) << HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU.0)
        }
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT => {
            value.put(runtime.queues.scratch_limits(gpu)[0])
        }
        HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX => value.put(runtime.queues.scratch_limits(gpu)[1]),
        HSA_AMD_AGENT_INFO_CLOCK_COUNTERS => {
            let counters = machine.driver.clock_counters(device)?;
            value.put(hsa_amd_clock_counters_t {
                gpu_clock_counter: counters.gpu_clock_counter,
                cpu_clock_counter: counters.cpu_clock_counter,
                system_clock_counter: counters.system_clock_counter,
                system_clock_frequency: counters.system_clock_freq,
            })
        }
        HSA_AMD_AGENT_INFO_HAS_EXPERT_SCHED_MODE => {
            // The kernel's trap handler saves the mode from this interface on.
            value.put(gpu.traits().has_expert_scheduling && machine.driver.is_at_least(20))
        }
        HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_DIM | HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_DIM => {
            value.put(MOST_GROUPS)
        }
        HSA_AMD_AGENT_INFO_KERNEL_WG_MAX_SIZE | HSA_AMD_AGENT_INFO_KERNEL_CLUSTER_MAX_SIZE => {
            value.put(MOST_GROUPS.x * MOST_GROUPS.y * MOST_GROUPS.z)
        }
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_DIM => {
            let most = gpu.largest_cluster();
            value.put(hsa_amd_dim3_t {
                x: most,
                y: most,
                z: most,
            })
        }
        HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE => value.put(gpu.largest_cluster()),
        HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH_REGIONS => value.put(0u32),
        HSA_AMD_AGENT_INFO_REQUEST_PERSISTING_L2_CACHE_SIZE
        | HSA_AMD_AGENT_INFO_MAX_PERSISTING_L2_CACHE_SIZE => value.put(0usize),
        HSA_AMD_AGENT_INFO_PCIE_STORES_NEED_FLUSH => value.put(!machine.has_xgmi_to_host(gpu)),
        HSA_AMD_AGENT_INFO_HOST_ATOMICS_SUPPORTED => value.put(machine.has_xgmi_to_host(gpu)),
        _ => put_image_limit(
            value,
            if has_images() {
                Shown::All
            } else {
                Shown::OneZero
            }
        ),
    })
}

fn cooperative_units(runtime: &Runtime, gpu: GpuAgent) -> u32 {
    let units = gpu.properties().compute_units();
    match runtime.machine.config.cooperative_cu_count {
        true if gpu.gpu.cu_mask.is_some() => 0,
        true if gpu.traits().withholds_cooperative_units => (units / 8).saturating_sub(1) * 8,
        _ => units,
    }
}

fn put_for_cpu(cpu: &Agent, value: Answer<hsa_agent_info_t>) -> Result<()> {
    answer!(match value {
        HSA_AGENT_INFO_DEVICE => value.put(HSA_DEVICE_TYPE_CPU),
        HSA_AGENT_INFO_VENDOR_NAME => value.put_text("CPU"),
        HSA_AGENT_INFO_PROFILE => value.put(HSA_PROFILE_FULL),
        HSA_AMD_AGENT_INFO_CACHELINE_SIZE => value.put(USUAL_CACHE_LINE),
        HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => value.put(cpu.properties().cpu_cores_count),
        HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY => {
            value.put(cpu.properties().max_engine_clk_ccompute)
        }
        HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS => value.put(true),
        HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => value.put(TICKS_PER_SECOND),
        HSA_AGENT_INFO_WORKGROUP_MAX_DIM => value.put([0u16; 3]),
        HSA_AGENT_INFO_GRID_MAX_DIM => value.put(hsa_dim3_t::new_zeroed()),
        HSA_AGENT_INFO_EXTENSIONS => value.put([0u8; 128]),
        HSA_AMD_AGENT_INFO_HDP_FLUSH => value.put(hsa_amd_hdp_flush_t::new_zeroed()),
        HSA_AMD_AGENT_INFO_CLOCK_COUNTERS => value.put(hsa_amd_clock_counters_t::new_zeroed()),
        HSA_AGENT_INFO_ISA
        | HSA_AMD_AGENT_INFO_NEAREST_CPU
        | HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES
        | HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_CURRENT
        | HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX => value.put(0u64),
        HSA_AGENT_INFO_FEATURE
        | HSA_AGENT_INFO_WAVEFRONT_SIZE
        | HSA_AGENT_INFO_WORKGROUP_MAX_SIZE
        | HSA_AGENT_INFO_GRID_MAX_SIZE
        | HSA_AGENT_INFO_FBARRIER_MAX_SIZE
        | HSA_AGENT_INFO_QUEUES_MAX
        | HSA_AGENT_INFO_QUEUE_MIN_SIZE
        | HSA_AGENT_INFO_QUEUE_MAX_SIZE
        | HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES
        | HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES
        | HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS
        | HSA_AMD_AGENT_INFO_ASIC_FAMILY_ID
        | HSA_AMD_AGENT_INFO_UCODE_VERSION
        | HSA_AMD_AGENT_INFO_SDMA_UCODE_VERSION
        | HSA_AMD_AGENT_INFO_NUM_SDMA_ENG
        | HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG
        | HSA_AMD_AGENT_INFO_IOMMU_SUPPORT
        | HSA_AMD_AGENT_INFO_NUM_XCC
        | HSA_AMD_AGENT_INFO_DRIVER_UID => value.put(0u32),
        _ => put_image_limit(value, Shown::Zeros),
    })
}

/// How an agent reports a limit of images.
pub enum Shown {
    All,
    /// A zero for each dimension.
    Zeros,
    OneZero,
}

/// Clients read these as 32-bit numbers, although the specification says `size_t`.
pub fn put_image_limit(value: Answer<hsa_agent_info_t>, shown: Shown) -> Result<()> {
    use crate::image::{MOST_LAYERS as LAYERS, MOST_PER_SIDE as SIDE};
    let show = |limit: &'static [u32]| match shown {
        Shown::All => limit,
        Shown::Zeros => &[0; 3][..limit.len()],
        Shown::OneZero => &[0],
    };
    answer!(match value {
        HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS | HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS =>
            value.put_all(show(&[SIDE])),
        HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS => value.put_all(show(&[u32::MAX])),
        HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DDEPTH_MAX_ELEMENTS
        | HSA_EXT_AGENT_INFO_IMAGE_2DADEPTH_MAX_ELEMENTS => value.put_all(show(&[SIDE, SIDE])),
        HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS => value.put_all(show(&[SIDE, SIDE, LAYERS])),
        HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS => value.put_all(show(&[LAYERS])),
        _ => Err(INVALID_ARGUMENT),
    })
}
