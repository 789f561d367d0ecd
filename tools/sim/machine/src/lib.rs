//! What the launcher tells the preloaded library about the simulated machine.
//!
//! The launcher makes a folder that mirrors the redirected paths, and puts a [`Settings`] followed
//! by one [`Gpu`] per GPU in its [`DESCRIPTION`] file.

pub mod rule;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The variable that names the folder.
pub const ROOT_VARIABLE: &str = "KFDSIM_ROOT";
/// The variable that gives the size of the host's pages, if they are not 4 KiB.
pub const PAGE_VARIABLE: &std::ffi::CStr = c"KFDSIM_PAGE_SIZE";
pub const DESCRIPTION: &str = "machine";
/// A link to the trace file, present when tracing. A process that cannot write there removes it.
pub const TRACE: &str = "trace";

/// The NUMA nodes, which the folder has only for a machine with several sockets.
pub const NUMA_NODES: &str = "sys/devices/system/node";

/// The kernel's limit, which lets a set of GPUs fit one word.
pub const MAX_GPUS: usize = 64;
pub const PAGE: u64 = 4096;
/// The vector registers of a compute unit, on a chip that the kernel does not know to have more.
pub const USUAL_VECTOR_REGISTER_BYTES: u32 = 256 << 10;

/// A file stands for a device node if its modification time is this many seconds plus the node's
/// number: 0 for `/dev/kfd`, else a DRM minor. The mark follows a descriptor through `dup` and `fork`.
pub const DEVICE_MARK: i64 = 0x0b1d_0000;
pub const DEVICE_NUMBERS: i64 = 1024;

#[repr(C)]
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Settings {
    pub system_memory: u64,
    /// How long a kernel may run, or 0 for ever.
    pub kernel_limit_ms: u64,
    /// The kernel is one of those that count too few registers for gfx1151, and demand that size.
    pub early_gfx1151: u32,
    /// The driver is AMD's own, with the calls that Linux lacks.
    pub dkms: u32,
    /// The kernel has `CONFIG_HSA_AMD_P2P`, which lets a GPU reach another over PCIe.
    pub p2p: u16,
    /// The IOMMU translates, so each card has bus addresses of its own for system memory.
    pub iommu: u16,
    pub suspend_after_ms: u32,
    pub kfd_minor: u16,
    pub sockets: u16,
    pub retire_only: u16,
    pub verbose: u16,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
pub struct Gpu {
    pub vram: u64,
    pub hive_id: u64,
    /// The PCI address, which the partitions of one card share.
    pub card: u64,
    pub capability2: u64,
    pub gpu_id: u32,
    /// As sysfs has it: 90402 is gfx942.
    pub version: u32,
    pub device_id: u32,
    pub family: u32,
    pub render_minor: u32,
    /// Over all XCCs, as is `shader_engines`.
    pub compute_units: u32,
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub xccs: u32,
    pub lds_bytes: u32,
    pub sdma_engines: u32,
    pub xgmi_engines: u32,
    pub queues_per_engine: u32,
    pub firmware: u32,
    pub gws: u32,
    pub clock_mhz: u32,
    /// amdgpu's number for the chip within its family.
    pub external_revision: u32,
    /// Of one compute unit.
    pub vector_register_bytes: u32,
    /// The shortest interval between host traps, in microseconds, or 0 if the GPU has none.
    pub host_trap_interval: u32,
    pub stochastic_sampling: u32,
    pub large_bar: u16,
    pub host_atomics: u16,
    pub svm: u16,
    pub apu: u16,
}

/// The sizes that the kernel demands of one XCC's part of a context-save area.
pub struct ContextSave {
    pub control_stack: u32,
    pub size: u32,
    pub debug: u32,
}

impl Gpu {
    pub fn major(&self) -> u32 {
        self.version / 10000
    }

    pub fn context_save(&self) -> ContextSave {
        let units = self.compute_units / self.xccs;
        let (waves, stack_per_wave) = match self.major() {
            9 => ((units * 40).min(self.shader_engines / self.xccs * 512), 8),
            _ if self.version >= 120500 => (units * 64, 12),
            _ => (units * 32, 12),
        };
        let mut control_stack = (48 + waves * stack_per_wave).next_multiple_of(PAGE as u32);
        if self.major() == 10 {
            control_stack = control_stack.min(0x7000);
        }
        let other_registers = if self.version >= 120500 {
            0x10000
        } else {
            0x5000
        };
        let wave_state = units * (self.vector_register_bytes + other_registers + self.lds_bytes);
        ContextSave {
            control_stack,
            size: control_stack + wave_state.next_multiple_of(PAGE as u32),
            debug: (waves * 32).next_multiple_of(64),
        }
    }
}
