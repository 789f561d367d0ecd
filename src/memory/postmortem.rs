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
            .unwrap_or_else(|| "not near any of the runtime's buffers: it may be ordinary host memory, or a stray pointer".to_owned())
    }
}
