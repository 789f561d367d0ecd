//! What happens to GPU mappings when the process changes the CPU pages under them.
//!
//! The kernel stops all of a process's queues while it re-pins invalidated user pages. That costs
//! milliseconds and changes no result, so the simulator counts and traces such evictions.

use super::memory::{Memory, Pages};
use super::{AFTER_LINUX_6_1, Process};
use kfdsim_machine::PAGE;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageChange {
    Unmapped,
    /// The contents go and the mapping stays, as with `MADV_DONTNEED`.
    Discarded,
    /// The kernel placed a new mapping there, so what was there had been unmapped unseen.
    FoundUnmapped,
}

impl Memory {
    fn has_user_pages(&self, range: &Range<u64>) -> bool {
        self.user_pages.overlapping(range.clone()).next().is_some()
            || self.svm.overlapping(range.clone()).next().is_some()
    }
}

impl Process {
    pub fn pages_changed(&self, range: Range<u64>, change: PageChange) {
        let Some(end) = range.end.checked_next_multiple_of(PAGE) else {
            return;
        };
        let range = range.start..end;
        if range.is_empty()
            || !range.start.is_multiple_of(PAGE)
            || !self.memory.read().unwrap().has_user_pages(&range)
        {
            return;
        }
        let mut memory = self.memory.write().unwrap();
        let pinned = memory
            .user_pages
            .overlapping(range.clone())
            .next()
            .is_some();
        if pinned || (change == PageChange::Discarded && !self.xnack.load(Relaxed)) {
            self.evict(
                pinned,
                &format!("{change:?} start={:#x} end={:#x}", range.start, range.end),
            );
        }
        if change != PageChange::Discarded {
            if memory
                .svm
                .overlapping(range.clone())
                .any(|entry| entry.1.queues != 0)
            {
                self.halt_all("a live queue's context-save area was unmapped, which stops every queue for good");
            }
            self.announce_unmapping(&memory.svm, range.clone());
            memory.svm.remove(range);
        }
        self.mapping_epoch.fetch_add(1, Release);
    }

    /// `fork` write-protects every private page that the child inherits.
    pub(super) fn forked(&self) {
        let memory = self.memory.read().unwrap();
        if memory.svm.len() == 0
            && !memory
                .objects
                .values()
                .any(|object| matches!(object.pages, Pages::User(_)))
        {
            return;
        }
        let areas = std::fs::read_to_string("/proc/self/smaps").unwrap_or_default();
        let mut registered = false;
        for line in areas.lines() {
            if let Some(flags) = line.strip_prefix("VmFlags:") {
                if registered && !flags.contains(" dc") && !flags.contains(" sh") {
                    return self.evict(true, "Forked");
                }
            } else if let Some(area) = address_range(line) {
                registered = memory.has_user_pages(&area);
            }
        }
    }

    fn evict(&self, of_userptr: bool, cause: &str) {
        self.announce_eviction(of_userptr);
        self.evictions.fetch_add(1, Relaxed);
        self.log.trace(|| format!("evict {cause}"));
        // Restoring the queues reads each GPU's page directory, and Linux 6.1 does not check for one.
        if !self.is_at_least(AFTER_LINUX_6_1)
            && let Some(device) = self.devices.iter().find(|it| it.vm.get().is_none())
        {
            self.halt_all(&format!(
                "the kernel oopses after an eviction, since ACQUIRE_VM has not been called for GPU {}",
                device.index
            ));
        }
    }

    fn halt_all(&self, why: &str) {
        self.log.report(why);
        for device in &self.devices {
            device.halted.store(true, Release);
        }
    }
}

/// Whether the CPU has any of the driver's own pages mapped in `range`.
pub(super) fn shows_objects(range: &Range<u64>) -> bool {
    let areas = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let of_objects = areas
        .lines()
        .filter(|line| line.contains("/memfd:kfdsim-memory"));
    of_objects
        .filter_map(address_range)
        .any(|area| area.start < range.end && range.start < area.end)
}

/// The range at the start of a line of `/proc/self/maps`.
fn address_range(line: &str) -> Option<Range<u64>> {
    let (start, end) = line.split(' ').next()?.split_once('-')?;
    Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
}
