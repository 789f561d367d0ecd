//! GEM handles: buffers imported into a render node, and mapped through it.

use super::ids::Ids;
use super::memory::{Holder, Mapping, Memory, Pages, Space};
use super::settings::GPUVM;
use super::sharing::{self, Label};
use super::{Backing, Device, Outcome, Process, refuse, require, user_array};
use kfdsim_machine::PAGE;
use libc::{EINVAL, ENOENT};
use rocr_uapi::drm::*;
use rocr_uapi::kfd::AllocFlags;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use zerocopy::IntoBytes;

/// KFD's flags, and the render node's for the same things.
const EQUIVALENTS: [(AllocFlags, u64); 3] = [
    (AllocFlags::COHERENT, gem::COHERENT),
    (AllocFlags::UNCACHED, gem::UNCACHED),
    (AllocFlags::EXT_COHERENT, gem::EXT_COHERENT),
];

/// The handles of one open of a render node.
#[derive(Default)]
pub struct Handles {
    /// These are one less than the handle.
    ids: Ids,
    pub buffers: HashMap<u32, Arc<Backing>>,
    by_offset: HashMap<u64, u32>,
}

/// One open of a render node, during one ioctl.
pub struct Client<'a> {
    pub process: &'static Process,
    pub device: &'a Device,
    pub identity: u64,
}

impl Space {
    /// Removes `range` from the mappings that overlap it, and keeps their other parts.
    fn clear(&mut self, range: Range<u64>) -> Outcome {
        while let Some((start, mapping)) = self.find(range.clone()) {
            require(
                matches!(mapping.holder, Holder::Gem(_)),
                EINVAL,
                "the range overlaps a mapping of KFD's",
            )?;
            let mapping = self
                .mappings
                .remove(&start)
                .expect("the mapping was just found");
            if mapping.end > range.end {
                self.mappings.insert(
                    range.end,
                    Mapping {
                        skip: mapping.skip + (range.end - start),
                        ..mapping.clone()
                    },
                );
            }
            if start < range.start {
                self.mappings.insert(
                    start,
                    Mapping {
                        end: range.start,
                        ..mapping
                    },
                );
            }
        }
        Ok(())
    }
}

