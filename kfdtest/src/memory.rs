//! Allocations, and the process's own pages.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::*;

/// Paged, fine-grained host memory.
pub const HOST: u32 = HsaMemFlags::HostAccess;
/// Host memory that firmware can use: pinned, uncached and executable.
pub const PINNED: u32 = HOST
    | HsaMemFlags::NonPaged
    | HsaMemFlags::GTTAccess
    | HsaMemFlags::Uncached
    | HsaMemFlags::ExecuteAccess;
pub const VRAM: u32 = HsaMemFlags::NonPaged | HsaMemFlags::CoarseGrain;

/// Bytes that someone else keeps allocated. Only those of the host can be read and written here.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u64,
    pub size: usize,
}

impl Span {
    pub fn pointer(&self) -> *mut c_void {
        self.address as *mut c_void
    }

    pub fn part(&self, offset: usize, size: usize) -> Span {
        assert!(offset + size <= self.size);
        Span {
            address: self.address + offset as u64,
            size,
        }
    }

    pub fn word(&self, index: usize) -> &AtomicU32 {
        // SAFETY: `part` checks the bounds.
        unsafe { AtomicU32::from_ptr(self.part(4 * index, 4).pointer().cast()) }
    }

    pub fn load(&self, index: usize) -> u32 {
        self.word(index).load(SeqCst)
    }

    pub fn store(&self, index: usize, value: u32) {
        self.word(index).store(value, SeqCst);
    }

    pub fn read(&self) -> Vec<u8> {
        // SAFETY: the bytes are allocated, and no GPU is writing them.
        unsafe { std::slice::from_raw_parts(self.pointer().cast(), self.size) }.to_vec()
    }

    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: `part` checks the bounds.
        unsafe {
            self.part(0, bytes.len())
                .pointer()
                .cast::<u8>()
                .copy_from(bytes.as_ptr(), bytes.len())
        }
    }

    /// Maps to every GPU that can reach it, and returns the span as they see it.
    #[track_caller]
    pub fn map(&self) -> Span {
        // SAFETY: `get` passes a valid pointer.
        let other: u64 =
            get(|it| unsafe { hsaKmtMapMemoryToGPU(self.pointer(), self.size as u64, it) });
        Span {
            address: if other == 0 { self.address } else { other },
            ..*self
        }
    }

    pub fn map_to(&self, nodes: &[u32]) -> HSAKMT_STATUS {
        let (size, count, nodes) = (
            self.size as u64,
            nodes.len() as u64,
            rocr_client::array(nodes),
        );
        // SAFETY: the count is the array's.
        unsafe {
            hsaKmtMapMemoryToGPUNodes(
                self.pointer(),
                size,
                null_mut(),
                Default::default(),
                count,
                nodes,
            )
        }
    }

    pub fn info(&self) -> Result<HsaPointerInfo, HSAKMT_STATUS> {
        // SAFETY: `try_get` passes a valid pointer.
        try_get(|it| unsafe { hsaKmtQueryPointerInfo(self.pointer(), it) })
    }

    pub fn mapped_nodes(&self) -> Vec<u32> {
        let info = self.info().unwrap();
        // SAFETY: the list has this length, and nothing has changed it since the query.
        let mut nodes: Vec<_> = (0..info.NMappedNodes)
            .map(|at| unsafe { *info.MappedNodes.add(at as usize) })
            .collect();
        nodes.sort();
        nodes
    }
}

pub struct Memory(Span);

impl Node {
    pub fn try_allocate(&self, size: usize, flags: u32) -> Result<Memory, HSAKMT_STATUS> {
        // SAFETY: `try_get` passes a valid pointer.
        let address = try_get(|it| unsafe {
            hsaKmtAllocMemory(self.id, size as u64, HsaMemFlags::of(flags), it)
        })?;
        Ok(Memory::adopt(address, size))
    }

    /// Whole pages, mapped to every GPU that can reach them.
    #[track_caller]
    pub fn allocate(&self, size: usize, flags: u32) -> Memory {
        let memory = self
            .try_allocate(size.next_multiple_of(PAGE), flags)
            .unwrap();
        memory.map();
        memory
    }

    pub fn host_with(&self, bytes: &[u8]) -> Memory {
        let memory = self.allocate(bytes.len(), HOST);
        memory.write(bytes);
        memory
    }
}

impl Memory {
    pub fn adopt(address: *mut c_void, size: usize) -> Self {
        Self(Span {
            address: address as u64,
            size,
        })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: this value owns the allocation.
        unsafe {
            hsaKmtUnmapMemoryToGPU(self.pointer()).check();
            hsaKmtFreeMemory(self.pointer(), self.size as u64).check();
        }
    }
}

/// Anonymous pages that the driver has not been told of.
pub struct Pages(Span);

impl Pages {
    pub fn new(size: usize) -> Self {
        let (protection, flags) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
        );
        // SAFETY: a mapping at an address of the kernel's choice replaces nothing.
        let address = unsafe { libc::mmap(null_mut(), size, protection, flags, -1, 0) };
        assert_ne!(address, libc::MAP_FAILED);
        Self(Span {
            address: address as u64,
            size,
        })
    }

    pub fn with(bytes: &[u8]) -> Self {
        let pages = Self::new(bytes.len());
        pages.write(bytes);
        pages
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this value owns the mapping.
        unsafe { libc::munmap(self.pointer(), self.size) };
    }
}

/// The process's own pages, registered and mapped. It is the span that GPUs see.
pub struct Registered(Span, pub Span);

impl Registered {
    #[track_caller]
    pub fn new(host: Span) -> Self {
        // SAFETY: the span is allocated.
        unsafe { hsaKmtRegisterMemory(host.pointer(), host.size as u64) }.check();
        Self(host.map(), host)
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: this undoes `new`.
        unsafe {
            hsaKmtUnmapMemoryToGPU(self.1.pointer()).check();
            hsaKmtDeregisterMemory(self.1.pointer()).check();
        }
    }
}

macro_rules! are_spans {
    ($($owner:ty),*) => {$(
        impl std::ops::Deref for $owner {
            type Target = Span;

            fn deref(&self) -> &Span {
                &self.0
            }
        }
    )*};
}

are_spans!(Memory, Pages, Registered);
