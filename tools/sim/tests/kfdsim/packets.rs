//! What the device does with packets.

use crate::client::*;
use rocr_uapi::kfd::queue_type::{COMPUTE, COMPUTE_AQL, SDMA};
use rocr_uapi::kfd::*;
use std::sync::atomic::Ordering::SeqCst;

const END_PROGRAM: u32 = 0xbf81_0000;
const NO_OPERATION: u32 = 0xbf80_0000;
const LOOP_FOREVER: u32 = 0xbf82_ffff;

/// Offsets in the queue descriptor.
const CAPS: u64 = 40;
const SCRATCH_LANE_BYTES: u64 = 176;
const PROPERTIES: u64 = 180;
const SCRATCH_MAX_USE_INDEX: u64 = 184;
const INACTIVE_SIGNAL: u64 = 192;
const SCRATCH_LAST_USED_INDEX: u64 = 256;

fn signal(kfd: &Kfd, value: u64) -> u64 {
    let address = kfd.buffer(PAGE, GTT).address;
    write(address, &[1, value]);
    address
}

fn barrier(dependency: u64, completion: u64) -> [u64; 8] {
    [3, dependency, 0, 0, 0, 0, 0, completion]
}

/// A gfx942 kernel: its descriptor, and its code 256 bytes later.
fn kernel(kfd: &Kfd, flags: AllocFlags, code: &[u32]) -> u64 {
    let address = kfd.buffer(PAGE, flags).address;
    write(address + 16, &256u64);
    write(address + 256, code);
    address
}

/// One work-item.
fn dispatch(kernel: u64, private_bytes: u64) -> [u64; 8] {
    [
        2 | 1 << 16 | 1 << 32 | 1 << 48,
        1 | 1 << 32,
        1 | 1 << 32,
        private_bytes,
        kernel,
        0,
        0,
        0,
    ]
}

fn pm4(kfd: &Kfd, commands: &[u32]) -> [u64; 8] {
    let buffer = kfd.buffer(PAGE, GTT).address;
    write(buffer, commands);
    [
        1 << 16 | 0xc002_3f00 << 32,
        buffer,
        commands.len() as u64 | 1 << 23 | 10 << 32,
        0,
        0,
        0,
        0,
        0,
    ]
}

/// Returns once the device has had time to take any step that it could.
fn let_device_run(kfd: &Kfd) {
    let mut queue = kfd.queue(COMPUTE_AQL);
    (0..4).for_each(|_| queue.run(&barrier(0, 0)));
}

/// A queue with an inactive signal, and the address of that signal's value.
fn queue_with_signal(kfd: &Kfd) -> (Queue, u64) {
    let (queue, inactive) = (kfd.queue(COMPUTE_AQL), signal(kfd, 0));
    write(queue.descriptor() + INACTIVE_SIGNAL, &inactive);
    (queue, inactive + 8)
}

fn hangs(kind: u32, packets: impl FnOnce(&Kfd, &mut Queue)) {
    let kfd = Kfd::new();
    let mut queue = kfd.queue(kind);
    let payload = kfd.exception(event_type::HW_EXCEPTION, || packets(&kfd, &mut queue));
    assert_eq!(
        ((payload[1] >> 32) as u32, queue.consumed()),
        (kfd.gpus[0].id, 0)
    );
}

