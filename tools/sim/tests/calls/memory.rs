//! Allocating, mapping and freeing.

use crate::*;
use rocr_uapi::kfd::*;

const PLACE: u64 = 1 << 40;

/// The number of the handle, which is then freed.
fn trial(kfd: &Kfd, address: u64, size: u64, flags: AllocFlags) -> Result<u32, Errno> {
    let buffer = kfd.allocate_at(0, address, size, flags)?;
    kfd.free(buffer).unwrap();
    Ok(buffer.handle as u32)
}

pub fn allocating() {
    let kfd = Kfd::new();
    let allocate = |size, flags| trial(&kfd, PLACE, size, flags);
    let [doorbell, registers] = [AllocFlags::DOORBELL, AllocFlags::MMIO_REMAP];
    show!(
        allocate(0, GTT),
        allocate(1, GTT),
        allocate(PAGE + 1, VRAM),
        allocate(PAGE, AllocFlags::WRITABLE),
        allocate(PAGE, VRAM | GTT),
        allocate(PAGE, VRAM | AllocFlags::PUBLIC),
        allocate(PAGE, GTT | AllocFlags::PUBLIC),
        allocate(PAGE, VRAM | AllocFlags::CONTIGUOUS),
        allocate(PAGE, GTT | AllocFlags::from_bits_retain(1 << 10)),
        allocate(1 << 40, VRAM),
        allocate(1 << 40, GTT),
        allocate(1 << 50, GTT),
        allocate(PAGE, doorbell),
        allocate(2 * PAGE, doorbell),
        allocate(PAGE, registers),
        allocate(2 * PAGE, registers),
        trial(&kfd, 0, PAGE, VRAM),
        trial(&kfd, 0, PAGE, GTT),
        trial(&kfd, PLACE + 1, PAGE, GTT),
    );
    let buffer = kfd.allocate_at(0, PLACE, PAGE, GTT).unwrap();
    let free = |handle| kfd.free(Buffer { handle, ..buffer });
    show!(
        free(0),
        free(buffer.handle + 9),
        free(buffer.handle),
        free(buffer.handle)
    );
}

pub fn user_pages() {
    let (kfd, start) = (Kfd::new(), pages(8 * PAGE));
    munmap(start + 6 * PAGE, PAGE);
    // SAFETY: nothing uses these pages.
    unsafe {
        libc::mprotect((start + 2 * PAGE) as _, PAGE as _, libc::PROT_READ);
        libc::mprotect((start + 3 * PAGE) as _, PAGE as _, libc::PROT_NONE);
    }
    let lock = |page, count, flags| trial(&kfd, start + page * PAGE, count * PAGE, flags);
    show!(
        lock(0, 2, USERPTR),
        lock(2, 1, USERPTR),
        lock(2, 1, AllocFlags::USERPTR),
        lock(3, 1, USERPTR),
        lock(1, 2, USERPTR),
        lock(5, 2, USERPTR),
        lock(6, 1, USERPTR),
        trial(&kfd, 0, PAGE, USERPTR),
        trial(&kfd, start + 8, PAGE, USERPTR),
    );
    let held = kfd.allocate_at(0, start, PAGE, USERPTR).unwrap();
    let of_the_gpu = kfd.buffer(PAGE, GTT).address;
    show!(
        lock(0, 2, USERPTR),
        kfd.map(held, 0),
        kfd.map(held, 1),
        lock(0, 1, USERPTR),
        trial(&kfd, of_the_gpu, PAGE, USERPTR),
    );
}

