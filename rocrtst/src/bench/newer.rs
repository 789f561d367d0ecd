//! Calls that ROCm 7.2.4 lacks. A runtime without them does the same job by its older ones.

use rocrtst::*;

use crate::measure::{Sample, batches, repeated};
use crate::operations::queue_lifetime;

fn has(function: &str) -> bool {
    library().symbol(function, VERSION).is_ok()
}

/// Times only the calls, for copies of 4 KiB: each an operation, or all entries of one.
pub fn copies(as_list: bool) -> Sample {
    const COUNT: usize = 16;
    const SIZE: usize = 4 * KIB;
    let (system, is_newer) = (System::start(), has("hsa_amd_memory_async_batch_copy"));
    let (source, target, done) = (
        system.host(COUNT * SIZE),
        system.vram(COUNT * SIZE),
        Signal::new(0),
    );
    let ends: [_; COUNT] = std::array::from_fn(|index| {
        (
            (target.at(index * SIZE), system.gpu),
            (source.at(index * SIZE), system.cpu),
        )
    });
    let entries = Entries::new(ends.map(|(to, from)| (to, from.0, SIZE)));
    let operations = match is_newer && as_list {
        true => vec![entries.operation(HSA_AMD_MEMORY_COPY_OP_LINEAR, system.cpu, &done)],
        false => Vec::from(ends.map(|(to, from)| copy_operation(to, from, SIZE, &done))),
    };
    batches(|meter| {
        done.store(operations.len() as i64);
        // SAFETY: the buffers outlive the wait below.
        meter.time(COUNT, || unsafe {
            match is_newer {
                true => start_batch(&operations, &[]).check(),
                false => ends
                    .iter()
                    .for_each(|&(to, from)| start_copy(to, from, SIZE, &[], &done)),
            }
        });
        done.wait_for(0, HSA_WAIT_STATE_ACTIVE);
    })
}

/// Creates and destroys signals in host memory.
pub fn signals() -> Sample {
    const VALUES: [i64; 256] = [1; 256];
    let (system, is_newer) = (System::start(), has("hsa_amd_signal_batch_create"));
    let pool = system.cpu.pool(FINE);
    batches(|meter| {
        meter.time(VALUES.len(), || match is_newer {
            true => drop(signal_batch(pool, &VALUES, 0).unwrap()),
            false => drop(Signal::many(VALUES.len(), 1)),
        })
    })
}

pub fn described_queue() -> Sample {
    if !has("hsa_amd_queue_create") {
        return queue_lifetime();
    }
    let system = System::start();
    let mut request = queue_request(HSA_AMD_QUEUE_ENGINE_COMPUTE, 1024 * 64);
    // SAFETY: there is one descriptor, and nothing uses its queue.
    repeated(1, || unsafe {
        hsa_amd_queue_create(system.gpu, &mut request, 1).check();
        hsa_queue_destroy(request.queue).check();
    })
}

pub fn counted_queue() -> Sample {
    if !has("hsa_amd_counted_queue_acquire") {
        return queue_lifetime();
    }
    let (system, priority) = (System::start(), HSA_AMD_QUEUE_PRIORITY_NORMAL);
    let (gpu, kind) = (system.gpu, HSA_QUEUE_TYPE_MULTI);
    // SAFETY: there is no callback, and nothing uses the queue.
    repeated(10, || unsafe {
        let queue =
            out(|it| hsa_amd_counted_queue_acquire(gpu, kind, priority, None, null_mut(), 0, it));
        hsa_amd_counted_queue_release(queue).check();
    })
}
