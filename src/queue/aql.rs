//! A GPU's AQL queue: its life, priority and CU mask.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::descriptor::{DeviceFields, Header, READ_INDEX, WRITE_INDEX};
use super::kit::Kit;
use super::{LEAST_PACKETS, LiveQueue, MOST_PACKETS, PerGpu, Queues};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::aql::PACKET_BYTES;
use crate::scratch::Grant;
use crate::thunk::context_save::Layout;
use crate::thunk::{self, HardwareQueue, QueueKind, QueueSpec, lock};

/// On the kernel's scale of 0 to 15.
pub const NORMAL_PRIORITY: u32 = 7;
/// How many destroyed queues' buffers a GPU keeps.
const SPARE_KITS: usize = 4;

type Report = dyn Fn(hsa_status_t, LiveQueue) + Send + Sync;

pub struct ErrorCallback(Box<Report>);

impl ErrorCallback {
    pub fn new(report: impl Fn(hsa_status_t, LiveQueue) + Send + Sync + 'static) -> Self {
        Self(Box::new(report))
    }

    /// # Safety
    /// `queue` must be the one that it was made for, and its destruction must not return first.
    pub(super) unsafe fn call(&self, status: hsa_status_t, queue: LiveQueue) {
        self.0(status, queue);
    }
}

/// What a queue starts as.
#[derive(Clone, Copy)]
pub struct Shape {
    pub packets: u32,
    pub ring_in_vram: bool,
    pub priority: u32,
}

impl Shape {
    pub fn of(packets: u32) -> Self {
        Self {
            packets,
            ring_in_vram: false,
            priority: NORMAL_PRIORITY,
        }
    }
}

pub struct State {
    /// Absent once the queue has been inactivated or destroyed.
    hardware: Option<HardwareQueue>,
    pub scratch: Option<Grant>,
    pub priority: u32,
    /// An error has stopped it for good.
    pub failed: bool,
    pub cooperative: bool,
    cu_mask: Option<Vec<u32>>,
}

pub struct AqlQueue {
    agent: usize,
    pub(super) callback: Option<ErrorCallback>,
    /// It comes first, so that the kernel's queue goes before its buffers.
    state: Mutex<State>,
    kit: Arc<Kit>,
}

struct SpareKit {
    kit: Arc<Kit>,
    used_lately: bool,
}

/// What a GPU's queues leave for its next.
#[derive(Default)]
pub(super) struct Kits {
    /// The context-save layout that the kernel has accepted.
    layout: OnceLock<Layout>,
    spare: Mutex<Vec<SpareKit>>,
}

impl Kits {
    /// Says whether any is left.
    pub fn release_unused(&self) -> bool {
        let mut spares = lock(&self.spare);
        spares.retain_mut(|spare| std::mem::take(&mut spare.used_lately));
        !spares.is_empty()
    }

    pub fn release_all(&self) {
        lock(&self.spare).clear();
    }
}

/// The mask of all of `count` CUs.
fn every_cu(count: u32) -> Vec<u32> {
    (0..count)
        .step_by(32)
        .map(|first| u32::MAX >> 32u32.saturating_sub(count - first))
        .collect()
}

impl State {
    pub fn hardware(&self) -> Option<&HardwareQueue> {
        self.hardware.as_ref()
    }

    /// Takes the queue off the hardware or puts it back, unless it has stopped for good.
    pub fn set_running(&self, running: bool) -> thunk::Result<()> {
        let hardware = self.hardware.as_ref().filter(|_| !self.failed);
        hardware.map_or(Ok(()), |it| it.update(running, self.priority))
    }
}

impl AqlQueue {
    #[inline]
    pub fn agent(&self) -> usize {
        self.agent
    }

    #[inline]
    pub(super) fn kit(&self) -> &Kit {
        &self.kit
    }

    /// # Safety
    /// The state must stay this queue's, and have the grant of scratch that the descriptor names.
    pub(super) unsafe fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub(super) fn is_on_hardware(&self) -> bool {
        lock(&self.state).hardware.is_some()
    }

    pub(super) fn set_running(&self, running: bool) -> thunk::Result<()> {
        lock(&self.state).set_running(running)
    }

