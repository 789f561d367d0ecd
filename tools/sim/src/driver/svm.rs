//! Shared virtual memory: ranges of the process's own address space, with attributes.
//!
//! Pages never migrate. A range's locations are only recorded, and GPUs reach its host pages in place.

use super::{Outcome, Process, refuse, require};
use crate::host;

use libc::{EADDRINUSE, EFAULT, EINVAL};
use rocr_uapi::kfd::svm::*;
use rocr_uapi::kfd::{Svm, SvmAttribute, SvmFlags};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

#[derive(Clone, Copy)]
pub struct SvmRange {
    pub end: u64,
    pub flags: SvmFlags,
    /// One bit per GPU, as is `in_place`.
    access: u64,
    in_place: u64,
    pub preferred: u32,
    pub prefetched: u32,
    granularity: u32,
    /// The number of queues that have their context-save area here.
    pub queues: u32,
}

impl SvmRange {
    /// The attributes of memory that no call has named. With XNACK, every GPU can fault it in.
    pub fn unregistered(end: u64, xnack: bool) -> SvmRange {
        SvmRange {
            end,
            flags: SvmFlags::HOST_ACCESS | SvmFlags::COHERENT,
            access: if xnack { u64::MAX } else { 0 },
            in_place: 0,
            preferred: LOCATION_UNDEFINED,
            prefetched: LOCATION_UNDEFINED,
            granularity: 9,
            queues: 0,
        }
    }

    pub fn admits(&self, gpu: usize) -> bool {
        (self.access | self.in_place) >> gpu & 1 != 0
    }

    /// `gpu` has the bit of the GPU that the attribute names, if it names one.
    fn apply(&mut self, attribute: &SvmAttribute, gpu: u64) {
        let only_if = |kind| if attribute.kind == kind { gpu } else { 0 };
        match attribute.kind {
            ATTR_PREFERRED_LOC => self.preferred = attribute.value,
            ATTR_PREFETCH_LOC => self.prefetched = attribute.value,
            ATTR_SET_FLAGS => self.flags |= SvmFlags::from_bits_retain(attribute.value),
            ATTR_CLR_FLAGS => self.flags -= SvmFlags::from_bits_retain(attribute.value),
            ATTR_GRANULARITY => self.granularity = attribute.value.min(63),
            _ => {
                self.access = self.access & !gpu | only_if(ATTR_ACCESS);
                self.in_place = self.in_place & !gpu | only_if(ATTR_ACCESS_IN_PLACE);
            }
        }
    }
}

/// Disjoint ranges by their start.
#[derive(Default)]
pub struct SvmRanges(BTreeMap<u64, SvmRange>);

impl SvmRanges {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The ranges that overlap `range`, last first.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &SvmRange)> {
        self.0
            .range(..range.end)
            .rev()
            .take_while(move |entry| entry.1.end > range.start)
            .map(|(&start, found)| (start, found))
    }

    pub fn overlapping_mut(&mut self, range: Range<u64>) -> impl Iterator<Item = &mut SvmRange> {
        self.0
            .range_mut(..range.end)
            .rev()
            .map(|entry| entry.1)
            .take_while(move |found| found.end > range.start)
    }

    /// Whether a live range overlaps `range`. The C library's allocator unmaps memory unseen, so
    /// ranges whose pages have gone are dropped here.
    pub fn claims(&mut self, range: Range<u64>) -> bool {
        let clipped =
            |(start, found): (u64, &SvmRange)| start.max(range.start)..found.end.min(range.end);
        let parts: Vec<_> = self.overlapping(range.clone()).map(clipped).collect();
        let (live, gone): (Vec<_>, Vec<_>) = parts.into_iter().partition(host::is_mapped);
        gone.into_iter().for_each(|part| self.remove(part));
        !live.is_empty()
    }

    fn split_at(&mut self, address: u64) {
        if let Some((_, before)) = self
            .0
            .range_mut(..address)
            .next_back()
            .filter(|entry| entry.1.end > address)
        {
            let after = *before;
            before.end = address;
            self.0.insert(address, after);
        }
    }

    pub fn remove(&mut self, range: Range<u64>) {
        self.split_at(range.start);
        self.split_at(range.end);
        self.0.extract_if(range, |_, _| true).for_each(drop);
    }

    /// Makes ranges that cover `range` exactly.
    fn cover(&mut self, range: Range<u64>, xnack: bool) {
        self.split_at(range.start);
        self.split_at(range.end);
        let mut next = range.start;
        while next < range.end {
            let gap_end = self
                .0
                .range(next..range.end)
                .next()
                .map_or(range.end, |entry| *entry.0);
            next = self
                .0
                .entry(next)
                .or_insert(SvmRange::unregistered(gap_end, xnack))
                .end;
        }
    }
}

impl Process {
    /// A machine on which no GPU has SVM is taken to have a kernel that was built without it.
    pub(super) fn require_svm(&self) -> Outcome {
        let has_svm = self.devices.iter().any(|device| device.gpu.svm != 0);
        require(has_svm, libc::EPERM, "the kernel is built without SVM")
    }

