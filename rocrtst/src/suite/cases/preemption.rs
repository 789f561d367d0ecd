//! Kernels that are taken off the GPU in the middle.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use super::support::*;

/// As `preempted.c` has them.
const GROUP_SIZE: u32 = 256;
const ROUNDS: u32 = 4;
const KEPT: u32 = 16;

fn relayed(group: u32) -> Vec<u32> {
    let ids = || (0..GROUP_SIZE).map(|item| (item, group * GROUP_SIZE + item));
    (0..ROUNDS).fold(ids().map(|it| it.1).collect(), |values: Vec<u32>, round| {
        let next = |(item, id): (u32, u32)| {
            let [own, other] = [item, (item + 67) % GROUP_SIZE].map(|it| values[it as usize]);
            let parts = [other, id * ((item + round) % KEPT), !id];
            (parts.into_iter()).fold(own.wrapping_mul(1_664_525), u32::wrapping_add)
        };
        ids().map(next).collect()
    })
}

/// Runs a kernel that cannot end until `preempt` has been called many times.
unsafe fn assert_survives(preempt: impl Fn(&Queue, u32)) {
    const GROUPS: u32 = 200;
    const TURNS: u32 = 24;
    let system = System::start();
    let (queue, mut program) = (Queue::new(system.gpu), Program::empty(system.gpu));
    program.load(object("preempted", system.gpu)).check();
    let program = program.frozen();
    let (kernel, count) = (program.kernel("relay"), GROUPS * GROUP_SIZE);
    let (out, control) = (system.host(4 * count as usize), system.host_with(&[0; 8]));
    let [turn, rounds] = [0, 4].map(|offset| AtomicU32::from_ptr(control.at(offset).cast()));
    let arguments = kernel.arguments(&system, &[out.argument(), control.argument(), TURNS.into()]);
    let done = Signal::new(1);
    queue.submit(kernel.packet(count, &arguments, &done));
    for number in 0..TURNS {
        eventually(|| rounds.load(SeqCst) > number);
        preempt(&queue, number);
        assert_eq!(done.load(), 1);
        turn.store(number + 1, SeqCst);
    }
    done.wait();
    assert_eq!(rounds.load(SeqCst), GROUPS * ROUNDS);
    let expected: Vec<u32> = (0..GROUPS).flat_map(relayed).collect();
    assert_bytes(out.bytes(), expected.as_bytes());
}

const NO_CONTEXT_SAVE: &str = "saves a wave to memory only with --linux";

cases!(
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_kernel_survives_changes_of_priority() {
        assert_survives(|queue, turn| {
            let priorities = [HSA_AMD_QUEUE_PRIORITY_LOW, HSA_AMD_QUEUE_PRIORITY_NORMAL];
            hsa_amd_queue_set_priority(queue.raw, priorities[turn as usize % 2]).check()
        });
    }

    /// The driver stops every queue of a process that drops a locked page.
    #[needs_hardware(NO_CONTEXT_SAVE)]
    fn a_kernel_survives_evictions() {
        let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = libc::aligned_alloc(size, size);
        assert_survives(|_, _| {
            hsa_amd_memory_lock(page, size, null_mut(), 0, &mut null_mut()).check();
            assert_eq!(libc::madvise(page, size, libc::MADV_DONTNEED), 0);
            hsa_amd_memory_unlock(page).check();
        });
    }
);
