//! Queues.

use zerocopy::FromZeros;

use super::prelude::*;
use crate::handles::HandleTable;
use crate::thunk::context_save::Layout;
use crate::thunk::{self, Buffer, ComputeBuffers, HardwareQueue, QueueKind, QueueSpec};

/// Where the two pointers are, in the page that a PM4 or SDMA queue is given for them.
const WRITE_POINTER: usize = 0;
const READ_POINTER: usize = 64;

/// Why the kernel makes no queue.
const REFUSALS: [(i32, HSAKMT_STATUS); 2] = [
    (libc::ENOMEM, HSAKMT_STATUS_NO_MEMORY),
    (libc::EINVAL, INVALID),
];

#[derive(Default)]
pub struct Queues(HandleTable<Queue>);

/// The fields are dropped in this order.
struct Queue {
    hardware: HardwareQueue,
    compute: Option<ComputeBuffers>,
    _pointers: Option<Buffer>,
    cu_mask: Vec<u32>,
}

/// The kernel's number for a priority.
fn kernel_priority(priority: HSA_QUEUE_PRIORITY) -> Result<u32> {
    let level = usize::try_from(priority.0.wrapping_sub(HSA_QUEUE_PRIORITY_MINIMUM.0));
    let known = level
        .ok()
        .and_then(|level| [0, 3, 5, 7, 9, 11, 15].get(level));
    known.copied().ok_or(INVALID)
}

struct Request<'call> {
    node: u32,
    kind: HSA_QUEUE_TYPE,
    percentage: u32,
    priority: HSA_QUEUE_PRIORITY,
    engine: u32,
    ring: *mut c_void,
    ring_bytes: u64,
    event: InOut<'call, HsaEvent>,
}

impl Request<'_> {
    /// # Safety
    /// The caller answers for the ring and all that it is given, as for [`HardwareQueue::create`].
    unsafe fn create(&self, resource: InOut<HsaQueueResource>) -> Done {
        let session = session()?;
        let priority = kernel_priority(self.priority)?;
        let (driver, device) = (session.driver, session.gpu(self.node)?);
        let mut given = resource.get()?;
        let engines = match self.kind {
            HSA_QUEUE_SDMA => Some(QueueKind::Sdma),
            HSA_QUEUE_SDMA_XGMI => Some(QueueKind::SdmaXgmi),
            HSA_QUEUE_SDMA_BY_ENG_ID => Some(QueueKind::SdmaOnEngine(self.engine)),
            HSA_QUEUE_COMPUTE | HSA_QUEUE_COMPUTE_AQL => None,
            _ => return Err(INVALID),
        };
        driver.activate(device)?;
        let pointers = (self.kind != HSA_QUEUE_COMPUTE_AQL).then(|| pointer_page(session, device));
        let pointers = pointers.transpose()?;
        if let Some(page) = &pointers {
            given.QueueWptrValue = (page.address() + WRITE_POINTER) as u64;
            given.QueueRptrValue = (page.address() + READ_POINTER) as u64;
        }
        let spec = QueueSpec {
            kind: engines.unwrap_or(QueueKind::Sdma),
            ring: self.ring as usize,
            ring_bytes: self.ring_bytes.try_into().or(Err(INVALID))?,
            read_index: given.QueueRptrValue as usize,
            write_index: given.QueueWptrValue as usize,
            priority,
        };
        let (hardware, compute) = match engines {
            Some(_) => (
                // SAFETY: the caller's promise.
                unsafe { HardwareQueue::with_share(driver, device, &spec, self.percentage) }
                    .map_err(by_errno(&REFUSALS))?,
                None,
            ),
            None => {
                // SAFETY: the caller's promise.
                unsafe { self.compute_queue(session, device, &spec, given.ErrorReason as usize) }?
            }
        };
        given.QueueDoorBell = hardware.doorbell_address() as u64;
        let units = driver.node_of(device).properties.compute_units();
        let word = |first: u32| u32::MAX >> 32u32.saturating_sub(units - first);
        given.QueueId = session.queues.0.insert(Queue {
            hardware,
            compute,
            _pointers: pointers,
            cu_mask: (0..units).step_by(32).map(word).collect(),
        })?;
        Ok(resource.put(given)?)
    }

    /// Tries each size of context-save area that the kernel may expect.
    ///
    /// # Safety
    /// As for [`Self::create`].
    unsafe fn compute_queue(
        &self,
        session: &Session,
        device: &'static Device,
        spec: &QueueSpec,
        error_word: usize,
    ) -> Result<(HardwareQueue, Option<ComputeBuffers>)> {
        let driver = session.driver;
        let error_event = self.event.get().map_or(0, |event| event.EventId);
        let mut outcome = Err(HSAKMT_STATUS_ERROR);
        for layout in Layout::candidates(&driver.node_of(device).properties) {
            outcome = outcome.or_else(|_| {
                let mut buffers =
                    ComputeBuffers::new(driver, device, layout, error_word, error_event)?;
                let kind = if self.kind == HSA_QUEUE_COMPUTE {
                    buffers.add_end_of_pipe(driver, device)?;
                    QueueKind::Pm4(&buffers)
                } else {
                    QueueKind::Aql(&buffers)
                };
                // SAFETY: the caller's promise.
                let queue = unsafe {
                    HardwareQueue::with_share(
                        driver,
                        device,
                        &QueueSpec { kind, ..*spec },
                        self.percentage,
                    )
                }
                .map_err(by_errno(&REFUSALS))?;
                Ok((queue, Some(buffers)))
            });
        }
        outcome
    }
}

