//! Kernels that run without a pause while a case disturbs their memory.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};

use super::conditions::*;

/// The size of each of the kernels' two arrays.
pub const ARRAY: usize = 256 * KIB;
pub const BOTH_ARRAYS: usize = 2 * ARRAY;
const IN_FLIGHT: u32 = 4;

/// What the arrays hold once the first has been added to the second `rounds` times.
pub fn arrays_after(rounds: u32) -> Vec<u8> {
    let times = |factor| (0..ARRAY as u32 / 4).map(move |it| (it * 7919 + 1).wrapping_mul(factor));
    Vec::from_iter(times(1).chain(times(rounds)))
        .as_bytes()
        .to_vec()
}

/// Adds the first of `arrays` to the second, from before `disturb` until after it, and returns how
/// often. `disturb` gets a function that waits until kernels have started and finished.
pub fn while_adding(
    system: &System,
    gpu: hsa_agent_t,
    arrays: *mut c_void,
    disturb: impl FnOnce(&dyn Fn()),
) -> u32 {
    let (queue, program, done) = (Queue::new(gpu), Program::basic(gpu), Signal::new(0));
    let (kernel, count, first) = (program.kernel("axpy"), ARRAY as u32 / 4, arrays as u64);
    let arguments = kernel.arguments(system, &[first + ARRAY as u64, first, pair(1, count)]);
    let (packet, rounds, stop) = (
        Sent(kernel.packet(count, &arguments, &done)),
        AtomicU32::new(0),
        AtomicBool::new(false),
    );
    let progress = || {
        let enough = rounds.load(SeqCst) + 2 * IN_FLIGHT;
        eventually(|| rounds.load(SeqCst) >= enough);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !stop.load(SeqCst) {
                done.store(IN_FLIGHT.into());
                (0..IN_FLIGHT).for_each(|_| queue.submit(packet));
                done.wait();
                rounds.fetch_add(IN_FLIGHT, SeqCst);
            }
        });
        progress();
        disturb(&progress);
        progress();
        stop.store(true, SeqCst);
    });
    rounds.into_inner()
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Sent(hsa_kernel_dispatch_packet_t);

// SAFETY: only the GPU follows the packet's pointers.
unsafe impl Sync for Sent {}

/// Small pages of the process's own, which last until it ends.
#[derive(Clone, Copy)]
pub struct Pages {
    pub start: *mut c_void,
    pub size: usize,
}

impl Pages {
    /// Gaps keep their mapping from merging with a thread's stack. The kernel would take that stack's
    /// guard page into a retried fault, and fail it.
    pub unsafe fn new(size: usize) -> Self {
        const GAP: usize = 64 * KIB;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let room = libc::mmap(null_mut(), size + 2 * GAP, libc::PROT_NONE, flags, -1, 0);
        Self::map(room.byte_add(GAP), size, flags | libc::MAP_FIXED, -1)
    }

    pub unsafe fn map(place: *mut c_void, size: usize, flags: c_int, file: RawFd) -> Self {
        let start = libc::mmap(
            place,
            size,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            file,
            0,
        );
        assert_ne!(start, libc::MAP_FAILED);
        libc::madvise(start, size, libc::MADV_NOHUGEPAGE);
        Self { start, size }
    }

    /// Puts new pages in the place of these.
    pub unsafe fn replace(self) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        Self::map(self.start, self.size, flags, -1);
    }

    pub unsafe fn holding(self, bytes: &[u8]) -> Self {
        self.start.copy_from(bytes.as_ptr().cast(), bytes.len());
        self
    }

    pub unsafe fn first(&self, size: usize) -> &[u8] {
        std::slice::from_raw_parts(self.start.cast(), size)
    }

    /// Returns the address that GPUs use.
    pub unsafe fn lock(self) -> *mut c_void {
        out(|it| hsa_amd_memory_lock(self.start, self.size, null_mut(), 0, it))
    }
}