    pub(super) fn svm(&self, header: &Svm, attributes: &mut [SvmAttribute]) -> Outcome {
        self.require_svm()?;
        let (start, size) = (header.start_addr, header.size);
        let whole_pages =
            start != 0 && size != 0 && (start | size).is_multiple_of(crate::host::page());
        require(whole_pages, EINVAL, "the range is empty or not whole pages")?;
        let range = start..start.saturating_add(size);
        require(
            host::is_mapped(&range),
            EFAULT,
            "the range is not all mapped in the process",
        )?;
        let mut memory = self.memory.write().unwrap();
        let is_mapped_object = memory
            .spaces
            .iter()
            .any(|space| space.find(range.clone()).is_some())
            || memory
                .user_pages
                .overlapping(range.clone())
                .any(|handle| memory.objects[&handle].mapped_to != 0);
        require(
            !is_mapped_object,
            EADDRINUSE,
            "a memory object is mapped in the range",
        )?;
        let xnack = self.xnack.load(Relaxed);
        match header.op {
            OP_SET_ATTR => {
                let gpus = attributes
                    .iter()
                    .map(|attribute| self.named_gpu(attribute))
                    .collect::<Outcome<Vec<_>>>()?;
                memory.svm.cover(range.clone(), xnack);
                self.announce_prefetch(&memory.svm, range.clone(), attributes);
                for found in memory.svm.overlapping_mut(range) {
                    attributes
                        .iter()
                        .zip(&gpus)
                        .for_each(|(attribute, &gpu)| found.apply(attribute, gpu));
                }
                self.mapping_epoch.fetch_add(1, Release);
            }
            OP_GET_ATTR => {
                let mut ranges: Vec<SvmRange> = memory
                    .svm
                    .overlapping(range)
                    .map(|entry| *entry.1)
                    .collect();
                if ranges.is_empty() {
                    ranges.push(SvmRange::unregistered(0, xnack));
                }
                attributes
                    .iter_mut()
                    .try_for_each(|attribute| self.query(&ranges, attribute))?;
            }
            _ => return Err(refuse(EINVAL, "the operation is unknown")),
        }
        self.log.trace(|| {
            const NAMES: [&str; 8] = [
                "preferred",
                "prefetch",
                "access",
                "access_in_place",
                "no_access",
                "set_flags",
                "clear_flags",
                "granularity",
            ];
            let pair = |attribute: &SvmAttribute| {
                format!(" {}={:#x}", NAMES[attribute.kind as usize], attribute.value)
            };
            format!(
                "svm start={start:#x}{}",
                attributes.iter().map(pair).collect::<String>()
            )
        });
        Ok(())
    }

    /// Checks an attribute, and gives the bit of the GPU that it names, or 0.
    fn named_gpu(&self, attribute: &SvmAttribute) -> Outcome<u64> {
        match (attribute.kind, attribute.value) {
            (ATTR_SET_FLAGS | ATTR_CLR_FLAGS | ATTR_GRANULARITY, _)
            | (ATTR_PREFERRED_LOC, LOCATION_SYSMEM | LOCATION_UNDEFINED)
            | (ATTR_PREFETCH_LOC, LOCATION_SYSMEM) => Ok(0),
            (ATTR_PREFERRED_LOC..=ATTR_NO_ACCESS, gpu_id) => {
                let device = self.device(gpu_id)?;
                require(device.gpu.svm != 0, EINVAL, "the GPU does not support SVM")?;
                Ok(1 << device.index)
            }
            _ => Err(refuse(EINVAL, "an attribute is unknown")),
        }
    }

    /// Answers with what holds for all of `ranges`.
    fn query(&self, ranges: &[SvmRange], attribute: &mut SvmAttribute) -> Outcome {
        let common = |location: fn(&SvmRange) -> u32| match ranges
            .iter()
            .all(|range| location(range) == location(&ranges[0]))
        {
            true => location(&ranges[0]),
            false => LOCATION_UNDEFINED,
        };
        match attribute.kind {
            ATTR_PREFERRED_LOC => attribute.value = common(|range| range.preferred),
            ATTR_PREFETCH_LOC => attribute.value = common(|range| range.prefetched),
            ATTR_SET_FLAGS => {
                attribute.value = ranges
                    .iter()
                    .fold(!0, |set, range| set & range.flags.bits())
            }
            ATTR_CLR_FLAGS => {
                attribute.value = ranges
                    .iter()
                    .fold(!0, |clear, range| clear & !range.flags.bits())
            }
            ATTR_GRANULARITY => {
                attribute.value = ranges
                    .iter()
                    .fold(0xff, |least, range| least.min(range.granularity))
            }
            ATTR_ACCESS => {
                let gpu = self.named_gpu(attribute)?;
                if !ranges.iter().all(|range| range.access & gpu != 0) {
                    let in_place = ranges.iter().all(|range| range.in_place & gpu != 0);
                    attribute.kind = if in_place {
                        ATTR_ACCESS_IN_PLACE
                    } else {
                        ATTR_NO_ACCESS
                    };
                }
            }
            _ => return Err(refuse(EINVAL, "an attribute cannot be queried")),
        }
        Ok(())
    }
}
