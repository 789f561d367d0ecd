//! Where each chip has the registers that do something, numbered in dwords.

use crate::discovery::{self, Block, id};

/// A memory hub, by the first of each run of its registers.
#[derive(Clone, Copy)]
pub struct Hub {
    faults: u32,
    contexts: u32,
    windows: u32,
}

impl Hub {
    /// Each invalidation engine has a semaphore, a request and an acknowledgement.
    pub const ENGINES: u32 = 18;

    const fn at(base: u32, [faults, contexts, windows]: [u32; 3]) -> Hub {
        Hub {
            faults: base + faults,
            contexts: base + contexts,
            windows: base + windows,
        }
    }

    pub fn fault_control(self) -> u32 {
        self.faults
    }

    pub fn fault_status(self) -> u32 {
        self.faults + 4
    }

    pub fn context_control(self, vmid: u32) -> u32 {
        self.contexts + vmid
    }

    pub fn is_semaphore(self, register: u32) -> bool {
        register.wrapping_sub(self.contexts + 0x11) < Self::ENGINES
    }

    pub fn is_request(self, register: u32) -> bool {
        register.wrapping_sub(self.contexts + 0x23) < Self::ENGINES
    }

    pub fn kernel_root(self) -> u32 {
        self.contexts + 0x6b
    }

    /// The first and last page of a VMID, each in a pair of registers.
    pub fn page_range(self, vmid: u32) -> [u32; 2] {
        [0x8b, 0xab].map(|first| self.contexts + first + 2 * vmid)
    }

    /// The bottom and the top.
    pub fn vram_window(self) -> [u32; 2] {
        [self.windows, self.windows + 1]
    }

    pub fn bus_window(self) -> [u32; 2] {
        [self.windows + 3, self.windows + 2]
    }

    pub fn bus_window_target(self) -> u32 {
        self.windows + 4
    }
}

pub struct Layout {
    pub version: u32,
    /// How the names of the firmware files that amdgpu uploads begin.
    pub firmware: &'static [&'static str],
    /// amdgpu's `ip_block_mask`. It leaves out the security processor, which would have loaded the
    /// firmware, and the video engines.
    pub driver_blocks: u32,
    /// What the discovery table lists. amdgpu knows a chip without one by its PCI id.
    pub(crate) blocks: &'static [Block],
    pub(crate) register_bytes: u64,
    /// The index of the window on the registers that the BAR does not reach. Its data is next.
    pub(crate) indirect: u32,
    /// The first XCC's hub, whose settings every other hub repeats.
    pub(crate) hub: Hub,
    pub(crate) multimedia_hubs: &'static [Hub],
    /// Chooses the hardware queue whose registers start at `queue`.
    pub(crate) queue_select: u32,
    pub(crate) queue: u32,
    pub(crate) safe_mode: u32,
    /// The control of each SDMA engine's ring for the kernel, which is its first register.
    pub(crate) sdma_rings: &'static [u32],
    /// Bits that always read as set: straps, and commands that finish at once.
    pub(crate) always_set: &'static [(u32, u32)],
}

const MI210: Layout = Layout {
    version: 90010,
    firmware: &["aldebaran_"],
    // The common block, the memory controller, interrupts, compute and SDMA.
    driver_blocks: 0x67,
    blocks: &[],
    register_bytes: 512 << 10,
    indirect: 0xe,
    hub: Hub::at(0x2000, [0x847, 0x880, 0x980]),
    multimedia_hubs: &[Hub::at(0x1_a000, [0xb87, 0xbc0, 0xcc0])],
    queue_select: 0x2022,
    queue: 0x3245,
    safe_mode: 0xec05,
    sdma_rings: &[0x12e0, 0x18e0, 0x1_e080, 0x1_e480, 0x1_e880],
    always_set: &[],
};

/// The registers of the XCCs after the first repeat at this distance, past the rest of the chip's.
const XCC_STRIDE: u32 = 0x1_0000;

/// Where an XCC's registers are counted from.
pub const fn xcc_base(xcc: u32) -> u32 {
    if xcc == 0 { 0 } else { (xcc + 1) * XCC_STRIDE }
}

/// The driver takes a register at such a place in any stride for an XCC's.
pub fn is_xcc_local(register: u32) -> bool {
    matches!(register, 0x2000..0x3400 | 0xa000..XCC_STRIDE)
}

const MI300_HUBS: [u32; 2] = [0xa_4000, 0x1000];
const MI300_SDMA: [u32; 2] = [0xb_4000, 0x400];

const fn nth([first, step]: [u32; 2], index: u32) -> u32 {
    first + step * index
}

const fn mi300_hub(die: u32) -> Hub {
    Hub::at(nth(MI300_HUBS, die), [0xb67, 0xba0, 0xc9c])
}

