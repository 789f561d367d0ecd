//! The least machine that can load a code object and launch its kernels.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use kfdsim_wave::{
    Access, Dispatch, FetchError, Interrupt, Machine, Mapping, Sample, Scratch, Target, TrapHandler,
};
use object::{Object, ObjectSegment, ObjectSymbol};

pub const DOORBELL: u32 = 0x15;
pub const PACKET_INDEX: u32 = 0x1234;
/// Each allocation starts a window of its own, so that overruns fault.
const WINDOW: u64 = 1 << 36;
const SCRATCH_WAVES: u32 = 64;

pub struct Gpu {
    pub target: Target,
    memory: Vec<Vec<AtomicU32>>,
    pub symbols: BTreeMap<String, u64>,
    pub interrupts: Mutex<Vec<Interrupt>>,
    /// The dispatch is cancelled when this runs out.
    pub polls_left: AtomicU64,
    pub stale_word: Option<u64>,
    /// Says where a halted wave goes on, from its PC and its trap registers.
    pub debugger: fn(u64, &[u32; 16]) -> Option<u64>,
    /// Taken at each turn of a wave.
    pub sample: Option<(Sample, TrapHandler)>,
    pub saves_when_idle: bool,
    pub has_idled: AtomicBool,
}

impl Gpu {
    pub fn load(target: Target, code_object: &[u8]) -> Self {
        let file = object::File::parse(code_object).expect("a code object");
        let mut image = Vec::new();
        for segment in file.segments() {
            let (start, data) = (segment.address() as usize, segment.data().unwrap());
            image.resize(start + segment.size().next_multiple_of(8) as usize + 8, 0);
            image[start..][..data.len()].copy_from_slice(data);
        }
        for (offset, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let address = WINDOW.wrapping_add_signed(relocation.addend());
            image[offset as usize..][..8].copy_from_slice(&address.to_le_bytes());
        }
        let symbols = file
            .symbols()
            .map(|symbol| (symbol.name().unwrap().into(), WINDOW + symbol.address()));
        let mut gpu = Self {
            target,
            memory: Vec::new(),
            symbols: symbols.collect(),
            interrupts: Mutex::default(),
            polls_left: AtomicU64::new(1_000_000),
            stale_word: None,
            debugger: |_, _| None,
            sample: None,
            saves_when_idle: false,
            has_idled: AtomicBool::new(false),
        };
        gpu.allocate(
            image
                .as_chunks()
                .0
                .iter()
                .map(|word| u32::from_le_bytes(*word)),
        );
        gpu
    }

    pub fn allocate(&mut self, words: impl IntoIterator<Item = u32>) -> u64 {
        self.memory
            .push(words.into_iter().map(AtomicU32::new).collect());
        WINDOW * self.memory.len() as u64
    }

    pub fn allocate_u64(&mut self, values: &[u64]) -> u64 {
        self.allocate(
            values
                .iter()
                .flat_map(|&value| [value as u32, (value >> 32) as u32]),
        )
    }

    fn words_from(&self, address: u64) -> Option<&[AtomicU32]> {
        let allocation = self
            .memory
            .get(((address / WINDOW) as usize).checked_sub(1)?)?;
        allocation
            .get((address % WINDOW) as usize / 4..)
            .filter(|words| !words.is_empty())
    }

    /// From `address` to the end of its allocation.
    pub fn read(&self, address: u64) -> impl Iterator<Item = u32> {
        self.words_from(address)
            .expect("an allocation")
            .iter()
            .map(|word| word.load(Relaxed))
    }

    pub fn write(&self, address: u64, words: &[u32]) {
        let cells = self.words_from(address).expect("an allocation");
        cells
            .iter()
            .zip(words)
            .for_each(|(cell, &word)| cell.store(word, Relaxed));
    }

    pub fn read_u64(&self, address: u64) -> Vec<u64> {
        let words: Vec<u32> = self.read(address).collect();
        words
            .as_chunks()
            .0
            .iter()
            .map(|&[low, high]| u64::from(low) | u64::from(high) << 32)
            .collect()
    }

