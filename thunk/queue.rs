//! Queues as the kernel schedules them.

use std::sync::atomic::{AtomicU64, Ordering};

use super::context_save::Layout;
use super::uapi::kfd::{self, AllocFlags, ContextSaveHeader, queue_type};
use super::{
    Buffer, Device, Driver, GpuSet, HUGE_PAGE, Lazy, Reservation, Result, drain_write_combining,
};

const END_OF_PIPE_BYTES: usize = 4096;
const DOORBELL_OFFSET_MASK: u64 = 8191;

/// A GPU's doorbells, once it has had a queue.
#[derive(Default)]
pub(super) struct Doorbells(Lazy<Buffer>);

impl Doorbells {
    pub fn map_again(&self, device: &Device) -> Result<()> {
        self.0.get().map_or(Ok(()), |page| page.map_again(device))
    }
}

enum SaveArea {
    /// Ordinary pages that the kernel moves to VRAM, and back when it is short.
    Shared(Reservation),
    Buffer(Buffer),
}

/// What a compute queue needs besides its ring and indices. It can serve one queue after another.
pub struct ComputeBuffers {
    layout: Layout,
    save_area: SaveArea,
    end_of_pipe: Option<Buffer>,
}

fn end_of_pipe(driver: &'static Driver, device: &'static Device) -> Result<Buffer> {
    Buffer::vram(
        driver,
        device,
        driver.reserve(END_OF_PIPE_BYTES, 0)?,
        AllocFlags::EXECUTABLE,
    )
}

impl ComputeBuffers {
    /// On an error the kernel sets a bit in the word at `error_word`, and fires event `error_event`.
    pub fn new(
        driver: &'static Driver,
        device: &'static Device,
        layout: Layout,
        error_word: usize,
        error_event: u32,
    ) -> Result<Self> {
        let node = driver.node_of(device);
        let needs_end_of_pipe = device.traits.queues.aql_needs_end_of_pipe;
        let end_of_pipe = needs_end_of_pipe
            .then(|| end_of_pipe(driver, device))
            .transpose()?;
        let write_headers = |area: &Reservation| {
            for xcc in 0..layout.xccs {
                let header = ContextSaveHeader {
                    debug_offset: (layout.xccs - xcc).wrapping_mul(layout.area),
                    debug_size: layout.debugger.wrapping_mul(layout.xccs),
                    err_payload_addr: error_word as u64,
                    err_event_id: error_event,
                    ..Default::default()
                };
                area.write(xcc as usize * layout.area as usize, &header);
            }
        };
        let mut shared = None;
        if driver.can_keep_pages_mapped() {
            let mut range = driver.reserve(layout.total(), HUGE_PAGE)?;
            range.back_with_sparse_pages()?;
            // Written first, because touching the pages later would bring them back from VRAM.
            write_headers(&range);
            match driver.keep_pages_mapped(&range, device) {
                Ok(()) => shared = Some(SaveArea::Shared(range)),
                Err(error) => log::info!("{error}; the context-save area will be pinned instead"),
            }
        }
        let save_area = match shared {
            Some(area) => area,
            None => {
                let (cpu, range) = (driver.nearest_cpu(node), driver.reserve(layout.total(), 0)?);
                let flags = AllocFlags::COHERENT | AllocFlags::EXECUTABLE;
                let buffer = Buffer::host(driver, Some(device), cpu, range, flags)?;
                buffer.map(GpuSet::only(device.index))?;
                write_headers(&buffer);
                SaveArea::Buffer(buffer)
            }
        };
        Ok(Self {
            layout,
            save_area,
            end_of_pipe,
        })
    }

