//! The CPU's fences for write-combined memory. No simulator sees them, so these cases step through the calls.

use super::support::*;
use super::{queue_request, signal_batch};

/// The fences that this thread runs in `work`, as `S` and `L`, with a `W` wherever `watched` changes.
#[cfg(target_arch = "x86_64")]
unsafe fn fences_in(watched: *const i64, work: impl FnOnce()) -> String {
    use std::sync::Mutex;

    use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal::SIGTRAP, sigaction};

    /// The watched word's address and last value, and the events.
    static SEEN: Mutex<(usize, i64, String)> = Mutex::new((0, 0, String::new()));

    extern "C" fn step(_: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
        let (watched, last, events) = &mut *SEEN.lock().unwrap();
        // SAFETY: the kernel gives the context, whose next instruction is readable. So is the word.
        unsafe {
            let registers = (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            let byte = |index| *(registers[libc::REG_RIP as usize] as *const u8).add(index);
            let value = (*watched as *const i64).read_volatile();
            if std::mem::replace(last, value) != value {
                events.push('W');
            }
            if byte(0) == 0x0f && byte(1) == 0xae {
                match byte(2) {
                    0xf8 => events.push('S'),
                    0xe8 => events.push('L'),
                    _ => {}
                }
            }
        }
    }

    let toggle_trap_flag = || std::arch::asm!("pushfq", "xor qword ptr [rsp], 0x100", "popfq");
    // The handler must not allocate.
    let events = String::with_capacity(MIB);
    *SEEN.lock().unwrap() = (watched as usize, watched.read_volatile(), events);
    let handler = SigHandler::SigAction(step);
    let action = SigAction::new(handler, SaFlags::empty(), SigSet::empty());
    sigaction(SIGTRAP, &action).unwrap();
    toggle_trap_flag();
    work();
    toggle_trap_flag();
    std::mem::take(&mut SEEN.lock().unwrap().2)
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn fences_in(_: *const i64, _: impl FnOnce()) -> String {
    skip("needs x86-64")
}

#[track_caller]
fn assert_has(events: String, expected: &str) {
    assert!(events.contains(expected), "no {expected} in {events:?}");
}

cases!(
    fn a_release_drains_stores_first_and_an_acquire_holds_loads_back() {
        let _system = System::start();
        let signal = Signal::new(0);
        let value = &raw const (*(signal.handle as *const amd_signal_t)).value;
        let calls = [
            (hsa_signal_store_screlease as unsafe fn(_, _), "SW"),
            (hsa_signal_add_scacquire, "WL"),
            (hsa_signal_add_scacq_screl, "SWL"),
        ];
        for (call, expected) in calls {
            // The first use of each binding looks it up.
            call(*signal, 1);
            assert_has(fences_in(value.cast(), || call(*signal, 2)), expected);
        }
    }

    fn a_doorbell_drains_stores_even_if_it_is_rung_relaxed() {
        let system = System::start();
        let (queue, done) = (Queue::new(system.gpu), Signal::new(1));
        queue.submit(barrier(HSA_PACKET_TYPE_BARRIER_AND, &[], &done));
        done.wait();
        let doorbell = queue.fields().doorbell_signal;
        let ring = || hsa_signal_store_relaxed(doorbell, 0);
        ring();
        assert_has(fences_in(&0, ring), "S");
    }

    #[newer]
    fn an_sdma_doorbell_drains_the_index_that_it_stores() {
        let system = System::start();
        let queue = queue_request::create(&system, queue_request::sdma(0));
        let index = &raw const (*queue.cast::<amd_queue_t>()).write_dispatch_id;
        // The ring's zeros are packets that do nothing.
        let ring = |bytes| hsa_signal_store_relaxed((*queue).doorbell_signal, bytes);
        ring(64);
        assert_has(fences_in(index.cast(), || ring(128)), "WS");
    }

    #[newer]
    #[machine("--gpu gfx942")]
    fn a_store_to_a_signal_in_vram_is_drained() {
        let system = System::start();
        let (pool, gpu_only) = (
            signal_batch::vram_pool(&system),
            HSA_AMD_SIGNAL_AMD_GPU_ONLY,
        );
        let signal = &signal_batch(pool, &[0], gpu_only.0.into()).unwrap()[0];
        let value = &raw const (*(signal.handle as *const amd_signal_t)).value;
        let store = |value| hsa_signal_store_relaxed(**signal, value);
        store(1);
        assert_has(fences_in(value.cast(), || store(2)), "WS");
    }

    fn starting_a_copy_drains_stores() {
        let system = System::start();
        let (host, vram, done) = (system.host(KIB), system.vram(KIB), Signal::new(1));
        let (to, from) = ((vram.address, system.gpu), (host.address, system.cpu));
        copy(to, from, KIB);
        let events = fences_in(&0, || start_copy(to, from, KIB, &[], &done));
        done.wait();
        assert_has(events, "S");
    }
);
