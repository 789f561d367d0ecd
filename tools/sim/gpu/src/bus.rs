//! Memory as the packet processors reach it: through one GPU's page tables.

use crate::{Fault, Memory, PAGE, Pages, Region, Trouble, hang_unless};
use kfdsim_wave::Access;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use zerocopy::{FromBytes, IntoBytes};

const CACHED_REGIONS: usize = 16;
/// Below this, writing zeros is cheaper than freeing their pages.
const SMALLEST_HOLE: u64 = 4 * PAGE;

pub struct Bus {
    memory: Arc<dyn Memory>,
    epoch: u64,
    regions: Vec<(Access, Region)>,
}

impl Bus {
    pub fn new(memory: Arc<dyn Memory>) -> Bus {
        Bus {
            memory,
            epoch: 0,
            regions: Vec::new(),
        }
    }

    /// Forgets translations if any mapping has been withdrawn.
    pub fn refresh(&mut self) {
        let epoch = self.memory.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.regions.clear();
        }
    }

    pub fn region(&mut self, address: u64, access: Access) -> Result<&Region, Fault> {
        self.refresh();
        let cached = self
            .regions
            .iter()
            .position(|entry| entry.0 == access && entry.1.range.contains(&address));
        if cached.is_none() {
            let region = self.memory.translate(address, access)?;
            self.regions.truncate(CACHED_REGIONS - 1);
            self.regions.insert(0, (access, region));
        }
        Ok(&self.regions[cached.unwrap_or(0)].1)
    }

    /// The host address of `address`, and how many of `length` bytes follow it there.
    /// It is valid until the next call.
    fn span(
        &mut self,
        address: u64,
        length: u64,
        access: Access,
    ) -> Result<(*mut u8, usize), Fault> {
        let region = self.region(address, access)?;
        Ok((
            (region.host + (address - region.range.start)) as *mut u8,
            length.min(region.range.end - address) as usize,
        ))
    }

    pub fn read_bytes(
        &mut self,
        mut address: u64,
        mut bytes: &mut [u8],
        access: Access,
    ) -> Result<(), Fault> {
        while !bytes.is_empty() {
            let (host, length) = self.span(address, bytes.len() as u64, access)?;
            // SAFETY: the span is readable, and `bytes` has room for it.
            unsafe { host.copy_to(bytes.as_mut_ptr(), length) };
            (address, bytes) = (address + length as u64, &mut bytes[length..]);
        }
        Ok(())
    }

    pub fn read<T: FromBytes + IntoBytes>(&mut self, address: u64) -> Result<T, Fault> {
        let mut value = T::new_zeroed();
        self.read_bytes(address, value.as_mut_bytes(), Access::Read)?;
        Ok(value)
    }

    pub fn write_bytes(&mut self, mut address: u64, mut bytes: &[u8]) -> Result<(), Fault> {
        while !bytes.is_empty() {
            let (host, length) = self.span(address, bytes.len() as u64, Access::Write)?;
            // SAFETY: the span is writable, and `bytes` has that much left.
            unsafe { host.copy_from(bytes.as_ptr(), length) };
            (address, bytes) = (address + length as u64, &bytes[length..]);
        }
        Ok(())
    }

    pub fn copy(&mut self, mut to: u64, mut from: u64, mut left: u64) -> Result<(), Fault> {
        while left != 0 {
            // The clone keeps the source mapped while the destination is looked up.
            let source = self.region(from, Access::Read)?.clone();
            let (host, length) = self.span(to, left.min(source.range.end - from), Access::Write)?;
            // SAFETY: both spans have `length` bytes.
            unsafe {
                host.copy_from(
                    (source.host + (from - source.range.start)) as *const u8,
                    length,
                )
            };
            (to, from, left) = (
                to + length as u64,
                from + length as u64,
                left - length as u64,
            );
        }
        Ok(())
    }

    /// Zeros take no room in VRAM's sparse file, so wiping untouched memory costs nothing.
    pub fn fill(&mut self, mut to: u64, pattern: u32, mut left: u64) -> Result<(), Fault> {
        while left != 0 {
            let region = self.region(to, Access::Write)?;
            let vram = region.pages.clone().filter(|_| region.is_vram);
            let (host, length) = self.span(to, left, Access::Write)?;
            let mut length = length as u64;
            let may_punch = vram.is_some() && pattern == 0 && length >= SMALLEST_HOLE;
            if may_punch {
                length = match to % PAGE {
                    0 => length - length % PAGE,
                    skip => PAGE - skip,
                };
            }
            let punch = |vram: Arc<dyn Pages>| vram.discard(host as u64, length);
            if !(may_punch && to.is_multiple_of(PAGE) && vram.is_some_and(punch)) {
                self.write_pattern(to, pattern, length)?;
            }
            (to, left) = (to + length, left - length);
        }
        Ok(())
    }

    fn write_pattern(&mut self, to: u64, pattern: u32, length: u64) -> Result<(), Fault> {
        let block = [pattern; 1024];
        let block = block.as_bytes();
        let mut offsets = (0..length).step_by(block.len());
        offsets.try_for_each(|offset| {
            self.write_bytes(
                to + offset,
                &block[..block.len().min((length - offset) as usize)],
            )
        })
    }

    fn aligned<T>(&mut self, address: u64, access: Access) -> Result<&T, Trouble> {
        let size = size_of::<T>() as u64;
        hang_unless(address.is_multiple_of(size), || {
            format!("the {size}-byte word at {address:#x} is misaligned")
        })?;
        // SAFETY: an aligned word lies within one page of the span, which the borrow of `self` keeps
        // mapped. `T` is an atomic integer.
        Ok(unsafe { &*self.span(address, size, access)?.0.cast() })
    }

    pub(crate) fn atomic32(&mut self, address: u64, access: Access) -> Result<&AtomicU32, Trouble> {
        self.aligned(address, access)
    }

    pub(crate) fn atomic64(&mut self, address: u64, access: Access) -> Result<&AtomicU64, Trouble> {
        self.aligned(address, access)
    }

    pub(crate) fn load32(&mut self, address: u64) -> Result<u32, Trouble> {
        Ok(self.atomic32(address, Access::Read)?.load(Acquire))
    }

    pub(crate) fn load64(&mut self, address: u64) -> Result<u64, Trouble> {
        Ok(self.atomic64(address, Access::Read)?.load(Acquire))
    }

    pub(crate) fn store32(&mut self, address: u64, value: u32) -> Result<(), Trouble> {
        self.atomic32(address, Access::Write)
            .map(|word| word.store(value, Release))
    }

    pub(crate) fn store64(&mut self, address: u64, value: u64) -> Result<(), Trouble> {
        self.atomic64(address, Access::Write)
            .map(|word| word.store(value, Release))
    }
}
