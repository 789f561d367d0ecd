//! Compute and SDMA queues that are made from descriptors.

use std::sync::mpsc::{Sender, channel};

use super::support::*;

type Request = hsa_amd_queue_create_desc_t;

const IN_VRAM: u16 = HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF.0 as u16;
const INVALID: hsa_status_t = HSA_STATUS_ERROR_INVALID_ARGUMENT;
const REFUSED: hsa_status_t = HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;

fn compute() -> Request {
    queue_request(HSA_AMD_QUEUE_ENGINE_COMPUTE, 256 * 64)
}

pub fn sdma(engine: u32) -> Request {
    if interface_version() < 17 {
        skip("needs a kernel that can choose an SDMA engine");
    }
    let mut request = queue_request(HSA_AMD_QUEUE_ENGINE_SDMA, 4096);
    request.engine.sdma.sdma_engine_id = engine;
    request
}

#[track_caller]
pub unsafe fn create(system: &System, mut request: Request) -> *mut hsa_queue_t {
    hsa_amd_queue_create(system.gpu, &mut request, 1).check();
    request.queue
}

#[track_caller]
unsafe fn assert_refused(system: &System, mut request: Request, status: hsa_status_t) {
    request.queue = std::ptr::dangling_mut();
    hsa_amd_queue_create(system.gpu, &mut request, 1).is(status);
    assert!(request.queue.is_null());
}

/// Has an SDMA queue copy pieces of a buffer until its ring has wrapped twice.
unsafe fn assert_copies(system: &System, queue: *mut hsa_queue_t) {
    const PIECE: usize = 16;
    let (ring, size) = ((*queue).base_address, (*queue).size as usize);
    let pieces = 2 * size / 32 + 3;
    let source = system.host_with(&pattern(1, pieces * PIECE));
    let (target, done) = (system.host(pieces * PIECE), system.host(4));
    let halves = |address: *mut c_void| [address as u32, (address as u64 >> 32) as u32];
    let push = |words: [u32; 8]| {
        let index = hsa_queue_load_write_index_relaxed(queue);
        eventually(|| index + 32 - hsa_queue_load_read_index_scacquire(queue) < size as u64);
        let place = ring.byte_add(index as usize % size);
        place.cast::<[u32; 8]>().write(words);
        // The doorbell alone must publish the write index.
        hsa_signal_store_screlease((*queue).doorbell_signal, index as i64 + 32);
    };
    for offset in (0..pieces).map(|piece| piece * PIECE) {
        let (from, to) = (halves(source.at(offset)), halves(target.at(offset)));
        push([1, PIECE as u32 - 1, 0, from[0], from[1], to[0], to[1], 0]);
    }
    let fence = halves(done.address);
    push([5 | 3 << 16, fence[0], fence[1], 7, 0, 0, 0, 0]);
    eventually(|| done.address.cast::<u32>().read_volatile() == 7);
    assert_bytes(target.bytes(), source.bytes());
    let written: *const u64 = queue_info::<usize>(queue, HSA_AMD_QUEUE_INFO_WRITE_POINTER) as _;
    let read: *const u64 = queue_info::<usize>(queue, HSA_AMD_QUEUE_INFO_READ_POINTER) as _;
    assert_eq!(*written, (pieces as u64 + 1) * 32);
    eventually(|| read.read_volatile() == *written);
}

