//! A GPU's page tables: from its addresses to host memory.

use super::memory::{Memory, Pages};
use super::svm::SvmRange;
use super::{Device, Process};
use crate::host;
use bitflags::Flags;
use kfdsim_gpu::{Access, Fault, FaultKind, MemoryTraits, Region};
use kfdsim_machine::PAGE;
use rocr_uapi::kfd::{AllocFlags, SvmFlags};
use std::sync::atomic::Ordering::Relaxed;

pub fn flag_names<T: Flags<Bits = u32>>(flags: T) -> String {
    let unknown = flags.bits() & !T::all().bits();
    let names = flags.iter_names().map(|flag| flag.0.to_owned());
    names
        .chain((unknown != 0).then(|| format!("{unknown:#x}")))
        .collect::<Vec<_>>()
        .join("|")
}

impl Process {
    fn svm_range(&self, memory: &Memory, device: &Device, address: u64) -> Option<(u64, SvmRange)> {
        let page = address & !(PAGE - 1);
        let end = page.checked_add(PAGE)?;
        let found = memory
            .svm
            .overlapping(page..end)
            .next()
            .map(|(start, range)| (start, *range));
        let (start, range) =
            found.unwrap_or((page, SvmRange::unregistered(end, self.xnack.load(Relaxed))));
        range.admits(device.index).then_some((start, range))
    }

    pub fn translate(
        &self,
        device: &Device,
        address: u64,
        access: Access,
    ) -> Result<Region, Fault> {
        let fault = |kind| Fault {
            address,
            access,
            kind,
        };
        let memory = self.memory.read().unwrap();
        let (mut region, writable, executable);
        if let Some((start, mapping)) =
            memory.spaces[device.index].find(address..address.saturating_add(1))
        {
            if !mapping.settled || (!mapping.readable && access == Access::Read) {
                return Err(fault(FaultKind::NotPresent));
            }
            let (host, pages) = match &mapping.pages {
                Pages::Owned(backing) => {
                    (backing.view() + mapping.skip, Some(backing.clone() as _))
                }
                Pages::User(host) => (*host, None),
            };
            let is_vram = mapping.flags.contains(AllocFlags::VRAM);
            region = Region {
                range: start..mapping.end,
                host,
                pages,
                is_vram,
                traits: MemoryTraits {
                    is_coherent: mapping.flags.intersects(
                        AllocFlags::COHERENT | AllocFlags::EXT_COHERENT | AllocFlags::UNCACHED,
                    ),
                    is_local: is_vram && mapping.owner == device.index,
                    is_object: true,
                },
            };
            writable = mapping.flags.contains(AllocFlags::WRITABLE);
            executable = mapping.flags.contains(AllocFlags::EXECUTABLE);
        } else {
            let (start, range) = self
                .svm_range(&memory, device, address)
                .ok_or(fault(FaultKind::NotPresent))?;
            region = Region {
                range: start..range.end,
                host: start,
                pages: None,
                is_vram: false,
                traits: MemoryTraits {
                    is_coherent: range
                        .flags
                        .intersects(SvmFlags::COHERENT | SvmFlags::EXT_COHERENT),
                    ..MemoryTraits::default()
                },
            };
            writable = !range.flags.contains(SvmFlags::GPU_RO);
            executable = range.flags.contains(SvmFlags::GPU_EXEC);
        }
        drop(memory);
        match access {
            Access::Write if !writable => return Err(fault(FaultKind::ReadOnly)),
            Access::Execute if !executable => return Err(fault(FaultKind::NoExecute)),
            _ => {}
        }
        if region.pages.is_none() {
            // The process may have unmapped or protected its pages since it registered them.
            let host = region.host + (address - region.range.start);
            if !host::can_access(host, access == Access::Write) {
                return Err(fault(if host::can_access(host, false) {
                    FaultKind::ReadOnly
                } else {
                    FaultKind::NotPresent
                }));
            }
            if !host::is_mapped(
                &(region.host..region.host + (region.range.end - region.range.start)),
            ) {
                let page = address & !(PAGE - 1);
                (region.range, region.host) = (page..page + PAGE, host & !(PAGE - 1));
            }
        }
        Ok(region)
    }

    /// How the first GPU that has `address` finds it.
    pub fn region_of(&self, address: u64) -> Option<Region> {
        let found = |device| self.translate(device, address, Access::Read).ok();
        self.devices.iter().find_map(found)
    }

    /// The kind and flags of the memory that a GPU finds at `address`, for the trace.
    pub fn memory_kind(&self, device: &Device, address: u64) -> String {
        let memory = self.memory.read().unwrap();
        if let Some((_, mapping)) =
            memory.spaces[device.index].find(address..address.saturating_add(1))
        {
            let on_peer = mapping.flags.contains(AllocFlags::VRAM) && mapping.owner != device.index;
            format!(
                "{}{}",
                flag_names(mapping.flags),
                if on_peer { "|PEER" } else { "" }
            )
        } else if let Some((_, range)) = self.svm_range(&memory, device, address) {
            format!("SVM|{}", flag_names(range.flags))
        } else {
            "unmapped".to_owned()
        }
    }
}
