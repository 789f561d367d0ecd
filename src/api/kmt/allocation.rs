//! Allocating and freeing memory.

use super::prelude::*;
use crate::lifecycle;
use crate::memory::{Backing, Entries, Entry, Scratch};
use crate::thunk::{self, Buffer, Physical, Region, Reservation};

/// The kernel is told the base of scratch in these units.
const SCRATCH_ALIGNMENT: usize = 64 << 10;
const CONTIGUOUS_SINCE: u32 = 16;

/// The flags that mean the same to the client and to the kernel.
const ALIKE: [(u32, AllocFlags); 4] = [
    (HsaMemFlags::ExecuteAccess, AllocFlags::EXECUTABLE),
    (HsaMemFlags::Uncached, AllocFlags::UNCACHED),
    (HsaMemFlags::ExtendedCoherent, AllocFlags::EXT_COHERENT),
    (HsaMemFlags::Contiguous, AllocFlags::CONTIGUOUS),
];

/// How GPUs may use and cache the memory.
pub fn kernel_flags(flags: HsaMemFlags) -> Result<AllocFlags> {
    let weaker = flags.has(HsaMemFlags::CoarseGrain | HsaMemFlags::Uncached);
    ensure!(
        !(weaker && flags.has(HsaMemFlags::ExtendedCoherent)),
        INVALID
    );
    let mut kernel: AllocFlags = ALIKE
        .iter()
        .filter(|it| flags.has(it.0))
        .map(|it| it.1)
        .collect();
    kernel.set(AllocFlags::WRITABLE, !flags.has(HsaMemFlags::ReadOnly));
    kernel.set(AllocFlags::COHERENT, !flags.has(HsaMemFlags::CoarseGrain));
    // No GPU since gfx8 needs an AQL ring mapped twice.
    if flags.has(HsaMemFlags::AQLQueueMemory) {
        kernel |= AllocFlags::UNCACHED;
    }
    Ok(kernel)
}

/// The flags to report for memory that the client did not allocate through this interface.
pub fn client_flags(kernel: AllocFlags) -> HsaMemFlags {
    let alike = ALIKE
        .iter()
        .filter(|it| kernel.contains(it.1))
        .map(|it| it.0);
    let hidden = kernel.contains(AllocFlags::VRAM) && !kernel.contains(AllocFlags::PUBLIC);
    HsaMemFlags::of(alike.sum())
        .with(
            HsaMemFlags::CoarseGrain,
            (!kernel.contains(AllocFlags::COHERENT)).into(),
        )
        .with(
            HsaMemFlags::NonPaged,
            kernel.intersects(AllocFlags::VRAM | AllocFlags::GTT).into(),
        )
        .with(HsaMemFlags::HostAccess, (!hidden).into())
}

struct Request {
    node: u32,
    size: usize,
    alignment: usize,
    flags: HsaMemFlags,
    fixed_address: Option<usize>,
}

impl Request {
    fn check(&self, session: &'static Session) -> Done {
        session.node(self.node)?;
        if self.flags.has(HsaMemFlags::Contiguous) {
            session.since(CONTIGUOUS_SINCE)?;
        }
        let page =
            [4 << 10, 64 << 10, 2 << 20, 1 << 30][self.flags.get(HsaMemFlags::PageSize) as usize];
        let aligned =
            self.alignment == 0 || self.alignment >= page && self.alignment.is_power_of_two();
        let neither_part =
            self.flags.has(HsaMemFlags::OnlyAddress) && self.flags.has(HsaMemFlags::NoAddress);
        ensure!(
            aligned && self.size > 0 && self.size.is_multiple_of(page),
            INVALID
        );
        ensure!(!neither_part && self.fixed_address != Some(0), INVALID);
        Ok(())
    }

    /// Which of the kernel's kinds of memory it asks for.
    fn kind(&self, session: &Session) -> AllocFlags {
        let has = |flag| self.flags.has(flag);
        if !has(HsaMemFlags::NonPaged) {
            AllocFlags::USERPTR
        } else if session.gpu(self.node).is_err() || has(HsaMemFlags::GTTAccess) {
            AllocFlags::GTT
        } else if has(HsaMemFlags::HostAccess) {
            AllocFlags::VRAM | AllocFlags::PUBLIC
        } else {
            AllocFlags::VRAM
        }
    }

    fn reserve(&self, session: &Session, granule: usize) -> thunk::Result<Reservation> {
        let size = self
            .size
            .checked_next_multiple_of(granule)
            .unwrap_or(usize::MAX);
        match self.fixed_address {
            Some(start) => Reservation::at(start, size),
            None => session.driver.reserve(size, self.alignment.max(granule)),
        }
    }