pub fn mapping() {
    let kfd = Kfd::new();
    let at = |address| kfd.allocate_at(0, address, 2 * PAGE, GTT).unwrap();
    let (buffer, overlapping) = (at(PLACE), at(PLACE + PAGE));
    let stranger = Buffer {
        handle: buffer.handle + 9,
        ..buffer
    };
    let homeless = Buffer {
        handle: 0,
        ..buffer
    };
    show!(
        kfd.unmap(buffer, 0),
        kfd.map(buffer, 0),
        kfd.map(buffer, 0),
        kfd.free(buffer),
        kfd.map(overlapping, 0),
        kfd.unmap(buffer, 1),
        kfd.unmap(buffer, 0),
        kfd.unmap(buffer, 0),
        kfd.map(overlapping, 0),
        kfd.map(buffer, 0),
        kfd.map(buffer, 1),
        kfd.map(stranger, 0),
        kfd.unmap(stranger, 0),
        kfd.map(homeless, 0),
        kfd.unmap(homeless, 0),
        kfd.map(at(0), 0),
        kfd.map(at(2 * PLACE + 8), 0),
        kfd.map(at(PAGE), 0),
        kfd.map(at((1 << 47) - 2 * PAGE), 0),
        kfd.map(at(1 << 47), 0),
        kfd.map(at(1 << 48), 0),
    );
    let (handle, [first, second]) = (at(3 * PLACE).handle, [0, 1].map(|it| kfd.gpus[it].id));
    let list = |request, ids: &[u32], n_success| {
        let (device_ids_array_ptr, n_devices) = (ids.as_ptr() as u64, ids.len() as u32);
        let mut arguments = MapMemory {
            handle,
            device_ids_array_ptr,
            n_devices,
            n_success,
        };
        Ok((
            ioctl(&kfd.file, request, &mut arguments),
            arguments.n_success,
        ))
    };
    let [map, unmap] = [
        <MapMemory as rocr_uapi::Request>::NUMBER,
        <UnmapMemory as rocr_uapi::Request>::NUMBER,
    ];
    show!(
        list(map, &[], 0),
        list(map, &[first], 2),
        list(map, &[first, NO_SUCH_GPU], 0),
        list(map, &[first, second], 1),
        list(unmap, &[second, NO_SUCH_GPU], 0),
        list(unmap, &[first, second], 0),
        list(unmap, &[], 0),
    );
}

pub fn peers() {
    let kfd = Kfd::new();
    let on_peer = |size, flags| kfd.map(kfd.allocate_at(0, pages(size), size, flags)?, 1);
    show!(
        on_peer(PAGE, GTT),
        on_peer(PAGE, USERPTR),
        on_peer(PAGE, VRAM),
        on_peer(PAGE, VRAM | AllocFlags::PUBLIC),
        on_peer(2 * PAGE, AllocFlags::DOORBELL),
        on_peer(PAGE, AllocFlags::MMIO_REMAP),
    );
}

pub fn cpu_mappings() {
    let kfd = Kfd::new();
    let object = |flags| {
        kfd.allocate_at(0, pages(2 * PAGE), 2 * PAGE, flags)
            .unwrap()
            .offset
    };
    let through =
        |gpu: usize, offset, length| ok(mmap(0, length, Some((&kfd.gpus[gpu].render, offset))));
    let (gtt, again) = (object(GTT), open("/dev/dri/renderD128"));
    show!(
        through(0, gtt, 2 * PAGE),
        through(0, gtt, PAGE),
        through(0, gtt + PAGE, PAGE),
        through(0, gtt, 3 * PAGE),
        through(0, 0, PAGE),
        through(0, object(VRAM), PAGE),
        through(0, object(VRAM | AllocFlags::PUBLIC), PAGE),
        through(0, object(USERPTR), PAGE),
        ok(mmap(0, PAGE, Some((&again, gtt)))),
    );
    let id = kfd.gpus[0].id;
    let special = |kind: u64, id: u32, length| {
        ok(mmap(
            0,
            length,
            Some((&kfd.file, kind << 62 | u64::from(id) << 46)),
        ))
    };
    let [registers, retired, events, doorbells] = [0, 1, 2, 3];
    show!(
        special(registers, id, PAGE),
        special(registers, id, 2 * PAGE),
        special(registers, NO_SUCH_GPU, PAGE),
        special(events, 0, PAGE),
        special(retired, id, PAGE),
        special(doorbells, id, PAGE),
        special(doorbells, NO_SUCH_GPU, 2 * PAGE),
    );
    kfd.call(kfd.queue_arguments(queue_type::SDMA)).unwrap();
    show!(
        special(doorbells, id, 2 * PAGE),
        special(doorbells, id, PAGE)
    );
}