cases!(
    #[newer]
    fn a_compute_queue_runs_kernels() {
        let system = System::start();
        let queue = create(&system, compute());
        assert_eq!((*queue).size, 256);
        assert_raw_queue_computes(&system, queue);
        let engine: hsa_amd_queue_engine_t = queue_info(queue, HSA_AMD_QUEUE_INFO_ENGINE_TYPE);
        assert_eq!(engine, HSA_AMD_QUEUE_ENGINE_COMPUTE);
        assert_eq!(queue_info::<u32>(queue, HSA_QUEUE_INFO_USE_COUNT), u32::MAX);
        let version = HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MAJOR;
        assert_eq!(queue_info::<u8>(queue, version), 0xff);
        let attribute = HSA_AMD_QUEUE_INFO_SDMA_ENGINE_ID;
        hsa_amd_queue_get_info(queue, attribute, context(&0u32)).is(INVALID);
        hsa_queue_destroy(queue).check();
    }

    #[newer]
    fn a_ring_in_vram_runs_kernels() {
        let system = System::start();
        skip_without_large_bar(&system);
        for flags in [IN_VRAM, IN_VRAM | 2] {
            let queue = create(&system, Request { flags, ..compute() });
            assert_raw_queue_computes(&system, queue);
            hsa_queue_destroy(queue).check();
        }
    }

    #[newer]
    #[traced]
    fn placement_priority_and_cu_mask_reach_the_driver() {
        let (system, mask) = (System::start(), 0xcc);
        skip_without_large_bar(&system);
        let mut request = compute();
        (request.flags, request.priority) = (IN_VRAM, HSA_AMD_QUEUE_PRIORITY_HIGH);
        request.engine.compute.cu_mask = &mask;
        request.engine.compute.cu_mask_count = 32;
        let trace = Trace::of(|| _ = create(&system, request));
        let created = trace.last("create.compute");
        assert_eq!(created.number("priority"), 11);
        assert!(created.text("ring").contains("<VRAM"), "{created:?}");
        assert_eq!(trace.last("cu_mask").number("words"), 0xcc);
    }

    #[newer]
    #[machine("--gpu gfx942")]
    fn cooperative_descriptors_share_a_queue() {
        let (system, mut request) = (System::start(), compute());
        request.engine.compute.r#type = HSA_QUEUE_TYPE_COOPERATIVE.0;
        let queues = [create(&system, request), create(&system, request)];
        assert_eq!(queues[0], queues[1]);
        hsa_queue_destroy(queues[0]).check();
        assert_raw_queue_computes(&system, queues[1]);
    }

    #[newer]
    #[faults]
    fn an_error_reaches_the_descriptors_callback() {
        let (system, (sender, errors)) = (System::start(), channel::<QueueError>());
        let mut request = compute();
        request.callback = Some(send_error);
        request.callback_data = context(&sender);
        let (queue, done) = (create(&system, request), Signal::new(1));
        submit(queue, barrier(hsa_packet_type_t(0xff), &[], &done));
        let error = errors.recv().unwrap();
        assert_eq!(error, (HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, queue as _));
        // The callback may still be inside the channel.
        hsa_queue_destroy(queue).check();
    }

    #[newer]
    #[faults]
    #[needs_hardware("stops a GPU at a page fault, before the wave can trap")]
    fn a_queue_knows_of_its_own_memory_fault() {
        unsafe extern "C" fn send(_: *const hsa_amd_event_t, sender: *mut c_void) -> hsa_status_t {
            (*sender.cast::<Sender<()>>()).send(()).unwrap();
            HSA_STATUS_SUCCESS
        }
        if interface_version() < 13 {
            skip("needs a kernel that tells queues of their exceptions");
        }
        let (system, (sender, events)) = (System::start(), channel::<()>());
        hsa_amd_register_system_event_handler(Some(send), context(&sender)).check();
        let [queue, other] = [(); 2].map(|()| create(&system, compute()));
        let (program, done, result) = (Program::basic(system.gpu), Signal::new(1), system.host(4));
        let kernel = program.kernel("axpy");
        let arguments = kernel.arguments(&system, &[result.argument(), UNMAPPED, pair(1, 1)]);
        submit(queue, kernel.packet(1, &arguments, &done));
        events.recv().unwrap();
        eventually(|| queue_info(queue, HSA_AMD_QUEUE_INFO_VM_FAULT_STATUS));
        let address: u64 = queue_info(queue, HSA_AMD_QUEUE_INFO_VM_FAULT_ADDRESS);
        let reasons: u32 = queue_info(queue, HSA_AMD_QUEUE_INFO_VM_FAULT_REASON);
        assert_eq!(address, UNMAPPED);
        assert_ne!(reasons & HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT.0, 0);
        let is_blamed: bool = queue_info(other, HSA_AMD_QUEUE_INFO_VM_FAULT_STATUS);
        assert!(!is_blamed);
        // The driver has stopped every queue of the process.
        crate::case::exit(0);
    }

    #[newer]
    fn an_sdma_queue_copies() {
        let system = System::start();
        let queue = create(&system, sdma(0));
        assert_eq!((*queue).size, 4096);
        assert_eq!((*queue).r#type, HSA_QUEUE_TYPE_SINGLE.0);
        assert_copies(&system, queue);
        hsa_queue_destroy(queue).check();
    }

    #[newer]
    fn an_sdma_ring_in_vram_copies() {
        let (system, mut request) = (System::start(), sdma(0));
        skip_without_large_bar(&system);
        request.flags = IN_VRAM;
        assert_copies(&system, create(&system, request));
    }

    #[newer]
    #[traced]
    fn sdma_queues_get_their_engine_or_each_in_turn() {
        let system = System::start();
        let count = |attribute| system.gpu.info::<u32>(attribute);
        let engines =
            count(HSA_AMD_AGENT_INFO_NUM_SDMA_ENG) + count(HSA_AMD_AGENT_INFO_NUM_SDMA_XGMI_ENG);
        let in_turn = (0..=engines).map(|turn| (HSA_AMD_SDMA_ENGINE_ID_ANY, turn % engines));
        for (asked, engine) in in_turn.chain([(engines - 1, engines - 1)]) {
            let queue = create(&system, sdma(asked));
            let given = Trace::so_far().last("create.sdma").number("engine");
            let told: u32 = queue_info(queue, HSA_AMD_QUEUE_INFO_SDMA_ENGINE_ID);
            assert_eq!((given, told), (engine.into(), engine));
            hsa_queue_destroy(queue).check();
        }
        assert_refused(&system, sdma(engines), INVALID);
    }

    #[newer]
    fn good_descriptors_outlast_bad_ones_beside_them() {
        let system = System::start();
        let aie = queue_request(HSA_AMD_QUEUE_ENGINE_AIE, 4096);
        let mut requests = [compute(), aie, Request::new_zeroed(), compute()];
        hsa_amd_queue_create(system.gpu, requests.as_mut_ptr(), 4).is(REFUSED);
        let failed = requests.map(|it| it.queue.is_null());
        assert_eq!(failed, [false, true, true, false]);
        assert_raw_queue_computes(&system, requests[0].queue);
        assert_raw_queue_computes(&system, requests[3].queue);
    }

    #[newer]
    fn bad_descriptors_are_refused() {
        let system = System::start();
        let changes: [fn(&mut Request); 12] = [
            |it| it.version = 2,
            |it| it.engine_type = 3,
            |it| it.queue_size_bytes = 3 * 4096,
            |it| it.queue_size_bytes = 32,
            |it| it.priority = hsa_amd_queue_priority_t(3),
            |it| it.traffic_class = 1,
            |it| it.reserved_header[2] = 1,
            |it| it.reserved[19] = 1,
            |it| it.engine.compute.reserved[2] = 1,
            |it| it.engine.compute.r#type = 1 << 20,
            |it| it.engine.compute.cu_mask_count = 32,
            |it| it.engine.compute.cu_mask = std::ptr::without_provenance(1 << 12),
        ];
        for change in changes {
            for mut request in [compute(), queue_request(HSA_AMD_QUEUE_ENGINE_SDMA, 4096)] {
                change(&mut request);
                assert_refused(&system, request, INVALID);
            }
        }
    }

    #[newer]
    #[machine("--machine desktop")]
    fn vram_needs_a_large_bar() {
        let system = System::start();
        for flags in [IN_VRAM, 2] {
            assert_refused(&system, Request { flags, ..compute() }, REFUSED);
        }
    }

    #[newer]
    #[machine("--gpu gfx942 --kfd-version 1.16")]
    #[needs_imitation("for a kernel that cannot choose an engine")]
    fn an_old_kernel_has_no_sdma_queues() {
        let request = queue_request(HSA_AMD_QUEUE_ENGINE_SDMA, 4096);
        assert_refused(&System::start(), request, REFUSED);
    }

    #[newer]
    #[needs_imitation("to make calls fail")]
    fn a_failing_driver_leaves_no_queue() {
        let (system, mask, mut masked) = (System::start(), 3, compute());
        masked.engine.compute.cu_mask = &mask;
        masked.engine.compute.cu_mask_count = 32;
        for (call, request) in [
            ("ALLOC_MEMORY_OF_GPU", compute()),
            ("CREATE_QUEUE", compute()),
            ("SET_CU_MASK", masked),
            ("ALLOC_MEMORY_OF_GPU", sdma(0)),
            ("CREATE_QUEUE", sdma(0)),
        ] {
            let status = HSA_STATUS_ERROR_OUT_OF_RESOURCES;
            while_failing(call, || assert_refused(&system, request, status));
            assert_eq!(counter(c"queues"), 0);
        }
        assert_raw_queue_computes(&system, create(&system, masked));
        assert_copies(&system, create(&system, sdma(0)));
    }
);
