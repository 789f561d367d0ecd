//! Creating, changing and destroying queues, and the kernel's checks on their buffers.

use super::ids::Ids;
use super::memory::Memory;
use super::mmap::{DOORBELL_OFFSET, gpu_offset};
use super::port::QueuePort;
use super::queue::Queue;
use super::settings::GPUVM;
use super::{AFTER_LINUX_6_1, Device, Outcome, Process, refuse, require, user_array};
use kfdsim_gpu::Format;
use kfdsim_machine::{PAGE, Settings, USUAL_VECTOR_REGISTER_BYTES};
use libc::{EBUSY, EFAULT, EINVAL, ENODEV, ENOMEM, ESRCH};
use rocr_uapi::kfd::*;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

const QUEUES_PER_PROCESS: u32 = 1024;
const EOP_BYTES: u64 = 4096;
/// The doorbells that belong to SDMA engines, in each of the two pages.
const SDMA_DOORBELLS: Range<u32> = 0x100..0x1a0;
const DOORBELLS_PER_PAGE: u32 = 512;
/// The interface version that added [`queue_type::SDMA_BY_ENGINE_ID`].
const ENGINE_IDS: u32 = 17;
/// From this one, gfx942 and gfx950 start each engine's doorbells on a block of four.
const ALIGNED_DOORBELLS: u32 = 23;
/// The kernel's own ENOTSUPP, which leaks to user space.
const ENOTSUPP: i32 = 524;

/// The memory that a queue keeps mapped.
#[derive(Default)]
struct Buffers {
    /// The starts of mappings, the ring's first.
    mappings: Vec<u64>,
    svm: Range<u64>,
}

impl Buffers {
    fn count_user(&self, memory: &mut Memory, gpu: usize, change: i32) {
        for start in &self.mappings {
            if let Some(mapping) = memory.spaces[gpu].mappings.get_mut(start) {
                mapping.queues = mapping.queues.saturating_add_signed(change);
            }
        }
        for range in memory.svm.overlapping_mut(self.svm.clone()) {
            range.queues = range.queues.saturating_add_signed(change);
        }
    }
}

struct Entry {
    queue: Arc<Queue>,
    buffers: Buffers,
}

#[derive(Default)]
pub struct Queues {
    by_id: BTreeMap<u32, Entry>,
    ids: Ids,
}

impl Queues {
    pub fn len(&self) -> usize {
        self.by_id.len()
    }

    fn on(&self, device: &Device) -> impl Iterator<Item = &Arc<Queue>> {
        self.by_id
            .values()
            .map(|entry| &entry.queue)
            .filter(|queue| queue.device.index == device.index)
    }

    fn get(&mut self, id: u32, errno: i32) -> Outcome<&mut Entry> {
        self.by_id
            .get_mut(&id)
            .ok_or(refuse(errno, "no queue has this id"))
    }

    /// A free doorbell, and for SDMA the engine, which decides the doorbell.
    fn place(
        &self,
        device: &Device,
        arguments: &CreateQueue,
        minor: u32,
    ) -> Outcome<(u32, Format)> {
        let gpu = &device.gpu;
        let taken: Vec<u32> = self
            .on(device)
            .map(|queue| queue.hardware.setup.doorbell_id)
            .collect();
        let all_engines = gpu.sdma_engines + gpu.xgmi_engines;
        let engines = match arguments.queue_type {
            queue_type::SDMA => 0..gpu.sdma_engines,
            queue_type::SDMA_XGMI => gpu.sdma_engines..all_engines,
            queue_type::SDMA_BY_ENGINE_ID => {
                require(
                    arguments.sdma_engine_id < all_engines,
                    EINVAL,
                    "the GPU has no such SDMA engine",
                )?;
                arguments.sdma_engine_id..arguments.sdma_engine_id + 1
            }
            kind => {
                let is_free = |id: &u32| {
                    !SDMA_DOORBELLS.contains(&(id % DOORBELLS_PER_PAGE)) && !taken.contains(id)
                };
                let doorbell = (0..QUEUES_PER_PROCESS)
                    .find(is_free)
                    .ok_or(refuse(EBUSY, "no doorbell is free"))?;
                return Ok((
                    doorbell,
                    if kind == queue_type::COMPUTE {
                        Format::Pm4
                    } else {
                        Format::Aql
                    },
                ));
            }
        };
        let slots = (0..gpu.queues_per_engine)
            .flat_map(|slot| engines.clone().map(move |engine| (engine, slot)));
        let mut places = slots.map(|(engine, slot)| {
            // From gfx11, the kernel keeps each engine's first two queues.
            let slot = slot + if device.gpu.version >= 110000 { 2 } else { 0 };
            let is_aligned = minor >= ALIGNED_DOORBELLS && (90400..100000).contains(&gpu.version);
            let first = (engine * 10).next_multiple_of(if is_aligned { 4 } else { 1 });
            let doorbell = SDMA_DOORBELLS.start + first + slot % 2 * DOORBELLS_PER_PAGE + slot / 2;
            (doorbell, Format::Sdma { engine })
        });
        places
            .find(|place| !taken.contains(&place.0))
            .ok_or(refuse(ENOMEM, "no SDMA queue is free"))
    }
}

