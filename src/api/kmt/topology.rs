//! Describing nodes.

use std::array::from_fn;

use zerocopy::FromZeros;

use super::libdrm;
use super::prelude::*;
use crate::gpu::Version;
use crate::thunk::{Link, Node, Properties};

/// As much of `text` as leaves room for a terminator, and then zeros.
fn name<T: Default + Copy>(text: impl Iterator<Item = T>) -> [T; HSA_PUBLIC_NAME_SIZE] {
    let mut text = text.take(HSA_PUBLIC_NAME_SIZE - 1);
    from_fn(|_| text.next().unwrap_or_default())
}

fn engine_id(Version(major, minor, stepping): Version) -> HSA_ENGINE_ID {
    HSA_ENGINE_ID::default()
        .with(HSA_ENGINE_ID::Major, major.into())
        .with(HSA_ENGINE_ID::Minor, minor.into())
        .with(HSA_ENGINE_ID::Stepping, stepping.into())
}

fn from_sysfs(node: &Node) -> Result<HsaNodeProperties> {
    let (all, known) = (node.all_properties()?, &node.properties);
    Ok(HsaNodeProperties {
        NumCPUCores: known.cpu_cores_count,
        NumFComputeCores: known.simd_count,
        CComputeIdLo: known.cpu_core_id_base,
        FComputeIdLo: all.get("simd_id_base"),
        Capability: HSA_CAPABILITY::of(known.capability),
        Capability2: HSA_CAPABILITY2::of(all.get("capability2")),
        MaxWavesPerSIMD: known.max_waves_per_simd,
        LDSSizeInKB: known.lds_size_in_kb,
        GDSSizeInKB: all.get("gds_size_in_kb"),
        WaveFrontSize: known.wave_front_size,
        NumShaderBanks: known.shader_engines(),
        NumArrays: known.simd_arrays_per_engine,
        NumCUPerArray: all.get("cu_per_simd_array"),
        NumSIMDPerCU: known.simd_per_cu,
        MaxSlotsScratchCU: known.max_slots_scratch_cu,
        EngineId: engine_id(Version::from_sysfs(known.gfx_target_version))
            .with(HSA_ENGINE_ID::uCode, known.fw_version),
        VendorId: all.get("vendor_id") as u16,
        DeviceId: known.device_id as u16,
        LocationId: known.location_id,
        LocalMemSize: all.wide("local_mem_size"),
        MaxEngineClockMhzFCompute: known.max_engine_clk_fcompute,
        MaxEngineClockMhzCCompute: known.max_engine_clk_ccompute,
        DrmRenderMinor: known.drm_render_minor as i32,
        uCodeEngineVersions: HSA_ENGINE_VERSION::default()
            .with(HSA_ENGINE_VERSION::uCodeSDMA, known.sdma_fw_version),
        DebugProperties: HSA_DEBUG_PROPERTIES::of(all.wide("debug_prop")),
        HiveID: known.hive_id,
        NumSdmaEngines: known.num_sdma_engines,
        NumSdmaXgmiEngines: known.num_sdma_xgmi_engines,
        NumSdmaQueuesPerEngine: all.get("num_sdma_queues_per_engine") as u8,
        NumCpQueues: all.get("num_cp_queues") as u8,
        NumGws: known.num_gws as u8,
        Domain: known.domain,
        UniqueID: known.unique_id,
        ..FromZeros::new_zeroed()
    })
}

