//! Queue descriptors: the images of a queue's registers that the driver prepares.

use kfdsim_gpu::{Format, Ring, bits, wide};

/// Where a compute queue's descriptor in memory has its registers, and how many are read.
pub const COMPUTE_REGISTERS: u64 = 128 * 4;
pub const WORDS: usize = 56;
pub const MES_SDMA_WORDS: usize = 128;
/// Words that the driver leaves to the scheduler, and zeroes for a new queue.
pub const COMPUTE_SAVE_TIME: u64 = 98 * 4;
pub const SDMA_COMMAND_STATE: u64 = 32 * 4;

#[derive(Clone, Copy)]
pub struct Descriptor {
    pub format: Format,
    pub ring: Ring,
    pub read_pointer: u64,
    pub write_pointer: u64,
    /// Where the kernel's address space has the write pointer, if it is read from there.
    pub gart_write_pointer: Option<u64>,
    /// In bytes from the start of the BAR.
    pub doorbell: u64,
    /// The driver is one that has a debugger interface.
    pub debuggable: bool,
    /// The kernel fills it, though it is in a process's address space.
    pub is_kernels: bool,
}

pub fn doorbell(control: u32) -> u64 {
    u64::from(bits(control, 2, 26)) * 4
}

impl Descriptor {
    pub fn compute(words: &[u32]) -> Descriptor {
        let pair = |low: usize| wide(words[low], words[low + 1]);
        Descriptor {
            format: if words[53] & 1 == 0 {
                Format::Pm4
            } else {
                Format::Aql
            },
            ring: Ring {
                base: pair(8) << 8,
                // At least one AQL packet.
                size: 8 << bits(words[17], 0, 5).max(3),
            },
            read_pointer: pair(11),
            write_pointer: pair(13),
            gart_write_pointer: None,
            is_kernels: false,
            doorbell: doorbell(words[15]),
            debuggable: bits(words[32], 14, 1) == 1,
        }
    }

    /// The start of the registers of an engine's own ring, and of a process's descriptor, agree.
    fn sdma(words: &[u32], engine: u32, write_pointer: u64, doorbell_control: u32) -> Descriptor {
        Descriptor {
            format: Format::Sdma { engine },
            ring: Ring {
                base: wide(words[1], words[2]) << 8,
                size: 4 << bits(words[0], 1, 5),
            },
            read_pointer: wide(words[9], words[8]),
            write_pointer,
            gart_write_pointer: None,
            is_kernels: false,
            doorbell: doorbell(doorbell_control),
            debuggable: false,
        }
    }

    pub fn kernel_sdma(words: &[u32], engine: u32) -> Descriptor {
        Self::sdma(words, engine, wide(words[0x33], words[0x32]), words[0x2b])
    }

    pub fn user_sdma(words: &[u32], engine: u32, write_pointer: u64) -> Descriptor {
        Self::sdma(words, engine, write_pointer, words[22])
    }

    /// gfx11's descriptor has one word fewer before the read pointer, and names its own engine.
    pub fn mes_sdma(words: &[u32; MES_SDMA_WORDS]) -> Descriptor {
        Descriptor {
            read_pointer: wide(words[8], words[7]),
            ..Self::sdma(words, words[126], wide(words[27], words[26]), words[19])
        }
    }
}