/// Checks what creating and updating a queue have in common, and gives the ring size to use.
fn check_schedule(percentage: u32, priority: u32, ring_size: u32) -> Outcome<u32> {
    require(
        percentage & 0xff <= MAX_QUEUE_PERCENTAGE,
        EINVAL,
        "the percentage exceeds 100",
    )?;
    require(
        priority <= MAX_QUEUE_PRIORITY,
        EINVAL,
        "the priority exceeds 15",
    )?;
    require(
        ring_size == 0 || ring_size.is_power_of_two(),
        EINVAL,
        "the ring size is not a power of two",
    )?;
    Ok(ring_size.max(MIN_QUEUE_RING_SIZE))
}

/// The start of the mapping that begins in `address`'s page and is `size` long, in whole pages.
fn exact_mapping(memory: &Memory, device: &Device, address: u64, size: u64) -> Option<u64> {
    let start = address & !(PAGE - 1);
    let mapping = memory.spaces[device.index].mappings.get(&start)?;
    (Some(mapping.end - start) == size.checked_next_multiple_of(crate::host::page()))
        .then_some(start)
}

fn check_buffers(
    settings: &Settings,
    memory: &Memory,
    device: &Device,
    arguments: &CreateQueue,
    format: Format,
) -> Outcome<Buffers> {
    let exact = |address, size, why| {
        exact_mapping(memory, device, address, size).ok_or(refuse(EINVAL, why))
    };
    let ring_size = u64::from(arguments.ring_size) + u64::from(arguments.metadata_ring_size);
    let ring = exact(
        arguments.ring_base_address,
        ring_size,
        "the ring is not a mapping of exactly its size",
    )?;
    let write = exact(
        arguments.write_pointer_address,
        PAGE,
        "the write pointer is not in a mapping of one page",
    )?;
    let read = exact(
        arguments.read_pointer_address,
        PAGE,
        "the read pointer is not in a mapping of one page",
    )?;
    if device.gpu.major() >= 11 {
        let mapping = &memory.spaces[device.index].mappings[&write];
        let visible = mapping.flags.contains(AllocFlags::GTT) && mapping.owner == device.index;
        require(
            visible,
            EINVAL,
            "MES needs the write pointer in this GPU's own GTT memory",
        )?;
    }
    let mut buffers = Buffers {
        mappings: vec![ring, write, read],
        svm: 0..0,
    };
    if matches!(format, Format::Sdma { .. }) {
        return Ok(buffers);
    }
    if arguments.eop_buffer_address != 0 {
        require(
            arguments.eop_buffer_size >= EOP_BYTES,
            EINVAL,
            "the EOP buffer is too small",
        )?;
        let why = "the EOP buffer is not a mapping of exactly its size";
        buffers.mappings.push(exact(
            arguments.eop_buffer_address,
            arguments.eop_buffer_size,
            why,
        )?);
    }
    // Those kernels took gfx1151's registers for gfx1150's, and accepted no larger area.
    let early = settings.early_gfx1151 != 0 && device.gpu.version == 110501;
    let mut counted = device.gpu;
    if early {
        counted.vector_register_bytes = USUAL_VECTOR_REGISTER_BYTES;
    }
    let needed = counted.context_save();
    require(
        !early || arguments.ctx_save_restore_size == needed.size,
        EINVAL,
        "the context-save size is not the GPU's",
    )?;
    require(
        arguments.ctl_stack_size == needed.control_stack,
        EINVAL,
        "the control stack size is not the GPU's",
    )?;
    require(
        arguments.ctx_save_restore_size >= needed.size,
        EINVAL,
        "the context-save area is too small",
    )?;
    let start = arguments.ctx_save_restore_address;
    let size = (u64::from(arguments.ctx_save_restore_size) + u64::from(needed.debug))
        * u64::from(device.gpu.xccs);
    if let Some(mapping) = exact_mapping(memory, device, start, size) {
        buffers.mappings.push(mapping);
        return Ok(buffers);
    }
    buffers.svm = start..start.saturating_add(size.next_multiple_of(crate::host::page()));
    let mut uncovered = buffers.svm.end;
    for (start, range) in memory.svm.overlapping(buffers.svm.clone()) {
        if range.end >= uncovered
            && range.admits(device.index)
            && range.flags.contains(SvmFlags::GPU_ALWAYS_MAPPED)
        {
            uncovered = start;
        }
    }
    require(
        uncovered <= start,
        EINVAL,
        "the context-save area is neither a mapping of its size nor always-mapped SVM",
    )?;
    Ok(buffers)
}