impl Session {
    fn properties(&self, node: &Node) -> Result<HsaNodeProperties> {
        let mut all = from_sysfs(node)?;
        all.NumMemoryBanks = self.heaps(node)?.len() as u32;
        all.NumCaches = if node.is_gpu() {
            node.properties.caches_count
        } else {
            node.caches().len() as u32
        };
        all.NumIOLinks = self.driver.links_from(node).count() as u32;
        let Ok(device) = self.gpu(node.id) else {
            let model = crate::thunk::cpu::model_name(Some(all.CComputeIdLo)).unwrap_or_default();
            (all.MarketingName, all.AMDName) = (name(model.encode_utf16()), name(model.bytes()));
            return Ok(all);
        };
        let version @ Version(major, minor, stepping) =
            Version::from_sysfs(node.properties.gfx_target_version);
        let own_override = self.config.node_overrides.iter().find(|it| it.0 == node.id);
        let presented = own_override.map_or(&self.config.gfx_override, |it| &it.1).0;
        Ok(HsaNodeProperties {
            Capability: all.Capability.with(
                HSA_CAPABILITY::SVMAPISupported,
                self.driver.has_svm().into(),
            ),
            OverrideEngineId: presented
                .filter(|it| it.0 == version.0)
                .map(engine_id)
                .unwrap_or_default(),
            MarketingName: name(device.marketing_name()?.encode_utf16()),
            AMDName: name(format!("GFX{major:02x}{minor:02x}{stepping:02x}").bytes()),
            Integrated: device.is_apu()?.into(),
            VGPRSizePerCU: node.properties.traits().queues.vector_register_bytes[0],
            SGPRSizePerCU: node.properties.traits().queues.scalar_register_bytes,
            NumXcc: node.properties.xccs(),
            KFDGpuID: device.gpu_id,
            FamilyID: device.info()?.family,
            ..all
        })
    }

    /// The node's banks of memory, and then a GPU's windows in the address space.
    fn heaps(&self, node: &Node) -> Result<Vec<HsaMemoryProperties>> {
        let bank = |bank: Properties| HsaMemoryProperties {
            HeapType: HSA_HEAPTYPE(bank.get("heap_type")),
            SizeInBytes: bank.wide("size_in_bytes"),
            Flags: HSA_MEMORYPROPERTY::of(bank.get("flags")),
            Width: bank.get("width"),
            MemoryClockMax: bank.get("mem_clk_max"),
            VirtualBaseAddress: 0,
        };
        let mut heaps: Vec<_> = node.memory_banks().map(bank).collect();
        let Ok(device) = self.gpu(node.id) else {
            return Ok(heaps);
        };
        let mut window = |kind, base, size| {
            heaps.push(HsaMemoryProperties {
                HeapType: kind,
                SizeInBytes: size,
                VirtualBaseAddress: base,
                ..FromZeros::new_zeroed()
            })
        };
        let it = self.driver.apertures(device)?;
        window(
            HSA_HEAPTYPE_GPU_LDS,
            it.lds_base,
            u64::from(node.properties.lds_size_in_kb) << 10,
        );
        window(
            HSA_HEAPTYPE_GPU_SCRATCH,
            it.scratch_base,
            it.scratch_limit - it.scratch_base + 1,
        );
        window(
            HSA_HEAPTYPE_DEVICE_SVM,
            it.gpuvm_base,
            it.gpuvm_limit - it.gpuvm_base + 1,
        );
        // A virtual function has no such page.
        if let Ok(page) = self.driver.register_page(device) {
            window(
                HSA_HEAPTYPE_MMIO_REMAP,
                page.address() as u64,
                page.len() as u64,
            );
        }
        Ok(heaps)
    }
}

fn cache(cache: &Properties) -> HsaCacheProperties {
    let mut siblings = cache.list("sibling_map");
    HsaCacheProperties {
        ProcessorIdLow: cache.get("processor_id_low"),
        CacheLevel: cache.get("level"),
        CacheSize: cache.get("size"),
        CacheLineSize: cache.get("cache_line_size"),
        CacheLinesPerTag: cache.get("cache_lines_per_tag"),
        CacheAssociativity: cache.get("association"),
        CacheLatency: cache.get("latency"),
        CacheType: HsaCacheType::of(cache.get("type")),
        SiblingMap: from_fn(|_| siblings.next().unwrap_or(0)),
    }
}