fn pointer_page(session: &Session, device: &'static Device) -> thunk::Result<Buffer> {
    let flags = AllocFlags::COHERENT | AllocFlags::UNCACHED | AllocFlags::EXECUTABLE;
    let page = Buffer::pinned(
        session.driver,
        device,
        session.driver.reserve(page_size(), 0)?,
        flags,
    )?;
    page.map(GpuSet::only(device.index))?;
    Ok(page)
}

fn with_queue<T>(id: HSA_QUEUEID, work: impl FnOnce(&mut Queue) -> Result<T>) -> Result<T> {
    session()?.queues.0.write(id, work).ok_or(INVALID)?
}

/// The number that the kernel knows a queue by.
pub fn kernel_id(id: HSA_QUEUEID) -> Result<u32> {
    with_queue(id, |queue| Ok(queue.hardware.id()))
}

thunk_entry_points!(
    /// The ring is a whole mapped allocation. An exception sets bits at `resource->ErrorReason` and
    /// then `event`; either may be null.
    fn hsaKmtCreateQueue(
        node: u32,
        kind: HSA_QUEUE_TYPE,
        percentage: u32,
        priority: HSA_QUEUE_PRIORITY,
        ring: *mut c_void,
        ring_bytes: u64,
        event: InOut<HsaEvent>,
        resource: InOut<HsaQueueResource>,
    ) -> Done {
        ensure!(kind != HSA_QUEUE_SDMA_BY_ENG_ID, HSAKMT_STATUS_ERROR);
        let request = Request {
            node,
            kind,
            percentage,
            priority,
            engine: 0,
            ring,
            ring_bytes,
            event,
        };
        // SAFETY: the client answers for its queue.
        unsafe { request.create(resource) }
    }

    /// As `hsaKmtCreateQueue`. Only `HSA_QUEUE_SDMA_BY_ENG_ID` uses `engine`.
    fn hsaKmtCreateQueueExt(
        node: u32,
        kind: HSA_QUEUE_TYPE,
        percentage: u32,
        priority: HSA_QUEUE_PRIORITY,
        engine: u32,
        ring: *mut c_void,
        ring_bytes: u64,
        event: InOut<HsaEvent>,
        resource: InOut<HsaQueueResource>,
    ) -> Done {
        let request = Request {
            node,
            kind,
            percentage,
            priority,
            engine,
            ring,
            ring_bytes,
            event,
        };
        // SAFETY: the client answers for its queue.
        unsafe { request.create(resource) }
    }

    /// A null ring or a percentage of zero takes the queue off the hardware.
    fn hsaKmtUpdateQueue(
        queue: HSA_QUEUEID,
        percentage: u32,
        priority: HSA_QUEUE_PRIORITY,
        ring: *mut c_void,
        ring_bytes: u64,
        _event: *mut HsaEvent,
    ) -> Done {
        with_queue(queue, |queue| {
            let (priority, bytes) = (
                kernel_priority(priority)?,
                ring_bytes.try_into().or(Err(INVALID))?,
            );
            // SAFETY: the client answers for its ring.
            Ok(unsafe {
                queue
                    .hardware
                    .reconfigure(ring as usize, bytes, percentage, priority)
            }?)
        })
    }

    fn hsaKmtDestroyQueue(queue: HSA_QUEUEID) -> Done {
        session()?.queues.0.remove(queue).map(drop).ok_or(INVALID)
    }

    /// `bits` is a multiple of 32.
    fn hsaKmtSetQueueCUMask(
        queue: HSA_QUEUEID,
        bits: u32,
        #[reads(bits / 32)] mask: *mut u32,
    ) -> Done {
        with_queue(queue, |queue| {
            ensure!(bits > 0 && bits.is_multiple_of(32), INVALID);
            let mask = mask.slice()?;
            queue.hardware.set_cu_mask(mask)?;
            queue.cu_mask = mask.to_vec();
            Ok(())
        })
    }

    /// Describes the saved waves of a compute queue that is off the hardware.
    fn hsaKmtGetQueueInfo(queue: HSA_QUEUEID, info: Out<HsaQueueInfo>) -> Done {
        with_queue(queue, |queue| {
            info.check()?;
            let buffers = queue.compute.as_ref().ok_or(HSAKMT_STATUS_ERROR)?;
            // SAFETY: they are the queue's own buffers.
            let (area, state) = (buffers.save_area(), unsafe {
                queue.hardware.wave_state(buffers)
            }?);
            let stack_end = area + buffers.layout().control_stack as usize;
            Ok(info.put(HsaQueueInfo {
                NumCUAssigned: 32 * queue.cu_mask.len() as u32,
                CUMaskInfo: queue.cu_mask.as_mut_ptr(),
                UserContextSaveArea: stack_end as *mut _,
                SaveAreaSizeInBytes: state.save_area_used_size.into(),
                ControlStackTop: (stack_end - state.ctl_stack_used_size as usize) as *mut _,
                ControlStackUsedInBytes: state.ctl_stack_used_size.into(),
                SaveAreaHeader: area as *mut _,
                ..FromZeros::new_zeroed()
            })?)
        })
    }

    /// Gives a queue the GPU's global wave sync, or with a count of zero takes it back. `first` may be null.
    fn hsaKmtAllocQueueGWS(queue: HSA_QUEUEID, count: u32, first: Out<u32>) -> Done {
        const STATUSES: [(i32, HSAKMT_STATUS); 3] = [
            (libc::EINVAL, INVALID),
            (libc::EBUSY, HSAKMT_STATUS_OUT_OF_RESOURCES),
            (libc::ENODEV, HSAKMT_STATUS_NOT_SUPPORTED),
        ];
        let set = |queue: &mut Queue| {
            queue
                .hardware
                .set_global_wave_sync(count)
                .map_err(by_errno(&STATUSES))
        };
        first.offer(with_queue(queue, set)?);
        Ok(())
    }

    /// The HSA interface sets its own handler when it first uses the GPU.
    fn hsaKmtSetTrapHandler(
        node: u32,
        code: *mut c_void,
        _code_size: u64,
        data: *mut c_void,
        _data_size: u64,
    ) -> Done {
        let session = session()?;
        // SAFETY: the client answers for its handler.
        Ok(unsafe {
            session
                .driver
                .set_trap_addresses(session.gpu(node)?, code as usize, data as usize)
        }?)
    }
);
