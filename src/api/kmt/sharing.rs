//! Memory that crosses to or from another process or driver.

use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};

use super::allocation::client_flags;
use super::prelude::*;
use crate::api::arguments::descriptor;
use crate::lifecycle;
use crate::memory::{Backing, Entry};
use crate::thunk::{Named, Physical, Place, Shared};

/// Tiled images need their addresses aligned to as much as this.
const IMAGE_ALIGNMENT: usize = 256 << 10;
const DMABUF_EXPORT_SINCE: u32 = 12;

fn encode(named: Named, client_flags: u32) -> Result<HsaSharedMemoryHandle> {
    let ([a, b, c, d], pages) = (named.name(), u32::try_from(named.size() / page_size()));
    Ok([
        a,
        b,
        c,
        d,
        named.flags.bits(),
        client_flags,
        pages.or(Err(INVALID))?,
        named.gpu_id,
    ])
}

/// Also gives the flags that the exporter allocated with.
///
/// # Safety
/// The handle must be as its exporter made it.
unsafe fn decode(
    [a, b, c, d, flags, client_flags, pages, gpu_id]: HsaSharedMemoryHandle,
) -> (Named, u32) {
    let (len, flags) = (
        pages as usize * page_size(),
        AllocFlags::from_bits_retain(flags),
    );
    // SAFETY: the caller's promise.
    let named = unsafe { Named::new([a, b, c, d], gpu_id, len, flags) };
    (named, client_flags)
}

impl Session {
    /// Memory that is not `addressed` gets a handle in place of an address.
    fn import(
        &self,
        source: Shared,
        gpus: GpuSet,
        addressed: bool,
        exporters_flags: Option<u32>,
    ) -> Result<HsaGraphicsResourceInfo> {
        let (driver, info) = (self.driver, source.info(self.driver)?);
        let backing = match source {
            Shared::Dmabuf(dmabuf) if !addressed => {
                Backing::Unaddressed(Physical::import(driver, dmabuf, &info)?)
            }
            // SAFETY: the range has the length that this object's information gives.
            _ => Backing::Buffer(unsafe {
                source.import(driver, &info, driver.reserve(info.len, IMAGE_ALIGNMENT)?)
            }?),
        };
        let kind = match source {
            Shared::Dmabuf(_) => HSA_EXT_POINTER_TYPE_GRAPHICS,
            Shared::Named(_) => HSA_EXT_POINTER_TYPE_IPC,
        };
        let mut entry = Entry::new(CLIENT, backing, kind, self.node_id(info.device), info.flags);
        entry.client_flags = exporters_flags.unwrap_or(client_flags(info.flags).Value);
        (entry.gpus, entry.metadata) = (gpus, info.metadata);
        Ok(HsaGraphicsResourceInfo {
            SizeInBytes: entry.size() as u64,
            Metadata: entry.metadata.as_ptr().cast(),
            MetadataSizeInBytes: entry.metadata.len() as u32,
            NodeId: entry.node,
            // SAFETY: it adds an entry of its own, at addresses that it has reserved.
            MemoryAddress: unsafe { self.book.open() }.insert(entry) as *mut _,
        })
    }
}

fn import_dmabuf(
    dmabuf: Option<BorrowedFd>,
    info: Out<HsaGraphicsResourceInfo>,
    nodes: InArray<u32>,
    addressed: bool,
) -> Done {
    let session = session()?;

    let (source, gpus) = (
        Shared::Dmabuf(dmabuf.ok_or(HSAKMT_STATUS_ERROR)?),
        session.gpus(nodes)?,
    );
    info.check()?;
    Ok(info.put(session.import(source, gpus, addressed || !gpus.is_empty(), None)?)?)
}

/// # Safety
/// As for [`decode`].
unsafe fn import_named(
    handle: In<HsaSharedMemoryHandle>,
    address: Out<*mut c_void>,
    size: Out<u64>,
    nodes: InArray<u32>,
) -> Done {
    let session = session()?;
    address.check().and(size.check())?;
    // SAFETY: the caller's promise.
    let (named, flags) = unsafe { decode(handle.get()?) };
    let found = session.import(
        Shared::Named(named),
        session.gpus(nodes)?,
        true,
        Some(flags),
    )?;
    Ok(address
        .put(found.MemoryAddress)
        .and(size.put(found.SizeInBytes))?)
}

/// # Safety
/// A client must have asked.
unsafe fn export(session: &Session, address: usize, size: usize) -> Result<(OwnedFd, usize)> {
    // SAFETY: the caller's promise.
    if let Some(entry) = unsafe { session.book.open() }.covering(&[CLIENT], address) {
        let offset = entry.offset_of(address, size).ok_or(INVALID)?;
        return match entry.backing() {
            Backing::Buffer(buffer) => Ok((buffer.export()?, offset)),
            Backing::Unaddressed(memory) => Ok((memory.export()?, offset)),
            _ => Err(INVALID),
        };
    }
    // SAFETY: the caller's promise, and nothing of the runtime is kept.
    unsafe { lifecycle::shared().and_then(|runtime| runtime.memory.export(address, size)) }
        .or(Err(INVALID))
}