fn link(from: u32, (to, link): (&Node, Link)) -> HsaIoLinkProperties {
    HsaIoLinkProperties {
        IoLinkType: HSA_IOLINKTYPE(link.r#type),
        VersionMajor: link.version_major,
        VersionMinor: link.version_minor,
        NodeFrom: from,
        NodeTo: to.id,
        Weight: link.weight,
        MinimumLatency: link.min_latency,
        MaximumLatency: link.max_latency,
        MinimumBandwidth: link.min_bandwidth,
        MaximumBandwidth: link.max_bandwidth,
        RecTransferSize: link.recommended_transfer_size,
        RecSdmaEngIdMask: link.recommended_sdma_engine_id_mask,
        Flags: HSA_LINKPROPERTY::of(link.flags),
    }
}

/// Fills the array with the first items, and refuses one that is longer than there are items.
fn put_first<T: Copy>(array: OutArray<T>, items: impl Iterator<Item = T>) -> Done {
    let items: Vec<T> = items.take(array.room()).collect();
    ensure!(items.len() == array.room(), INVALID);
    Ok(array.put_all(&items)?)
}

thunk_entry_points!(
    /// Counts only the nodes that this process can open. They stay the same for its whole life.
    fn hsaKmtAcquireSystemProperties(properties: Out<HsaSystemProperties>) -> Done {
        let (session, system) = (session()?, Properties::of_system()?);
        session.driver.acquire_all()?;
        libdrm::introduce_gpus(session);
        Ok(properties.put(HsaSystemProperties {
            NumNodes: session.driver.nodes().len() as u32,
            PlatformOem: system.get("platform_oem"),
            PlatformId: system.get("platform_id"),
            PlatformRev: system.get("platform_rev"),
        })?)
    }

    /// There is no snapshot to release, so the nodes stay usable.
    fn hsaKmtReleaseSystemProperties() -> Done {
        Ok(())
    }

    fn hsaKmtGetNodeProperties(node: u32, properties: Out<HsaNodeProperties>) -> Done {
        let session = session()?;
        properties.check()?;
        Ok(properties.put(session.properties(session.node(node)?)?)?)
    }

    /// Entries beyond the node's `NumMemoryBanks` are zeroed.
    fn hsaKmtGetNodeMemoryProperties(
        node: u32,
        count: u32,
        #[writes(count)] banks: *mut HsaMemoryProperties,
    ) -> Done {
        let session = session()?;
        banks.check()?;
        let heaps = session.heaps(session.node(node)?)?.into_iter();
        put_first(
            banks,
            heaps.chain(std::iter::repeat_with(FromZeros::new_zeroed)),
        )
    }

    /// Lists the caches of all the node's processors, whichever is named.
    fn hsaKmtGetNodeCacheProperties(
        node: u32,
        _processor: u32,
        count: u32,
        #[writes(count)] caches: *mut HsaCacheProperties,
    ) -> Done {
        caches.check()?;
        put_first(caches, session()?.node(node)?.caches().iter().map(cache))
    }

    /// Includes the links that pass through other nodes.
    fn hsaKmtGetNodeIoLinkProperties(
        node: u32,
        count: u32,
        #[writes(count)] links: *mut HsaIoLinkProperties,
    ) -> Done {
        let session = session()?;
        links.check()?;
        let found = session.driver.links_from(session.node(node)?);
        put_first(links, found.map(|it| link(node, it)))
    }

    /// The GPU counter of a CPU's node is zero.
    fn hsaKmtGetClockCounters(node: u32, counters: Out<HsaClockCounters>) -> Done {
        let session = session()?;
        let is_gpu = session.node(node)?.is_gpu();
        let reply = session.driver.clock_counters(session.gpu_near(node)?)?;
        Ok(counters.put(HsaClockCounters {
            GPUClockCounter: if is_gpu { reply.gpu_clock_counter } else { 0 },
            CPUClockCounter: reply.cpu_clock_counter,
            SystemClockCounter: reply.system_clock_counter,
            SystemClockFrequencyHz: reply.system_clock_freq,
        })?)
    }

    /// Set the two arrays and their lengths first.
    fn hsaKmtGetTileConfig(node: u32, config: InOut<HsaGpuTileConfig>) -> Done {
        let (session, asked) = (session()?, config.get()?);
        let table = |start: *mut u32, len: u32| match len {
            0 => Ok(&mut [][..]),
            _ if start.is_null() => Err(INVALID),
            // SAFETY: the caller gave an array of this length.
            _ => Ok(unsafe { std::slice::from_raw_parts_mut(start, len as usize) }),
        };
        let reply = session.driver.tile_config(
            session.gpu(node)?,
            table(asked.TileConfig, asked.NumTileConfigs)?,
            table(asked.MacroTileConfig, asked.NumMacroTileConfigs)?,
        )?;
        Ok(config.put(HsaGpuTileConfig {
            NumTileConfigs: reply.num_tile_configs,
            NumMacroTileConfigs: reply.num_macro_tile_configs,
            GbAddrConfig: reply.gb_addr_config,
            NumBanks: reply.num_banks,
            NumRanks: reply.num_ranks,
            ..asked
        })?)
    }
);
