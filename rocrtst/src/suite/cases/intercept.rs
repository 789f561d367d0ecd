//! Queues whose packets pass through tools.

use std::sync::Mutex;

use nix::unistd::gettid;

use super::support::*;

type Packet = hsa_kernel_dispatch_packet_t;

fn intercepted(gpu: hsa_agent_t, kind: hsa_queue_type_t) -> Queue {
    Queue::made_by(hsa_amd_queue_intercept_create, gpu, 64, kind)
}

/// Adds an interceptor that takes packets, the first one's index and a writer. It must outlive the queue.
unsafe fn intercept<F: Fn(&[Packet], u64, &dyn Fn(&[Packet]))>(queue: &Queue, interceptor: &F) {
    unsafe extern "C" fn call<F: Fn(&[Packet], u64, &dyn Fn(&[Packet]))>(
        packets: *const c_void,
        count: u64,
        index: u64,
        data: *mut c_void,
        writer: hsa_amd_queue_intercept_packet_writer,
    ) {
        let write =
            |packets: &[Packet]| writer.unwrap()(packets.as_ptr().cast(), packets.len() as u64);
        (*data.cast::<F>())(
            std::slice::from_raw_parts(packets.cast(), count as usize),
            index,
            &write,
        );
    }
    hsa_amd_queue_intercept_register(queue.raw, Some(call::<F>), context(interceptor)).check();
}

fn lowering(after: &[hsa_signal_t], done: &Signal) -> Packet {
    // SAFETY: both are 64 bytes of integers and addresses.
    unsafe { std::mem::transmute(barrier(HSA_PACKET_TYPE_BARRIER_AND, after, done)) }
}