    /// A PM4 queue needs one on every GPU.
    pub fn add_end_of_pipe(
        &mut self,
        driver: &'static Driver,
        device: &'static Device,
    ) -> Result<()> {
        if self.end_of_pipe.is_none() {
            self.end_of_pipe = Some(end_of_pipe(driver, device)?);
        }
        Ok(())
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    pub fn save_area(&self) -> usize {
        match &self.save_area {
            SaveArea::Shared(range) => range.start(),
            SaveArea::Buffer(buffer) => buffer.address(),
        }
    }

    fn describe(&self, request: &mut kfd::CreateQueue) {
        request.ctl_stack_size = self.layout.control_stack;
        request.ctx_save_restore_size = self.layout.area;
        request.ctx_save_restore_address = self.save_area() as u64;
        if let Some(buffer) = &self.end_of_pipe {
            request.eop_buffer_address = buffer.address() as u64;
            request.eop_buffer_size = END_OF_PIPE_BYTES as u64;
        }
    }
}

#[derive(Clone, Copy)]
pub enum QueueKind<'a> {
    Aql(&'a ComputeBuffers),
    Pm4(&'a ComputeBuffers),
    /// On an engine of the kernel's choice.
    Sdma,
    /// On an xGMI engine of the kernel's choice.
    SdmaXgmi,
    SdmaOnEngine(u32),
}

/// The ring and each index must be a whole buffer of its own size, mapped to the GPU.
pub struct QueueSpec<'a> {
    pub kind: QueueKind<'a>,
    pub ring: usize,
    pub ring_bytes: u32,
    pub read_index: usize,
    pub write_index: usize,
    pub priority: u32,
}

/// A live queue. It must be dropped before its buffers.
pub struct HardwareQueue {
    driver: &'static Driver,
    id: u32,
    ring: usize,
    ring_bytes: u32,
    doorbell: Option<&'static AtomicU64>,
}

impl HardwareQueue {
    /// # Safety
    /// The GPU will do whatever is put in the ring, and it and the kernel will write to the indices,
    /// the buffers and their error word. The caller answers for all that while the queue lives, and the
    /// buffers must have one of the device's own layouts. The doorbell is another's once it is dropped.
    pub unsafe fn create(
        driver: &'static Driver,
        device: &'static Device,
        spec: &QueueSpec,
    ) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::with_share(driver, device, spec, kfd::MAX_QUEUE_PERCENTAGE) }
    }

    /// A queue with no share of the GPU starts off the hardware.
    ///
    /// # Safety
    /// As for [`Self::create`].
    pub unsafe fn with_share(
        driver: &'static Driver,
        device: &'static Device,
        spec: &QueueSpec,
        percentage: u32,
    ) -> Result<Self> {
        let mut request = kfd::CreateQueue {
            ring_base_address: spec.ring as u64,
            ring_size: spec.ring_bytes,
            read_pointer_address: spec.read_index as u64,
            write_pointer_address: spec.write_index as u64,
            gpu_id: device.gpu_id,
            queue_percentage: percentage,
            queue_priority: spec.priority,
            ..Default::default()
        };
        request.queue_type = match spec.kind {
            QueueKind::Aql(buffers) => {
                buffers.describe(&mut request);
                queue_type::COMPUTE_AQL
            }
            QueueKind::Pm4(buffers) => {
                buffers.describe(&mut request);
                queue_type::COMPUTE
            }
            QueueKind::Sdma => queue_type::SDMA,
            QueueKind::SdmaXgmi => queue_type::SDMA_XGMI,
            QueueKind::SdmaOnEngine(engine) => {
                request.sdma_engine_id = engine;
                queue_type::SDMA_BY_ENGINE_ID
            }
        };
        // SAFETY: the caller's promise.
        let reply = unsafe { driver.kfd.call_with_addresses(request) }?;
        let mut queue = Self {
            driver,
            id: reply.queue_id,
            ring: spec.ring,
            ring_bytes: spec.ring_bytes,
            doorbell: None,
        };
        let page_offset = reply.doorbell_offset & !DOORBELL_OFFSET_MASK;
        let page = (device.doorbells.0).get_or_try_init(|| {
            // SAFETY: each queue gets only the word that the kernel has given it.
            unsafe { Buffer::doorbells(driver, device, page_offset) }
        })?;
        queue.doorbell =
            Some(page.atomic_u64((reply.doorbell_offset & DOORBELL_OFFSET_MASK) as usize));
        Ok(queue)
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// # Safety
    /// As for [`Self::ring_doorbell`], of each store. None may come after the queue is dropped.
    pub unsafe fn doorbell(&self) -> Option<&'static AtomicU64> {
        self.doorbell
    }

    pub fn doorbell_address(&self) -> usize {
        self.doorbell
            .map_or(0, |doorbell| doorbell.as_ptr() as usize)
    }

    /// # Safety
    /// The GPU must be allowed all that the ring has it do, up to `value`.
    pub unsafe fn ring_doorbell(&self, value: u64) {
        if let Some(doorbell) = self.doorbell {
            drain_write_combining();
            doorbell.store(value, Ordering::Release);
        }
    }

    /// Sets the priority, and takes the queue off the hardware unless `running`.
    pub fn update(&self, running: bool, priority: u32) -> Result<()> {
        let percentage = if running {
            kfd::MAX_QUEUE_PERCENTAGE
        } else {
            0
        };
        // SAFETY: it is the ring that the queue was created with.
        unsafe { self.reconfigure(self.ring, self.ring_bytes, percentage, priority) }
    }

    /// # Safety
    /// As for [`Self::create`], with this ring. [`Self::update`] goes back to the first.
    pub unsafe fn reconfigure(
        &self,
        ring: usize,
        ring_bytes: u32,
        percentage: u32,
        priority: u32,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            self.driver.kfd.call_with_addresses(kfd::UpdateQueue {
                ring_base_address: ring as u64,
                queue_id: self.id,
                ring_size: ring_bytes,
                queue_percentage: percentage,
                queue_priority: priority,
            })
        }?;
        Ok(())
    }

    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        let (num_cu_mask, cu_mask_ptr) = (mask.len() as u32 * 32, mask.as_ptr() as u64);
        // SAFETY: the kernel reads at most that many bits of `mask`.
        unsafe {
            self.driver.kfd.call_with_addresses(kfd::SetCuMask {
                queue_id: self.id,
                num_cu_mask,
                cu_mask_ptr,
            })
        }
        .map(drop)
    }

    /// Gives the queue the GPU's global wave sync, which cooperative kernels meet on.
    pub fn claim_global_wave_sync(&self) -> Result<()> {
        self.set_global_wave_sync(1).map(drop)
    }

    /// Returns the first of the `count` resources. Asking for none gives them back.
    pub fn set_global_wave_sync(&self, count: u32) -> Result<u32> {
        let request = kfd::AllocQueueGws {
            queue_id: self.id,
            num_gws: count,
            ..Default::default()
        };
        Ok(self.driver.kfd.call(request)?.first_gws)
    }

    /// How much of its area a queue that is off the hardware has saved.
    ///
    /// # Safety
    /// `buffers` must be the queue's own.
    pub unsafe fn wave_state(&self, buffers: &ComputeBuffers) -> Result<kfd::GetQueueWaveState> {
        // SAFETY: the kernel copies the queue's control stack there, for which its own area has room.
        unsafe {
            self.driver.kfd.call_with_addresses(kfd::GetQueueWaveState {
                ctl_stack_address: buffers.save_area() as u64,
                queue_id: self.id,
                ..Default::default()
            })
        }
    }
}

impl Drop for HardwareQueue {
    fn drop(&mut self) {
        let request = kfd::DestroyQueue {
            queue_id: self.id,
            pad: 0,
        };
        // SAFETY: this owns the object, and does not use it again.
        if let Err(error) = unsafe { self.driver.kfd.call_with_addresses(request) } {
            log::warn!("{error}");
        }
    }
}
