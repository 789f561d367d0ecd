//! The pages that one thread of a kernel has reached, and how much of each is in a buffer.

use std::cell::Cell;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfdsim_gpu::{Pages, Port, Region};
use kfdsim_wave::{Access, Operation, Path, Touch};

use crate::PAGE;
use crate::cache::Caching;
use crate::clock::Number;
use crate::findings::Party;
use crate::kernel::{Kernel, action_of};
use crate::record::Record;
use crate::shadow::SharedPage;

const MOST_FRAMES: usize = 1 << 14;
const PACKET_BYTES: u64 = 64;

/// One page of the GPU's addresses. A buffer starts on a page of its own.
pub struct Frame {
    pub page: SharedPage,
    pub host: u64,
    pub caching: Caching,
    pub is_vram: bool,
    /// A word whose last write is older than this work has not been written.
    pub fresh_since: Number,
    /// How many of its bytes may be used.
    usable: u64,
    is_known_unused: Cell<bool>,
    _pages: Option<Arc<dyn Pages>>,
}

pub struct Frames<'a> {
    kernel: &'a Kernel,
    port: Option<Arc<dyn Port>>,
    /// The counts of changes to mappings and to buffers, at which these hold.
    epochs: [u64; 2],
    region: Option<Region>,
    by_page: foldhash::HashMap<u64, Frame>,
}

fn report_stray(kernel: &Kernel, touch: &Touch, own: Record, address: u64, is_vram: Option<bool>) {
    let checker = kernel.station.checker;
    let problem = checker.allocations.read().unwrap().problem_at(address);
    let own = Party::Gpu(action_of(touch), own.with(0xf));
    checker.report(problem, (own, None), || {
        checker.locate_stray(address, is_vram)
    });
}

impl<'a> Frames<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let (port, by_page) = (kernel.station.port.upgrade(), Default::default());
        Self {
            kernel,
            port,
            epochs: [0; 2],
            region: None,
            by_page,
        }
    }

    pub fn revalidate(&mut self) {
        let mappings = self.port.as_ref().map_or(0, |port| port.epoch());
        let epochs = [
            mappings,
            self.kernel.station.checker.layout_changes.load(Relaxed),
        ];
        if std::mem::replace(&mut self.epochs, epochs) != epochs || self.by_page.len() > MOST_FRAMES
        {
            self.by_page.clear();
            self.region = None;
        }
    }

    pub fn known(&self, address: u64) -> Option<&Frame> {
        self.by_page.get(&(address / PAGE))
    }

    /// Reports an address that is not mapped.
    pub fn around(&mut self, address: u64, touch: &Touch, own: Record) -> Option<&Frame> {
        let vacant = match self.by_page.entry(address / PAGE) {
            Entry::Occupied(known) => return Some(known.into_mut()),
            Entry::Vacant(vacant) => vacant,
        };
        if !self
            .region
            .as_ref()
            .is_some_and(|it| it.range.contains(&address))
        {
            self.region = self.port.as_ref()?.translate(address, Access::Read).ok();
        }
        let Some(region) = &self.region else {
            let buffer = self
                .kernel
                .station
                .checker
                .allocations
                .read()
                .unwrap()
                .at(address);
            // A live buffer that this GPU may not use is only a fault.
            if buffer.is_none_or(|it| it.is_freed) && touch.path != Path::Fetch {
                report_stray(self.kernel, touch, own, address, None);
            }
            return None;
        };
        Some(vacant.insert(Frame::new(self.kernel, region, address & !(PAGE - 1))))
    }
}

impl Frame {
    fn new(kernel: &Kernel, region: &Region, start: u64) -> Self {
        let (checker, host) = (
            kernel.station.checker,
            region.host + (start - region.range.start),
        );
        let allocations = checker.allocations.read().unwrap();
        // The runtime's own kernels use its own memory, of which nothing is known.
        let is_bounded = kernel.launch.object.is_some()
            && region.traits.is_object
            && allocations.has_any_in(&region.range);
        let buffer = allocations
            .at(start)
            .filter(|it| is_bounded && !it.is_freed);
        drop(allocations);
        Self {
            page: checker.shadow.lock().unwrap().page(host),
            host,
            caching: Caching::of(region, &kernel.station.setup.model),
            is_vram: region.is_vram,
            fresh_since: buffer.and_then(|it| it.fresh_since).unwrap_or(0),
            usable: match buffer {
                Some(buffer) => PAGE.min(buffer.end - start),
                None if is_bounded && kernel.station.code.around(start).is_none() => 0,
                None => PAGE,
            },
            is_known_unused: Cell::new(false),
            _pages: region.pages.clone(),
        }
    }

    /// Asks only until the answer has once been no.
    pub fn is_used_by_cpu(&self, ask: impl FnOnce() -> bool) -> bool {
        self.is_known_unused
            .set(self.is_known_unused.get() || !ask());
        !self.is_known_unused.get()
    }

    /// How many of `len` bytes at `address` are in bounds. Reports the rest.
    #[inline(always)]
    pub fn within_bounds(
        &self,
        kernel: &Kernel,
        touch: &Touch,
        own: Record,
        address: u64,
        len: u64,
    ) -> u64 {
        let room = self.usable.saturating_sub(address % PAGE);
        if len > room && !self.is_excused(kernel, touch, address) {
            report_stray(kernel, touch, own, address + room, Some(self.is_vram));
        }
        len.min(room)
    }

    /// The runtime keeps queues, signals and image descriptors among the client's buffers.
    #[cold]
    fn is_excused(&self, kernel: &Kernel, touch: &Touch, address: u64) -> bool {
        let dispatch = &kernel.dispatch;
        if touch.path != Path::Vector && touch.operation == Operation::Load {
            // A scalar load may be wider than the source asked for.
            let starts_within = address != touch.addresses[0] || address % PAGE < self.usable;
            if starts_within || self.usable == 0 && self.caching == Caching::Bypassed {
                return true;
            }
        }
        address.wrapping_sub(dispatch.packet_address) < PACKET_BYTES
            || address / PAGE == dispatch.queue_address / PAGE
            || kernel.station.checker.is_signal(address)
    }
}
