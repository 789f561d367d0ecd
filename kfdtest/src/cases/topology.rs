//! Nodes, and their memory, caches, links and clocks.

use super::support::*;

unsafe fn caches(node: &Node) -> Vec<HsaCacheProperties> {
    get_all(node.properties.NumCaches, |count, it| {
        hsaKmtGetNodeCacheProperties(node.id, HSA_PROCESSORID_ALL, count, it)
    })
}

cases!(
    fn a_gpu_describes_its_shape() {
        for gpu in &Kfd::open().gpus {
            let it = gpu.properties;
            assert!((9..=12).contains(&gpu.major()) && matches!(it.WaveFrontSize, 32 | 64));
            assert!(gpu.compute_units() <= it.NumShaderBanks * it.NumArrays * it.NumCUPerArray);
            assert!(it.NumXcc > 0 && it.NumSdmaEngines > 0 && it.NumCpQueues > 0);
            assert!(it.LDSSizeInKB >= 64 && it.VGPRSizePerCU > it.SGPRSizePerCU);
            assert!(it.VendorId == 0x1002 && it.KFDGpuID != 0 && it.FamilyID != 0);
        }
    }

    fn a_gpu_has_names_and_a_render_node() {
        let it = Kfd::open().gpu.properties;
        assert!(it.AMDName[0] != 0 && it.AMDName[63] == 0);
        assert!(it.MarketingName[0] != 0 && it.MarketingName[63] == 0);
        assert!(std::fs::File::open(format!("/dev/dri/renderD{}", { it.DrmRenderMinor })).is_ok());
    }

    fn the_cpus_have_memory() {
        let kfd = Kfd::open();
        let banks = kfd
            .nodes
            .iter()
            .filter_map(|node| node.heap(HSA_HEAPTYPE_SYSTEM));
        assert!(banks.map(|bank| bank.SizeInBytes).sum::<u64>() > 256 << 20);
    }

    fn a_gpu_has_memory_and_windows_that_do_not_overlap() {
        let kfd = Kfd::open();
        assert!(kfd.gpu.heaps()[0].SizeInBytes > 0);
        let windows = [
            HSA_HEAPTYPE_DEVICE_SVM,
            HSA_HEAPTYPE_GPU_LDS,
            HSA_HEAPTYPE_GPU_SCRATCH,
        ];
        let mut windows = windows.map(|kind| kfd.gpu.heap(kind).unwrap());
        assert_eq!(
            { windows[1].SizeInBytes },
            u64::from(kfd.gpu.properties.LDSSizeInKB) << 10
        );
        windows.sort_by_key(|it| it.VirtualBaseAddress);
        for pair in windows.windows(2) {
            assert!(pair[0].VirtualBaseAddress + pair[0].SizeInBytes <= pair[1].VirtualBaseAddress);
        }
    }

    fn caches_have_levels_and_sizes() {
        let kfd = Kfd::open();
        for (node, kind) in [(kfd.gpu, HsaCacheType::HSACU), (kfd.cpu, HsaCacheType::CPU)] {
            let caches = caches(&node);
            assert!(caches.iter().any(|cache| cache.CacheLevel == 1) || !node.is_gpu());
            for cache in caches {
                assert!(matches!(cache.CacheLevel, 1..=4) && cache.CacheSize > 0);
                assert!(cache.CacheType.has(kind));
            }
        }
    }

    fn each_gpu_links_to_a_cpu() {
        let kfd = Kfd::open();
        for gpu in &kfd.gpus {
            let links = gpu.links();
            assert!(
                links
                    .iter()
                    .all(|it| it.NodeFrom == gpu.id && it.NodeTo != gpu.id && it.Weight > 0)
            );
            assert!(
                links
                    .iter()
                    .any(|it| kfd.nodes[it.NodeTo as usize].properties.NumCPUCores > 0)
            );
        }
    }

    #[machine("--machine server --gpu gfx1100,gfx1100 --kfd-version 1.8")]
    fn paths_through_cpus_are_derived_on_an_old_kernel() {
        let kfd = Kfd::open();
        let [near, far] = [0, 1].map(|cpu| kfd.gpu.link_to(&kfd.nodes[cpu]).unwrap().Weight);
        assert!(near < far);
    }

    fn bad_nodes_and_counts_are_refused() {
        let kfd = Kfd::open();
        let (gpu, missing) = (kfd.gpu, kfd.nodes.len() as u32);
        hsaKmtGetNodeProperties(missing, &mut FromZeros::new_zeroed())
            .is(HSAKMT_STATUS_INVALID_NODE_UNIT);
        hsaKmtGetNodeProperties(gpu.id, null_mut()).is(INVALID);
        hsaKmtGetNodeMemoryProperties(gpu.id, 1, null_mut()).is(INVALID);
        let mut links = vec![FromZeros::new_zeroed(); gpu.properties.NumIOLinks as usize + 1];
        hsaKmtGetNodeIoLinkProperties(gpu.id, links.len() as u32, links.as_mut_ptr()).is(INVALID);
    }

    fn spare_room_for_banks_is_zeroed() {
        let kfd = Kfd::open();
        let mut banks = vec![kfd.gpu.heaps()[0]; kfd.gpu.heaps().len() + 1];
        hsaKmtGetNodeMemoryProperties(kfd.gpu.id, banks.len() as u32, banks.as_mut_ptr()).check();
        assert_eq!({ banks.last().unwrap().SizeInBytes }, 0);
    }

    fn clocks_advance() {
        let kfd = Kfd::open();
        let before = kfd.gpu.clocks();
        pause();
        let after = kfd.gpu.clocks();
        assert!(
            after.GPUClockCounter > before.GPUClockCounter
                && after.CPUClockCounter > before.CPUClockCounter
        );
        assert!(
            after.SystemClockCounter - before.SystemClockCounter
                >= after.SystemClockFrequencyHz / 25
        );
    }

    fn tile_tables_are_not_overrun() {
        let kfd = Kfd::open();
        let mut tables = [[7u32; 33]; 2];
        let mut config = HsaGpuTileConfig {
            TileConfig: tables[0].as_mut_ptr(),
            MacroTileConfig: tables[1].as_mut_ptr(),
            NumTileConfigs: 32,
            NumMacroTileConfigs: 32,
            ..FromZeros::new_zeroed()
        };
        hsaKmtGetTileConfig(kfd.gpu.id, &mut config).check();
        assert!(config.NumTileConfigs <= 32 && config.NumMacroTileConfigs <= 32);
        assert_eq!(tables.map(|table| table[32]), [7; 2]);
    }

    #[machine("--gpu gfx1031")]
    #[env("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]
    fn an_override_is_reported_beside_the_real_version() {
        let gpu = Kfd::open().gpu;
        let presented = gpu.properties.OverrideEngineId;
        assert_eq!(gpu.version(), [10, 3, 1]);
        assert_eq!(
            [HSA_ENGINE_ID::Major, HSA_ENGINE_ID::Stepping].map(|it| presented.get(it)),
            [10, 0]
        );
    }
);
