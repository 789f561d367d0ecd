//! dma-buf, and mappings made through a render node.

use crate::client::*;
use crate::process::in_child;
use libc::{EACCES, EINVAL, ENOENT, EPERM};
use rocr_uapi::Request;
use rocr_uapi::drm::*;
use rocr_uapi::kfd::*;
use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::SeqCst;

fn export(kfd: &Kfd, buffer: Buffer) -> Result<File, Errno> {
    let exported = kfd.call(ExportDmabuf {
        handle: buffer.handle,
        ..Default::default()
    })?;
    // SAFETY: the descriptor is new, and ours alone.
    Ok(unsafe { File::from_raw_fd(exported.dmabuf_fd as i32) })
}

fn drm<T: Request>(render: &File, mut arguments: T) -> Result<T, Errno> {
    ioctl(render, T::NUMBER, &mut arguments).map(|()| arguments)
}

fn gem_handle(render: &File, dmabuf: &File) -> u32 {
    drm(
        render,
        PrimeFdToHandle {
            fd: dmabuf.as_raw_fd(),
            ..Default::default()
        },
    )
    .unwrap()
    .handle
}

fn discard(kfd: &Kfd, buffer: Buffer, size: u64) {
    munmap(buffer.address, size);
    kfd.unmap(buffer, 0)
        .and_then(|()| kfd.free(buffer))
        .unwrap();
}

const MIB: u64 = 1 << 20;

fn available_mib(kfd: &Kfd) -> u64 {
    let arguments = AvailableMemory {
        gpu_id: kfd.gpus[0].id,
        ..Default::default()
    };
    kfd.call(arguments).unwrap().available / MIB
}

