//! The thunk's interface and the HSA interface in one process.

use rocr_abi as abi;
use rocr_client::{self as hsa, Agent, Buffer, Executable, Runtime, raw};

use super::support::*;

const SIZE: usize = 4 * PAGE;
const APART: &str = "links a second thunk into its runtime";

fn start() -> Runtime {
    Runtime::start().unwrap()
}

fn first_gpu(runtime: &Runtime) -> Agent<'_> {
    runtime.agents_of(abi::HSA_DEVICE_TYPE_GPU).unwrap()[0]
}

fn host_buffer(runtime: &Runtime, flags: u32) -> Buffer<'_> {
    let cpu = first_gpu(runtime).nearest_cpu().unwrap();
    cpu.pool(flags).unwrap().allocate(SIZE).unwrap()
}

fn shared_buffer(runtime: &Runtime) -> Buffer<'_> {
    let buffer = host_buffer(runtime, hsa::FINE | hsa::KERNARG);
    buffer.share(&[first_gpu(runtime)]).unwrap();
    buffer
}

fn span_of(buffer: &Buffer) -> Span {
    Span {
        address: buffer.argument(),
        size: SIZE,
    }
}

#[track_caller]
fn check(status: abi::hsa_status_t) {
    assert_eq!(status, abi::HSA_STATUS_SUCCESS);
}

unsafe fn pointer_info(address: *const c_void) -> abi::hsa_amd_pointer_info_t {
    let mut info = abi::hsa_amd_pointer_info_t::new_zeroed();
    info.size = size_of_val(&info) as u32;
    check(raw::hsa_amd_pointer_info(
        address,
        &mut info,
        None,
        null_mut(),
        null_mut(),
    ));
    info
}

/// Has the runtime run a kernel of `code` that copies `span`, and gives the bytes.
unsafe fn read_through_hsa(runtime: &Runtime, code: &[u8], span: Span) -> Vec<u8> {
    let (gpu, copy) = (first_gpu(runtime), shared_buffer(runtime));
    let mut executable = Executable::new(runtime).unwrap();
    executable.load(gpu, code.to_vec()).unwrap();
    executable.freeze().unwrap();
    let queue = hsa::Queue::new(gpu, |status| panic!("{status:?}")).unwrap();
    let (kernel, arguments) = (
        executable.kernel(gpu, "copy").unwrap(),
        [copy.argument(), span.address],
    );
    queue
        .run(kernel, SIZE as u32 / 4, GROUP_SIZE as u16, &arguments)
        .unwrap();
    copy.read().unwrap()
}

unsafe fn assert_both_compute(gpu: Node, runtime: &Runtime) {
    let memory = gpu.allocate(SIZE, VRAM);
    assert_usable(gpu, *memory);
    assert_bytes(
        &read_through_hsa(runtime, code_object(gpu), *memory),
        &pattern(2, SIZE),
    );
}

cases!(
    #[ours_only(APART)]
    fn the_thunk_can_come_first_and_stay() {
        let kfd = Kfd::open();
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        upload(kfd.gpu, *memory, &pattern(1, SIZE));
        for _ in 0..2 {
            assert_both_compute(kfd.gpu, &start());
        }
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    #[ours_only(APART)]
    fn the_runtime_can_come_first_and_stay() {
        let runtime = start();
        let mut buffer = shared_buffer(&runtime);
        buffer.write(&pattern(1, SIZE)).unwrap();
        let kfd = Kfd::open();
        assert_both_compute(kfd.gpu, &runtime);
        let code = code_object(kfd.gpu);
        drop(kfd);
        let bytes = read_through_hsa(&runtime, code, span_of(&buffer));
        assert_bytes(&bytes, &pattern(1, SIZE));
    }

    #[ours_only(APART)]
    fn the_runtime_starts_beside_a_live_queue() {
        let kfd = Kfd::open();
        let queue = Queue::pm4(kfd.gpu);
        assert_both_compute(kfd.gpu, &start());
        assert_runs(&queue);
    }

    #[faults]
    #[ours_only(APART)]
    fn a_runtime_that_started_beside_a_queue_still_reports_errors() {
        let kfd = Kfd::open();
        let (_first, runtime) = (Queue::pm4(kfd.gpu), start());
        let (sender, errors) = std::sync::mpsc::channel();
        let report = move |status| sender.send(status).unwrap();
        let queue = hsa::Queue::new(first_gpu(&runtime), report).unwrap();
        let mut packet = Packet::default();
        packet[0] = hsa::header(abi::hsa_packet_type_t(0x7f)).into();
        hsa::submit(queue.raw(), packet);
        let first = errors.recv().unwrap();
        assert_eq!(first, abi::HSA_STATUS_ERROR_INVALID_PACKET_FORMAT);
        assert!(errors.try_recv().is_err());
    }

    #[ours_only(APART)]
    fn the_runtime_knows_the_thunks_memory() {
        let (kfd, runtime) = (Kfd::open(), start());
        let memory = kfd.gpu.allocate(SIZE, VRAM);
        check(raw::hsa_amd_pointer_info_set_userdata(
            memory.pointer(),
            0x55 as *mut _,
        ));
        let info = pointer_info(memory.part(100, 1).pointer());
        assert_eq!(
            (info.agentBaseAddress, info.sizeInBytes, info.agentOwner),
            (memory.pointer(), SIZE, first_gpu(&runtime).raw())
        );
        assert_eq!(memory.info().unwrap().UserData as usize, 0x55);
        check(raw::hsa_memory_copy(
            memory.pointer(),
            pattern(1, SIZE).as_ptr().cast(),
            SIZE,
        ));
        assert_bytes(&download(kfd.gpu, *memory), &pattern(1, SIZE));
    }

    #[ours_only(APART)]
    fn the_thunk_knows_the_runtimes_memory() {
        let (runtime, kfd) = (start(), Kfd::open());
        let buffer = host_buffer(&runtime, hsa::COARSE);
        let span = span_of(&buffer);
        hsaKmtSetMemoryUserData(span.pointer(), 0x55 as *mut _).check();
        assert_eq!(pointer_info(span.pointer()).userData as usize, 0x55);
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