impl Process {
    pub(super) fn all_queues(&self) -> Vec<Arc<Queue>> {
        let queues = self.queues.lock().unwrap();
        queues.by_id.values().map(|it| it.queue.clone()).collect()
    }

    pub(super) fn create_queue(&'static self, arguments: &mut CreateQueue) -> Outcome {
        arguments.ring_size = check_schedule(
            arguments.queue_percentage,
            arguments.queue_priority,
            arguments.ring_size,
        )?;
        let addresses = [
            arguments.ring_base_address,
            arguments.read_pointer_address,
            arguments.write_pointer_address,
            arguments.eop_buffer_address,
            arguments.ctx_save_restore_address,
        ];
        require(
            addresses.iter().all(|it| *it < GPUVM.end),
            EFAULT,
            "an address is not the process's",
        )?;
        let last_type = if u32::from(self.settings.kfd_minor) >= ENGINE_IDS {
            queue_type::SDMA_BY_ENGINE_ID
        } else {
            queue_type::SDMA_XGMI
        };
        require(
            arguments.queue_type <= last_type,
            ENOTSUPP,
            "the queue type is unknown",
        )?;
        let device = self.bound_device(arguments.gpu_id, ESRCH)?;
        let mut queues = self.queues.lock().unwrap();
        let (doorbell_id, format) =
            queues.place(device, arguments, self.settings.kfd_minor.into())?;
        let mut memory = self.memory.write().unwrap();
        let buffers = check_buffers(&self.settings, &memory, device, arguments, format)?;
        arguments.queue_id = queues
            .ids
            .take(QUEUES_PER_PROCESS)
            .ok_or(refuse(ENOMEM, "the process has 1024 queues"))?;
        buffers.count_user(&mut memory, device.index, 1);
        drop(memory);

        arguments.doorbell_offset =
            DOORBELL_OFFSET | gpu_offset(arguments.gpu_id) | (u64::from(doorbell_id) * 8);
        let port = QueuePort {
            process: self,
            device,
            arguments: *arguments,
            doorbells: self.doorbells(device).clone(),
            doorbell_id,
        };
        let queue = Queue::start(port, format);
        queues
            .by_id
            .insert(arguments.queue_id, Entry { queue, buffers });
        Ok(())
    }

    pub(super) fn destroy_queue(&self, arguments: &mut DestroyQueue) -> Outcome {
        let mut queues = self.queues.lock().unwrap();
        let entry = queues
            .by_id
            .remove(&arguments.queue_id)
            .ok_or(refuse(EINVAL, "no queue has this id"))?;
        queues.ids.give_back(arguments.queue_id);
        let device = entry.queue.device;
        entry.queue.hardware.stop();
        entry
            .buffers
            .count_user(&mut self.memory.write().unwrap(), device.index, -1);
        // The process loses its place on the GPU, and the scheduler flushes the caches when it returns.
        if queues.on(device).next().is_none() {
            device.code.invalidate();
        }
        Ok(())
    }