    pub fn address(&self) -> usize {
        self.kit.descriptor.address()
    }

    pub fn doorbell_address(&self) -> u64 {
        self.kit.doorbell_address()
    }

    /// Whether it will run what it is given.
    pub(super) fn is_working(&self) -> bool {
        let state = lock(&self.state);
        state.hardware.is_some() && !state.failed
    }

    /// # Safety
    /// No kernel may ring its doorbell again, nor a thread be ringing it, since another queue may get it.
    pub unsafe fn inactivate(&self) {
        // SAFETY: the state is this queue's.
        unsafe { self.leave_hardware(&mut lock(&self.state)) };
    }

    /// The kernel will give the doorbell to another queue, so a client's rings go nowhere from here on.
    ///
    /// # Safety
    /// `state` must be this queue's.
    unsafe fn leave_hardware(&self, state: &mut State) {
        if let Some(_hardware) = state.hardware.take() {
            // SAFETY: muting leaves its value alone.
            unsafe { self.kit.doorbell() }.mute_doorbell();
        }
    }

    pub fn set_priority(&self, priority: u32) -> Result<()> {
        let mut state = lock(&self.state);
        let hardware = state
            .hardware
            .as_ref()
            .filter(|_| !state.failed)
            .ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?;
        hardware.update(true, priority)?;
        state.priority = priority;
        Ok(())
    }

    /// Firmware keeps the properties that it read for a queue's first packet, until the queue has
    /// been off the hardware.
    pub fn set_profiling(&self, on: bool) -> Result<()> {
        let (descriptor, state) = (&self.kit.descriptor, lock(&self.state));
        if descriptor.set_profiling(on) && descriptor.written() > 0 {
            state.set_running(false)?;
            state.set_running(true)?;
        }
        Ok(())
    }

    /// An empty mask asks for every CU. The status says if `HSA_CU_MASK` took any away.
    pub fn set_cu_mask(&self, gpu: GpuAgent, asked: &[u32]) -> Result<hsa_status_t> {
        let every = every_cu(gpu.properties().compute_units());
        let asked = if asked.is_empty() { &every } else { asked };
        let existing: Vec<u32> = asked
            .iter()
            .zip(&every)
            .map(|(asked, every)| asked & every)
            .collect();
        let permitted = |word: usize| {
            gpu.gpu
                .cu_mask
                .as_ref()
                .map_or(u32::MAX, |mask| mask.get(word).copied().unwrap_or(0))
        };
        let mask: Vec<u32> = existing
            .iter()
            .enumerate()
            .map(|(word, cus)| cus & permitted(word))
            .collect();
        ensure!(
            !gpu.traits().pairs_compute_units
                || mask
                    .iter()
                    .all(|word| (word ^ word >> 1) & 0x5555_5555 == 0),
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a CU mask on {} must take or leave both CUs of each pair, such as 0 and 1",
            gpu.gpu.chip.name
        );
        let mut state = lock(&self.state);
        state
            .hardware
            .as_ref()
            .ok_or(HSA_STATUS_ERROR_INVALID_QUEUE)?
            .set_cu_mask(&mask)?;
        let status = if mask == existing {
            HSA_STATUS_SUCCESS
        } else {
            HSA_STATUS_CU_MASK_REDUCED
        };
        state.cu_mask = Some(mask);
        Ok(status)
    }

    pub fn cu_mask(&self, gpu: GpuAgent) -> Vec<u32> {
        lock(&self.state)
            .cu_mask
            .clone()
            .unwrap_or_else(|| every_cu(gpu.properties().compute_units()))
    }
}

