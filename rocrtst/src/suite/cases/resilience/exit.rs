//! Leaving with work in progress, in every order that exit handlers can run.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::conditions::*;

/// A signal and a queue's address, which late callers still use.
static LEFT: OnceLock<(hsa_signal_t, usize)> = OnceLock::new();
static DESTRUCTOR: OnceLock<extern "C" fn()> = OnceLock::new();

/// The dynamic loader runs this as it runs a library's destructors, after all exit handlers.
#[used]
#[unsafe(link_section = ".fini_array")]
static RUN_DESTRUCTOR: extern "C" fn() = {
    extern "C" fn run() {
        DESTRUCTOR.get().inspect(|destructor| destructor());
    }
    run
};

extern "C" fn shut_down_and_call_late() {
    let (signal, queue) = *LEFT.get().unwrap();
    // SAFETY: a client's mistake, which the runtime must survive.
    unsafe {
        hsa_shut_down().check();
        hsa_signal_store_relaxed(signal, 5);
        assert_eq!(hsa_signal_load_relaxed(signal), 5);
        hsa_queue_load_read_index_relaxed(queue as _);
        hsa_signal_destroy(signal).is(HSA_STATUS_ERROR_NOT_INITIALIZED);
        hsa_queue_destroy(queue as _).is(HSA_STATUS_ERROR_NOT_INITIALIZED);
        hsa_shut_down().is(HSA_STATUS_ERROR_NOT_INITIALIZED);
    }
}

unsafe fn exit_with_live_objects(way: usize) -> ! {
    if way == 1 {
        libc::atexit(shut_down_and_call_late);
    }
    let system = System::start();
    match way {
        2 => drop(libc::atexit(shut_down_and_call_late)),
        3 => DESTRUCTOR.set(shut_down_and_call_late).unwrap(),
        _ => {}
    }
    let (queue, program, done, left) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(20),
        Signal::new(1),
    );
    LEFT.set((*left, queue.raw as usize)).unwrap();
    left.on(EQ, 0, |_| false);
    let (kernel, pool) = (program.kernel("empty"), system.gpu.pool(COARSE));
    let arguments = kernel.arguments(&system, &[]);
    (0..20).for_each(|_| queue.submit(kernel.packet(64, &arguments, &done)));
    // A thread that never hears of the exit.
    std::thread::spawn(move || {
        loop {
            let mut address = null_mut();
            hsa_amd_memory_pool_allocate(pool, KIB, 0, &mut address);
            hsa_amd_memory_pool_free(address);
            std::thread::yield_now();
        }
    });
    libc::exit(0)
}

