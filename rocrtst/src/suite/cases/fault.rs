//! Bad packets, traps and memory faults.

use std::sync::mpsc::{Sender, channel};

use super::support::*;

/// Submits a changed dispatch of `kernel`, and expects one call of the callback and no completion.
#[track_caller]
fn assert_queue_error(
    kernel: &str,
    status: hsa_status_t,
    change: fn(&mut hsa_kernel_dispatch_packet_t),
) {
    let system = System::start();
    let (program, done) = (Program::basic(system.gpu), Signal::new(1));
    let (kernel, queue) = (program.kernel(kernel), Queue::new(system.gpu));
    let arguments = kernel.arguments(&system, &[]);
    let mut packet = kernel.packet(64, &arguments, &done);
    change(&mut packet);
    queue.submit(packet);
    queue.errors();
    assert_held(&done, 1);
    assert_eq!(queue.errors(), [status]);
    drop(queue);
    assert_computes(&system, &Queue::new(system.gpu), &program);
}

/// Has a kernel read `address`, which no GPU may touch.
fn read_unmapped(system: &System, address: u64) -> impl Sized {
    let (queue, program, done) = (
        Queue::new(system.gpu),
        Program::basic(system.gpu),
        Signal::new(1),
    );
    let (kernel, result) = (program.kernel("axpy"), system.host(4));
    let arguments = kernel.arguments(system, &[result.argument(), address, pair(1, 1)]);
    queue.submit(kernel.packet(1, &arguments, &done));
    (queue, program, done, result, arguments)
}

cases!(
    #[faults]
    fn too_many_dimensions() {
        assert_queue_error("empty", HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, |it| {
            it.setup = 4
        });
    }

    #[faults]
    fn too_much_group_memory() {
        assert_queue_error("empty", HSA_STATUS_ERROR_INVALID_ALLOCATION, |it| {
            it.group_segment_size = u32::MAX
        });
    }

    #[faults]
    fn no_kernel_object() {
        assert_queue_error("empty", HSA_STATUS_ERROR_INVALID_CODE_OBJECT, |it| {
            it.kernel_object = 0
        });
    }

    #[faults]
    fn an_unknown_packet_type() {
        assert_queue_error("empty", HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, |it| {
            it.header = 0xffff
        });
    }

    #[faults]
    fn too_large_a_workgroup() {
        assert_queue_error("empty", HSA_STATUS_ERROR_INVALID_ARGUMENT, |it| {
            it.workgroup_size_x = 0xffff
        });
    }

    #[faults]
    fn too_much_scratch() {
        assert_queue_error("scratch_256", HSA_STATUS_ERROR_OUT_OF_RESOURCES, |it| {
            it.private_segment_size = 1 << 22
        });
    }

    #[faults]
    fn a_kernel_aborts() {
        assert_queue_error("abort_wave", HSA_STATUS_ERROR_EXCEPTION, |_| {});
    }

    #[machine("--gpu gfx900 --kfd-version 1.11")]
    #[faults]
    fn an_old_kernel_reports_traps_on_gfx900() {
        assert_queue_error("abort_wave", HSA_STATUS_ERROR_EXCEPTION, |_| {});
    }

    #[machine("--gpu gfx1010 --kfd-version 1.11")]
    #[faults]
    fn an_old_kernel_reports_traps_on_gfx1010() {
        assert_queue_error("abort_wave", HSA_STATUS_ERROR_EXCEPTION, |_| {});
    }

    #[machine("--gpu gfx90a --kfd-version 1.11")]
    #[faults]
    fn an_old_kernel_reports_traps_on_gfx90a() {
        assert_queue_error("abort_wave", HSA_STATUS_ERROR_EXCEPTION, |_| {});
    }

    #[stock_fails("only halts the wave in its gfx10.3 handler for such kernels")]
    #[machine("--gpu gfx1030 --kfd-version 1.11")]
    #[faults]
    fn an_old_kernel_reports_traps_on_gfx1030() {
        assert_queue_error("abort_wave", HSA_STATUS_ERROR_EXCEPTION, |_| {});
    }

    #[faults]
    fn an_illegal_instruction() {
        assert_queue_error(
            "illegal_instruction",
            HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION,
            |_| {},
        );
    }

    fn a_breakpoint_without_a_debugger_is_passed() {
        let system = System::start();
        let (program, reached) = (Program::basic(system.gpu), system.host(4));
        Queue::new(system.gpu).run(
            &system,
            program.kernel("breakpoint"),
            64,
            &[reached.argument()],
        );
        assert_eq!(reached.words(), [1]);
    }

    #[faults]
    #[aborts]
    #[prints(|text| text.contains("HSA_STATUS_ERROR_INVALID_PACKET_FORMAT"))]
    fn a_queue_without_a_callback_aborts_the_process() {
        let (_system, done) = submit_bad_packet_without_callback();
        done.wait();
    }

    #[faults]
    fn a_memory_fault_reaches_the_event_handler() {
        unsafe extern "C" fn send(
            event: *const hsa_amd_event_t,
            sender: *mut c_void,
        ) -> hsa_status_t {
            (*sender.cast::<Sender<hsa_amd_event_t>>())
                .send(*event)
                .unwrap();
            HSA_STATUS_SUCCESS
        }
        let (system, (sender, events)) = (System::start(), channel::<hsa_amd_event_t>());
        hsa_amd_register_system_event_handler(Some(send), context(&sender)).check();
        let _work = read_unmapped(&system, UNMAPPED + 8);
        let event = events.recv().unwrap();
        let fault = event.payload.memory_fault;
        assert_eq!(
            (event.event_type, fault.agent, fault.virtual_address),
            (HSA_AMD_GPU_MEMORY_FAULT_EVENT, system.gpu, UNMAPPED)
        );
        assert_ne!(
            fault.fault_reason_mask & HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT.0,
            0
        );
        // The driver has stopped every queue of the process.
        crate::case::exit(0);
    }

    #[faults]
    #[aborts]
    #[prints(|text| text.lines().any(|line| line.contains("Memory access fault") && line.contains("0x12345000")))]
    fn an_unhandled_memory_fault_aborts_the_process() {
        let system = System::start();
        read_by_kernel(&system, system.gpu, UNMAPPED as _, 4);
    }
);