    /// A launch of `kernel` with pointer arguments, and scratch set up as a runtime would.
    pub fn dispatch(
        &mut self,
        kernel: &str,
        grid: [u32; 3],
        workgroup: [u16; 3],
        arguments: &[u64],
    ) -> Dispatch {
        let kernel_object = self.symbols[&format!("{kernel}.kd")];
        let words: Vec<u32> = self.read(kernel_object).take(16).collect();
        let descriptor = std::array::from_fn(|byte| words[byte / 4].to_le_bytes()[byte % 4]);
        let (wave32, dynamic_stack) = (words[14] & 1 << 10 != 0, words[14] & 1 << 11 != 0);
        let private_segment_size = words[1] + if dynamic_stack { 1024 } else { 0 };
        // The compiler may read hidden arguments after the explicit ones.
        let kernarg_address = self.allocate_u64(&[arguments, &[0; 32]].concat());
        let [x, y, z] = workgroup.map(u32::from);
        Dispatch {
            user_data: None,
            target: self.target,
            kernel_object,
            descriptor,
            grid,
            workgroup,
            group_segment_size: words[0],
            private_segment_size,
            packet_address: self.allocate([0, x | y << 16, z].into_iter().chain(grid)),
            queue_address: 0,
            kernarg_address,
            dispatch_id: 0,
            packet_index: PACKET_INDEX,
            doorbell_id: DOORBELL,
            shared_aperture: 1 << 48,
            private_aperture: 2 << 48,
            scratch: self.scratch(private_segment_size * if wave32 { 32 } else { 64 }),
            trap_handler: None,
            cooperative: false,
            threads: 2,
        }
    }

    fn scratch(&mut self, wave_bytes: u32) -> Scratch {
        let granule = if self.target.major() < 11 { 1024 } else { 256 };
        let wave_size = wave_bytes.div_ceil(granule);
        let bytes = wave_size * granule * SCRATCH_WAVES;
        let base = self.allocate(std::iter::repeat_n(0xa5a5_a5a5, bytes as usize / 4));
        let (swizzle, add_lane, no_range_check) = (1 << 31, 1 << 23, 2 << 28);
        let index_stride = if self.target.major() == 9 { 3 << 21 } else { 0 };
        Scratch {
            base,
            descriptor: [
                base as u32,
                (base >> 32) as u32 | swizzle,
                bytes,
                index_stride | add_lane | no_range_check,
            ],
            tmpring_size: (wave_size << 12) | (SCRATCH_WAVES / 2),
            xccs: 2,
            shader_engines: 2,
        }
    }
}

// SAFETY: allocations are atomics that live as long as the `Gpu`, which a dispatch borrows.
unsafe impl Machine for Gpu {
    fn translate(&self, address: u64, access: Access) -> Option<Mapping> {
        let start = address - address % WINDOW;
        let read_only = start == WINDOW && access == Access::Write;
        let words = self
            .words_from(address)
            .and(self.words_from(start))
            .filter(|_| !read_only)?;
        Some(Mapping {
            start,
            len: size_of_val(words) as u64,
            host: words.as_ptr().cast_mut().cast(),
        })
    }

    fn mapping_epoch(&self) -> u64 {
        0
    }

    fn fetch(&self, address: u64) -> Result<u32, FetchError> {
        if self.stale_word == Some(address) {
            return Err(FetchError::Stale);
        }
        Ok(self.words_from(address).ok_or(FetchError::Fault)?[0].load(Relaxed))
    }

    fn interrupt(&self, interrupt: Interrupt) {
        self.interrupts.lock().unwrap().push(interrupt);
    }

    fn clock(&self) -> u64 {
        0x12_3456_789a
    }

    fn resume_at(&self, pc: u64, ttmps: &[u32; 16]) -> Option<u64> {
        (self.debugger)(pc, ttmps)
    }

    fn sample(&self, _instructions: u32, trap: &mut dyn FnMut(Sample, TrapHandler)) -> bool {
        self.sample
            .map(|(sample, handler)| trap(sample, handler))
            .is_some()
    }

    fn wants_save(&self) -> bool {
        self.saves_when_idle && self.has_idled.load(Relaxed)
    }

    fn poll(&self, idle: bool) -> bool {
        self.has_idled.fetch_or(idle, Relaxed);
        self.polls_left
            .try_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_ok()
    }
}
