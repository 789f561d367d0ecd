//! Address spaces: the driver's page tables, behind a TLB that forgets only when it is told to.

use crate::Card;
use crate::physical::{Address, PAGE, Physical};
use kfdsim_gpu::{Access, CodeCache, Fault, FaultKind, Memory, Region, TrapHandler, bits};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex, OnceLock, Weak};

const VALID: u64 = 1;
const SYSTEM: u64 = 1 << 1;
const SNOOPED: u64 = 1 << 2;
const EXECUTABLE: u64 = 1 << 4;
const READABLE: u64 = 1 << 5;
const WRITABLE: u64 = 1 << 6;
/// With no permission, the driver's word that a fault cannot be mended.
const PARTIALLY_RESIDENT: u64 = 1 << 51;
/// A directory's entry is a page, not a table.
const HUGE: u64 = 1 << 54;
/// An entry of the last table is one more table, of small pages.
const TRANSLATE_FURTHER: u64 = 1 << 56;
const TABLE_ADDRESS: u64 = 0xffff_ffff_ffc0;
const PAGE_ADDRESS: u64 = 0xffff_ffff_f000;

const ADDRESS_BITS: u32 = 48;
const PAGE_BITS: u32 = 12;
const INDEX_BITS: u32 = 9;

/// A tree of page tables, as a context's registers give it.
#[derive(Clone, Copy)]
struct Tables {
    root: u64,
    /// The levels of directories.
    depth: u32,
    /// A last table covers 512 pages, doubled this many times.
    block_bits: u32,
}

/// An entry that maps `1 << bits` bytes.
struct Leaf {
    entry: u64,
    bits: u32,
}

fn target(entry: u64, mask: u64) -> Address {
    match entry & SYSTEM {
        0 => Address::Vram(entry & mask),
        _ => Address::Bus(entry & mask),
    }
}

impl Tables {
    fn walk(self, physical: &Physical, address: u64) -> Option<Leaf> {
        let descend = |parent: &Leaf, bits: u32| {
            let index = (address % (1 << parent.bits)).checked_shr(bits)?;
            let entry = physical.load64(target(parent.entry, TABLE_ADDRESS).plus(8 * index))?;
            (entry & VALID != 0 && bits <= parent.bits).then_some(Leaf { entry, bits })
        };
        let mut at = Leaf {
            entry: self.root,
            bits: ADDRESS_BITS,
        };
        for level in (1..=self.depth).rev() {
            at = descend(&at, PAGE_BITS + self.block_bits + level * INDEX_BITS)?;
            if at.entry & HUGE != 0 {
                return Some(at);
            }
        }
        // The last directory says how large the pages of its table are.
        at = descend(&at, PAGE_BITS + (at.entry >> 59) as u32)?;
        if at.entry & TRANSLATE_FURTHER != 0 {
            at = descend(&at, PAGE_BITS)?;
        }
        Some(at)
    }
}

#[derive(Clone)]
struct Translation {
    region: Region,
    entry: u64,
}

/// What the scheduler loads into a VMID.
#[derive(Clone, Copy, Default)]
pub struct Context {
    pub vmid: u32,
    pub root: u64,
    pub trap_handler: Option<TrapHandler>,
    pub xnack: bool,
}

/// The kernel's address space, whose PASID and VMID are 0, or a process's.
pub struct Space {
    pub card: &'static Card,
    pub pasid: u32,
    context: Mutex<Context>,
    /// By the start of each range.
    tlb: Mutex<BTreeMap<u64, Translation>>,
    epoch: AtomicU64,
    pub code: CodeCache,
}

impl Space {
    pub fn context(&self) -> Context {
        *self.context.lock().unwrap()
    }

    /// The VMID may have been another process's, so the caches start empty.
    pub fn load(&self, context: Context) {
        *self.context.lock().unwrap() = context;
        self.invalidate();
        self.code.invalidate();
    }

    /// Whether the driver may yet mend a fault at `address`. An entry that faults is not kept.
    pub fn may_mend(&self, address: u64) -> bool {
        if !self.context().xnack {
            return false;
        }
        let found = self.look_up(address);
        if let Some(found) = &found {
            let start = found.region.range.start % (1 << ADDRESS_BITS);
            self.tlb.lock().unwrap().remove(&start);
        }
        found.is_none_or(|found| found.entry & PARTIALLY_RESIDENT == 0)
    }

