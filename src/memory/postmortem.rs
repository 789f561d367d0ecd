//! What was at or near the address of a GPU's fault.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use super::index::Found;
use super::{Memory, Pool, PoolKind};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::thunk::{GpuSet, page_size};

/// How many blocks are remembered after they have gone back to the kernel.
const REMEMBERED: usize = 256;
/// An allocation further from the fault than this is no likelier a culprit than any other.
const NEARBY: usize = 64 << 20;
/// How many of a kernel's buffers are listed, and how many bytes of its arguments are searched for them.
const LISTED_ARGUMENTS: usize = 4;
const SEARCHED_BYTES: usize = 4096;

/// A block that has gone back to the kernel.
#[derive(Clone, Copy)]
pub struct Released {
    pub start: usize,
    pub len: usize,
    /// The size of its last allocation, unless it was a slab of many.
    pub size: Option<usize>,
    pub heap: u32,
}

#[derive(Default)]
pub struct History(VecDeque<Released>);

impl History {
    pub fn record(&mut self, block: Released) {
        self.0.truncate(REMEMBERED - 1);
        self.0.push_front(block);
    }

    pub fn at(&self, address: usize) -> Option<Released> {
        self.0
            .iter()
            .find(|block| address.wrapping_sub(block.start) < block.len)
            .copied()
    }
}

impl std::fmt::Display for Pool<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let kind = match self.kind {
            PoolKind::Coarse => "coarse-grained",
            PoolKind::Fine => "fine-grained",
            PoolKind::Extended => "extended fine-grained",
            PoolKind::Kernarg => "kernarg",
            PoolKind::Group => "group",
        };
        let memory = if self.is_host() {
            "host memory"
        } else {
            "VRAM"
        };
        write!(out, "{kind} {memory} of node {}", self.owner.node.id)
    }
}

fn access(gpus: GpuSet, gpu: GpuAgent) -> &'static str {
    if gpus.contains(gpu.gpu.device.index) {
        ""
    } else {
        ", which this GPU was never given access to"
    }
}

impl Memory {
    fn name(&self, found: &Found) -> String {
        format!(
            "a {}-byte buffer at {:#x} in {}",
            found.size,
            found.start,
            self.pool_of(found.block).0
        )
    }

    fn describe_inside(&self, page: usize, gpu: GpuAgent) -> Option<String> {
        let info = self.pointer_info(page)?;
        let offset = info.offset_of(page, 0).unwrap_or(0);
        let what = match (self.index.find(page), info.kind) {
            (Some(found), _) => self.name(&found),
            (None, HSA_EXT_POINTER_TYPE_RESERVED_ADDR) => {
                return Some(format!(
                    "{offset} bytes into {} bytes of reserved addresses at {:#x}, where nothing is mapped",
                    info.size, info.gpu_start
                ));
            }
            (None, kind) => {
                let origin = match kind {
                    HSA_EXT_POINTER_TYPE_LOCKED => "locked",
                    HSA_EXT_POINTER_TYPE_HSA_VMEM => "mapped",
                    _ => "imported",
                };
                format!(
                    "{} bytes of {origin} memory at {:#x} on node {}",
                    info.size, info.gpu_start, info.owner.node.id
                )
            }
        };
        Some(format!(
            "{offset} bytes into {what}{}",
            access(info.gpus, gpu)
        ))
    }

    fn describe_freed(&self, page: usize) -> Option<String> {
        let Released {
            start, size, heap, ..
        } = self.index.released_at(page)?;
        let pool = Pool::of_heap(&self.machine, heap as usize).0;
        Some(match size {
            Some(size) => format!(
                "{} bytes into a {size}-byte buffer at {start:#x} in {pool}, which was freed",
                page - start
            ),
            None => format!("among buffers of under 2 MiB in {pool}, which were all freed"),
        })
    }

    /// An overrun is likelier than an underrun, so it wins unless the next buffer starts in the next page.
    fn describe_neighbour(&self, page: usize, gpu: GpuAgent) -> Option<String> {
        let usable = |address| {
            self.index.find(address).filter(|found| {
                GpuSet(found.block.gpus.load(Relaxed)).contains(gpu.gpu.device.index)
            })
        };
        let steps = || (page_size()..NEARBY).step_by(page_size());
        let before = steps().find_map(|distance| usable(page.checked_sub(distance)?));
        let past = before.map(|found| {
            format!(
                "{} bytes past the end of {}",
                page - found.start - found.size,
                self.name(&found)
            )
        });
        let ahead = usable(page.saturating_add(page_size()))
            .map(|found| format!("just before {}", self.name(&found)));
        Some(Vec::from_iter(past.into_iter().chain(ahead)).join(", and "))
            .filter(|text| !text.is_empty())
    }

    /// The word at `address`, if it is in a pool's memory that the CPU can read.
    fn word_at(&self, address: usize) -> Option<usize> {
        let block = self.block_holding(address, size_of::<usize>())?;
        // SAFETY: it is only read.
        let buffer = unsafe { block.buffer() };
        let buffer = buffer.as_ref().filter(|it| it.has_cpu_access())?;
        // The block may have been replaced since it was found.
        let offset = address.checked_sub(buffer.address())?;
        (offset + size_of::<usize>() <= buffer.len()).then(|| buffer.read(offset))
    }

    /// The buffers that the kernel arguments at `address` point into, the nearest to `page` first.
    /// A wild index leaves them all far behind, where only this tells which buffer was meant.
    pub fn describe_arguments(&self, address: usize, len: usize, page: usize) -> Vec<String> {
        let words = len.min(SEARCHED_BYTES) / size_of::<usize>();
        let offsets = (0..words).map(|word| word * size_of::<usize>());
        let mut buffers = Vec::from_iter(offsets.filter_map(|offset| {
            let found = self
                .index
                .find(self.word_at(address.checked_add(offset)?)?)?;
            let (distance, side) = match page.checked_sub(found.start) {
                None => (found.start - page, "before"),
                Some(into) if into < found.size => (0, ""),
                Some(into) => (into - found.size, "past the end of"),
            };
            Some((distance, side, offset, found))
        }));
        buffers.sort_by_key(|(distance, _, _, found)| (*distance, found.start));
        buffers.dedup_by_key(|(.., found)| found.start);
        let describe = |(distance, side, offset, found): &(usize, &str, usize, Found)| {
            let place = match *side {
                "" => "in".to_owned(),
                side => format!("{distance} bytes {side}"),
            };
            let name = self.name(found);
            format!("its argument at byte {offset} points into {name}; the page is {place} it")
        };
        buffers
            .iter()
            .take(LISTED_ARGUMENTS)
            .map(describe)
            .collect()
    }

    /// Completes "the page is ...". The kernel gives only the page of a fault.
    pub fn describe_fault(&self, page: usize, gpu: GpuAgent) -> String {
        let null = || {
            (page < 1 << 20).then(|| {
                "at or near address zero: the kernel probably used a null pointer".to_owned()
            })
        };
        self.describe_inside(page, gpu)
            .or_else(|| self.describe_freed(page))
            .or_else(null)
            .or_else(|| self.describe_neighbour(page, gpu))
            .unwrap_or_else(|| "not near any of the runtime's buffers: it may be ordinary host memory, a stray pointer or a wild index".to_owned())
    }
}
