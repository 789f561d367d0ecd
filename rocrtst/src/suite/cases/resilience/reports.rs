//! A GPU fault or reset ends in a report or a callback, whatever the program is doing.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::conditions::*;

static EVENTS: AtomicUsize = AtomicUsize::new(0);

/// Whether the runtime has said where the page is, and which kernel ran.
fn reports(text: &str, place: &str) -> bool {
    let mut lines = text.lines().filter(|line| !line.starts_with("kfdsim:"));
    lines
        .next()
        .is_some_and(|line| line.starts_with("rocr: a memory fault at 0x"))
        && lines.next().is_some_and(|line| line.contains(place))
        && lines
            .any(|line| line.contains("queue 0x") && line.contains("kernel axpy, grid [1, 1, 1]"))
}

/// Tools look for AMD's line, which is printed only if no handler takes the fault.
fn has_usual_line(text: &str) -> bool {
    (text.lines()).any(|line| line.starts_with("Memory access fault by GPU node-"))
}

/// Has a kernel fault, with a handler that ends the process.
unsafe fn read_null_with(
    handler: extern "C" fn(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t,
) {
    read_from(|_| {
        hsa_amd_register_system_event_handler(Some(handler), null_mut()).check();
        0
    });
}

/// Has a kernel read the address that `place` gives, once all else has been allocated.
unsafe fn read_from(place: impl FnOnce(&System) -> u64) {
    let system = System::start();
    let (queue, program, result) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        system.host(4),
    );
    assert_computes(&system, &queue, &program);
    let (kernel, done) = (program.kernel("axpy"), Signal::new(1));
    let mut arguments = kernel.arguments(&system, &[result.argument(), 0, pair(1, 1)]);
    arguments.bytes_mut()[8..16].copy_from_slice(&place(&system).to_ne_bytes());
    queue.submit(kernel.packet(1, &arguments, &done));
    done.wait();
}

unsafe fn start_with_handler() -> System {
    extern "C" fn count(_: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
        EVENTS.fetch_add(1, SeqCst);
        HSA_STATUS_SUCCESS
    }
    let system = System::start();
    hsa_amd_register_system_event_handler(Some(count), null_mut()).check();
    system
}

cases!(
    #[faults]
    #[aborts]
    #[prints(|text| reports(text, "0 bytes past the end of a 4194304-byte buffer") && text.contains("coarse-grained VRAM") && has_usual_line(text))]
    #[ours_only("gives only the address")]
    fn a_fault_past_a_buffer_names_it_and_the_kernel() {
        read_from(|system| std::mem::ManuallyDrop::new(system.vram(4 * MIB)).at(4 * MIB) as u64);
    }

    #[simulates("--gpu gfx942")]
    #[faults]
    #[aborts]
    #[prints(|text| reports(text, "8192 bytes into a 1073741924-byte buffer") && text.contains("which was freed"))]
    #[ours_only("gives only the address")]
    fn a_fault_in_a_freed_buffer_says_so() {
        read_from(|system| system.vram(1024 * MIB + 100).at(8192) as u64);
    }

    #[faults]
    #[aborts]
    #[prints(|text| reports(text, "null pointer"))]
    #[ours_only("gives only the address")]
    fn a_fault_at_null_says_so() {
        read_from(|_| 0);
    }

    #[faults]
    #[aborts]
    #[prints(|text| reports(text, "fine-grained host memory of node 0, which this GPU was never given access to"))]
    #[ours_only("gives only the address")]
    fn a_fault_in_memory_that_was_not_shared_says_so() {
        read_from(|system| {
            std::mem::ManuallyDrop::new(system.cpu.pool(FINE).allocate(4 * MIB)).argument()
        });
    }

    #[faults]
    #[aborts]
    #[prints(|text| reports(text, "null pointer") && !has_usual_line(text))]
    #[ours_only("gives only the address")]
    fn a_fault_is_explained_before_a_handler_aborts() {
        extern "C" fn abort(_: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
            std::process::abort()
        }
        read_null_with(abort);
    }

    #[faults]
    #[prints(|text| reports(text, "null pointer") && !has_usual_line(text))]
    #[ours_only("says nothing")]
    fn a_fault_that_a_handler_takes_is_explained() {
        extern "C" fn take(_: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
            std::thread::spawn(|| {
                pause();
                exit(0)
            });
            HSA_STATUS_SUCCESS
        }
        read_null_with(take);
    }

    #[faults]
    #[aborts]
    #[prints(|text| text.lines().any(|line| {
        line.contains("argument at byte 0 points into a 4-byte buffer") && line.ends_with("bytes before it")
    }))]
    #[ours_only("gives only the address")]
    fn a_fault_far_from_any_buffer_names_those_of_the_kernel() {
        read_from(|_| UNMAPPED);
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to stall calls")]
    #[faults]
    fn a_fault_while_its_queue_is_destroyed_is_reported_once() {
        let system = start_with_handler();
        let (queue, program, gate, done) = (
            Queue::new(system.gpu),
            Program::basic(system.gpu),
            Signal::new(1),
            Signal::new(2),
        );
        let kernel = program.kernel("axpy");
        let arguments = kernel.arguments(&system, &[UNMAPPED, UNMAPPED, pair(1, 1)]);
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[*gate], &done));
        queue.submit(kernel.packet(1, &arguments, &done));
        fail("ioctl,name=DESTROY_QUEUE,delay=1000");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| counter(c"injected") == 1);
                gate.store(0);
            });
            drop(queue);
        });
        eventually(|| EVENTS.load(SeqCst) > 0);
        pause();
        assert_eq!(EVENTS.load(SeqCst), 1);
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to reset a GPU")]
    #[faults]
    #[aborts]
    #[prints(|text| text.contains("HW Exception by GPU node-1"))]
    fn a_reset_during_a_wait_is_reported() {
        let system = System::start();
        let (_queue, never) = (Queue::new(system.gpu), Signal::new(1));
        std::thread::spawn(|| {
            pause();
            reset_gpu();
        });
        never.wait();
    }

    #[machine("--gpu gfx942")]
    #[needs_imitation("to reset a GPU")]
    #[env("HSA_SDMA_WAIT_IDLE", "1")]
    #[faults]
    #[stock_hangs("waits for the GPU for ever")]
    fn after_a_handled_reset_calls_that_need_the_gpu_fail_and_the_rest_work() {
        let system = start_with_handler();
        let (queue, host, vram) = (Queue::new(system.gpu), system.host(KIB), system.vram(KIB));
        let (gate, done) = (Signal::new(1), Signal::new(1));
        let submit = || {
            hsa_amd_memory_async_copy(
                vram.at(0),
                system.gpu,
                host.at(0),
                system.cpu,
                KIB,
                1,
                &*gate,
                *done,
            )
        };
        let until_refused = |call: &dyn Fn() -> hsa_status_t| while call() == HSA_STATUS_SUCCESS {};
        in_threads(4, |thread| match thread {
            // The second submission waits for the first, which waits for ever.
            0 => until_refused(&submit),
            1 => until_refused(&|| hsa_memory_copy(host.at(0), vram.at(0), KIB)),
            2 => until_refused(&|| hsa_amd_memory_fill(vram.at(0), 1, 1)),
            _ => {
                eventually(|| counter(c"dispatches") > 10);
                reset_gpu();
            }
        });
        eventually(|| EVENTS.load(SeqCst) == 1);
        hsa_queue_create(system.gpu, 64, 0, None, null_mut(), 0, 0, &mut null_mut())
            .is(HSA_STATUS_ERROR);
        drop(queue);
    }
);
