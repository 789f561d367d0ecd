//! State that lasts as long as the process, and what `fork` does to it.

use crate::client::*;
use libc::{EBADF, EBUSY, EEXIST, EINVAL, ENODEV, ENOTTY, EPERM};
use rocr_uapi::Request;
use rocr_uapi::kfd::*;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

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

    fn the_c_librarys_own_handle_finds_the_simulator("--gpu gfx1100") {
        type Open = unsafe extern "C" fn(*const libc::c_char, libc::c_int, ...) -> libc::c_int;
        // SAFETY: the names are C strings, and `open` has that type.
        unsafe {
            let library = libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_NOW);
            let find = |handle, name: &std::ffi::CStr| (libc::dlsym(handle, name.as_ptr()), libc::dlerror().is_null());
            let open = std::mem::transmute::<*mut libc::c_void, Open>(find(library, c"open").0);
            assert!(open(c"/dev/kfd".as_ptr(), libc::O_RDWR) >= 0);
            for name in [c"open", c"mmap", c"ioctl", c"getpid"] {
                assert_eq!(find(library, name), (find(libc::RTLD_DEFAULT, name).0, true));
            }
            assert_eq!(find(library, c"kfdsim_counter"), (std::ptr::null_mut(), false));
            // What follows this program is the simulator, and not what follows the simulator.
            assert!(!find(libc::RTLD_NEXT, c"kfdsim_counter").0.is_null());
        }
    }

    fn sysfs_has_the_versions_of_a_gpus_blocks("--gpu gfx942,gfx1100,gfx90a") {
        let die = |minor| format!("/sys/class/drm/renderD{minor}/device/ip_discovery/die/0");
        let version = |die: &str, block| {
            ["major", "minor", "revision"].map(|part| std::fs::read_to_string(format!("{die}/{block}/0/{part}")).unwrap()).concat().replace('\n', ".")
        };
        let mut minors = (128..192).filter(|minor| Path::new(&format!("/dev/dri/renderD{minor}")).exists());
        let [first, second, third] = [(); 3].map(|()| die(minors.next().unwrap()));
        assert_eq!(["11", "42", "108"].map(|block| version(&first, block)), ["9.4.3.", "4.4.2.", "7.9.0."]);
        assert_eq!(["GC", "SDMA0", "NBIF"].map(|block| version(&second, block)), ["11.0.0.", "6.0.0.", "4.3.0."]);
        assert!(!Path::new(&third).exists());
        let devices = std::fs::read_dir("/sys/bus/pci/devices").unwrap().flatten();
        assert!(devices.filter(|device| device.path().join("ip_discovery/die/0/GC").exists()).count() >= 2);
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
