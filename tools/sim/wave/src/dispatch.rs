//! One kernel launch, as the packet processor hands it to the shader engines.

use crate::Target;
use crate::wave::joined;

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub target: Target,
    /// The address of the kernel descriptor, which the entry point is relative to.
    pub kernel_object: u64,
    pub descriptor: [u8; 64],
    /// The user SGPRs of a PM4 launch. Firmware fills those of an AQL one from the descriptor.
    pub user_data: Option<[u32; 16]>,
    /// Work-items per axis. The last group of an axis may be partial.
    pub grid: [u32; 3],
    pub workgroup: [u16; 3],
    /// LDS bytes per group, static and dynamic together.
    pub group_segment_size: u32,
    /// Scratch bytes per work-item.
    pub private_segment_size: u32,
    pub packet_address: u64,
    pub queue_address: u64,
    pub kernarg_address: u64,
    /// The packet's 64-bit write index.
    pub dispatch_id: u64,
    /// The packet's slot in the ring, which a trap handler finds in a ttmp register.
    pub packet_index: u32,
    /// The answer to `MSG_GET_DOORBELL`.
    pub doorbell_id: u32,
    /// Bases of the 4 GiB windows through which flat addresses reach LDS and scratch.
    pub shared_aperture: u64,
    pub private_aperture: u64,
    pub scratch: Scratch,
    /// Without a handler, a trap stops the dispatch directly.
    pub trap_handler: Option<TrapHandler>,
    /// Keeps every group resident at once, for kernels that synchronise across the grid.
    pub cooperative: bool,
    /// The most host threads to spread groups over, the caller's included.
    pub threads: usize,
}

impl Dispatch {
    pub(crate) fn descriptor_word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.descriptor.as_chunks().0[offset / 4])
    }

    /// The address of the kernel's first instruction.
    pub fn entry(&self) -> u64 {
        let offset = joined([16, 20].map(|offset| self.descriptor_word(offset)));
        self.kernel_object.wrapping_add(offset)
    }

    pub fn lanes(&self) -> usize {
        let is_wave32 = self.target.major() >= 10 && self.descriptor_word(56) & 1 << 10 != 0;
        if is_wave32 { 32 } else { 64 }
    }
}

/// Scratch as the queue's registers give it. All zero when the queue has none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// The GPU address of the backing memory, with any process-wide base already added.
    pub base: u64,
    /// The buffer descriptor that kernels of gfx9.0 and gfx10 receive in user SGPRs.
    pub descriptor: [u32; 4],
    /// COMPUTE_TMPRING_SIZE. Its wave count is per XCC, and from gfx11 per shader engine.
    pub tmpring_size: u32,
    pub xccs: u32,
    /// Shader engines across all XCCs.
    pub shader_engines: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    pub tba: u64,
    pub tma: u64,
    /// This is the kernel's own handler, of gfx9 to gfx11. Otherwise it is the runtime's, and is entered in the
    /// state that the kernel's would leave.
    pub is_first_level: bool,
}