simulated! {
    fn a_broadcast_copy_reaches_both_destinations("--gpu gfx90a") {
        let kfd = Kfd::new();
        let address = kfd.buffer(PAGE, GTT).address;
        word(address).store(77, SeqCst);
        let mut packet = sdma::copy(address + 64, address, 8).to_vec();
        packet[0] |= 1 << 27;
        packet.extend([address as u32 + 128, (address >> 32) as u32]);
        kfd.queue(SDMA).run(&packet[..]);
        assert_eq!([64, 128].map(|offset| word(address + offset).load(SeqCst)), [77; 2]);
    }

    fn waiting_queues_hold_up_no_other("--gpu gfx942") {
        let kfd = Kfd::new();
        let (first, second) = (signal(&kfd, 1), signal(&kfd, 1));
        let [mut spinning, mut blocked, mut polling, mut releasing] = [COMPUTE_AQL, COMPUTE_AQL, SDMA, COMPUTE_AQL].map(|kind| kfd.queue(kind));
        spinning.submit(&dispatch(kernel(&kfd, GTT, &[LOOP_FOREVER]), 0));
        blocked.submit(&barrier(second, 0));
        polling.submit(&[sdma::await_value(first + 8, 0), sdma::fence(second + 8, 0)].concat()[..]);
        let_device_run(&kfd);
        assert_eq!([spinning.consumed(), blocked.consumed(), polling.consumed()], [0; 3]);
        releasing.submit(&barrier(0, first));
        await_word(blocked.made.read_pointer_address, 1);
        kfd.call(DestroyQueue { queue_id: spinning.made.queue_id, pad: 0 }).unwrap();
    }

    fn work_needs_its_doorbell_and_a_running_queue("--gpu gfx1100") {
        let kfd = Kfd::new();
        let mut queue = kfd.queue(COMPUTE_AQL);
        let CreateQueue { ring_base_address, ring_size, queue_id, .. } = queue.made;
        let schedule = |queue_percentage| kfd.call(UpdateQueue { ring_base_address, queue_id, ring_size, queue_percentage, queue_priority: 0 }).unwrap();
        let doorbell = queue.stage(&barrier(0, 0));
        let_device_run(&kfd);
        schedule(0);
        word(queue.doorbell).store(doorbell, SeqCst);
        let_device_run(&kfd);
        assert_eq!(queue.consumed(), 0);
        schedule(100);
        await_word(queue.made.read_pointer_address, 1);
    }

    fn a_completion_is_stamped_and_wakes_its_event("--gpu gfx1100") {
        let kfd = Kfd::new();
        let page = kfd.buffer(8 * PAGE, GTT);
        let (event, done, mut queue) = (kfd.offer_event_page(page).unwrap(), signal(&kfd, 1), kfd.queue(COMPUTE_AQL));
        let clock = || kfd.call(GetClockCounters { gpu_id: kfd.gpus[0].id, ..Default::default() }).unwrap().gpu_clock_counter;
        write(done + 16, &[page.address + 8 * u64::from(event), event.into()]);
        write(queue.descriptor() + PROPERTIES, &8u32);
        let before = clock();
        queue.submit(&barrier(0, done));
        kfd.wait(event, 0, WAIT_FOREVER).unwrap();
        assert!([before, word(done + 32).load(SeqCst), word(done + 40).load(SeqCst), clock() + 1].is_sorted());
        assert_eq!((word(done + 8).load(SeqCst), word(queue.made.ring_base_address).load(SeqCst)), (0, 1));
    }

    fn rings_wrap("--gpu gfx1100") {
        let kfd = Kfd::new();
        let (mut queue, data) = (kfd.queue(SDMA), kfd.buffer(PAGE, GTT).address);
        for round in 1..400 {
            word(data).store(round, SeqCst);
            queue.run(&sdma::copy(data + 8, data, 8)[..]);
            assert_eq!(word(data + 8).load(SeqCst), round);
        }
    }

    fn fills_cover_exactly_their_length("--gpu gfx942") {
        let kfd = Kfd::new();
        let (data, bytes) = (kfd.buffer(4 << 20, GTT).address, (3 << 20) + 4);
        kfd.queue(SDMA).run(&sdma::packet(0x8000_000b, data, &[0x1234_5678, bytes - 4])[..]);
        assert_eq!([0, 3 << 20].map(|offset| word(data + offset).load(SeqCst)), [0x1234_5678_1234_5678, 0x1234_5678]);
    }

    fn a_pm4_queue_waits_and_writes("--gpu gfx942") {
        let kfd = Kfd::new();
        let (mut queue, data) = (kfd.queue(COMPUTE), kfd.buffer(PAGE, GTT).address);
        let (low, high) = (data as u32, (data >> 32) as u32);
        queue.submit(&[0xc005_3c00, 0x13, low, high, 1, !0, 4, 0xc003_3700, 5 << 8, low + 8, high, 9]);
        queue.submit(&[0xc006_4900, 0, 2 << 29, low + 16, high, 7, 1, 0]);
        let_device_run(&kfd);
        assert_eq!(word(data + 8).swap(0, SeqCst), 0);
        word(data).store(1, SeqCst);
        await_word(data + 16, 1 << 32 | 7);
        assert_eq!(word(data + 8).load(SeqCst), 9);
    }

    fn a_pm4_queue_flushes_the_hosts_writes("--gpu gfx1100") {
        let kfd = Kfd::new();
        let (mut queue, data) = (kfd.queue(COMPUTE), kfd.buffer(PAGE, GTT).address);
        queue.submit(&[0xc005_3c00, 0x45, 0xe26, 0xe27, !0, !0, 4, 0xc003_3700, 5 << 8, data as u32, (data >> 32) as u32, 9]);
        await_word(data, 9);
    }

    fn a_wait_on_another_register_is_named("--gpu gfx1100", reports "WAIT_REG_MEM") {
        hangs(COMPUTE, |_, queue| queue.submit(&[0xc005_3c00, 0x45, 0xe26, 0xe28, !0u32, !0, 4]));
    }

    fn changed_code_needs_an_invalidation("--gpu gfx942", reports "since the last instruction-cache invalidation") {
        let kfd = Kfd::new();
        let (mut queue, code) = (kfd.queue(COMPUTE_AQL), kernel(&kfd, GTT, &[END_PROGRAM]));
        let flush = |caches| pm4(&kfd, &[0xc005_5800, caches, !0, 0xff, 0, 0, 0]);
        queue.run(&dispatch(code, 0));
        write(code + 256, &[NO_OPERATION, END_PROGRAM]);
        queue.run(&[flush(1 << 29), dispatch(code, 0)]);
        write(code + 256, &END_PROGRAM);
        assert_eq!(kfd.fault(|| queue.submit(&[flush(1 << 27), dispatch(code, 0)])).va, code);
    }

    fn code_must_be_executable("--gpu gfx942", reports "not executable") {
        let kfd = Kfd::new();
        let (mut queue, code) = (kfd.queue(COMPUTE_AQL), kernel(&kfd, VRAM, &[END_PROGRAM]));
        let fault = kfd.fault(|| queue.submit(&dispatch(code, 0)));
        assert_eq!((fault.va, fault.not_present, fault.no_execute), (code & !0xfff, 0, 0));
    }

    fn retire_only_runs_no_code("--gpu gfx942 --retire-only") {
        let kfd = Kfd::new();
        kfd.queue(COMPUTE_AQL).run(&dispatch(kernel(&kfd, GTT, &[LOOP_FOREVER]), 0));
        assert_eq!(counter(c"dispatches"), 1);
    }

    fn use_once_scratch_is_requested_and_returned("--gpu gfx90a --retire-only") {
        let kfd = Kfd::new();
        let (mut queue, request) = queue_with_signal(&kfd);
        queue.submit(&[dispatch(kernel(&kfd, GTT, &[END_PROGRAM]), 64), barrier(0, 0)]);
        await_word(request, 1);
        write(queue.descriptor() + SCRATCH_LANE_BYTES, &[64u32, 1 << 4]);
        word(request).store(0, SeqCst);
        await_word(request, 512);
        word(request).store(0, SeqCst);
        let_device_run(&kfd);
        assert_eq!(queue.consumed(), 1);
        write(queue.descriptor() + PROPERTIES, &0u32);
        await_word(queue.made.read_pointer_address, 2);
    }

    fn reclaimed_scratch_is_requested_again("--gpu gfx942 --retire-only") {
        let kfd = Kfd::new();
        let (mut queue, request) = queue_with_signal(&kfd);
        let (descriptor, packet) = (queue.descriptor(), dispatch(kernel(&kfd, GTT, &[END_PROGRAM]), 64));
        assert_eq!(word(descriptor + CAPS).fetch_or(2, SeqCst), 1);
        write(descriptor + SCRATCH_LANE_BYTES, &64u32);
        write(descriptor + SCRATCH_MAX_USE_INDEX, &1u64);
        queue.submit(&[packet; 3]);
        await_word(request, 1);
        assert_eq!((queue.consumed(), word(descriptor + SCRATCH_LAST_USED_INDEX + 7 * 16).load(SeqCst)), (2, 1));
    }

    fn packet_errors_take_the_enabled_path("--gpu gfx942", reports "no kernel", reports "AQL packet type 9") {
        let kfd = Kfd::new();
        let (mut legacy, code) = queue_with_signal(&kfd);
        legacy.submit(&dispatch(0, 0));
        await_word(code, 8);
        kfd.call(DestroyQueue { queue_id: legacy.made.queue_id, pad: 0 }).unwrap();

        kfd.call(RuntimeEnable { mode_mask: runtime_mode::ENABLE, ..Default::default() }).unwrap();
        let (mut queue, err_payload_addr, err_event_id) = (kfd.queue(COMPUTE_AQL), pages(PAGE), kfd.event(event_type::SIGNAL).unwrap());
        write(queue.made.ctx_save_restore_address, &ContextSaveHeader { err_payload_addr, err_event_id, ..Default::default() });
        queue.submit(&[9u64, 0, 0, 0, 0, 0, 0, 0]);
        kfd.wait(err_event_id, 0, WAIT_FOREVER).unwrap();
        assert_eq!(word(err_payload_addr).load(SeqCst), 1 << (exception::PACKET_UNSUPPORTED - 1));
    }

    fn an_unknown_sdma_packet_is_named("--gpu gfx942", reports "operation 17, sub-operation 1") {
        hangs(SDMA, |_, queue| queue.submit(&[0x111u32, 0, 0, 0, 0]));
    }

    fn an_unknown_pm4_command_is_named("--gpu gfx942", reports "DISPATCH_DIRECT") {
        hangs(COMPUTE_AQL, |kfd, queue| queue.submit(&pm4(kfd, &[0xc003_1500, 1, 1, 1, 1])));
    }

    fn half_a_packet_hangs("--gpu gfx1100", reports "past the end") {
        hangs(SDMA, |_, queue| queue.submit(&[5u32, 0]));
    }

    fn a_doorbell_ahead_of_the_write_pointer_hangs("--gpu gfx1100", reports "write pointer only") {
        hangs(SDMA, |_, queue| word(queue.doorbell).store(4, SeqCst));
    }

    fn host_atomics_need_the_link("--machine desktop", reports "no PCIe atomics") {
        hangs(SDMA, |kfd, queue| queue.submit(&sdma::packet(47 << 25 | 10, signal(kfd, 1), &[1, 0, 0, 0, 0])[..]));
    }
}