cases!(
    fn without_interceptors_it_is_a_queue() {
        let system = start_with_tool(|| true);
        let (queue, program) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Program::basic(system.gpu),
        );
        assert_eq!((queue.fields().size, queue.fields().features), (64, 1));
        assert_eq!(
            system.gpu,
            info(|it| hsa_amd_queue_get_info(queue.raw, HSA_AMD_QUEUE_INFO_AGENT, it))
        );
        hsa_amd_queue_set_priority(queue.raw, HSA_AMD_QUEUE_PRIORITY_HIGH).check();
        assert_computes(&system, &queue, &program);
        assert_scratch_works(&system, &queue, program.kernel("scratch_4k"), 64, 64);
    }

    #[simulates("--gpu gfx942")]
    #[stock_fails("crashes after destroying it")]
    fn a_cooperative_queue_can_be_intercepted() {
        let system = start_with_tool(|| true);
        let (queue, program) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_COOPERATIVE),
            Program::basic(system.gpu),
        );
        assert_computes(&system, &queue, &program);
    }

    fn interceptors_run_on_the_ringing_thread_newest_first() {
        let (system, seen) = (start_with_tool(|| true), Mutex::new(Vec::new()));
        let (queue, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(4),
        );
        let repeating = |name: &'static str, times: usize| {
            let seen = &seen;
            move |packets: &[Packet], index, write: &dyn Fn(&[Packet])| {
                seen.lock().unwrap().push((name, index, gettid()));
                (0..times).for_each(|_| write(packets));
            }
        };
        let (old, new) = (repeating("old", 1), repeating("new", 2));
        intercept(&queue, &old);
        intercept(&queue, &new);
        for index in 0..2 {
            queue.submit(lowering(&[], &done));
            assert_eq!(
                std::mem::take(&mut *seen.lock().unwrap()),
                ["new", "old", "old"].map(|name| (name, index, gettid()))
            );
        }
        done.wait();
    }

    fn a_tool_can_time_a_dispatch_with_its_own_signal() {
        let system = start_with_tool(|| true);
        let (queue, own) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(1),
        );
        hsa_amd_profiling_set_profiler_enabled(queue.raw, 1).check();
        let timed = |packets: &[Packet], _, write: &dyn Fn(&[Packet])| {
            let packet = packets[0];
            write(&[Packet {
                completion_signal: *own,
                ..packet
            }]);
            own.wait();
            write(&[Packet {
                completion_signal: packet.completion_signal,
                ..lowering(&[], &own)
            }]);
        };
        intercept(&queue, &timed);
        assert_computes(&system, &queue, &Program::basic(system.gpu));
        let time = out(|it| hsa_amd_profiling_get_dispatch_time(system.gpu, *own, it));
        assert!(timestamp() - ticks(60_000) < time.start && time.start <= time.end);
    }

    fn a_full_queue_never_blocks_the_client() {
        let system = start_with_tool(|| true);
        let queue = intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI);
        let (gate, done) = (Signal::new(1), Signal::new(50 * 10));
        let tenfold = |packets: &[Packet], _, write: &dyn Fn(&[Packet])| write(&packets.repeat(10));
        intercept(&queue, &tenfold);
        (0..50).for_each(|_| queue.submit(lowering(&[*gate], &done)));
        assert_held(&done, 500);
        gate.store(0);
        done.wait();
    }

    #[stock_fails("crashes when a rewrite does not fit in the queue")]
    fn a_rewrite_may_be_longer_than_the_queue() {
        let system = start_with_tool(|| true);
        let (queue, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(3 * 400),
        );
        let flood = |packets: &[Packet], _, write: &dyn Fn(&[Packet])| {
            (0..2).for_each(|_| write(&packets.repeat(200)))
        };
        intercept(&queue, &flood);
        (0..3).for_each(|_| queue.submit(lowering(&[], &done)));
        done.wait();
    }

    #[stock_may_fail("aborts if the threads fill the real queue")]
    fn threads_keep_their_order_through_it() {
        let (system, seen) = (start_with_tool(|| true), Mutex::new(Vec::new()));
        let (queue, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(1500),
        );
        let counted = |packets: &[Packet], index, write: &dyn Fn(&[Packet])| {
            seen.lock().unwrap().extend((index..).take(packets.len()));
            write(packets);
        };
        intercept(&queue, &counted);
        in_threads(3, |_| {
            (0..500).for_each(|_| queue.submit(lowering(&[], &done)))
        });
        done.wait();
        assert!(seen.lock().unwrap().iter().copied().eq(0..1500));
    }

    #[stock_hangs("watches a copy of the signal, and so never notices")]
    fn a_gpu_can_ring_the_doorbell() {
        let system = start_with_tool(|| true);
        let (queue, other, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Queue::new(system.gpu),
            Signal::new(1),
        );
        queue
            .fields()
            .base_address
            .cast::<Packet>()
            .write(lowering(&[], &done));
        hsa_queue_store_write_index_screlease(queue.raw, 1);
        assert_held(&done, 1);
        other.submit(Packet {
            completion_signal: queue.fields().doorbell_signal,
            ..lowering(&[], &done)
        });
        done.wait();
    }

    fn a_marker_is_called_with_the_next_packets_index() {
        unsafe extern "C" fn record(
            marker: *const amd_aql_intercept_marker_t,
            _: *mut hsa_queue_t,
            index: u64,
        ) {
            push(index, (*marker).user_data[0] as *mut c_void);
        }
        let (system, mut seen) = (start_with_tool(|| true), Vec::<u64>::new());
        let (queue, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(4),
        );
        let format = AMD_AQL_FORMAT_INTERCEPT_MARKER as u8;
        let marker = amd_aql_intercept_marker_t {
            format,
            callback: Some(record),
            user_data: [&raw mut seen as u64; 6],
            ..FromZeros::new_zeroed()
        };
        let marker: Packet = std::mem::transmute(marker);
        let marked = |packets: &[Packet], _, write: &dyn Fn(&[Packet])| {
            write(&[packets[0], marker, packets[0]])
        };
        intercept(&queue, &marked);
        (0..2).for_each(|_| queue.submit(lowering(&[], &done)));
        done.wait();
        assert_eq!(seen, [1, 3]);
    }

    #[faults]
    fn an_error_names_the_clients_queue() {
        let system = start_with_tool(|| true);
        let (queue, done) = (
            intercepted(system.gpu, HSA_QUEUE_TYPE_MULTI),
            Signal::new(1),
        );
        queue.submit(Packet {
            header: header(HSA_PACKET_TYPE_KERNEL_DISPATCH),
            setup: 4,
            ..lowering(&[], &done)
        });
        assert_eq!(queue.errors().len(), 1);
    }

    fn only_an_intercept_queue_takes_interceptors() {
        unsafe extern "C" fn never(
            _: *const c_void,
            _: u64,
            _: u64,
            _: *mut c_void,
            _: hsa_amd_queue_intercept_packet_writer,
        ) {
        }
        let system = start_with_tool(|| true);
        let queue = Queue::new(system.gpu);
        hsa_amd_queue_intercept_register(queue.raw, Some(never), null_mut())
            .is(HSA_STATUS_ERROR_INVALID_QUEUE);
        hsa_amd_queue_intercept_register(queue.raw, None, null_mut())
            .is(HSA_STATUS_ERROR_INVALID_ARGUMENT);
    }
);
