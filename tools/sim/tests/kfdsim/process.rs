//! State that lasts as long as the process, and what `fork` does to it.

use crate::client::*;
use libc::{EBADF, EBUSY, EEXIST, EINVAL, ENODEV, ENOTTY, EPERM};
use rocr_uapi::Request;
use rocr_uapi::kfd::*;
use std::os::unix::fs::FileTypeExt;

/// Runs `body` in a forked child, which must not panic.
pub fn in_child(body: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child leaves by `_exit`, and glibc's allocator survives `fork`.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(body))
                    .is_err()
                    .into(),
            ),
            child => libc::waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

simulated! {
    fn device_nodes_look_like_devices("--gpu gfx1100,gfx1100") {
        assert!(std::fs::metadata("/dev/kfd").unwrap().file_type().is_char_device());
        assert!(open("/dev/dri/renderD129").metadata().unwrap().file_type().is_char_device());
        assert_eq!(std::fs::read_dir("/dev/dri").unwrap().count(), 2);
        assert!(std::fs::metadata("/dev/dri/renderD130").is_err());
    }

    fn memory_needs_an_acquired_vm("--gpu gfx1100,gfx1100") {
        let kfd = Kfd::without_vms();
        assert_eq!(kfd.allocate_at(0, pages(PAGE), PAGE, GTT), Err(ENODEV));
        assert_eq!(kfd.acquire(kfd.gpus[0].id, &kfd.gpus[1].render), Err(EINVAL));
        kfd.acquire(kfd.gpus[0].id, &kfd.gpus[0].render).unwrap();
        assert_eq!(kfd.map(kfd.buffer(PAGE, GTT), 1), Err(ENODEV));
    }

    fn state_outlives_the_descriptors("--gpu gfx1100") {
        let first = Kfd::new();
        let page = first.buffer(8 * PAGE, GTT);
        first.offer_event_page(page).unwrap();
        let duplicate = first.gpus[0].render.try_clone().unwrap();
        drop(first);

        let second = Kfd::without_vms();
        assert_eq!(second.acquire(second.gpus[0].id, &second.gpus[0].render), Err(EBUSY));
        assert_eq!(second.acquire(second.gpus[0].id, &duplicate), Ok(()));
        second.unmap(page, 0).unwrap();
        assert_eq!(second.free(page), Err(EPERM));
        assert_eq!(second.offer_event_page(second.allocate_at(0, pages(8 * PAGE), 8 * PAGE, GTT).unwrap()), Err(EINVAL));
    }

    fn a_child_starts_afresh("--gpu gfx1100") {
        let parent = Kfd::new();
        let mut queue = parent.queue(queue_type::SDMA);
        in_child(|| {
            assert_eq!(parent.call(GetVersion::default()), Err(EBADF));
            let own = Kfd::without_vms();
            assert_eq!(own.acquire(own.gpus[0].id, &parent.gpus[0].render), Err(EINVAL));
            assert_eq!(counter(c"objects"), 0);
            let own = Kfd::new();
            own.queue(queue_type::SDMA).run(&[0u32]);
        });
        queue.run(&[0u32]);
    }

    fn modes_are_fixed_once_there_is_a_queue("--gpu gfx90a") {
        let kfd = Kfd::new();
        let enable = RuntimeEnable { mode_mask: runtime_mode::ENABLE, ..Default::default() };
        kfd.call(enable).unwrap();
        assert_eq!(kfd.call(enable), Err(EBUSY));
        kfd.call(RuntimeEnable::default()).unwrap();
        kfd.queue(queue_type::COMPUTE_AQL);
        assert_eq!(kfd.call(enable), Err(EEXIST));
        assert_eq!(kfd.call(SetXnackMode { xnack_enabled: 1 }), Err(EBUSY));
    }

    fn xnack_needs_every_gpu("--gpu gfx90a,gfx1100") {
        assert_eq!(Kfd::new().call(SetXnackMode { xnack_enabled: 1 }), Err(EPERM));
    }

    fn an_old_kernel_lacks_newer_calls("--gpu gfx90a --kfd-version 1.11") {
        let kfd = Kfd::new();
        assert_eq!(kfd.call(GetVersion::default()).unwrap().minor_version, 11);
        assert_eq!(kfd.call(RuntimeEnable::default()), Err(ENOTTY));
        assert!(kfd.call(CreateQueue { queue_type: queue_type::SDMA_BY_ENGINE_ID, ..Default::default() }) == Err(524));
    }

    fn unknown_ioctls_are_named_and_counted("--gpu gfx1100", reports "CRIU_OP", reports "(0x7f)") {
        let kfd = Kfd::new();
        let before = counter(c"ioctls");
        assert_eq!(ioctl(&kfd.file, GetVersion::NUMBER & !0xff | 0x22, &mut 0u64), Err(ENOTTY));
        assert_eq!(ioctl(&kfd.file, GetVersion::NUMBER | 0x7f, &mut 0u64), Err(ENOTTY));
        assert_eq!((counter(c"ioctls") - before, counter(c"reports"), counter(c"nothing")), (2, 2, -1));
    }
}