    pub fn invalidate(&self) {
        self.tlb.lock().unwrap().clear();
        self.epoch.fetch_add(1, Release);
    }

    /// The windows through which the kernel reaches VRAM and the bus without page tables.
    fn aperture(&self, page: u64) -> Option<Translation> {
        let register = |number| u64::from(self.card.registers.get(number)) << 24;
        let window = |[first, last]: [u32; 2]| register(first)..register(last) + (1 << 24);
        let hub = self.card.product.layout.hub;
        let windows = [
            (window(hub.vram_window()), Address::Vram(0), 0),
            (
                window(hub.bus_window()),
                Address::Bus(register(hub.bus_window_target())),
                SYSTEM,
            ),
        ];
        let (range, start, flags) = windows.into_iter().find(|it| it.0.contains(&page))?;
        let target = start.plus(page - range.start);
        Some(Translation {
            region: self.card.physical.region(range, page, target)?,
            entry: flags | READABLE | WRITABLE | EXECUTABLE,
        })
    }

    fn walk(&self, page: u64) -> Option<Translation> {
        let Card {
            registers,
            physical,
            ..
        } = self.card;
        let hub = self.card.product.layout.hub;
        let Context { vmid, mut root, .. } = self.context();
        if vmid == 0 {
            root = registers.get64(hub.kernel_root());
            if let Some(direct) = self.aperture(page) {
                return Some(direct);
            }
        }
        let control = registers.get(hub.context_control(vmid));
        let [first, last] = hub.page_range(vmid).map(|low| registers.get64(low));
        if control & 1 == 0 || !(first..=last).contains(&(page / PAGE)) {
            return None;
        }
        let tables = Tables {
            root,
            depth: bits(control, 1, 2),
            block_bits: bits(control, 3, 4),
        };
        let Leaf { entry, bits } = tables.walk(physical, page - first * PAGE)?;
        // A fragment is the driver's promise that an aligned run of entries is contiguous and alike.
        let size = 1u64 << bits.max(PAGE_BITS + (entry >> 7 & 31) as u32);
        let start = page & !(size - 1);
        let target = target(entry, PAGE_ADDRESS).plus(page % (1 << bits));
        let region = physical.region(start..start + size, page, target)?;
        Some(Translation { region, entry })
    }

    fn look_up(&self, address: u64) -> Option<Translation> {
        // The upper half of the address space is sign-extended.
        let low = address % (1 << ADDRESS_BITS);
        let extension = address - low;
        if extension != 0 && address as i64 >> (ADDRESS_BITS - 1) != -1 {
            return None;
        }
        // Holding the lock through a walk keeps an invalidation from passing it.
        let mut tlb = self.tlb.lock().unwrap();
        let cached = tlb.range(..=low).next_back().map(|entry| entry.1);
        let mut found = match cached.filter(|it| it.region.range.contains(&low)) {
            Some(cached) => cached.clone(),
            None => {
                let found = self.walk(low & !(PAGE - 1))?;
                tlb.insert(found.region.range.start, found.clone());
                found
            }
        };
        let Range { start, end } = found.region.range;
        found.region.range = start + extension..end.checked_add(extension)?;
        Some(found)
    }
}

// SAFETY: every region lies within a window, and holds it.
unsafe impl Memory for Space {
    fn translate(&self, address: u64, access: Access) -> Result<Region, Fault> {
        let (needed, refusal) = match access {
            Access::Read => (READABLE, FaultKind::NotPresent),
            Access::Write => (WRITABLE, FaultKind::ReadOnly),
            Access::Execute => (EXECUTABLE, FaultKind::NoExecute),
        };
        let kind = match self.look_up(address) {
            Some(found) if found.entry & needed != 0 => return Ok(found.region),
            Some(_) => refusal,
            None => FaultKind::NotPresent,
        };
        Err(Fault {
            address,
            access,
            kind,
        })
    }

    fn epoch(&self) -> u64 {
        self.epoch.load(Acquire)
    }