    /// # Safety
    /// Scratch must be kept while a queue of the GPU uses it, and the runtime must have none there.
    unsafe fn obtain(
        &self,
        session: &Session,
        device: &'static Device,
        flags: AllocFlags,
    ) -> thunk::Result<Backing> {
        let driver = session.driver;
        Ok(if self.flags.has(HsaMemFlags::Scratch) {
            let region = Region::new(self.reserve(session, SCRATCH_ALIGNMENT)?);
            driver.acquire(device)?;
            // SAFETY: the caller's promise.
            unsafe { driver.set_scratch_base(device, &region) }?;
            Backing::Scratch(Scratch {
                parts: Default::default(),
                region,
                device,
            })
        } else if self.flags.has(HsaMemFlags::OnlyAddress) {
            Backing::Addresses(self.reserve(session, page_size())?)
        } else if self.flags.has(HsaMemFlags::NoAddress) && flags.contains(AllocFlags::VRAM) {
            Backing::Unaddressed(Physical::new(driver, device, self.size, flags)?)
        } else {
            let (near, range) = (
                &driver.nodes()[self.node as usize],
                self.reserve(session, page_size())?,
            );
            Backing::Buffer(Buffer::with_flags(driver, device, near, range, flags)?)
        })
    }
}

/// # Safety
/// As for [`Request::obtain`].
unsafe fn allocate(
    node: u32,
    size: u64,
    alignment: u64,
    flags: HsaMemFlags,
    address: InOut<*mut c_void>,
) -> Done {
    let session = session()?;
    let fixed_address = flags
        .has(HsaMemFlags::FixedAddress)
        .then(|| address.get().map(|wanted| wanted as usize));
    let request = Request {
        node,
        size: size as usize,
        alignment: alignment as usize,
        flags,
        fixed_address: fixed_address.transpose()?,
    };
    request.check(session)?;
    address.put(std::ptr::null_mut())?;
    let kernel = kernel_flags(flags)? | request.kind(session);
    let device = match flags.has(HsaMemFlags::Scratch) {
        true => session.gpu(node)?,
        false => session.gpu_near(node)?,
    };
    // SAFETY: the caller's promise.
    let backing = unsafe { request.obtain(session, device, kernel) }.map_err(|error| {
        log::info!("cannot allocate {size} bytes on node {node}: {error}");
        HSAKMT_STATUS_NO_MEMORY
    })?;
    let mut entry = Entry::new(CLIENT, backing, HSA_EXT_POINTER_TYPE_HSA, node, kernel);
    entry.client_flags = flags.Value;
    // SAFETY: it adds an entry of its own, at addresses that it has reserved.
    Ok(address.put(unsafe { session.book.open() }.insert(entry) as *mut c_void)?)
}

/// Frees what is filed under `gpu_start`, unless a queue is using it.
pub fn release(entries: &mut Entries, gpu_start: usize) -> Done {
    if let Some(buffer) = entries
        .starting_at(&[CLIENT], gpu_start, None)
        .and_then(|it| it.buffer())
    {
        buffer.restrict(GpuSet::EMPTY)?;
    }
    entries
        .remove(gpu_start)
        .map(drop)
        .ok_or(HSAKMT_STATUS_MEMORY_NOT_REGISTERED)
}

thunk_entry_points!(
    /// No GPU can use the memory until it is mapped. With `FixedAddress`, set `*address` first.
    fn hsaKmtAllocMemory(
        node: u32,
        size: u64,
        flags: HsaMemFlags,
        address: InOut<*mut c_void>,
    ) -> Done {
        // SAFETY: the client answers for its scratch, and for the queues that use it.
        unsafe { allocate(node, size, 0, flags, address) }
    }

    /// `alignment` is zero, or a power of two that is no less than the page size in `flags`.
    fn hsaKmtAllocMemoryAlign(
        node: u32,
        size: u64,
        alignment: u64,
        flags: HsaMemFlags,
        address: InOut<*mut c_void>,
    ) -> Done {
        // SAFETY: the client answers for its scratch, and for the queues that use it.
        unsafe { allocate(node, size, alignment, flags, address) }
    }

    /// Unmaps the memory first if need be. It fails while a queue is using it.
    fn hsaKmtFreeMemory(address: *mut c_void, _size: u64) -> Done {
        let session = session()?;
        ensure!(!address.is_null(), HSAKMT_STATUS_ERROR);
        // SAFETY: the runtime is only asked about its own memory, during this call.
        let is_the_runtimes =
            unsafe { lifecycle::shared() }.is_ok_and(|it| it.memory.owns(address as usize));
        ensure!(!is_the_runtimes, HSAKMT_STATUS_INVALID_HANDLE);
        // SAFETY: the client has finished with it.
        let mut entries = unsafe { session.book.open() };
        match entries
            .starting_at(&[CLIENT], address as usize, None)
            .map(|it| it.gpu_start())
        {
            Some(start) => release(&mut entries, start),
            None => session.allow_unknown(HSAKMT_STATUS_MEMORY_NOT_REGISTERED),
        }
    }

    fn hsaKmtAvailableMemory(node: u32, bytes: Out<u64>) -> Done {
        let session = session()?.since(9)?;
        Ok(bytes.put(session.driver.available_memory(session.gpu(node)?)?)?)
    }
);
