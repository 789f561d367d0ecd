//! A GPU's page tables: from its addresses to host memory.

use super::memory::{Memory, Pages};
use super::svm::SvmRange;
use super::{Backing, Device, Process};
use crate::host;
use crate::machine::PAGE;
use crate::uapi::kfd::{AllocFlags, SvmFlags};
use bitflags::Flags;
use kfdsim_wave::Access;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    NotPresent,
    ReadOnly,
    NoExecute,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub address: u64,
    pub access: Access,
    pub kind: FaultKind,
}

/// A range of GPU addresses with one set of permissions.
#[derive(Clone)]
pub struct Region {
    pub range: Range<u64>,
    /// The host address of the range's start.
    pub host: u64,
    /// What keeps `host` mapped, unless the pages are the process's own.
    pub backing: Option<Arc<Backing>>,
    pub is_vram: bool,
}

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
            let (host, backing) = match &mapping.pages {
                Pages::Owned(backing) => (backing.view() + mapping.skip, Some(backing.clone())),
                Pages::User(host) => (*host, None),
            };
            region = Region {
                range: start..mapping.end,
                host,
                backing,
                is_vram: mapping.flags.contains(AllocFlags::VRAM),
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
                backing: None,
                is_vram: false,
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
        if region.backing.is_none() {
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

    /// An address as the trace shows it: `0x7f00<GTT|WRITABLE>`.
    pub fn annotate(&self, device: &Device, address: u64) -> String {
        if address == 0 {
            "0".to_owned()
        } else {
            format!("{address:#x}<{}>", self.memory_kind(device, address))
        }
    }
}
