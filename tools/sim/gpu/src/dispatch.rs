//! Firmware's part of a kernel launch: checking the packet and securing scratch.

use crate::bus::Bus;
use crate::descriptor::{Descriptor, SOFTWARE_RECLAIMS};
use crate::{Model, Queue, Trouble, exception, target_name};
use kfdsim_wave::{Dispatch, Scratch};
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::FromBytes;

const MAX_WORKGROUP: u64 = 1024;
/// What firmware stores in the queue's inactive signal to ask for scratch.
const NEEDS_SCRATCH_WAVE64: u64 = 1;
const NEEDS_SCRATCH_WAVE32: u64 = 0x400;

type KernelDescriptor = [u8; 64];

#[repr(C)]
#[derive(FromBytes)]
pub struct DispatchPacket {
    header: u16,
    setup: u16,
    workgroup: [u16; 3],
    reserved0: u16,
    grid: [u32; 3],
    private_bytes: u32,
    group_bytes: u32,
    pub kernel_object: u64,
    kernarg: u64,
    reserved1: u64,
    completion: u64,
}

/// Whether firmware lets the runtime take a queue's scratch back between dispatches.
pub fn firmware_reclaims(gpu: &Model) -> bool {
    match gpu.version {
        90400..90500 => gpu.firmware >= 177,
        90500..90600 => gpu.firmware >= 24,
        _ => false,
    }
}

/// A launch with only what comes from its queue, whatever the format of its packet.
pub fn on(queue: &Queue) -> Result<Dispatch, Trouble> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    let gpu = &queue.setup.model;
    let target = gpu.target().ok_or_else(|| {
        Trouble::Hang(format!(
            "running kernels on {} is not simulated",
            target_name(gpu.version)
        ))
    })?;
    Ok(Dispatch {
        target,
        doorbell_id: queue.setup.doorbell_id,
        shared_aperture: queue.setup.lds_aperture,
        private_aperture: queue.setup.scratch_aperture,
        trap_handler: queue.port.trap_handler(),
        cooperative: queue.cooperative.load(Relaxed),
        threads: *THREADS,
        kernel_object: 0,
        descriptor: [0; 64],
        user_data: None,
        grid: [0; 3],
        workgroup: [0; 3],
        group_segment_size: 0,
        private_segment_size: 0,
        packet_address: 0,
        queue_address: 0,
        kernarg_address: 0,
        dispatch_id: 0,
        packet_index: 0,
        scratch: Scratch::default(),
    })
}

impl DispatchPacket {
    /// The exception that firmware raises for this packet, if any.
    pub fn defect(&self, gpu: &Model) -> Option<(u32, &'static str)> {
        let items: u64 = self.workgroup.iter().map(|&size| u64::from(size)).product();
        if self.setup & 3 == 0 {
            Some((
                exception::DIM_INVALID,
                "a dispatch does not have 1 to 3 dimensions",
            ))
        } else if self.group_bytes > gpu.lds_bytes {
            Some((
                exception::GROUP_SEGMENT_SIZE_INVALID,
                "a dispatch asks for more LDS than there is",
            ))
        } else if self.kernel_object == 0 {
            Some((exception::CODE_INVALID, "a dispatch has no kernel"))
        } else if !(1..=MAX_WORKGROUP).contains(&items) {
            Some((
                exception::WORK_GROUP_SIZE_INVALID,
                "a dispatch's workgroups do not have 1 to 1024 items",
            ))
        } else {
            None
        }
    }

    /// Marks the queue's scratch as used by packet `index`, or gives the code with which to ask for more.
    pub fn claim_scratch(
        &self,
        queue: &Queue,
        bus: &mut Bus,
        kernel: &KernelDescriptor,
        descriptor: &Descriptor,
        index: u64,
    ) -> Result<Option<u64>, Trouble> {
        if self.private_bytes == 0 {
            return Ok(None);
        }
        let gpu = &queue.setup.model;
        // Bit 10 of the kernel's code properties.
        let wave32 = gpu.major() >= 10 && kernel[57] & 4 != 0;
        let reclaimable = firmware_reclaims(gpu) && descriptor.caps & SOFTWARE_RECLAIMS != 0;
        let too_small =
            self.private_bytes.div_ceil(if wave32 { 2 } else { 1 }) > descriptor.scratch_lane_bytes;
        if too_small || (reclaimable && index > descriptor.scratch_max_use_index) {
            return Ok(Some(if wave32 {
                NEEDS_SCRATCH_WAVE32
            } else {
                NEEDS_SCRATCH_WAVE64
            }));
        }
        if reclaimable {
            (0..gpu.xccs)
                .try_for_each(|xcc| bus.store64(Descriptor::last_scratch_use(queue, xcc), index))?;
        }
        queue.trace("scratch.use", || descriptor.describe_scratch(queue));
        Ok(None)
    }

    pub fn prepare(
        &self,
        queue: &Queue,
        kernel: KernelDescriptor,
        descriptor: &Descriptor,
        packet_address: u64,
        dispatch_id: u64,
        packet_index: u32,
    ) -> Result<Dispatch, Trouble> {
        let gpu = &queue.setup.model;
        let scratch = Scratch {
            base: descriptor.scratch_base,
            descriptor: descriptor.scratch_resource,
            tmpring_size: descriptor.tmpring_size,
            xccs: gpu.xccs,
            shader_engines: gpu.shader_engines,
        };
        Ok(Dispatch {
            kernel_object: self.kernel_object,
            descriptor: kernel,
            grid: self.grid,
            workgroup: self.workgroup,
            group_segment_size: self.group_bytes,
            private_segment_size: self.private_bytes,
            packet_address,
            queue_address: Descriptor::address(queue),
            kernarg_address: self.kernarg,
            dispatch_id,
            packet_index,
            scratch,
            ..on(queue)?
        })
    }

    pub fn describe(&self, queue: &Queue) -> String {
        let ([x, y, z], [group_x, group_y, group_z]) = (self.grid, self.workgroup);
        format!(
            "dimensions={} grid={x},{y},{z} workgroup={group_x},{group_y},{group_z} private={} group={} kernel={} kernarg={}",
            self.setup,
            self.private_bytes,
            self.group_bytes,
            queue.at(self.kernel_object),
            queue.at(self.kernarg),
        )
    }
}
