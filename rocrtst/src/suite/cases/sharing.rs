//! Memory and signals shared between processes, and as dma-bufs.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use super::support::*;
use crate::case::exit;

const SIZE: usize = 8 * KIB;

/// One end of a line between two processes.
pub struct Line(UnixStream);

impl Line {
    pub fn send(&mut self, handle: hsa_amd_ipc_memory_t) {
        self.0.write_all(handle.handle.as_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> hsa_amd_ipc_memory_t {
        let mut handle = [0; 8];
        self.0.read_exact(handle.as_mut_bytes()).unwrap();
        hsa_amd_ipc_memory_t { handle }
    }

    /// Gives the other process a number, and returns that process's.
    pub fn exchange(&mut self, mut number: usize) -> usize {
        self.0.write_all(number.as_bytes()).unwrap();
        self.0.read_exact(number.as_mut_bytes()).unwrap();
        number
    }

    /// Returns once the other process has got to the same point.
    pub fn meet(&mut self) {
        self.exchange(0);
    }
}

/// Runs each function in a process with a runtime of its own. Neither ends before the other.
pub unsafe fn two_processes(
    owner: impl FnOnce(&System, &mut Line),
    borrower: impl FnOnce(&System, &mut Line),
) {
    two_processes_after(|_| {}, owner, borrower);
}

/// `prepare` runs in each before its runtime starts, and is told whether it is the owner.
unsafe fn two_processes_after(
    prepare: impl Fn(bool),
    owner: impl FnOnce(&System, &mut Line),
    borrower: impl FnOnce(&System, &mut Line),
) {
    let (near, far) = UnixStream::pair().unwrap();
    let child = libc::fork();
    let mut line = Line(if child == 0 {
        drop(near);
        far
    } else {
        drop(far);
        near
    });
    prepare(child != 0);
    let system = System::start();
    if child == 0 {
        borrower(&system, &mut line);
        line.meet();
        exit(0);
    }
    owner(&system, &mut line);
    line.meet();
}

pub unsafe fn handle_of(buffer: &Buffer) -> hsa_amd_ipc_memory_t {
    out(|it| hsa_amd_ipc_memory_create(buffer.address, buffer.size, it))
}

pub unsafe fn attach(handle: hsa_amd_ipc_memory_t, size: usize) -> *mut c_void {
    out(|it| hsa_amd_ipc_memory_attach(&handle, size, 0, null(), it))
}

unsafe fn assert_refused(handle: hsa_amd_ipc_memory_t) {
    hsa_amd_ipc_memory_attach(&handle, SIZE, 0, null(), &mut null_mut())
        .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

unsafe fn assert_two_processes_share() {
    two_processes(
        |system, line| {
            let (_neighbour, data) = (
                system.vram(SIZE),
                system.vram(SIZE).holding(&pattern(1, SIZE)),
            );
            let done = Signal::with_attribute(1, HSA_AMD_SIGNAL_IPC);
            line.send(handle_of(&data));
            line.send(out(|it| hsa_amd_ipc_signal_create(*done, it)));
            done.wait();
            assert_bytes(&data.download(), &pattern(2, SIZE));
            line.meet();
        },
        |system, line| {
            let (data, handle) = (attach(line.receive(), SIZE), line.receive());
            let done = out(|it| hsa_amd_ipc_signal_attach(&handle, it));
            let info = pointer_info(data);
            assert_eq!((info.agentBaseAddress, info.sizeInBytes), (data, SIZE));
            assert_bytes(
                &read_by_kernel(system, system.gpu, data, 400),
                &pattern(1, SIZE)[..400],
            );
            let source = system.host_with(&pattern(2, SIZE));
            hsa_amd_memory_async_copy(
                data,
                system.gpu,
                source.address,
                system.cpu,
                SIZE,
                0,
                null(),
                done,
            )
            .check();
            line.meet();
            hsa_signal_destroy(done).check();
            hsa_amd_ipc_memory_detach(data).check();
            assert_eq!(pointer_info(data).r#type, HSA_EXT_POINTER_TYPE_UNKNOWN);
        },
    );
}

/// Exports `data`, and maps it with a hint of its size. Gives its new address.
unsafe fn map_with_hint(
    system: &System,
    data: &Buffer,
    hint: usize,
) -> Result<*mut c_void, hsa_status_t> {
    let (mut gpu, mut descriptor, mut size, mut start) = (system.gpu, 0, 0, null_mut());
    out(|it| hsa_amd_portable_export_dmabuf(data.address, data.size, &mut descriptor, it));
    let status = hsa_amd_interop_map_buffer_with_size(
        1,
        &mut gpu,
        descriptor,
        0,
        hint,
        &mut size,
        &mut start,
        null_mut(),
        null_mut(),
    );
    hsa_amd_portable_close_dmabuf(descriptor).check();
    if status != HSA_STATUS_SUCCESS {
        return Err(status);
    }
    assert_eq!(size, data.size);
    Ok(start)
}

cases!(
    /// Each is allocated after the last has been detached and before it is freed. In Linux 6.12 and
    /// later, that gives it a GEM handle which is about to be deleted.
    fn buffers_are_shared_one_after_another() {
        const LARGE: usize = 1536 * KIB;
        two_processes(
            |system, line| {
                let mut _last = None;
                for seed in 0..6 {
                    let data = _last.insert(system.vram(LARGE).holding(&pattern(seed, LARGE)));
                    line.send(handle_of(data));
                    line.meet();
                }
            },
            |system, line| {
                assert_gpu_computes(system, system.gpu);
                for seed in 0..6 {
                    let (data, mut read) = (attach(line.receive(), LARGE), [0u8; 400]);
                    hsa_memory_copy(read.as_mut_ptr().cast(), data, 400).check();
                    assert_bytes(&read, &pattern(seed, 400));
                    hsa_amd_ipc_memory_detach(data).check();
                    line.meet();
                }
            },
        );
    }

    fn an_attached_signal_runs_handlers() {
        two_processes(
            |_, line| {
                for value in 1..=2 {
                    let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
                    line.send(out(|it| hsa_amd_ipc_signal_create(*signal, it)));
                    line.meet();
                    pause();
                    signal.store(value);
                    line.meet();
                }
            },
            |_, line| {
                let (sender, calls) = std::sync::mpsc::channel();
                // The second is destroyed while its handler waits.
                for value in 1..=2 {
                    let handle = line.receive();
                    let signal = Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&handle, it)));
                    let sender = sender.clone();
                    signal.on(GTE, value, move |seen| sender.send(seen).is_err());
                    let _kept = (value == 1).then_some(signal);
                    line.meet();
                    assert_eq!(calls.recv(), Ok(value));
                    line.meet();
                }
                let own = Signal::new(3);
                own.on(GTE, 3, move |seen| sender.send(seen).is_err());
                assert_eq!(calls.recv(), Ok(3));
            },
        );
    }

    #[stock_fails("keeps its own pointers in the shared page")]
    fn an_attached_signal_stays_in_bounds_whatever_its_page_holds() {
        // Every word is the address of the other process's memory, or all ones.
        const FILLS: [u64; 2] = [0, u64::MAX];
        two_processes(
            |system, line| {
                let (bystander, vram) = (system.host_with(&pattern(1, SIZE)), system.vram(SIZE));
                for _ in FILLS {
                    let handle = line.receive();
                    let signal = Signal::adopt(out(|it| hsa_amd_ipc_signal_attach(&handle, it)));
                    let address = (bystander.address as u64).to_ne_bytes();
                    line.0.write_all(&address).unwrap();
                    line.meet();
                    hsa_signal_silent_store_relaxed(*signal, signal.load());
                    signal.store(3);
                    assert_eq!(hsa_signal_exchange_relaxed(*signal, 1), 3);
                    assert_eq!(
                        signal.wait_once(GTE, 2, 1_000_000, HSA_WAIT_STATE_BLOCKED),
                        1
                    );
                    let (sender, calls) = std::sync::mpsc::channel();
                    signal.on(HSA_SIGNAL_CONDITION_EQ, 0, move |seen| {
                        sender.send(seen).is_err()
                    });
                    let (to, from) = (vram.address, bystander.address);
                    hsa_amd_memory_async_copy(
                        to,
                        system.gpu,
                        from,
                        system.cpu,
                        SIZE,
                        0,
                        null(),
                        *signal,
                    )
                    .check();
                    assert_eq!(calls.recv(), Ok(0));
                    pause();
                    assert_bytes(&bystander.download(), &pattern(1, SIZE));
                    line.meet();
                }
            },
            |_, line| {
                for fill in FILLS {
                    let signal = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
                    line.send(out(|it| hsa_amd_ipc_signal_create(*signal, it)));
                    let (mut address, page) = (0u64, libc::sysconf(libc::_SC_PAGESIZE) as u64);
                    line.0.read_exact(address.as_mut_bytes()).unwrap();
                    let words = (signal.handle / page * page) as *mut u64;
                    std::slice::from_raw_parts_mut(words, page as usize / 8).fill(address | fill);
                    (signal.handle as *mut i64).write(AMD_SIGNAL_KIND_DOORBELL.0.into());
                    line.meet();
                    line.meet();
                }
            },
        );
    }

    fn two_processes_use_one_allocation_and_one_signal() {
        assert_two_processes_share();
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    #[traced]
    fn hsa_enable_ipc_mode_legacy() {
        assert_two_processes_share();
        assert_eq!(Trace::so_far().all("ioctl IPC_IMPORT_HANDLE").len(), 2);
    }

    #[machine("--dkms --gpu gfx1030 --kfd-version 1.11")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    fn legacy_handles_work_on_a_kernel_without_dmabuf_export() {
        assert_two_processes_share();
    }

    #[simulates("--gpu gfx942")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    #[stock_fails("cannot make a handle")]
    #[prints(|text| text.matches("IPC uses dma-buf despite HSA_ENABLE_IPC_MODE_LEGACY").count() == 1)]
    fn legacy_ipc_falls_back_to_dmabuf_on_linux() {
        assert_two_processes_share();
    }

    #[machine("--dkms --gpu gfx942")]
    #[stock_fails("reads a handle as being of its own process's kind")]
    fn a_handle_says_which_kind_it_is() {
        let mode = |legacy| std::env::set_var("HSA_ENABLE_IPC_MODE_LEGACY", legacy);
        let exchange = |legacy, line: &mut Line, system: &System| {
            let data = system.vram(SIZE).holding(&pattern(legacy, SIZE));
            line.send(handle_of(&data));
            let theirs = read_by_kernel(system, system.gpu, attach(line.receive(), SIZE), 400);
            assert_bytes(&theirs, &pattern(1 - legacy, 400));
            line.meet();
        };
        two_processes_after(
            |is_owner| mode(if is_owner { "1" } else { "0" }),
            |system, line| exchange(1, line, system),
            |system, line| exchange(0, line, system),
        );
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    #[stock_fails("has handles that last as long as their 2 MiB block")]
    fn a_stale_or_altered_legacy_handle_is_refused() {
        a_stale_or_altered_handle_is_refused();
    }

    #[machine("--dkms --gpu gfx942")]
    #[env("HSA_ENABLE_IPC_MODE_LEGACY", "1")]
    #[stock_fails("has no check of a legacy handle's user")]
    #[prints(|text| text.contains("another user's") || text.contains("needs the right"))]
    fn another_user_is_refused_a_legacy_handle() {
        another_user_is_refused();
    }

    #[stock_fails("gives freed memory out again while another process has it mapped")]
    fn memory_that_was_shared_is_never_given_out_again() {
        const SIZES: [usize; 2] = [SIZE, 4 * MIB];
        two_processes(
            |system, line| {
                let _neighbour = system.vram(SIZE);
                for size in SIZES {
                    let data = system.vram(size).holding(&pattern(1, size));
                    line.send(handle_of(&data));
                    line.meet();
                    drop(data);
                    let _next = system.vram(size).holding(&pattern(2, size));
                    line.meet();
                    line.meet();
                }
            },
            |system, line| {
                for size in SIZES {
                    let data = attach(line.receive(), size);
                    line.meet();
                    line.meet();
                    assert_bytes(
                        &read_by_kernel(system, system.gpu, data, 400),
                        &pattern(1, size)[..400],
                    );
                    line.meet();
                }
            },
        );
    }

    #[stock_fails("has handles that are addresses, which outlast their memory")]
    fn a_stale_or_altered_handle_is_refused() {
        let system = System::start();
        let (kept, freed) = (system.vram(SIZE), system.vram(SIZE));
        let (good, stale) = (handle_of(&kept), handle_of(&freed));
        assert_eq!(handle_of(&kept).handle, good.handle);
        drop(freed);
        let _successor = handle_of(&system.vram(SIZE));
        assert_refused(stale);
        for word in 0..7 {
            let mut altered = good;
            altered.handle[word] ^= 1;
            assert_refused(altered);
        }
        assert_eq!(
            pointer_info(attach(good, SIZE)).r#type,
            HSA_EXT_POINTER_TYPE_IPC
        );
        drop((kept, system));
        let _system = System::start();
        assert_refused(good);
    }

    #[stock_fails("serves any user")]
    fn another_user_is_refused() {
        if libc::geteuid() != 0 || libc::seteuid(65534) != 0 || libc::seteuid(0) != 0 {
            skip("needs the right to change users");
        }
        two_processes(
            |system, line| {
                let data = system.vram(SIZE);
                line.send(handle_of(&data));
                line.meet();
            },
            |_, line| {
                let handle = line.receive();
                attach(handle, SIZE);
                assert_eq!(libc::seteuid(65534), 0);
                assert_refused(handle);
                line.meet();
            },
        );
    }

    fn only_whole_allocations_and_ipc_signals_have_handles() {
        let (system, mut handle) = (System::start(), FromZeros::new_zeroed());
        let data = system.vram(SIZE);
        hsa_amd_ipc_memory_create(data.at(4 * KIB), 4 * KIB, &mut handle)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_ipc_signal_create(*Signal::new(0), &mut handle)
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
        hsa_amd_ipc_memory_detach(data.address).is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }

    fn a_dmabuf_maps_as_an_interop_buffer() {
        let (mut system, bytes) = (System::start(), pattern(5, SIZE));
        let (_neighbour, data) = (system.vram(SIZE), system.vram(SIZE).holding(&bytes));
        let (mut descriptor, mut size) = (0, 0);
        let offset =
            out(|it| hsa_amd_portable_export_dmabuf(data.at(400), 400, &mut descriptor, it));
        let mapped = out(|it| {
            hsa_amd_interop_map_buffer(
                1,
                &mut system.gpu,
                descriptor,
                0,
                &mut size,
                it,
                null_mut(),
                null_mut(),
            )
        });
        hsa_amd_portable_close_dmabuf(descriptor).check();
        assert_eq!(libc::fcntl(descriptor, libc::F_GETFD), -1);
        assert!(offset as usize + 400 <= size);
        assert_eq!(pointer_info(mapped).r#type, HSA_EXT_POINTER_TYPE_GRAPHICS);
        assert_bytes(
            &read_by_kernel(&system, system.gpu, mapped.byte_add(offset as usize), 400),
            &bytes[400..800],
        );
        hsa_amd_interop_unmap_buffer(mapped).check();
        let export =
            |address, size| hsa_amd_portable_export_dmabuf_v2(address, size, &mut 0, &mut 0, 0);
        export(data.address, 2 * SIZE).is(HSA_STATUS_ERROR_INVALID_ALLOCATION);
        export(system.host(SIZE).address, SIZE).is(HSA_STATUS_ERROR_INVALID_AGENT);
    }

    #[machine("--gpu gfx942,gfx942")]
    #[env("HSA_DISCOVER_COPY_AGENTS", "1")]
    #[traced]
    fn hsa_discover_copy_agents() {
        let mut system = System::start();
        let (far, near) = (
            system.gpus[1].pool(COARSE).allocate(4 * MIB),
            system.vram(SIZE),
        );
        let mut descriptor = 0;
        out(|it| hsa_amd_portable_export_dmabuf(far.address, far.size, &mut descriptor, it));
        let mapped = out(|it| {
            hsa_amd_interop_map_buffer(
                1,
                &mut system.gpu,
                descriptor,
                0,
                &mut 0,
                it,
                null_mut(),
                null_mut(),
            )
        });
        let engine = |to| {
            Trace::of(|| copy((to, system.cpu), (near.address, system.gpu), SIZE))
                .last("sdma.copy")
                .number("queue")
        };
        assert_ne!(engine(mapped), engine(system.host(SIZE).address));
    }

    #[newer]
    fn an_interop_buffer_has_its_own_size_whatever_the_hint() {
        let (system, bytes) = (System::start(), pattern(6, 2 * MIB));
        let data = system.vram(bytes.len()).holding(&bytes);
        for hint in [0, 400, bytes.len()] {
            let mapped = map_with_hint(&system, &data, hint).unwrap();
            assert_bytes(
                &read_by_kernel(&system, system.gpu, mapped.add(MIB), 400),
                &bytes[MIB..][..400],
            );
            hsa_amd_interop_unmap_buffer(mapped).check();
        }
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_refused_interop_buffer_leaves_nothing() {
        let system = System::start();
        let (data, _queue) = (system.vram(2 * MIB), Queue::new(system.gpu));
        let objects = counter(c"objects");
        for call in ["GET_DMABUF_INFO", "IMPORT_DMABUF", "MAP_MEMORY_TO_GPU"] {
            assert!(
                while_failing(call, || map_with_hint(&system, &data, 0)).is_err(),
                "{call}"
            );
            assert_eq!(counter(c"objects"), objects);
        }
    }
);