simulated! {
    fn a_render_nodes_own_buffer_reaches_kfd("--gpu gfx1100") {
        let kfd = Kfd::new();
        let render = &kfd.gpus[0].render;
        let create = |value| drm(render, GemCreate { value, domains: gem::DOMAIN_VRAM, ..Default::default() });
        assert_eq!([create(0).err(), create(1 << 40).err()], [Some(EINVAL), Some(libc::ENOMEM)]);
        let handle = create(PAGE + 1).unwrap().value as u32;
        let dmabuf_fd = drm(render, PrimeHandleToFd { handle, ..Default::default() }).unwrap().fd as u32;
        let info = kfd.call(GetDmabufInfo { dmabuf_fd, ..Default::default() }).unwrap();
        assert_eq!((info.size, info.flags), (2 * PAGE, AllocFlags::VRAM.bits()));
    }

    fn a_dmabuf_outlives_its_object_and_reaches_another_process("--gpu gfx1100,gfx1100") {
        let kfd = Kfd::new();
        assert_eq!(export(&kfd, kfd.buffer(PAGE, USERPTR)).err(), Some(EPERM));
        let buffer = kfd.buffer(2 * PAGE, VRAM);
        let mut dmabuf = export(&kfd, buffer).unwrap();
        assert_eq!(dmabuf.seek(SeekFrom::End(0)).unwrap(), 2 * PAGE);
        word(buffer.address + PAGE).store(41, SeqCst);
        discard(&kfd, buffer, 2 * PAGE);
        in_child(|| {
            let (own, dmabuf_fd, address) = (Kfd::new(), dmabuf.as_raw_fd() as u32, pages(2 * PAGE));
            let info = own.call(GetDmabufInfo { dmabuf_fd, ..Default::default() }).unwrap();
            assert_eq!((info.size, info.gpu_id, info.flags), (2 * PAGE, own.gpus[0].id, AllocFlags::VRAM.bits()));
            let handle = own.call(ImportDmabuf { va_addr: address, handle: 0, gpu_id: info.gpu_id, dmabuf_fd }).unwrap().handle;
            let imported = Buffer { address, handle, offset: 0 };
            own.map(imported, 0).unwrap();
            own.queue(queue_type::SDMA).run(&sdma::copy(address, address + PAGE, 8)[..]);
            assert_eq!(counter(c"vram_bytes"), 0);
        });
        assert_eq!(mmap(0, 3 * PAGE, Some((&dmabuf, 0))), Err(EINVAL));
        assert_eq!(word(mmap(0, PAGE, Some((&dmabuf, 0))).unwrap()).load(SeqCst), 41);
        assert_eq!(kfd.call(GetDmabufInfo { dmabuf_fd: kfd.file.as_raw_fd() as u32, ..Default::default() }), Err(EINVAL));
    }

    fn the_last_user_frees_the_pages("--gpu gfx1100") {
        let kfd = Kfd::new();
        let (buffer, render) = (kfd.buffer(PAGE, VRAM), &kfd.gpus[0].render);
        word(buffer.address).store(1, SeqCst);
        let handle = gem_handle(render, &export(&kfd, buffer).unwrap());
        // Every dma-buf of a process is an open of the one file that holds all its pages.
        let witness = export(&kfd, kfd.buffer(PAGE, VRAM)).unwrap();
        let resident = || witness.metadata().unwrap().blocks();
        let before = resident();
        discard(&kfd, buffer, PAGE);
        assert_eq!(resident(), before);
        drm(render, GemClose { handle, pad: 0 }).unwrap();
        assert!(resident() < before);
    }

    fn handles_and_metadata_follow_the_buffer("--gpu gfx1100,gfx1100") {
        let kfd = Kfd::new();
        let (buffer, near, far) = (kfd.buffer(PAGE, GTT), &kfd.gpus[0].render, &kfd.gpus[1].render);
        let handle = gem_handle(near, &export(&kfd, buffer).unwrap());
        assert_eq!(gem_handle(near, &export(&kfd, buffer).unwrap()), handle);
        drm(near, GemMetadata { handle, op: gem::SET_METADATA, data_size_bytes: 4, data: [[7; 32]; 2], ..Default::default() }).unwrap();
        assert_eq!(mmap(0, PAGE, Some((far, buffer.offset))), Err(EACCES));

        let again = drm(near, PrimeHandleToFd { handle, ..Default::default() }).unwrap().fd;
        let handle = drm(far, PrimeFdToHandle { fd: again, ..Default::default() }).unwrap().handle;
        assert_eq!(drm(far, GemMetadata { handle, op: gem::GET_METADATA, ..Default::default() }).unwrap().data[0][..2], [7, 0]);
        let offset = drm(far, GemMmap { value: handle.into() }).unwrap().value;
        word(mmap(0, PAGE, Some((far, offset))).unwrap()).store(5, SeqCst);
        assert_eq!(word(buffer.address).load(SeqCst), 5);
    }

    fn gem_mappings_split_and_end_with_their_handle("--gpu gfx1100", reports "not mapped to this GPU") {
        let kfd = Kfd::new();
        let (buffer, render, start) = (kfd.buffer(4 * PAGE, VRAM), &kfd.gpus[0].render, pages(3 * PAGE));
        let handle = gem_handle(render, &export(&kfd, buffer).unwrap());
        let change = |operation, va_address, offset_in_bo, map_size| {
            drm(render, GemVa { handle, pad: 0, operation, flags: va::READABLE | va::WRITABLE, va_address, offset_in_bo, map_size }).map(drop)
        };
        assert_eq!(change(va::OP_MAP, start, 2 * PAGE, 3 * PAGE), Err(EINVAL));
        assert_eq!(change(va::OP_MAP, buffer.address, 0, PAGE), Err(EINVAL));
        change(va::OP_MAP, start, PAGE, 3 * PAGE).unwrap();
        assert_eq!(change(va::OP_UNMAP, start + PAGE, 0, PAGE), Err(ENOENT));
        change(va::OP_REPLACE, start + PAGE, 0, PAGE).unwrap();
        let mut queue = kfd.queue(queue_type::SDMA);
        (0..3).for_each(|page| queue.run(&sdma::fence(start + page * PAGE, page as u32 + 1)[..]));
        assert_eq!([0, 1, 2, 3].map(|page| word(buffer.address + page * PAGE).load(SeqCst)), [2, 1, 0, 3]);
        drm(render, GemClose { handle, pad: 0 }).unwrap();
        assert_eq!(kfd.fault(|| queue.submit(&sdma::fence(start, 9)[..])).va, start);
    }

    fn processes_share_one_budget_of_vram("--gpu gfx1100 --vram 1024") {
        let kfd = Kfd::new();
        let all = available_mib(&kfd);
        kfd.buffer(600 * MIB, VRAM);
        in_child(|| {
            let own = Kfd::new();
            assert_eq!(own.allocate_at(0, pages(PAGE), 600 * MIB, VRAM), Err(libc::ENOMEM));
            own.buffer(300 * MIB + PAGE, VRAM);
            assert_eq!(available_mib(&own), all - 902);
        });
        kfd.buffer(300 * MIB, VRAM);
        assert_eq!(available_mib(&kfd), all - 900);
    }

    fn exec_gives_vram_back("--gpu gfx1100 --vram 1024") {
        let (kfd, mut cat) = (Kfd::new(), Command::new("cat"));
        let all = available_mib(&kfd);
        let allocate = || Kfd::new().allocate_at(0, pages(PAGE), 600 * MIB, VRAM);
        // SAFETY: no other thread holds a lock that the child needs.
        unsafe { cat.pre_exec(move || allocate().map(drop).map_err(std::io::Error::from_raw_os_error)) };
        let mut child = cat.stdin(Stdio::piped()).spawn().unwrap();
        while available_mib(&kfd) != all {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        assert!(child.wait().unwrap().success());
    }

    fn shared_vram_counts_once_until_its_last_holder_lets_go("--gpu gfx1100 --vram 1024") {
        let kfd = Kfd::new();
        let (all, buffer) = (available_mib(&kfd), kfd.buffer(100 * MIB, VRAM));
        let (dmabuf, render) = (export(&kfd, buffer).unwrap(), &kfd.gpus[0].render);
        in_child(|| {
            let own = Kfd::new();
            gem_handle(&own.gpus[0].render, &dmabuf);
            assert_eq!(available_mib(&own), all - 100);
        });
        discard(&kfd, buffer, 100 * MIB);
        assert_eq!(available_mib(&kfd), all - 100);
        let handle = gem_handle(render, &dmabuf);
        drop(dmabuf);
        assert_eq!(available_mib(&kfd), all - 100);
        drm(render, GemClose { handle, pad: 0 }).unwrap();
        assert_eq!(available_mib(&kfd), all);
    }

    fn a_fill_of_zeros_leaves_vram_sparse("--gpu gfx1100") {
        let kfd = Kfd::new();
        let (buffer, mut queue) = (kfd.buffer(4 * MIB, VRAM), kfd.queue(queue_type::SDMA));
        let witness = export(&kfd, buffer).unwrap();
        let places = [0, 8, MIB, 4 * MIB - 16, 4 * MIB - 8].map(|offset| word(buffer.address + offset));
        places.iter().for_each(|place| place.store(7, SeqCst));
        let start = buffer.address + 8;
        queue.run(&[11 | 2 << 30, start as u32, (start >> 32) as u32, 0, 4 * MIB as u32 - 17]);
        assert_eq!(places.map(|place| place.load(SeqCst)), [7, 0, 0, 0, 7]);
        assert!(witness.metadata().unwrap().blocks() * 512 < MIB);
    }

    fn an_apus_vram_is_gtt("--gpu gfx1100,gfx1151 --no-p2p") {
        let kfd = Kfd::new();
        let buffer = kfd.buffer_on(1, PAGE, VRAM | AllocFlags::PUBLIC);
        let dmabuf = export(&kfd, buffer).unwrap();
        let info = kfd.call(GetDmabufInfo { dmabuf_fd: dmabuf.as_raw_fd() as u32, ..Default::default() }).unwrap();
        assert_eq!((info.gpu_id, info.flags), (kfd.gpus[1].id, AllocFlags::GTT.bits()));
        kfd.map(buffer, 0).unwrap();
    }

    fn gtt_of_a_card_with_partitions_is_said_to_be_the_first_gpus("--gpu gfx942,gfx942 --iommu", reports "as if it were a doorbell") {
        let (kfd, address) = (Kfd::new(), pages(PAGE));
        let dmabuf = export(&kfd, kfd.buffer_on(1, PAGE, GTT)).unwrap();
        let dmabuf_fd = dmabuf.as_raw_fd() as u32;
        let gpu_id = kfd.call(GetDmabufInfo { dmabuf_fd, ..Default::default() }).unwrap().gpu_id;
        assert_eq!(gpu_id, kfd.gpus[0].id);
        let handle = kfd.call(ImportDmabuf { va_addr: address, handle: 0, gpu_id, dmabuf_fd }).unwrap().handle;
        assert_eq!([0, 1].map(|gpu| kfd.map(Buffer { address, handle, offset: 0 }, gpu)), [Ok(()), Err(EINVAL)]);
    }
}