impl Client<'_> {
    fn buffer(&self, handle: u32) -> Outcome<Arc<Backing>> {
        let memory = self.process.memory.read().unwrap();
        let found = memory
            .gem
            .get(&self.identity)
            .and_then(|handles| handles.buffers.get(&handle));
        found
            .cloned()
            .ok_or(refuse(ENOENT, "no buffer has this handle"))
    }

    /// Each open has an address space of its own, and queues run only in the one that KFD acquired.
    fn space<'a>(&self, memory: &'a mut Memory) -> Option<&'a mut Space> {
        (self.device.vm.get() == Some(&self.identity))
            .then(|| &mut memory.spaces[self.device.index])
    }

    pub fn import(&self, arguments: &mut PrimeFdToHandle) -> Outcome {
        let memory = &mut *self.process.memory.write().unwrap();
        let backing = self.process.import(memory, arguments.fd)?;
        self.process.keep_charge(memory, &backing);
        arguments.handle = self.handle_for(memory, backing);
        Ok(())
    }

    /// The driver evicts to make room for these, so they count against no limit but the GPU's size.
    pub fn create(&self, arguments: &mut GemCreate) -> Outcome {
        let mut flags = match arguments.domains {
            gem::DOMAIN_VRAM => AllocFlags::VRAM,
            gem::DOMAIN_GTT => AllocFlags::GTT,
            other => {
                return self
                    .process
                    .unsimulated(&format!("AMDGPU_GEM_CREATE in domains {other:#x}"), EINVAL);
            }
        };
        flags.extend(
            EQUIVALENTS
                .iter()
                .filter(|pair| arguments.domain_flags & pair.1 != 0)
                .map(|pair| pair.0),
        );
        let room = match arguments.domains {
            gem::DOMAIN_VRAM => self.device.gpu.vram,
            _ => self.process.settings.system_memory / 2,
        };
        require(arguments.value != 0, EINVAL, "the size is zero")?;
        require(
            arguments.value < room,
            libc::ENOMEM,
            "the size exceeds the domain",
        )?;
        let memory = &mut *self.process.memory.write().unwrap();
        let backing = self
            .process
            .new_pages(arguments.value.next_multiple_of(PAGE));
        memory.publish(&backing, self.device.index, flags);
        *arguments = GemCreate {
            value: self.handle_for(memory, backing).into(),
            ..GemCreate::default()
        };
        Ok(())
    }

    fn handle_for(&self, memory: &mut Memory, backing: Arc<Backing>) -> u32 {
        let Handles {
            ids,
            buffers,
            by_offset,
        } = memory.gem.entry(self.identity).or_default();
        let handle = *by_offset
            .entry(backing.offset)
            .or_insert_with(|| ids.take(u32::MAX).unwrap_or_default() + 1);
        buffers.insert(handle, backing.clone());
        let label: Label = backing.label();
        memory.grants.allow(
            self.identity,
            Holder::Gem(handle),
            backing,
            label.flags(),
            label.owner(),
        );
        handle
    }

    pub fn export(&self, arguments: &mut PrimeHandleToFd) -> Outcome {
        arguments.fd = sharing::export(&*self.buffer(arguments.handle)?, arguments.flags)?;
        Ok(())
    }

    pub fn close(&self, arguments: &mut GemClose) -> Outcome {
        let (memory, holder) = (
            &mut *self.process.memory.write().unwrap(),
            Holder::Gem(arguments.handle),
        );
        let handles = memory.gem.entry(self.identity).or_default();
        let backing = handles
            .buffers
            .remove(&arguments.handle)
            .ok_or(refuse(EINVAL, "no buffer has this handle"))?;
        handles.by_offset.remove(&backing.offset);
        handles.ids.give_back(arguments.handle - 1);
        memory.release(self.identity, holder, &backing);
        if let Some(space) = self.space(memory) {
            space.mappings.retain(|_, mapping| mapping.holder != holder);
            self.process.mapping_epoch.fetch_add(1, Release);
        }
        Ok(())
    }

    pub fn mmap_offset(&self, arguments: &mut GemMmap) -> Outcome {
        arguments.value = self.buffer(arguments.value as u32)?.offset;
        Ok(())
    }

    pub fn metadata(&self, arguments: &mut GemMetadata) -> Outcome {
        let backing = self.buffer(arguments.handle)?;
        let mut label: Label = backing.label();
        if arguments.op == gem::GET_METADATA {
            *arguments = GemMetadata {
                handle: arguments.handle,
                op: arguments.op,
                ..label.metadata
            };
            return Ok(());
        }
        require(
            arguments.op == gem::SET_METADATA,
            libc::EPERM,
            "the operation is unknown",
        )?;
        let fits = arguments.data_size_bytes as usize <= arguments.data.as_bytes().len();
        require(fits, EINVAL, "the metadata is too long")?;
        label.metadata = *arguments;
        label.metadata.data.as_mut_bytes()[arguments.data_size_bytes as usize..].fill(0);
        backing.set_label(&label);
        Ok(())
    }

    pub fn operate(&self, arguments: &mut GemOp) -> Outcome {
        let backing = self.buffer(arguments.handle)?;
        if arguments.op != gem::GET_CREATE_INFO {
            return self
                .process
                .unsimulated(&format!("AMDGPU_GEM_OP {}", arguments.op), EINVAL);
        }
        let flags = backing.label::<Label>().flags();
        // SAFETY: the caller of the ioctl gave room for the answer.
        let answer = unsafe { user_array(arguments.value, 1) }?;
        answer[0] = GemCreateInfo {
            size: backing.size,
            alignment: PAGE,
            domains: if flags.contains(AllocFlags::VRAM) {
                gem::DOMAIN_VRAM
            } else {
                gem::DOMAIN_GTT
            },
            domain_flags: EQUIVALENTS
                .iter()
                .filter(|pair| flags.contains(pair.0))
                .map(|pair| pair.1)
                .sum(),
        };
        Ok(())
    }

    pub fn change_mapping(&self, arguments: &mut GemVa) -> Outcome {
        let GemVa {
            operation,
            va_address: start,
            offset_in_bo: skip,
            map_size: size,
            ..
        } = *arguments;
        let end = start.saturating_add(size);
        require(
            start >= GPUVM.start && end <= GPUVM.end,
            EINVAL,
            "the range is outside the address space",
        )?;
        require(
            (va::OP_MAP..=va::OP_REPLACE).contains(&operation),
            EINVAL,
            "the operation is unknown",
        )?;
        if arguments.flags
            & !(va::READABLE | va::WRITABLE | va::EXECUTABLE | va::MTYPE_MASK | va::NOALLOC)
            != 0
        {
            return self.process.unsimulated(
                &format!("AMDGPU_GEM_VA with flags {:#x}", arguments.flags),
                EINVAL,
            );
        }
        let whole_pages = size != 0 && (start | size | skip).is_multiple_of(PAGE);
        require(
            whole_pages || operation == va::OP_UNMAP,
            EINVAL,
            "the range is empty or not whole pages",
        )?;
        let mapping = match operation {
            va::OP_MAP | va::OP_REPLACE => Some(self.mapping(arguments)?),
            _ => None,
        };
        self.process
            .checker
            .iter()
            .for_each(|it| it.mapped(start..end));
        let memory = &mut *self.process.memory.write().unwrap();
        let Some(space) = self.space(memory) else {
            return Ok(());
        };
        match operation {
            va::OP_MAP => require(
                space.find(start..end).is_none(),
                EINVAL,
                "the address range is already mapped",
            )?,
            va::OP_UNMAP => {
                let is_own = space
                    .mappings
                    .get(&start)
                    .is_some_and(|found| found.holder == Holder::Gem(arguments.handle));
                require(
                    is_own,
                    ENOENT,
                    "the buffer has no mapping that starts there",
                )?;
                space.mappings.remove(&start);
            }
            _ => space.clear(start..end)?,
        }
        space
            .mappings
            .extend(mapping.map(|mapping| (start, mapping)));
        self.process.mapping_epoch.fetch_add(1, Release);
        Ok(())
    }

    fn mapping(&self, arguments: &GemVa) -> Outcome<Mapping> {
        let backing = self.buffer(arguments.handle)?;
        let inside = arguments.map_size <= backing.size.saturating_sub(arguments.offset_in_bo);
        require(inside, EINVAL, "the range is not inside the buffer")?;
        let label: Label = backing.label();
        let mut flags = label.flags();
        flags.set(AllocFlags::WRITABLE, arguments.flags & va::WRITABLE != 0);
        flags.set(
            AllocFlags::EXECUTABLE,
            arguments.flags & va::EXECUTABLE != 0,
        );
        Ok(Mapping {
            end: arguments.va_address + arguments.map_size,
            holder: Holder::Gem(arguments.handle),
            pages: Pages::Owned(backing),
            skip: arguments.offset_in_bo,
            owner: label.owner(),
            flags,
            readable: arguments.flags & va::READABLE != 0,
            // The kernel moves VRAM to the host for a GPU that cannot reach it, and KFD moves it back.
            settled: !flags.contains(AllocFlags::VRAM)
                || self.process.reaches_vram(self.device, label.owner()),
            queues: 0,
        })
    }
}
