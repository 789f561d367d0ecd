//! What only AMD's DKMS driver offers: named objects, file transfers, counter streams and PC sampling.

use std::os::fd::{AsFd, BorrowedFd, RawFd};

use zerocopy::{FromBytes, IntoBytes};

use super::object::Object;
use super::uapi::dkms::{self, AisReply, SampleFormat, pcs};
use super::uapi::kfd::AllocFlags;
use super::{Buffer, Device, DmabufInfo, Driver, Error, Physical, Reservation, Result};

/// An object as other processes can ask the kernel for it, for as long as any process holds it.
#[derive(Clone, Copy)]
pub struct Named {
    name: [u32; 4],
    pub gpu_id: u32,
    len: usize,
    /// `VRAM` or `GTT`, and perhaps `PUBLIC`.
    pub flags: AllocFlags,
}

impl Named {
    /// # Safety
    /// The object must be no longer than `len`. The kernel maps all of it, and does not give its size.
    pub unsafe fn new(name: [u32; 4], gpu_id: u32, len: usize, flags: AllocFlags) -> Self {
        Self {
            name,
            gpu_id,
            len,
            flags,
        }
    }

    pub fn name(&self) -> [u32; 4] {
        self.name
    }

    pub fn size(&self) -> usize {
        self.len
    }
}

/// Memory from another process or driver.
#[derive(Clone, Copy)]
pub enum Shared<'a> {
    Dmabuf(BorrowedFd<'a>),
    Named(Named),
}

/// A byte of a kernel object.
#[derive(Clone, Copy)]
pub struct Place {
    handle: u64,
    offset: u64,
}

impl Shared<'_> {
    pub fn info(self, driver: &'static Driver) -> Result<DmabufInfo> {
        match self {
            Self::Dmabuf(dmabuf) => driver.dmabuf_info(dmabuf),
            Self::Named(named) => Ok(DmabufInfo {
                len: named.len,
                device: driver.device_of_import(named.gpu_id)?,
                flags: named.flags,
                metadata: Vec::new(),
            }),
        }
    }

    /// # Safety
    /// `range` must be as long as the object, since GPUs get all of that.
    pub unsafe fn import(
        self,
        driver: &'static Driver,
        info: &DmabufInfo,
        range: Reservation,
    ) -> Result<Buffer> {
        let named = match self {
            // SAFETY: the caller's promise.
            Self::Dmabuf(dmabuf) => return unsafe { Buffer::import(driver, dmabuf, info, range) },
            Self::Named(named) => named,
        };
        driver.acquire(info.device)?;
        let reply = driver
            .kfd
            .call(dkms::IpcImport {
                va_addr: range.start() as u64,
                share_handle: named.name,
                gpu_id: named.gpu_id,
                ..Default::default()
            })
            .map_err(needs_dkms)?;
        // SAFETY: the kernel has just given out the handle.
        let object = unsafe { Object::adopt(driver, info.device, reply.handle, info.flags, range) };
        // SAFETY: the kernel gave this offset for the object.
        unsafe {
            Buffer::through_file(
                object,
                &info.device.render,
                reply.mmap_offset,
                info.cpu_access(),
            )
        }
    }
}

impl Buffer {
    /// Has the kernel name the buffer. With `apart`, and where the kernel allows, the name belongs to
    /// a second object over the same pages, so that dropping that object ends it.
    pub fn name(&self, driver: &'static Driver, apart: bool) -> Result<(Named, Option<Physical>)> {
        const OBJECTS_WITHOUT_ADDRESSES: u32 = 15;
        let second = if apart && driver.is_at_least(OBJECTS_WITHOUT_ADDRESSES) {
            let dmabuf = self.export()?;
            let info = driver.dmabuf_info(dmabuf.as_fd())?;
            Some(Physical::import(driver, dmabuf.as_fd(), &info)?)
        } else {
            None
        };
        let handle = second.as_ref().map(Physical::handle).or(self.handle());
        let handle = handle.ok_or_else(|| Error::Unsupported("there is no GPU".to_owned()))?;
        let request = dkms::IpcExport {
            handle,
            gpu_id: (handle >> 32) as u32,
            ..Default::default()
        };
        // SAFETY: the object is the buffer's own.
        let reply = unsafe { driver.kfd.call_with_addresses(request) }.map_err(needs_dkms)?;
        let named = Named {
            name: reply.share_handle,
            gpu_id: reply.gpu_id,
            len: self.len(),
            flags: self.placement(),
        };
        Ok((named, second))
    }

    pub fn place_of(&self, address: usize) -> Option<Place> {
        Some(Place {
            handle: self.handle()?,
            offset: (address - self.address()) as u64,
        })
    }
}

