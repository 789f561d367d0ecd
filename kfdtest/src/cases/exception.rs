//! Faults and exceptions. Each can reset a real GPU.

use super::support::*;

const UNMAPPED: Span = Span {
    address: 0x1234_5000,
    size: 4 * GROUP_SIZE as usize,
};

/// Submits the packets, and checks that the GPU reports a fault in the page of `address`.
#[track_caller]
fn assert_faults(queue: &Queue, packets: &[u32], address: u64) -> u32 {
    let event = Event::of(HSA_EVENTTYPE_MEMORY);
    queue.submit(packets);
    event.wait();
    let fault = event.fault();
    assert_eq!(
        (fault.NodeId, fault.VirtualAddress),
        (queue.gpu.id, address & !(PAGE as u64 - 1))
    );
    fault.Failure.bits
}

#[track_caller]
fn assert_write_by_kernel_faults(gpu: Node, target: Span) -> u32 {
    let source = gpu.allocate(PAGE, HOST);
    let launch = Launch::copy(gpu, target, source.part(0, target.size));
    assert_faults(&Queue::pm4(gpu), &pm4::dispatch(&launch), target.address)
}

/// With retries on, a kernel could use any page of the process.
unsafe fn without_xnack() -> Kfd {
    let kfd = Kfd::open();
    if try_get(|it| hsaKmtGetXNACKMode(it)) == Ok(1) {
        hsaKmtSetXNACKMode(0).check();
    }
    kfd
}

const READ_ONLY: u32 = 1 << 1;

cases!(
    #[faults]
    fn a_kernel_writes_to_no_memory() {
        assert_write_by_kernel_faults(without_xnack().gpu, UNMAPPED);
    }

    #[faults]
    fn a_kernel_writes_to_unmapped_memory() {
        let kfd = without_xnack();
        let memory = kfd.gpu.allocate(PAGE, VRAM);
        assert_usable(kfd.gpu, *memory);
        hsaKmtUnmapMemoryToGPU(memory.pointer()).check();
        assert_write_by_kernel_faults(kfd.gpu, *memory);
    }

    #[faults]
    fn a_kernel_writes_to_read_only_memory() {
        let kfd = without_xnack();
        let memory = kfd.cpu.allocate(PAGE, HOST | HsaMemFlags::ReadOnly);
        memory.write(&pattern(1, PAGE));
        assert_ne!(
            assert_write_by_kernel_faults(kfd.gpu, *memory) & READ_ONLY,
            0
        );
        assert_bytes(&memory.read(), &pattern(1, PAGE));
    }

    #[faults]
    fn a_kernel_writes_to_a_read_only_range() {
        let kfd = with_svm();
        let pages = shared_pages(kfd.gpu, &pattern(1, PAGE));
        set_attribute(*pages, HSA_SVM_ATTR_SET_FLAGS, HSA_SVM_FLAG_GPU_RO.0).check();
        assert_write_by_kernel_faults(kfd.gpu, *pages);
        assert_bytes(&pages.read(), &pattern(1, PAGE));
    }

    #[faults]
    fn code_is_not_executable() {
        let kfd = without_xnack();
        let (event, queue) = (Event::of(HSA_EVENTTYPE_MEMORY), Queue::pm4(kfd.gpu));
        let total = kfd.cpu.allocate(PAGE, HOST);
        let launch = Launch::in_memory(HOST, kfd.gpu, "tally", GROUP_SIZE, &[total.address]);
        queue.submit(&pm4::dispatch(&launch));
        event.wait();
        // From gfx9, Linux does not say that the fault was one of execution.
        assert_eq!(
            (event.fault().Failure.bits & READ_ONLY, total.load(0)),
            (0, 0)
        );
    }

    #[faults]
    fn a_packet_writes_to_no_memory() {
        let kfd = without_xnack();
        assert_faults(
            &Queue::pm4(kfd.gpu),
            &pm4::write(UNMAPPED.address, &[1]),
            UNMAPPED.address,
        );
    }

    #[faults]
    fn an_engine_writes_to_no_memory() {
        let kfd = without_xnack();
        assert_faults(
            &Queue::sdma(kfd.gpu),
            &sdma::fill(UNMAPPED, 1),
            UNMAPPED.address,
        );
    }

    #[faults]
    fn a_fault_stays_in_its_process() {
        let kfd = Kfd::open();
        let (queue, event) = (Queue::pm4(kfd.gpu), Event::of(HSA_EVENTTYPE_MEMORY));
        Child::start(|| _ = assert_write_by_kernel_faults(without_xnack().gpu, UNMAPPED)).join();
        assert_runs(&queue);
        assert!(!event.fires_within(0));
    }

    #[faults]
    fn a_bad_packet_reaches_the_queues_event() {
        let kfd = Kfd::open();
        require(
            hsaKmtRuntimeEnable(null_mut(), false) == HSAKMT_STATUS_SUCCESS,
            "queue exceptions",
        );
        let (aql, done) = (AqlQueue::new(kfd.gpu), Signal::new(kfd.gpu, 1));
        aql.submit(barrier(rocr_abi::hsa_packet_type_t(0x7f), &[], &done));
        aql.error_event.wait();
        assert_eq!(
            aql.errors.load(0),
            1 << (HSA_DBG_EC_QUEUE_PACKET_UNSUPPORTED.0 - 1)
        );
    }

    #[faults]
    #[machine("--gpu gfx942")]
    #[needs_imitation("to reset a GPU")]
    fn a_hang_is_reported_as_a_reset() {
        let kfd = Kfd::open();
        let (queue, event) = (Queue::sdma(kfd.gpu), Event::of(HSA_EVENTTYPE_HW_EXCEPTION));
        queue.submit(&[0xff]);
        event.wait();
        let [node, _, memory_lost, ..] = (*event.0).EventData.EventData;
        assert_eq!((node, memory_lost), (kfd.gpu.id, 1));
    }
);