/// Where the kernel has `size` bytes at `address`.
fn place_of(session: &Session, address: usize, size: usize) -> Option<Place> {
    // SAFETY: it only reads the entries.
    match unsafe { session.book.open() }.covering(&[CLIENT], address) {
        Some(entry) => entry
            .offset_of(address, size)
            .and(entry.buffer())?
            .place_of(address),
        // SAFETY: the runtime is only asked about its own memory, during this call.
        None => unsafe { lifecycle::shared() }
            .ok()?
            .memory
            .place_of(address, size),
    }
}

thunk_entry_points!(
    /// Imports a dma-buf descriptor. Given no nodes, it gets a handle in place of an address.
    fn hsaKmtRegisterGraphicsHandleToNodes(
        #[descriptor] dmabuf: u64,
        info: Out<HsaGraphicsResourceInfo>,
        count: u64,
        #[reads(count)] nodes: *mut u32,
    ) -> Done {
        import_dmabuf(dmabuf, info, nodes, false)
    }

    /// With `requiresVAddr`, the memory gets an address even if no nodes are given.
    fn hsaKmtRegisterGraphicsHandleToNodesExt(
        #[descriptor] dmabuf: u64,
        info: Out<HsaGraphicsResourceInfo>,
        count: u64,
        #[reads(count)] nodes: *mut u32,
        flags: HSA_REGISTER_MEM_FLAGS,
    ) -> Done {
        import_dmabuf(
            dmabuf,
            info,
            nodes,
            flags.has(HSA_REGISTER_MEM_FLAGS::requiresVAddr),
        )
    }

    /// A descriptor for the whole allocation, which the caller closes, and the address's offset in it.
    fn hsaKmtExportDMABufHandle(
        address: *mut c_void,
        size: u64,
        dmabuf: Out<c_int>,
        offset: Out<u64>,
    ) -> Done {
        let session = session()?.since(DMABUF_EXPORT_SINCE)?;
        dmabuf.check().and(offset.check())?;
        // SAFETY: the client asks.
        let (exported, start) = unsafe { export(session, address as usize, size as usize) }?;
        Ok(offset
            .put(start as u64)
            .and(dmabuf.put(exported.into_raw_fd()))?)
    }

    /// Names a whole allocation of this interface for other processes. It needs AMD's DKMS driver.
    fn hsaKmtShareMemory(
        address: *mut c_void,
        _size: u64,
        handle: Out<HsaSharedMemoryHandle>,
    ) -> Done {
        let session = session()?;
        // SAFETY: the client asks to share its own memory.
        let mut entries = unsafe { session.book.open() };
        handle.check()?;
        let entry = entries
            .starting_at(&[CLIENT], address as usize, None)
            .ok_or(INVALID)?;
        let (named, _) = entry.buffer().ok_or(INVALID)?.name(session.driver, false)?;
        Ok(handle.put(encode(named, entry.client_flags)?)?)
    }

    fn hsaKmtRegisterSharedHandle(
        handle: In<HsaSharedMemoryHandle>,
        address: Out<*mut c_void>,
        size: Out<u64>,
    ) -> Done {
        // SAFETY: the client vouches for its handle.
        unsafe { import_named(handle, address, size, InArray::EMPTY) }
    }

    fn hsaKmtRegisterSharedHandleToNodes(
        handle: In<HsaSharedMemoryHandle>,
        address: Out<*mut c_void>,
        size: Out<u64>,
        count: u64,
        #[reads(count)] nodes: *mut u32,
    ) -> Done {
        // SAFETY: the client vouches for its handle.
        unsafe { import_named(handle, address, size, nodes) }
    }

    /// Moves bytes between a file and VRAM, with no copy in host memory. It needs AMD's DKMS driver.
    /// `status` gets zero or a negated `errno`. It and `copied` may be null.
    fn hsaKmtAisReadWriteFile(
        address: *mut c_void,
        size: u64,
        file: i32,
        file_offset: i64,
        direction: HsaAisFlags,
        copied: Out<u64>,
        status: Out<i32>,
    ) -> Done {
        let driver = session()?.driver;
        ensure!(matches!(direction, HSA_AIS_READ | HSA_AIS_WRITE), INVALID);
        let place = place_of(session()?, address as usize, size as usize).ok_or(INVALID)?;
        // SAFETY: the client keeps its memory during the call.
        let (moved, result) =
            unsafe { driver.transfer_file(direction.0, (file, file_offset), place, size) };
        copied.offer(moved);
        status.offer(
            result
                .as_ref()
                .err()
                .map_or(0, |error| -error.errno().unwrap_or(libc::EIO)),
        );
        Ok(result?)
    }
);
