//! The thunk's interface and the HSA interface in one process.

use rocrtst::{self as hsa, AgentExt, Allocate, Program, StatusExt as _, System};

use super::support::*;

const SIZE: usize = 4 * PAGE;
const APART: &str = "links a second thunk into its runtime";

/// Has the runtime run a kernel that copies `span`, and gives the bytes.
fn read_through_hsa(system: &System, span: Span) -> Vec<u8> {
    let (program, copy, count) = (
        Program::basic(system.gpu),
        system.host(span.size),
        span.size as u32 / 4,
    );
    let arguments = [copy.argument(), span.address, u64::from(count) << 32 | 1];
    hsa::Queue::new(system.gpu).run(system, program.kernel("axpy"), count, &arguments);
    copy.bytes().to_vec()
}

fn assert_both_compute(gpu: Node, system: &System) {
    let memory = gpu.allocate(SIZE, VRAM);
    assert_usable(gpu, *memory);
    assert_bytes(&read_through_hsa(system, *memory), &pattern(2, SIZE));
}

cases!(
    #[stock_fails(APART)]
    fn the_thunk_can_come_first_and_stay() {
        let kfd = Kfd::open();
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        upload(kfd.gpu, *memory, &pattern(1, SIZE));
        for _ in 0..2 {
            assert_both_compute(kfd.gpu, &System::start());
        }
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    #[stock_fails(APART)]
    fn the_runtime_can_come_first_and_stay() {
        let system = System::start();
        let buffer = system.host_with(&pattern(1, SIZE));
        assert_both_compute(Kfd::open().gpu, &system);
        let span = Span {
            address: buffer.argument(),
            size: SIZE,
        };
        assert_bytes(&read_through_hsa(&system, span), &pattern(1, SIZE));
    }

    #[stock_fails(APART)]
    fn the_runtime_starts_beside_a_live_queue() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        assert_both_compute(kfd.gpu, &System::start());
        assert_runs(&queue);
    }

    #[faults]
    #[stock_fails(APART)]
    fn a_runtime_that_started_beside_a_queue_still_reports_errors() {
        let kfd = Kfd::open();
        let (_first, system) = (Queue::pm4(kfd.gpu), System::start());
        let (queue, done) = (hsa::Queue::new(system.gpu), hsa::Signal::new(1));
        queue.submit(hsa::barrier(hsa::hsa_packet_type_t(0x7f), &[], &done));
        assert_eq!(
            queue.errors(),
            [hsa::HSA_STATUS_ERROR_INVALID_PACKET_FORMAT]
        );
    }

    #[stock_fails(APART)]
    fn the_runtime_knows_the_thunks_memory() {
        let (kfd, system) = (Kfd::open(), System::start());
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        hsa::hsa_amd_pointer_info_set_userdata(memory.pointer(), 0x55 as *mut _).check();
        let info = hsa::pointer_info(memory.part(100, 1).pointer());
        assert_eq!(
            (info.agentBaseAddress, info.sizeInBytes, info.agentOwner),
            (memory.pointer(), SIZE, system.gpu)
        );
        assert_eq!(memory.info().unwrap().UserData as usize, 0x55);
        hsa::hsa_memory_copy(memory.pointer(), pattern(1, SIZE).as_ptr().cast(), SIZE).check();
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    #[stock_fails(APART)]
    fn the_thunk_knows_the_runtimes_memory() {
        let (system, kfd) = (System::start(), Kfd::open());
        let buffer = system.cpu.pool(hsa::COARSE).allocate(SIZE);
        let span = Span {
            address: buffer.argument(),
            size: SIZE,
        };
        hsaKmtSetMemoryUserData(span.pointer(), 0x55 as *mut _).check();
        assert_eq!(hsa::pointer_info(span.pointer()).userData as usize, 0x55);
        let info = span.part(100, 1).info().unwrap();
        assert_eq!(
            (info.Type, info.GPUAddress, info.SizeInBytes),
            (HSA_POINTER_ALLOCATED, span.address, SIZE as u64)
        );
        hsaKmtFreeMemory(span.pointer(), SIZE as u64).is(HSAKMT_STATUS_INVALID_HANDLE);
        span.map_to(&[kfd.gpu.id]).check();
        assert_eq!(span.mapped_nodes(), [kfd.gpu.id]);
        assert_usable(kfd.gpu, span);
    }
);