impl Queues {
    /// Creates a queue that the monitor looks after until [`Self::close`].
    pub(super) fn open(
        &self,
        gpu: GpuAgent,
        shape: Shape,
        callback: Option<ErrorCallback>,
    ) -> Result<Arc<AqlQueue>> {
        ensure!(
            shape.packets <= MOST_PACKETS,
            HSA_STATUS_ERROR_OUT_OF_RESOURCES,
            "a queue holds at most {MOST_PACKETS} packets"
        );
        ensure!(
            shape.packets >= LEAST_PACKETS,
            HSA_STATUS_ERROR_INVALID_ARGUMENT,
            "a queue holds at least {LEAST_PACKETS} packets"
        );
        gpu.check_running()?;
        let per_gpu = self.activate(gpu)?;
        if self.machine.config.check_flat_scratch {
            self.check_private_aperture(gpu)?;
        }
        let cached = || self.memory.counting_cache(gpu.agent, |bytes| bytes);
        per_gpu.scratch.ensure_reserve(cached)?;
        // SAFETY: it is the GPU's, and `AqlQueue` drops the two in that order.
        let (hardware, kit) = unsafe { self.start_with_any_kit(gpu, per_gpu, shape) }?;
        // SAFETY: only the kit and its client store to it, until it is muted.
        if let Some(doorbell) = unsafe { hardware.doorbell() } {
            // SAFETY: the kit owns the signal, which is muted as the queue leaves the hardware.
            unsafe {
                kit.doorbell()
                    .become_doorbell(doorbell, kit.descriptor.address())
            };
        }
        let state = State {
            hardware: Some(hardware),
            scratch: None,
            priority: shape.priority,
            failed: false,
            cooperative: false,
            cu_mask: None,
        };
        let queue = Arc::new(AqlQueue {
            agent: gpu.agent.index,
            callback,
            state: Mutex::new(state),
            kit,
        });
        // The doorbell may have been that of a queue that failed.
        self.take_trap_message(&queue);
        if gpu.gpu.cu_mask.is_some() && !self.machine.config.cu_mask_skip_init {
            // A mask that cannot be applied has been explained, and leaves a usable queue.
            let _ = queue.set_cu_mask(gpu, &[]);
        }
        lock(&self.monitored).insert(queue.address(), queue.clone());
        Ok(queue)
    }

    fn check_private_aperture(&self, gpu: GpuAgent) -> Result<()> {
        let (base, node) = (
            self.machine.driver.apertures(gpu.gpu.device)?.scratch_base,
            gpu.agent.node.id,
        );
        ensure!(
            base >> 32 != 0,
            HSA_STATUS_ERROR_INVALID_QUEUE_CREATION,
            "node {node} has no private aperture"
        );
        log::warn!("the private aperture of node {node} is at {base:#x}");
        Ok(())
    }