const MI300X: Layout = Layout {
    version: 90402,
    firmware: &["gc_9_4_3_", "sdma_4_4_2"],
    blocks: &[
        Block::many(id::GC, [9, 4, 3], 8, |xcc| {
            vec![xcc_base(xcc) + 0x2000, xcc_base(xcc) + 0xa000]
        }),
        Block::many(id::SDMA0, [4, 4, 2], 16, |it| vec![nth(MI300_SDMA, it)]),
        Block::many(id::MMHUB, [1, 8, 0], 4, |it| vec![nth(MI300_HUBS, it)]),
        Block::many(id::NBIF, [7, 9, 0], 4, discovery::bus_bases),
        Block::one(id::OSSSYS, [4, 4, 2], |_| vec![0x10a0]),
        Block::one(id::HDP, [4, 4, 2], |_| vec![0xf20]),
        Block::inert(id::ATHUB, [1, 8, 0]),
        Block::one(id::SMUIO, [13, 0, 3], |_| vec![0x1_6800, 0x1_6a00]),
        Block::inert(id::MP0, [13, 0, 6]),
        Block::inert(id::MP1, [13, 0, 6]),
        Block::many(id::VCN, [4, 0, 3], 4, |_| Vec::new()),
        Block::inert(id::XGMI, [6, 4, 0]),
    ],
    register_bytes: 4 << 20,
    hub: Hub::at(0x2000, [0x827, 0x860, 0x95c]),
    multimedia_hubs: &[mi300_hub(0), mi300_hub(1), mi300_hub(2), mi300_hub(3)],
    sdma_rings: &{
        let (mut rings, mut engine) = ([0; 16], 0);
        while engine < rings.len() {
            rings[engine] = nth(MI300_SDMA, engine as u32) + 0x80;
            engine += 1;
        }
        rings
    },
    always_set: &[
        // The second revision of the silicon.
        (0xd36, 1 << 24),
        // One memory partition is possible, and chosen.
        (0xe82, 1),
        (0xe84, 1 << 4),
    ],
    ..MI210
};

const RX7900: Layout = Layout {
    version: 110000,
    firmware: &["gc_11_0_0_", "sdma_6_0_0", "smu_13_0_0"],
    // Also the MES, and the power controller, without which the driver cannot use a graphics ring.
    driver_blocks: 0xf7,
    blocks: &[
        Block::one(id::GC, [11, 0, 0], |_| vec![0x1260, 0xa000]),
        Block::inert(id::SDMA0, [6, 0, 0]),
        Block::inert(id::SDMA1, [6, 0, 0]),
        Block::one(id::MMHUB, [3, 0, 0], |_| vec![0x1_a000]),
        Block::one(id::NBIF, [4, 3, 0], discovery::bus_bases),
        Block::one(id::OSSSYS, [6, 0, 0], |_| vec![0x10a0]),
        Block::one(id::HDP, [6, 0, 0], |_| vec![0xf20]),
        Block::one(id::SMUIO, [13, 0, 6], |_| vec![0x1_6800, 0x1_6a00]),
        Block::inert(id::ATHUB, [3, 0, 0]),
        Block::inert(id::VCN, [4, 0, 0]),
        Block::inert(id::THM, [13, 0, 3]),
        Block::inert(id::MP0, [13, 0, 0]),
        Block::one(id::MP1, [13, 0, 0], |_| vec![0x1_6000]),
    ],
    register_bytes: 1 << 20,
    indirect: 0x14,
    hub: Hub::at(0x1260, [0x15c4, 0x1688, 0x1678]),
    multimedia_hubs: &[Hub::at(0x1_a000, [0x708, 0x740, 0x8ec])],
    queue_select: 0xa900,
    queue: 0x3209,
    safe_mode: 0xa980,
    sdma_rings: &[0x12e0, 0x18e0],
    always_set: &[
        // How images are spread over the memory channels.
        (0x263e, 0x545),
        (0xc849, crate::mes::VERSION),
        // The firmware has been loaded.
        (0xee82, 1 << 31),
        // The power controller runs, and says yes to every message.
        (0xec_4009, 1),
        (0x1_629a, 1),
    ],
};

pub const LAYOUTS: [&Layout; 3] = [&MI210, &MI300X, &RX7900];

impl Layout {
    pub(crate) fn is_rdna(&self) -> bool {
        self.version >= 100000
    }

    pub(crate) fn hubs(&self) -> impl Iterator<Item = Hub> {
        self.multimedia_hubs.iter().copied().chain([self.hub])
    }
}

/// The XCC, of `xccs`, that has a register, and the number of the first XCC's like it.
pub fn locate(register: u32, xccs: u32) -> (u32, u32) {
    match register / XCC_STRIDE {
        stride @ 2.. if stride <= xccs => (stride - 1, register % XCC_STRIDE),
        _ => (0, register),
    }
}
