//! Cached translations of global addresses.

use crate::{Access, Cause, Machine, Mapping};

const ENTRIES: usize = 32;
const EMPTY: Mapping = Mapping {
    start: 0,
    len: 0,
    host: std::ptr::null_mut(),
};

pub struct Tlb<'a> {
    machine: &'a dyn Machine,
    epoch: u64,
    /// For reads and for writes, the most recently used first.
    entries: [[Mapping; ENTRIES]; 2],
}

impl<'a> Tlb<'a> {
    pub fn new(machine: &'a dyn Machine) -> Self {
        Self {
            machine,
            epoch: machine.mapping_epoch(),
            entries: [[EMPTY; _]; _],
        }
    }

    pub fn revalidate(&mut self) {
        if self.machine.mapping_epoch() != self.epoch {
            *self = Self::new(self.machine);
        }
    }

    /// The host address of `bytes` bytes, or `None` if they straddle the end of a mapping.
    #[inline(always)]
    pub fn host(
        &mut self,
        address: u64,
        bytes: usize,
        access: Access,
    ) -> Result<Option<*mut u8>, Cause> {
        let mapping = self.mapping(address, access)?;
        let offset = address - mapping.start;
        Ok((bytes as u64 <= mapping.len - offset)
            .then(|| mapping.host.wrapping_add(offset as usize)))
    }

    #[inline(always)]
    fn mapping(&mut self, address: u64, access: Access) -> Result<Mapping, Cause> {
        let recent = self.entries[usize::from(access == Access::Write)][0];
        if holds(&recent, address) {
            Ok(recent)
        } else {
            self.search(address, access)
        }
    }

    #[inline(always)]
    pub fn cached(&self, address: u64, access: Access) -> Option<Mapping> {
        self.entries[usize::from(access == Access::Write)]
            .iter()
            .copied()
            .find(|mapping| holds(mapping, address))
    }

    fn search(&mut self, address: u64, access: Access) -> Result<Mapping, Cause> {
        let entries = &self.entries[usize::from(access == Access::Write)];
        let found = entries.iter().position(|mapping| holds(mapping, address));
        let mapping = match found {
            Some(index) => entries[index],
            // The hole between the two canonical halves of a 48-bit address space.
            None if (address as i64) << 16 >> 16 != address as i64 => {
                return Err(Cause::MemoryViolation { address });
            }
            None => {
                let mapping = self
                    .machine
                    .translate(address, access)
                    .filter(|mapping| holds(mapping, address));
                let mapping = mapping.ok_or(Cause::MemoryFault { address, access })?;
                // The machine may have paused this thread, and withdrawn mappings meanwhile. The
                // epoch stays, so that the next poll drops this mapping too.
                if self.machine.mapping_epoch() != self.epoch {
                    self.entries = [[EMPTY; _]; _];
                }
                mapping
            }
        };
        let entries = &mut self.entries[usize::from(access == Access::Write)];
        entries.copy_within(..found.unwrap_or(ENTRIES - 1), 1);
        entries[0] = mapping;
        Ok(mapping)
    }

    /// As [`Self::host`], for an aligned access of a power of two that cannot be made in pieces.
    pub fn whole(&mut self, address: u64, bytes: usize, access: Access) -> Result<*mut u8, Cause> {
        if address & (bytes as u64 - 1) != 0 {
            return Err(Cause::MemoryViolation { address });
        }
        self.host(address, bytes, access)?
            .ok_or(Cause::MemoryFault { address, access })
    }

    pub fn read_dword(&mut self, address: u64) -> Result<u32, Cause> {
        let host = self.whole(address, 4, Access::Read)?;
        // SAFETY: the machine vouches for the mapping, which holds all four bytes.
        Ok(unsafe { super::host::load(host, 4) } as u32)
    }
}

#[inline(always)]
fn holds(mapping: &Mapping, address: u64) -> bool {
    address.wrapping_sub(mapping.start) < mapping.len
}
