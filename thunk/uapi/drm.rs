//! The ioctls of an amdgpu render node.

const DRM: u8 = b'd';

/// The character-device major number of DRM nodes.
pub const MAJOR: u32 = 226;

/// Values of [`AmdgpuInfo::query`].
pub mod info {
    pub const ACCEL_WORKING: u32 = 0x00;
    pub const HW_IP_INFO: u32 = 0x02;
    pub const HW_IP_COUNT: u32 = 0x03;
    pub const TIMESTAMP: u32 = 0x05;
    pub const VRAM_USAGE: u32 = 0x10;
    pub const READ_MMR_REG: u32 = 0x15;
    pub const DEV_INFO: u32 = 0x16;
}

/// The bit of [`DeviceInfo::ids_flags`] that marks an APU.
pub const IDS_FLAGS_FUSION: u64 = 1;

/// Operations and page flags of [`GemVa`].
pub mod va {
    pub const OP_MAP: u32 = 1;
    pub const OP_UNMAP: u32 = 2;
    pub const OP_CLEAR: u32 = 3;
    pub const OP_REPLACE: u32 = 4;

    pub const READABLE: u32 = 1 << 1;
    pub const WRITABLE: u32 = 1 << 2;
    pub const EXECUTABLE: u32 = 1 << 3;
    pub const MTYPE_MASK: u32 = 0xf << 5;
    pub const NOALLOC: u32 = 1 << 9;
}

/// Operations of [`GemMetadata`] and [`GemOp`], and the fields of [`GemCreateInfo`].
pub mod gem {
    pub const SET_METADATA: u32 = 1;
    pub const GET_METADATA: u32 = 2;
    pub const GET_CREATE_INFO: u32 = 0;

    pub const DOMAIN_GTT: u64 = 2;
    pub const DOMAIN_VRAM: u64 = 4;

    pub const CPU_ACCESS_REQUIRED: u64 = 1 << 0;
    pub const COHERENT: u64 = 1 << 13;
    pub const UNCACHED: u64 = 1 << 14;
    pub const EXT_COHERENT: u64 = 1 << 15;
}

wire! {
    /// Also removes the mappings that [`GemVa`] made through this handle.
    GemClose[8] = (IN, DRM, 0x09, "GEM_CLOSE") {
        handle: u32,
        pad: u32,
    }

    PrimeHandleToFd[12] = (IN_OUT, DRM, 0x2d, "PRIME_HANDLE_TO_FD") {
        handle: u32,
        /// `O_CLOEXEC` and `O_RDWR`.
        flags: u32,
        fd: i32,
    }

    /// Importing one buffer twice through one open of the node gives the same handle, with no count.
    PrimeFdToHandle[12] = (IN_OUT, DRM, 0x2e, "PRIME_FD_TO_HANDLE") {
        handle: u32,
        flags: u32,
        fd: i32,
    }

    GemCreate[32] = (IN_OUT, DRM, 0x40, "AMDGPU_GEM_CREATE") {
        /// In: the size. Out: the handle.
        value: u64,
        alignment: u64,
        domains: u64,
        domain_flags: u64,
    }

    GemMmap[8] = (IN_OUT, DRM, 0x41, "AMDGPU_GEM_MMAP") {
        /// In: the handle. Out: the offset to mmap.
        value: u64,
    }

    GemMetadata[288] = (IN_OUT, DRM, 0x46, "AMDGPU_GEM_METADATA") {
        handle: u32,
        op: u32,
        flags: u64,
        tiling_info: u64,
        data_size_bytes: u32,
        data: [[u32; 32]; 2],
        pad: u32,
    }

    /// Newer kernels have further fields, which they read as zero.
    GemVa[40] = (IN, DRM, 0x48, "AMDGPU_GEM_VA") {
        handle: u32,
        pad: u32,
        operation: u32,
        flags: u32,
        va_address: u64,
        offset_in_bo: u64,
        map_size: u64,
    }

    GemOp[16] = (IN_OUT, DRM, 0x50, "AMDGPU_GEM_OP") {
        handle: u32,
        op: u32,
        /// For `GET_CREATE_INFO`, the address of a [`GemCreateInfo`].
        value: u64,
    }

    GemCreateInfo[32] {
        size: u64,
        alignment: u64,
        domains: u64,
        domain_flags: u64,
    }

    Version[64] = (IN_OUT, DRM, 0x00, "DRM_VERSION") {
        major: i32,
        minor: i32,
        patch_level: i32,
        pad: u32,
        name_len: u64,
        name: u64,
        date_len: u64,
        date: u64,
        desc_len: u64,
        desc: u64,
    }

    GetClient[40] = (IN_OUT, DRM, 0x05, "DRM_GET_CLIENT") {
        idx: i32,
        auth: i32,
        pid: u64,
        uid: u64,
        magic: u64,
        iocs: u64,
    }

    AmdgpuInfo[32] = (IN, DRM, 0x45, "AMDGPU_INFO") {
        return_pointer: u64,
        return_size: u32,
        query: u32,
        /// For `READ_MMR_REG`: dword offset, count, instance and flags.
        arguments: [u32; 4],
    }

    /// The answer to [`info::DEV_INFO`]. The kernel copies as much as the caller has room for.
    DeviceInfo[440] {
        device_id: u32,
        chip_rev: u32,
        external_rev: u32,
        pci_rev: u32,
        family: u32,
        num_shader_engines: u32,
        num_shader_arrays_per_engine: u32,
        /// In kHz, as are the clocks.
        gpu_counter_freq: u32,
        max_engine_clock: u64,
        max_memory_clock: u64,
        cu_active_number: u32,
        cu_ao_mask: u32,
        cu_bitmap: [[u32; 4]; 4],
        enabled_rb_pipes_mask: u32,
        num_rb_pipes: u32,
        num_hw_gfx_contexts: u32,
        pcie_gen: u32,
        ids_flags: u64,
        virtual_address_offset: u64,
        virtual_address_max: u64,
        virtual_address_alignment: u32,
        pte_fragment_size: u32,
        gart_page_size: u32,
        ce_ram_size: u32,
        vram_type: u32,
        vram_bit_width: u32,
        vce_harvest_config: u32,
        gc_double_offchip_lds_buf: u32,
        graphics_buffer_addresses: [u64; 4],
        graphics_buffer_sizes: [u32; 4],
        wave_front_size: u32,
        num_shader_visible_vgprs: u32,
        num_cu_per_sh: u32,
        num_tcc_blocks: u32,
        gs_vgt_table_depth: u32,
        gs_prim_buffer_depth: u32,
        max_gs_waves_per_vgt: u32,
        pcie_num_lanes: u32,
        cu_ao_bitmap: [[u32; 4]; 4],
        high_va_offset: u64,
        high_va_max: u64,
        pa_sc_tile_steering_override: u32,
        pad: u32,
        tcc_disabled_mask: u64,
        min_engine_clock: u64,
        min_memory_clock: u64,
        tcp_cache_size: u32,
        num_sqc_per_wgp: u32,
        sqc_data_cache_size: u32,
        sqc_inst_cache_size: u32,
        gl1c_cache_size: u32,
        gl2c_cache_size: u32,
        mall_size: u64,
        enabled_rb_pipes_mask_hi: u32,
        shadow_size: u32,
        shadow_alignment: u32,
        csa_size: u32,
        csa_alignment: u32,
        userq_ip_mask: u32,
    }
}