/// Says what it means that Linux does not know a call.
fn needs_dkms(error: Error) -> Error {
    match error {
        Error::Call { call, .. } if error.errno() == Some(libc::ENOTTY) => Error::NeedsDkms(call),
        _ => error,
    }
}

impl Driver {
    /// Moves bytes between a file and VRAM, as an `ais_op` says. A failure too may have moved some.
    ///
    /// # Safety
    /// The place's buffer must still exist, and those bytes be the caller's to use.
    pub unsafe fn transfer_file(
        &self,
        op: u32,
        (fd, file_offset): (RawFd, i64),
        Place { handle, offset }: Place,
        size: u64,
    ) -> (u64, Result<()>) {
        let mut request = dkms::Ais {
            handle,
            handle_offset: offset,
            file_offset,
            size,
            op,
            fd,
        };
        // SAFETY: the request holds no address.
        let result = unsafe { self.kfd.call_in_place(&mut request) }
            .map(drop)
            .map_err(needs_dkms);
        let (reply, _) =
            AisReply::read_from_prefix(request.as_bytes()).expect("a reply is shorter");
        // A kernel that does not know the call leaves the request there.
        let has_replied = reply.size_copied != handle;
        (if has_replied { reply.size_copied } else { 0 }, result)
    }

    /// # Safety
    /// The kernel writes to `request.dest_buf` until the next such call.
    pub unsafe fn stream_counters(&self, device: &Device, request: &mut dkms::Spm) -> Result<()> {
        self.acquire(device)?;
        request.gpu_id = device.gpu_id;
        // SAFETY: the caller's promise.
        unsafe { self.kfd.call_in_place(request) }
            .map(drop)
            .map_err(needs_dkms)
    }

    fn pc_sample(
        &self,
        device: &Device,
        op: u32,
        trace_id: u32,
        formats: &mut [SampleFormat],
    ) -> Result<dkms::PcSample> {
        if !self.is_at_least(16) {
            let why = "PC sampling needs KFD interface 1.16".to_owned();
            return Err(Error::Unsupported(why));
        }
        self.acquire(device)?;
        let request = dkms::PcSample {
            sample_info_ptr: formats.as_mut_ptr() as u64,
            num_sample_info: formats.len() as u32,
            op,
            gpu_id: device.gpu_id,
            trace_id,
            ..Default::default()
        };
        // SAFETY: `formats` has that many entries.
        unsafe { self.kfd.call_with_addresses(request) }.map_err(needs_dkms)
    }

    /// The formats that the GPU has or, while it has sessions, those in use.
    pub fn sample_formats(&self, device: &Device) -> Result<Vec<SampleFormat>> {
        // No GPU has more than two.
        let mut formats = vec![SampleFormat::default(); 16];
        let reply = self.pc_sample(device, pcs::QUERY, 0, &mut formats)?;
        formats.truncate(reply.num_sample_info as usize);
        Ok(formats)
    }
}

/// The kernel's side of a PC sampling session.
pub struct SamplingSession {
    driver: &'static Driver,
    device: &'static Device,
    id: u32,
}

impl SamplingSession {
    pub fn new(
        driver: &'static Driver,
        device: &'static Device,
        format: SampleFormat,
    ) -> Result<Self> {
        let reply = driver.pc_sample(device, pcs::CREATE, 0, &mut [format])?;
        // SAFETY: the kernel has just made it.
        Ok(unsafe { Self::adopt(driver, device, reply.trace_id) })
    }

    /// Takes over a session that a client has made by its own ioctl.
    ///
    /// # Safety
    /// `id` must name the session that samples into the caller's buffers, so that dropping this stops it.
    pub unsafe fn adopt(driver: &'static Driver, device: &'static Device, id: u32) -> Self {
        Self { driver, device, id }
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Once it has stopped, no wave is in the trap handler for it.
    ///
    /// # Safety
    /// While it runs, what the GPU's trap handler writes samples to must be kept.
    pub unsafe fn set_running(&self, running: bool) -> Result<()> {
        let op = if running { pcs::START } else { pcs::STOP };
        match self.driver.pc_sample(self.device, op, self.id, &mut []) {
            Err(error) if error.errno() != Some(libc::EALREADY) => Err(error),
            _ => Ok(()),
        }
    }
}

impl Drop for SamplingSession {
    fn drop(&mut self) {
        let destroy = |()| {
            self.driver
                .pc_sample(self.device, pcs::DESTROY, self.id, &mut [])
        };
        // SAFETY: it stops the session.
        if let Err(error) = unsafe { self.set_running(false) }.and_then(destroy) {
            log::info!("{error}");
        }
    }
}