    pub(super) fn update_queue(&self, arguments: &mut UpdateQueue) -> Outcome {
        let ring_size = check_schedule(
            arguments.queue_percentage,
            arguments.queue_priority,
            arguments.ring_size,
        )?;
        let mut queues = self.queues.lock().unwrap();
        let Entry { queue, buffers } = queues.get(arguments.queue_id, EFAULT)?;
        if arguments.ring_base_address != 0 {
            let mut memory = self.memory.write().unwrap();
            let ring = exact_mapping(
                &memory,
                queue.device,
                arguments.ring_base_address,
                ring_size.into(),
            );
            let ring = ring.ok_or(refuse(
                EFAULT,
                "the ring is not a mapping of exactly its size",
            ))?;
            buffers.count_user(&mut memory, queue.device.index, -1);
            buffers.mappings[0] = ring;
            buffers.count_user(&mut memory, queue.device.index, 1);
        }
        queue.update(&UpdateQueue {
            ring_size,
            ..*arguments
        });
        Ok(())
    }

    pub(super) fn set_cu_mask(&self, arguments: &mut SetCuMask) -> Outcome {
        let bits = arguments.num_cu_mask;
        require(
            bits != 0 && bits.is_multiple_of(32),
            EINVAL,
            "the mask is not a whole number of words",
        )?;
        // SAFETY: the caller of the ioctl gave `num_cu_mask` bits.
        let mask: &[u32] =
            unsafe { user_array(arguments.cu_mask_ptr, bits.min(1024) as usize / 32) }?;
        let mut queues = self.queues.lock().unwrap();
        let queue = &queues.get(arguments.queue_id, EFAULT)?.queue;
        // From gfx10 on, compute units work in pairs.
        let in_pairs = mask
            .iter()
            .all(|word| (word ^ word >> 1) & 0x5555_5555 == 0);
        require(
            in_pairs || queue.device.gpu.major() < 10,
            EINVAL,
            "the mask splits a workgroup processor",
        )?;
        queue.hardware.trace("cu_mask", || {
            format!(
                "words={}",
                mask.iter()
                    .map(|word| format!("{word:#x}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )
        });
        Ok(())
    }

    /// A suspended wave stays in the interpreter, so the area always reads as an idle queue's.
    pub(super) fn wave_state(&self, arguments: &mut GetQueueWaveState) -> Outcome {
        let mut queues = self.queues.lock().unwrap();
        let queue = &queues.get(arguments.queue_id, EFAULT)?.queue;
        require(
            queue.hardware.is_suspended_compute(),
            EINVAL,
            "the queue is not a compute queue that is off the hardware",
        )?;
        let stack_end = queue.device.gpu.context_save().control_stack;
        // SAFETY: the caller of the ioctl gave room for a control stack.
        let stack = unsafe { user_array(arguments.ctl_stack_address, stack_end as usize / 4) }?;
        if self.is_at_least(AFTER_LINUX_6_1) {
            stack[..4].copy_from_slice(&[stack_end, 0, stack_end, 0]);
        } else if queue.device.gpu.major() == 9 {
            // The kernel's whole copy of the stack lands on the area's header.
            stack.fill(0);
        }
        (arguments.ctl_stack_used_size, arguments.save_area_used_size) = (0, 0);
        Ok(())
    }

    pub(super) fn allocate_gws(&self, arguments: &mut AllocQueueGws) -> Outcome {
        let mut queues = self.queues.lock().unwrap();
        let queue = queues.get(arguments.queue_id, EINVAL)?.queue.clone();
        require(queue.device.gpu.gws != 0, ENODEV, "the GPU has no GWS")?;
        let wanted = arguments.num_gws != 0;
        let held = queues
            .on(queue.device)
            .any(|other| other.hardware.cooperative.load(Relaxed));
        require(
            !(wanted && held),
            EBUSY,
            "a queue of this process already has the GWS",
        )?;
        queue.hardware.cooperative.store(wanted, Relaxed);
        arguments.first_gws = 0;
        Ok(())
    }
}