cases!(
    #[stock_fails("frees what late callers use")]
    fn every_exit_with_live_objects_is_clean() {
        let count = quick_or_long(100, 1000);
        library();
        for way in (0..4).cycle().take(count) {
            match libc::fork() {
                0 => exit_with_live_objects(way),
                child => assert_succeeds(child),
            }
        }
        crate::case::figure("exits with status 0", count as f64, "");
    }

    #[stock_may_fail("runs handlers beside the program's destructors")]
    fn handlers_that_are_due_finish_before_exit_handlers_start() {
        static CALLS: AtomicU32 = AtomicU32::new(0);
        extern "C" fn count_calls() {
            // SAFETY: the call has no preconditions.
            unsafe { libc::_exit((CALLS.load(SeqCst) != 3).into()) }
        }
        library();
        in_child::<()>(|| {
            libc::atexit(count_calls);
            let (_system, done) = (System::start(), Signal::new(1));
            for _ in 0..3 {
                done.on(EQ, 0, |_| {
                    std::thread::sleep(std::time::Duration::from_millis(10));
                    CALLS.fetch_add(1, SeqCst);
                    false
                });
            }
            done.store(0);
            libc::exit(0)
        });
    }

    fn destroying_a_queue_waits_for_a_running_handler() {
        static STAGE: AtomicU32 = AtomicU32::new(0);
        let system = System::start();
        let (queue, done) = (Queue::new(system.gpu), Signal::new(0));
        done.on(EQ, 0, |_| {
            STAGE.store(1, SeqCst);
            std::thread::sleep(std::time::Duration::from_millis(1200));
            STAGE.store(2, SeqCst);
            false
        });
        eventually(|| STAGE.load(SeqCst) != 0);
        drop(queue);
        assert_eq!(STAGE.load(SeqCst), 2);
    }

    #[stock_hangs("deadlocks")]
    fn a_handler_may_destroy_a_queue_while_another_is_being_destroyed() {
        let (system, (sender, stages)) = (System::start(), std::sync::mpsc::channel());
        let (own, other, done) = (
            Queue::new(system.gpu),
            Queue::new(system.gpu),
            Signal::new(0),
        );
        let address = std::mem::ManuallyDrop::new(own).raw as usize;
        done.on(EQ, 0, move |_| {
            sender.send(HSA_STATUS_SUCCESS).unwrap();
            pause();
            sender.send(hsa_queue_destroy(address as _)).is_err()
        });
        stages.recv().unwrap().check();
        drop(other);
        stages.try_recv().unwrap().check();
    }

    fn destroying_a_soft_queue_waits_for_no_handler() {
        let (system, (sender, stages)) = (System::start(), std::sync::mpsc::sync_channel(0));
        let (region, done) = (system.cpu.regions()[0], Signal::new(0));
        let queue = out(|it| hsa_soft_queue_create(region, 64, 0, 1, *done, it));
        done.on(EQ, 0, move |_| {
            (1..=2).any(|stage| sender.send(stage).is_err())
        });
        assert_eq!(stages.recv(), Ok(1));
        hsa_queue_destroy(queue).check();
        assert_eq!(stages.recv(), Ok(2));
    }

    #[stock_hangs("waits for ever for its threads")]
    fn shutting_down_ends_once_every_descriptor_is_closed() {
        library();
        match libc::fork() {
            0 => {
                libc::alarm(30);
                let system = System::start();
                let (_queue, pending) = (Queue::new(system.gpu), Signal::new(1));
                pending.on(EQ, 0, |_| false);
                let shared = Signal::with_attribute(0, HSA_AMD_SIGNAL_IPC);
                out(|it| hsa_amd_ipc_signal_create(*shared, it));
                pause();
                (3..1024).for_each(|descriptor| _ = libc::close(descriptor));
                libc::_exit((hsa_shut_down() != HSA_STATUS_SUCCESS).into())
            }
            child => assert_succeeds(child),
        }
    }

    fn a_handler_that_never_returns_does_not_stop_an_exit() {
        library();
        in_child::<()>(|| {
            let (_system, done) = (System::start(), Signal::new(0));
            done.on(EQ, 0, |_| {
                loop {
                    std::thread::park()
                }
            });
            libc::exit(0)
        });
    }

    #[stock_fails("is unloaded under its threads")]
    fn closing_the_library_leaves_its_threads_running() {
        let (system, (sender, calls)) = (System::start(), std::sync::mpsc::channel());
        let (queue, done) = (Queue::new(system.gpu), Signal::new(1));
        done.on(EQ, 0, move |value| sender.send(value).is_err());
        let handle = library().handle();
        (0..1000).take_while(|_| libc::dlclose(handle) == 0).count();
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &done));
        assert_eq!(calls.recv(), Ok(0));
    }

    #[stock_hangs("deadlocks")]
    fn a_tool_may_start_and_stop_the_runtime_as_it_loads() {
        let system = start_with_tool(|| {
            hsa_init().check();
            hsa_shut_down().check();
            hsa_shut_down().is(HSA_STATUS_ERROR_NOT_INITIALIZED);
            true
        });
        assert_gpu_computes(&system, system.gpu);
    }

    #[stock_hangs("deadlocks")]
    fn a_handler_that_starts_the_runtime_during_shutdown_is_refused() {
        static STOPPING: OnceLock<()> = OnceLock::new();
        extern "C" fn note_shutdown(_: *const hsa_amd_event_t, _: *mut c_void) -> hsa_status_t {
            STOPPING
                .set(())
                .map_or(HSA_STATUS_ERROR, |()| HSA_STATUS_SUCCESS)
        }
        let (system, (sender, statuses)) = (System::start(), std::sync::mpsc::channel());
        hsa_amd_register_system_event_handler(Some(note_shutdown), null_mut()).check();
        std::mem::ManuallyDrop::new(Signal::new(0)).on(EQ, 0, move |_| {
            sender.send(HSA_STATUS_SUCCESS).unwrap();
            STOPPING.wait();
            sender.send(hsa_init()).is_err()
        });
        statuses.recv().unwrap().check();
        drop(system);
        statuses.recv().unwrap().is(HSA_STATUS_ERROR);
    }
);