    /// # Safety
    /// `per_gpu` must be the GPU's, and the queue must be dropped before its kit.
    unsafe fn start_with_any_kit(
        &self,
        gpu: GpuAgent,
        per_gpu: &PerGpu,
        shape: Shape,
    ) -> Result<(HardwareQueue, Arc<Kit>)> {
        let (packets, in_vram) = (shape.packets, shape.ring_in_vram);
        let fits = |SpareKit { kit, .. }: &mut SpareKit| {
            // An interceptor can outlive its destroyed queue, and still write to the ring.
            Arc::strong_count(kit) == 1
                && kit.ring.packets == packets
                && kit.ring.in_vram == in_vram
        };
        let spare = lock(&per_gpu.kits.spare).extract_if(.., fits).next();
        if let Some(SpareKit { kit, .. }) = spare {
            // SAFETY: nothing else has the kit, and the queue comes before it, here and in `AqlQueue`.
            let hardware = unsafe { self.start(gpu, per_gpu, &kit, shape.priority) }?;
            return Ok((hardware, kit));
        }
        let mut layouts = per_gpu.kits.layout.get().map_or_else(
            || Layout::candidates(gpu.properties()),
            |known| vec![*known],
        );
        loop {
            let layout = layouts.remove(0);
            // SAFETY: the layout is one of the GPU's candidates.
            let kit = unsafe {
                self.new_kit(gpu, packets, in_vram, layout, &self.monitor()?.queue_event)
            }?;
            // SAFETY: nothing else has the kit, and the queue comes before it, here and in `AqlQueue`.
            match unsafe { self.start(gpu, per_gpu, &kit, shape.priority) } {
                Ok(hardware) => {
                    per_gpu.kits.layout.get_or_init(|| layout);
                    return Ok((hardware, Arc::new(kit)));
                }
                Err(error) if error.errno() == Some(libc::EINVAL) && !layouts.is_empty() => {
                    log::warn!(
                        "this kernel reserves too little to save the waves of {}, which can hang it; a newer one is fixed",
                        gpu.gpu.chip.name
                    )
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// # Safety
    /// The kit must be this GPU's, and serve no other queue. The queue must be dropped before it.
    unsafe fn start(
        &self,
        gpu: GpuAgent,
        per_gpu: &PerGpu,
        kit: &Kit,
        priority: u32,
    ) -> thunk::Result<HardwareQueue> {
        let (driver, properties, descriptor) =
            (self.machine.driver, gpu.properties(), &kit.descriptor);
        let apertures = driver.apertures(gpu.gpu.device)?;
        // SAFETY: the kit is idle.
        unsafe { kit.ring.clear() };
        // SAFETY: the kit is idle.
        unsafe { kit.end_request() };
        kit.exceptions.store_silently(0);
        // SAFETY: the kit is idle, and its ring and doorbell last as long as it does. Only its handle
        // is used.
        unsafe {
            descriptor.reset(&Header {
                kind: HSA_QUEUE_TYPE_MULTI.0,
                features: HSA_QUEUE_FEATURE_KERNEL_DISPATCH.0,
                ring: kit.ring.address(),
                packets: kit.ring.packets,
                doorbell: kit.doorbell().handle(),
            })
        };
        // SAFETY: the signal is the kit's.
        unsafe {
            descriptor.set_device_fields(&DeviceFields {
                lds_aperture: apertures.lds_base,
                scratch_aperture: apertures.scratch_base,
                compute_units: properties.compute_units(),
                waves_per_unit: properties.max_waves_per_simd * properties.simd_per_cu,
                async_reclaim: per_gpu.scratch.async_reclaim,
                request: kit.request_handle(),
            })
        };
        // SAFETY: there is no grant.
        unsafe { descriptor.set_scratch(&per_gpu.scratch.geometry, None) };
        // SAFETY: there is no scratch.
        unsafe { descriptor.allow_scratch_until(u64::MAX) };
        let spec = QueueSpec {
            kind: QueueKind::Aql(&kit.compute),
            ring: kit.ring.address(),
            ring_bytes: kit.ring.packets * PACKET_BYTES as u32,
            read_index: descriptor.address() + READ_INDEX,
            write_index: descriptor.address() + WRITE_INDEX,
            priority,
        };
        // SAFETY: the caller's promise. Only a client or an unsafe method writes packets.
        unsafe { HardwareQueue::create(driver, gpu.gpu.device, &spec) }
    }

    /// Destroys a queue. Its callback is not running when this returns, unless it is the caller.
    ///
    /// # Safety
    /// It must be one of these queues, and be closed once, by its last user.
    pub(super) unsafe fn close(&self, queue: &AqlQueue) {
        lock(&self.monitored).remove(&queue.address());
        let per_gpu = self.per_gpu(self.machine.gpu_at(queue.agent));
        let mut state = lock(&queue.state);
        // SAFETY: the state is this queue's.
        unsafe { queue.leave_hardware(&mut state) };
        let (scratch, failed) = (state.scratch.take(), state.failed);
        drop(state);
        if let Some(grant) = scratch {
            // SAFETY: the queue has left the hardware, and the grant was its own.
            unsafe { queue.release_scratch(grant, &per_gpu.scratch) };
            self.retry_waiting_requests();
        }
        if failed {
            self.wait_for_callback();
        } else if !self.machine.config.disable_caches {
            let mut spares = lock(&per_gpu.kits.spare);
            // The newest comes first, so that the others can age while it is reused.
            let kit = queue.kit.clone();
            spares.insert(
                0,
                SpareKit {
                    kit,
                    used_lately: true,
                },
            );
            spares.truncate(SPARE_KITS);
        }
        self.janitor.notice();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_full_mask_has_a_bit_for_each_cu() {
        assert_eq!(super::every_cu(38), [u32::MAX, 0x3f]);
        assert_eq!(super::every_cu(64), [u32::MAX; 2]);
    }
}
