//! Dma-bufs, and the render node's handles to them.

use crate::*;
use rocr_uapi::Request;
use rocr_uapi::drm::{self, va};
use rocr_uapi::kfd::*;
use std::os::fd::AsRawFd;

const PLACE: u64 = 1 << 40;

fn on_render<T: Request>(kfd: &Kfd, mut arguments: T) -> Result<T, Errno> {
    ioctl(&kfd.gpus[0].render, T::NUMBER, &mut arguments).map(|()| arguments)
}

fn export(kfd: &Kfd, handle: u64) -> Result<u32, Errno> {
    Ok(kfd
        .call(ExportDmabuf {
            handle,
            ..Default::default()
        })?
        .dmabuf_fd)
}

fn describe(kfd: &Kfd, dmabuf_fd: u32) -> Result<(u64, bool, u32), Errno> {
    let info = kfd.call(GetDmabufInfo {
        dmabuf_fd,
        ..Default::default()
    })?;
    Ok((info.size, info.gpu_id == kfd.gpus[0].id, info.flags))
}

fn import(kfd: &Kfd, gpu: usize, dmabuf_fd: u32) -> Result<Buffer, Errno> {
    let (address, gpu_id) = (pages(MIB), kfd.gpus[gpu].id);
    let handle = kfd
        .call(ImportDmabuf {
            va_addr: address,
            handle: 0,
            gpu_id,
            dmabuf_fd,
        })?
        .handle;
    Ok(Buffer {
        address,
        handle,
        offset: 0,
    })
}

pub fn dmabufs() {
    let (kfd, null) = (&Kfd::new(), open("/dev/null"));
    let not_one = null.as_raw_fd() as u32;
    let exported = |gpu, flags| {
        export(
            kfd,
            kfd.allocate_at(gpu, pages(2 * PAGE), 2 * PAGE, flags)?
                .handle,
        )
    };
    let round_trip = |gpu, flags| describe(kfd, exported(gpu, flags)?);
    let mapped = |flags, holder, user| kfd.map(import(kfd, holder, exported(0, flags)?)?, user);
    show!(
        describe(kfd, 999),
        describe(kfd, not_one),
        ok(import(kfd, 0, not_one)),
        export(kfd, 0),
        export(kfd, u64::from(kfd.gpus[0].id) << 32 | 99),
        round_trip(0, GTT),
        round_trip(1, GTT),
        round_trip(0, VRAM),
        round_trip(1, VRAM | AllocFlags::PUBLIC),
        ok(exported(0, USERPTR)),
        mapped(GTT, 0, 0),
        mapped(GTT, 0, 1),
        mapped(GTT, 1, 1),
        mapped(VRAM, 0, 0),
        mapped(VRAM, 0, 1),
    );
}

pub fn gem() {
    let kfd = &Kfd::new();
    let create = |value, domains| {
        Ok(on_render(
            kfd,
            drm::GemCreate {
                value,
                domains,
                ..Default::default()
            },
        )?
        .value as u32)
    };
    let close = |handle| ok(on_render(kfd, drm::GemClose { handle, pad: 0 }));
    let to_fd = |handle| {
        Ok(on_render(
            kfd,
            drm::PrimeHandleToFd {
                handle,
                flags: 2,
                fd: 0,
            },
        )?
        .fd)
    };
    let to_handle = |fd| {
        Ok(on_render(
            kfd,
            drm::PrimeFdToHandle {
                fd,
                ..Default::default()
            },
        )?
        .handle)
    };
    let [gtt, vram] = [drm::gem::DOMAIN_GTT, drm::gem::DOMAIN_VRAM];
    show!(
        create(4 * PAGE, gtt),
        create(1, vram),
        create(1 << 40, vram),
        create(1 << 40, gtt)
    );
    let fd: Result<i32, Errno> = to_fd(1);
    let fd = fd.unwrap();
    show!(
        to_fd(99),
        to_handle(fd),
        to_handle(999),
        to_handle(kfd.file.as_raw_fd()),
        describe(kfd, fd as u32),
        ok(on_render(kfd, drm::GemMmap { value: 99 })),
        close(99),
        close(2),
        close(2),
    );
    let change = |operation, handle, page: u64, skip: u64, count: u64| {
        let (va_address, offset_in_bo, map_size) = (PLACE + page * PAGE, skip * PAGE, count * PAGE);
        ok(on_render(
            kfd,
            drm::GemVa {
                handle,
                pad: 0,
                operation,
                flags: va::READABLE,
                va_address,
                offset_in_bo,
                map_size,
            },
        ))
    };
    let (map, unmap, clear, replace) = (va::OP_MAP, va::OP_UNMAP, va::OP_CLEAR, va::OP_REPLACE);
    let of_kfd = kfd.allocate_at(0, PLACE + 8 * PAGE, PAGE, GTT).unwrap();
    show!(
        change(map, 99, 0, 0, 1),
        change(map, 1, 0, 0, 0),
        change(map, 1, 0, 0, 5),
        change(map, 1, 0, 3, 2),
        change(9, 1, 0, 0, 1),
        change(map, 1, 0, 0, 4),
        change(map, 1, 3, 0, 1),
        change(unmap, 1, 1, 0, 1),
        change(unmap, 99, 0, 0, 4),
        change(replace, 1, 1, 0, 1),
        change(unmap, 1, 2, 0, 2),
        change(clear, 0, 0, 0, 4),
        change(unmap, 1, 0, 0, 1),
        change(map, 1, 8, 0, 1),
        kfd.map(of_kfd, 0),
        close(1),
        kfd.map(of_kfd, 0),
        to_handle(fd),
        change(map, 1, 8, 0, 1),
    );
}
