//! The least that a program needs to use KFD.

use kfdsim_machine::ContextSave;
use rocr_uapi::Request;
use rocr_uapi::kfd::*;
use std::ffi::{CStr, c_char};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use zerocopy::{Immutable, IntoBytes, transmute};

pub const PAGE: u64 = 4096;
pub const GTT: AllocFlags = AllocFlags::GTT
    .union(AllocFlags::WRITABLE)
    .union(AllocFlags::EXECUTABLE);
pub const VRAM: AllocFlags = AllocFlags::VRAM.union(AllocFlags::WRITABLE);
pub const USERPTR: AllocFlags = AllocFlags::USERPTR.union(AllocFlags::WRITABLE);

pub type Errno = i32;

pub fn errno() -> Errno {
    std::io::Error::last_os_error().raw_os_error().unwrap()
}

pub fn open(path: &str) -> File {
    File::options().read(true).write(true).open(path).unwrap()
}

pub fn ioctl<T>(file: &File, request: u32, argument: &mut T) -> Result<(), Errno> {
    // SAFETY: the tests pass arguments that match their requests.
    match unsafe {
        libc::ioctl(
            file.as_raw_fd(),
            request.into(),
            std::ptr::from_mut(argument),
        )
    } {
        0 => Ok(()),
        _ => Err(errno()),
    }
}

/// Maps shared pages of a file, or private anonymous ones, at `address` unless it is 0.
pub fn mmap(address: u64, length: u64, file: Option<(&File, u64)>) -> Result<u64, Errno> {
    let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let (flags, fd, offset) = file.map_or((private, -1, 0), |(file, offset)| {
        (libc::MAP_SHARED, file.as_raw_fd(), offset)
    });
    let flags = flags | if address == 0 { 0 } else { libc::MAP_FIXED };
    // SAFETY: the tests give only addresses that they got from here.
    match unsafe {
        libc::mmap(
            address as *mut _,
            length as usize,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            fd,
            offset as i64,
        )
    } {
        libc::MAP_FAILED => Err(errno()),
        mapped => Ok(mapped as u64),
    }
}

pub fn pages(length: u64) -> u64 {
    mmap(0, length, None).unwrap()
}

pub fn munmap(address: u64, length: u64) {
    // SAFETY: the range came from `mmap`, and no reference into it is used again.
    let result = unsafe { libc::munmap(address as *mut _, length as usize) };
    assert_eq!(result, 0);
}

pub fn word(address: u64) -> &'static AtomicU64 {
    // SAFETY: the tests pass aligned addresses that they have mapped.
    unsafe { AtomicU64::from_ptr(address as *mut u64) }
}

pub fn write(address: u64, value: &(impl IntoBytes + Immutable + ?Sized)) {
    // SAFETY: the tests pass addresses that they have mapped, with room for the value.
    unsafe { (address as *mut u8).copy_from(value.as_bytes().as_ptr(), size_of_val(value)) }
}

pub fn await_word(address: u64, value: u64) {
    while word(address).load(SeqCst) != value {
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
}

pub fn counter(name: &CStr) -> i64 {
    // SAFETY: the simulator exports this function with this type.
    unsafe {
        let function: Option<unsafe extern "C" fn(*const c_char) -> i64> =
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"kfdsim_counter".as_ptr()));
        function.unwrap()(name.as_ptr())
    }
}

pub struct Gpu {
    pub id: u32,
    pub render: File,
    properties: String,
}

impl Gpu {
    pub fn property(&self, name: &str) -> u32 {
        self.find(name).unwrap()
    }

    /// The sizes for one XCC, and the number of XCCs. Older kernels have no sizes in sysfs.
    fn context_save(&self) -> (ContextSave, u32) {
        let gpu = kfdsim_machine::Gpu {
            version: self.property("gfx_target_version"),
            compute_units: self.property("simd_count") / self.property("simd_per_cu"),
            shader_engines: self.property("array_count") / self.property("simd_arrays_per_engine"),
            xccs: self.find("num_xcc").unwrap_or(1),
            lds_bytes: self.property("lds_size_in_kb") << 10,
            // As on gfx90a, the one GPU that is tried on such kernels.
            vector_register_bytes: 512 << 10,
            ..Default::default()
        };
        let mut area = gpu.context_save();
        area.size = self.find("cwsr_size").unwrap_or(area.size);
        area.control_stack = self.find("ctl_stack_size").unwrap_or(area.control_stack);
        (area, gpu.xccs)
    }

