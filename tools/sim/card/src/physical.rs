//! What lies behind the page tables: VRAM, the doorbells, and the guest's memory on the bus.

use kfdsim_gpu::{Pages, Region};
use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, RwLock};

pub const PAGE: u64 = 4096;
pub const DOORBELL_BYTES: u64 = 2 << 20;

/// Shared memory, which others may change at any time.
pub struct Window(MmapRaw);

impl Pages for Window {
    fn discard(&self, host: u64, length: u64) -> bool {
        let offset = host as usize - self.0.as_ptr().addr();
        // SAFETY: the memory is reached only through raw pointers and atomics.
        unsafe {
            self.0
                .unchecked_advise_range(UncheckedAdvice::Remove, offset, length as usize)
        }
        .is_ok()
    }
}

impl Window {
    fn of(file: &File, offset: u64, length: u64) -> io::Result<Arc<Window>> {
        let map = MmapOptions::new()
            .offset(offset)
            .len(length as usize)
            .map_raw(file)?;
        Ok(Arc::new(Window(map)))
    }

    fn anonymous(length: u64) -> io::Result<Arc<Window>> {
        Ok(Arc::new(Window(
            MmapOptions::new().len(length as usize).map_anon()?.into(),
        )))
    }

    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn word<T>(&self, offset: u64) -> Option<*mut T> {
        let fits = offset < self.len() && offset.is_multiple_of(size_of::<T>() as u64);
        fits.then(|| self.0.as_mut_ptr().wrapping_add(offset as usize).cast())
    }

    pub fn word32(&self, offset: u64) -> Option<&AtomicU32> {
        // SAFETY: an aligned word that starts in the window, which is whole pages, ends in it.
        Some(unsafe { AtomicU32::from_ptr(self.word(offset)?) })
    }

    pub fn word64(&self, offset: u64) -> Option<&AtomicU64> {
        // SAFETY: as above.
        Some(unsafe { AtomicU64::from_ptr(self.word(offset)?) })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Vram(u64),
    Bus(u64),
}

impl Address {
    pub fn plus(self, offset: u64) -> Address {
        match self {
            Address::Vram(address) => Address::Vram(address.wrapping_add(offset)),
            Address::Bus(address) => Address::Bus(address.wrapping_add(offset)),
        }
    }
}

pub struct Physical {
    pub vram_file: File,
    pub vram: Arc<Window>,
    pub doorbells: Arc<Window>,
    /// Stands for the page of registers that a process may map to its GPU. Writing there flushes
    /// the host data path, which is coherent here.
    flush_page: Arc<Window>,
    /// The bus addresses of the last two.
    pub doorbells_at: AtomicU64,
    pub flush_page_at: AtomicU64,
    guest: RwLock<BTreeMap<u64, Arc<Window>>>,
}

impl Physical {
    pub fn new(vram_bytes: u64) -> io::Result<Physical> {
        let vram_file = File::from(memfd_create(c"kfdsim-vram", MFdFlags::MFD_CLOEXEC)?);
        // The file is the whole BAR.
        vram_file.set_len(vram_bytes.next_power_of_two())?;
        Ok(Physical {
            vram: Window::of(&vram_file, 0, vram_bytes)?,
            vram_file,
            doorbells: Window::anonymous(DOORBELL_BYTES)?,
            flush_page: Window::anonymous(PAGE)?,
            doorbells_at: AtomicU64::new(u64::MAX),
            flush_page_at: AtomicU64::new(u64::MAX),
            guest: RwLock::default(),
        })
    }

    pub fn attach(&self, address: u64, file: &File, offset: u64, length: u64) -> io::Result<()> {
        if !(address | offset | length).is_multiple_of(PAGE) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let window = Window::of(file, offset, length)?;
        self.guest.write().unwrap().insert(address, window);
        Ok(())
    }

    pub fn detach(&self, range: Range<u64>) {
        let mut guest = self.guest.write().unwrap();
        guest.retain(|start, _| !range.contains(start));
    }

    /// The window that holds `address`, and the offset in it.
    fn find(&self, address: Address) -> Option<(Arc<Window>, u64)> {
        let within = |(start, window): (u64, &Arc<Window>), address: u64| {
            let offset = address.checked_sub(start)?;
            (offset < window.len()).then(|| (window.clone(), offset))
        };
        match address {
            Address::Vram(offset) => within((0, &self.vram), offset),
            Address::Bus(address) => {
                let guest = self.guest.read().unwrap();
                let memory = guest.range(..=address).next_back();
                let own = [
                    (self.doorbells_at.load(Relaxed), &self.doorbells),
                    (self.flush_page_at.load(Relaxed), &self.flush_page),
                ];
                let mut windows = memory.map(|it| (*it.0, it.1)).into_iter().chain(own);
                windows.find_map(|window| within(window, address))
            }
        }
    }

    /// As much of the GPU addresses in `range` as is contiguous with `page`, which lies at `target`.
    pub fn region(&self, range: Range<u64>, page: u64, target: Address) -> Option<Region> {
        let (window, offset) = self.find(target)?;
        let before = offset.min(page - range.start);
        let after = (window.len() - offset).min(range.end - page);
        Some(Region {
            range: page - before..page + after,
            host: window.0.as_ptr() as u64 + offset - before,
            pages: Some(window),
            is_vram: matches!(target, Address::Vram(_)),
            traits: Default::default(),
        })
    }

    pub fn load64(&self, address: Address) -> Option<u64> {
        let (window, offset) = self.find(address)?;
        Some(window.word64(offset)?.load(Acquire))
    }

    pub fn store32(&self, address: Address, value: u32) -> Option<()> {
        let (window, offset) = self.find(address)?;
        window.word32(offset)?.store(value, Release);
        Some(())
    }
}