    /// This walks afresh, so that tracing leaves the TLB as it was.
    fn kind(&self, address: u64) -> String {
        let page = (address % (1 << ADDRESS_BITS)) & !(PAGE - 1);
        let Some(Translation { entry, .. }) = self.walk(page) else {
            return "unmapped".to_owned();
        };
        let place = if entry & SYSTEM == 0 {
            "VRAM"
        } else {
            "SYSTEM"
        };
        let caching = if self.card.product.layout.is_rdna() {
            ["NC", "WC", "CC", "UC"][(entry >> 48 & 3) as usize]
        } else {
            ["NC", "RW", "CC", "UC"][(entry >> 57 & 3) as usize]
        };
        let flags = [
            (SNOOPED, "|SNOOPED"),
            (WRITABLE, "|WRITABLE"),
            (EXECUTABLE, "|EXECUTABLE"),
        ];
        let flags = flags.iter().filter(|flag| entry & flag.0 != 0);
        format!(
            "{place}|{caching}{}",
            flags.map(|flag| flag.1).collect::<String>()
        )
    }
}

#[derive(Default)]
pub struct Spaces {
    kernel: OnceLock<Arc<Space>>,
    /// A process's space lasts as long as its queues.
    by_pasid: Mutex<BTreeMap<u32, Weak<Space>>>,
}

impl Card {
    pub fn kernel_space(&'static self) -> Arc<Space> {
        self.spaces.kernel.get_or_init(|| self.space(0)).clone()
    }

    pub fn space(&'static self, pasid: u32) -> Arc<Space> {
        let mut spaces = self.spaces.by_pasid.lock().unwrap();
        spaces
            .get(&pasid)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let space = Arc::new(Space {
                    card: self,
                    pasid,
                    context: Mutex::default(),
                    tlb: Mutex::default(),
                    epoch: AtomicU64::new(0),
                    code: CodeCache::default(),
                });
                spaces.retain(|_, space| space.strong_count() != 0);
                spaces.insert(pasid, Arc::downgrade(&space));
                space
            })
    }

    pub fn invalidate_vmids(&self, mask: u32) {
        self.invalidate_tlbs(|space| mask >> space.context().vmid & 1 != 0);
    }

    pub fn invalidate_tlbs(&self, chosen: impl Fn(&Space) -> bool) {
        let spaces = self.spaces.by_pasid.lock().unwrap().clone();
        for space in spaces.values().filter_map(Weak::upgrade) {
            match (chosen(&space), space.context().xnack) {
                (false, _) => {}
                (true, false) => space.invalidate(),
                // The driver moves pages under running queues, trusting that nothing still uses them.
                (true, true) => self.while_paused(space.pasid, || space.invalidate()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOT: u64 = 0x1000;
    const ADDRESS: u64 = 3 << 39 | 4 << 30 | 5 << 21 | 6 << 12;

    /// Walks gfx9's tables, given the entries on the way to `ADDRESS`, each in a page of its own.
    fn walk(entries: &[u64]) -> Option<(u64, u32)> {
        let physical = Physical::new(1 << 20).unwrap();
        for (level, entry) in (0..).zip(entries) {
            let place = ROOT + level * PAGE + 8 * (3 + level);
            physical.vram.word64(place).unwrap().store(*entry, Release);
        }
        let tables = Tables {
            root: ROOT,
            depth: 2,
            block_bits: 9,
        };
        let leaf = tables.walk(&physical, ADDRESS)?;
        Some((leaf.entry & PAGE_ADDRESS, leaf.bits))
    }

    #[test]
    fn a_walk_ends_at_a_page_of_any_size() {
        let (top, middle, last) = (
            0x2000 | VALID,
            0x3000 | VALID | 9 << 59,
            0x4000 | VALID | TRANSLATE_FURTHER,
        );
        let page = 1 << 40;
        assert_eq!(walk(&[top, page | VALID | HUGE]), Some((page, 30)));
        assert_eq!(walk(&[top, middle, page | VALID]), Some((page, 21)));
        assert_eq!(walk(&[top, middle, last, page | VALID]), Some((page, 12)));
        assert_eq!(walk(&[top, middle, last, page]), None);
        assert_eq!(walk(&[top, middle & !VALID, last, page | VALID]), None);
        // A table on the bus, where the guest has no memory.
        assert_eq!(walk(&[top | SYSTEM, page | VALID | HUGE]), None);
    }
}