    fn find(&self, name: &str) -> Option<u32> {
        self.properties
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffer {
    pub address: u64,
    pub handle: u64,
    pub offset: u64,
}

pub struct Kfd {
    pub file: File,
    pub gpus: Vec<Gpu>,
}

impl Kfd {
    pub fn without_vms() -> Kfd {
        let read = |node: u32, name| {
            std::fs::read_to_string(format!(
                "/sys/devices/virtual/kfd/kfd/topology/nodes/{node}/{name}"
            ))
            .ok()
        };
        let nodes = (0..).map_while(|node| {
            Some((
                read(node, "gpu_id")?.trim().parse().ok()?,
                read(node, "properties")?,
            ))
        });
        let gpu = |(id, properties): (u32, String)| {
            let minor = properties
                .lines()
                .find_map(|it| it.strip_prefix("drm_render_minor "));
            let render = open(&format!("/dev/dri/renderD{}", minor.unwrap()));
            Gpu {
                id,
                render,
                properties,
            }
        };
        Kfd {
            file: open("/dev/kfd"),
            gpus: nodes.filter(|node| node.0 != 0).map(gpu).collect(),
        }
    }

    pub fn new() -> Kfd {
        let kfd = Kfd::without_vms();
        kfd.gpus
            .iter()
            .for_each(|gpu| kfd.acquire(gpu.id, &gpu.render).unwrap());
        kfd
    }

    pub fn call<T: Request>(&self, mut arguments: T) -> Result<T, Errno> {
        ioctl(&self.file, T::NUMBER, &mut arguments).map(|()| arguments)
    }

    pub fn acquire(&self, gpu_id: u32, render: &File) -> Result<(), Errno> {
        self.call(AcquireVm {
            drm_fd: render.as_raw_fd() as u32,
            gpu_id,
        })
        .map(drop)
    }

    pub fn allocate_at(
        &self,
        gpu: usize,
        address: u64,
        size: u64,
        flags: AllocFlags,
    ) -> Result<Buffer, Errno> {
        let gpu_id = self.gpus[gpu].id;
        let made = self.call(AllocMemory {
            va_addr: address,
            size,
            handle: 0,
            mmap_offset: address,
            gpu_id,
            flags: flags.bits(),
        })?;
        Ok(Buffer {
            address,
            handle: made.handle,
            offset: made.mmap_offset,
        })
    }

    pub fn map(&self, buffer: Buffer, gpu: usize) -> Result<(), Errno> {
        let device_ids_array_ptr = &raw const self.gpus[gpu].id as u64;
        self.call(MapMemory {
            handle: buffer.handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub fn unmap(&self, buffer: Buffer, gpu: usize) -> Result<(), Errno> {
        let device_ids_array_ptr = &raw const self.gpus[gpu].id as u64;
        self.call(UnmapMemory {
            handle: buffer.handle,
            device_ids_array_ptr,
            n_devices: 1,
            n_success: 0,
        })
        .map(drop)
    }

    pub fn free(&self, buffer: Buffer) -> Result<(), Errno> {
        self.call(FreeMemory {
            handle: buffer.handle,
        })
        .map(drop)
    }

    /// Memory of `gpu`, mapped to it and to the CPU.
    pub fn buffer_on(&self, gpu: usize, size: u64, flags: AllocFlags) -> Buffer {
        let buffer = self.allocate_at(gpu, pages(size), size, flags).unwrap();
        if !flags.contains(AllocFlags::USERPTR) {
            mmap(
                buffer.address,
                size,
                Some((&self.gpus[gpu].render, buffer.offset)),
            )
            .unwrap();
        }
        self.map(buffer, gpu).unwrap();
        buffer
    }

    pub fn buffer(&self, size: u64, flags: AllocFlags) -> Buffer {
        self.buffer_on(0, size, flags)
    }

    pub fn svm<const N: usize>(
        &self,
        op: u32,
        start_addr: u64,
        size: u64,
        attributes: [[u32; 2]; N],
    ) -> Result<[[u32; 2]; N], Errno> {
        #[repr(C)]
        struct Arguments<const N: usize>(Svm, [[u32; 2]; N]);
        let mut arguments = Arguments(
            Svm {
                start_addr,
                size,
                op,
                nattr: N as u32,
            },
            attributes,
        );
        ioctl(
            &self.file,
            Svm::NUMBER + ((8 * N as u32) << 16),
            &mut arguments,
        )
        .map(|()| arguments.1)
    }

    pub fn event(&self, event_type: u32) -> Result<u32, Errno> {
        self.call(CreateEvent {
            event_type,
            auto_reset: 1,
            ..Default::default()
        })
        .map(|made| made.event_id)
    }

    pub fn offer_event_page(&self, page: Buffer) -> Result<u32, Errno> {
        self.call(CreateEvent {
            event_page_offset: page.handle,
            auto_reset: 1,
            ..Default::default()
        })
        .map(|made| made.event_id)
    }

    /// The event's payload, or `None` after a timeout.
    pub fn wait(&self, event_id: u32, age: u64, timeout: u32) -> Result<Option<[u64; 4]>, Errno> {
        let mut data = EventData {
            payload: [age, 0, 0, 0],
            event_id,
            ..Default::default()
        };
        let waited = self.call(WaitEvents {
            events_ptr: &raw mut data as u64,
            num_events: 1,
            timeout,
            ..Default::default()
        })?;
        Ok((waited.wait_result == wait_result::COMPLETE).then_some(data.payload))
    }

    /// Runs `provoke` and waits for an exception event.
    pub fn exception(&self, kind: u32, provoke: impl FnOnce()) -> [u64; 4] {
        let event = self.event(kind).unwrap();
        provoke();
        self.wait(event, 0, WAIT_FOREVER).unwrap().unwrap()
    }

    pub fn fault(&self, provoke: impl FnOnce()) -> MemoryException {
        transmute!(self.exception(event_type::MEMORY, provoke))
    }

    /// Valid arguments for a queue on the first GPU. Its indices are where an AQL descriptor has them.
    pub fn queue_arguments(&self, queue_type: u32) -> CreateQueue {
        let gpu = &self.gpus[0];
        let (ring, descriptor) = (
            self.buffer(PAGE, GTT).address,
            self.buffer(PAGE, GTT).address,
        );
        write(ring, &[[1u64, 0, 0, 0, 0, 0, 0, 0]; 64]);
        write(descriptor + 136, &128u32);
        let (area, xccs) = gpu.context_save();
        let size = u64::from((area.size + area.debug) * xccs).next_multiple_of(PAGE);
        CreateQueue {
            ring_base_address: ring,
            ring_size: PAGE as u32,
            write_pointer_address: descriptor + 56,
            read_pointer_address: descriptor + 128,
            gpu_id: gpu.id,
            queue_type,
            queue_percentage: 100,
            ctx_save_restore_address: self.buffer(size, GTT).address,
            ctx_save_restore_size: area.size,
            ctl_stack_size: area.control_stack,
            ..Default::default()
        }
    }

    pub fn start(&self, arguments: CreateQueue) -> Queue {
        let made = self.call(arguments).unwrap();
        let doorbells = mmap(
            0,
            2 * PAGE,
            Some((&self.file, made.doorbell_offset & !0x1fff)),
        )
        .unwrap();
        Queue {
            made,
            doorbell: doorbells + (made.doorbell_offset & 0x1fff),
            written: 0,
        }
    }

    pub fn queue(&self, queue_type: u32) -> Queue {
        self.start(self.queue_arguments(queue_type))
    }
}

pub struct Queue {
    pub made: CreateQueue,
    pub doorbell: u64,
    written: u64,
}

impl Queue {
    pub fn descriptor(&self) -> u64 {
        self.made.read_pointer_address - 128
    }

    /// Writes packets and the write pointer, and gives the value for the doorbell.
    pub fn stage(&mut self, packets: &(impl IntoBytes + Immutable + ?Sized)) -> u64 {
        // An AQL packet's header goes last.
        for (index, &byte) in packets.as_bytes().iter().enumerate().rev() {
            write(
                self.made.ring_base_address + (self.written + index as u64) % PAGE,
                &byte,
            );
        }
        self.written += size_of_val(packets) as u64;
        let (pointer, doorbell) = match self.made.queue_type {
            queue_type::COMPUTE_AQL => (self.written / 64, self.written / 64 - 1),
            queue_type::COMPUTE => (self.written / 4, self.written / 4),
            _ => (self.written, self.written),
        };
        word(self.made.write_pointer_address).store(pointer, SeqCst);
        doorbell
    }

    pub fn submit(&mut self, packets: &(impl IntoBytes + Immutable + ?Sized)) {
        word(self.doorbell).store(self.stage(packets), SeqCst);
    }

    /// Submits AQL or SDMA packets and waits until they have been consumed.
    pub fn run(&mut self, packets: &(impl IntoBytes + Immutable + ?Sized)) {
        self.submit(packets);
        await_word(
            self.made.read_pointer_address,
            word(self.made.write_pointer_address).load(SeqCst),
        );
    }

    pub fn consumed(&self) -> u64 {
        word(self.made.read_pointer_address).load(SeqCst)
    }
}

/// Builders of SDMA packets.
pub mod sdma {
    fn halves(value: u64) -> [u32; 2] {
        [value as u32, (value >> 32) as u32]
    }

    /// A packet whose header is followed by an address.
    pub fn packet(header: u32, address: u64, rest: &[u32]) -> Vec<u32> {
        [&[header], &halves(address)[..], rest].concat()
    }

    pub fn fence(address: u64, value: u32) -> Vec<u32> {
        packet(5, address, &[value])
    }

    pub fn await_value(address: u64, value: u32) -> Vec<u32> {
        packet(0xb000_0008, address, &[value, !0, 0x0fff_0004])
    }

    pub fn copy(to: u64, from: u64, bytes: u32) -> Vec<u32> {
        [&[1, bytes - 1, 0], &halves(from)[..], &halves(to)[..]].concat()
    }
}
