//! Flushes and fences. The simulator's caches are coherent, so only its trace or `--check` shows a missing one.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, fence};

use super::support::*;
use super::trace::Record;

unsafe fn upload() -> Trace {
    let system = System::start();
    let (source, target) = (system.host_with(&pattern(1, 4096)), system.vram(4096));
    Trace::of(|| {
        copy(
            (target.address, system.gpu),
            (source.address, system.cpu),
            4096,
        )
    })
}

fn run_with_agent_fences(system: &System, queue: &Queue, kernel: Kernel, arguments: &[u64]) {
    let fences = HSA_FENCE_SCOPE_AGENT.0 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | HSA_FENCE_SCOPE_AGENT.0 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0;
    let (arguments, done) = (kernel.arguments(system, arguments), Signal::new(1));
    let mut packet = kernel.packet(1, &arguments, &done);
    packet.header = (HSA_PACKET_TYPE_KERNEL_DISPATCH.0 | fences) as u16;
    queue.submit(packet);
    done.wait();
}

/// Has an operation wait until `word` is 1.
fn after_word(word: &Buffer, mut operation: hsa_amd_memory_copy_op_t) -> hsa_amd_memory_copy_op_t {
    let wait = &mut operation.wait;
    (wait.function, wait.addr) = (HSA_AMD_MEMORY_COPY_WAIT_EQ.0 as u16, word.address);
    (wait.value, wait.mask) = (1, u64::MAX);
    operation
}

/// Loads code after an executable with variables was unloaded, on each GPU.
unsafe fn assert_old_variables_go_out_first(upload: Option<&str>) {
    let system = System::start();
    for &gpu in &system.gpus {
        let is_gfx9 = gpu.text(HSA_AGENT_INFO_NAME).starts_with("gfx9");
        let (write_back, instructions) = if is_gfx9 {
            (1 << 18, 1 << 29)
        } else {
            (1 << 15, 1)
        };
        // From gfx10, the actions are in the last word.
        let actions = |flush: &Record| match flush.text("rest").split_once(",0x") {
            Some((_, word)) => u64::from_str_radix(word, 16).unwrap(),
            None => flush.number("control"),
        };
        drop(Program::basic(gpu));
        let trace = Trace::of(|| std::mem::forget(Program::basic(gpu)));
        let work = trace.among(&["pm4.acquire_mem", upload.unwrap_or_default()]);
        let [
            ("pm4.acquire_mem", before),
            between @ ..,
            ("pm4.acquire_mem", after),
        ] = &work[..]
        else {
            panic!("the upload is not between two flushes: {work:?}");
        };
        assert_eq!(between.is_empty(), upload.is_none());
        assert_ne!(actions(before) & write_back, 0);
        assert_ne!(actions(after) & instructions, 0);
    }
}

cases!(
    fn an_engine_reads_what_the_host_has_just_written_to_vram() {
        let system = System::start();
        skip_without_large_bar(&system);
        let mut source = system.vram(4096).shared_with(&[system.cpu]);
        let target = system.host(4096);
        for bytes in [1, 2].map(|seed| pattern(seed, 4096)) {
            source.bytes_mut().copy_from_slice(&bytes);
            copy(
                (target.address, system.cpu),
                (source.address, system.gpu),
                4096,
            );
            assert_bytes(target.bytes(), &bytes);
        }
    }

    #[stock_may_fail("flushes only after it has written code")]
    fn a_reloaded_variable_starts_afresh_without_system_fences() {
        let system = System::start();
        let (queue, result) = (Queue::new(system.gpu), system.host(8));
        for amount in 1..4 {
            let (program, arguments) = (Program::basic(system.gpu), [result.argument(), amount]);
            run_with_agent_fences(&system, &queue, program.kernel("bump"), &arguments);
            assert_eq!(u64::from(result.words()[0]), 100 + amount);
        }
    }

    fn new_code_runs_in_place_of_old_without_system_fences() {
        const LITERAL: u32 = 0x600d_c0de;
        let system = System::start();
        let (queue, result) = (Queue::new(system.gpu), system.host(4));
        for answer in LITERAL..LITERAL + 3 {
            let (mut program, mut image) =
                (Program::empty(system.gpu), object("answer", system.gpu));
            let literal = image.chunks_mut(4).find(|it| *it == LITERAL.as_bytes());
            literal.unwrap().copy_from_slice(answer.as_bytes());
            program.load(image).check();
            let program = program.frozen();
            run_with_agent_fences(
                &system,
                &queue,
                program.kernel("answer"),
                &[result.argument()],
            );
            assert_eq!(result.words(), [answer]);
        }
    }

    #[newer]
    fn a_batch_reads_what_the_host_wrote_while_it_waited() {
        let system = System::start();
        skip_without_large_bar(&system);
        let mut source = system.vram(4096).shared_with(&[system.cpu]);
        let (target, word, done) = (system.host(4096), system.host(8), Signal::new(1));
        let (to, from) = ((target.address, system.cpu), (source.address, system.gpu));
        source.bytes_mut().fill(1);
        start_batch(
            &[after_word(&word, copy_operation(to, from, 4096, &done))],
            &[],
        )
        .check();
        assert_held(&done, 1);
        // That leaves the old bytes in the GPU's cache.
        assert_bytes(
            &read_by_kernel(&system, system.gpu, from.0, 4096),
            &[1; 4096],
        );
        source.bytes_mut().fill(2);
        let word = AtomicU64::from_ptr(word.address.cast());
        fence(SeqCst);
        word.store(1, SeqCst);
        done.wait();
        assert_bytes(target.bytes(), &[2; 4096]);
    }

    #[newer]
    #[machine("--gpu gfx1100,gfx1100")]
    fn a_batch_changes_its_word_once_another_gpu_can_read_the_copy() {
        let system = System::start();
        let (cpu, [first, second]) = (system.cpu, [0, 1].map(|index| system.gpus[index]));
        let (bytes, done) = (pattern(1, 4096), Signal::many(2, 1));
        let source = first.pool(COARSE).allocate(4096).holding(&bytes);
        let target = second.pool(COARSE).allocate(4096);
        let [relay, word] = [(COARSE, 4096), (FINE, 8)]
            .map(|(kind, size)| cpu.pool(kind).allocate(size).shared_with(&system.gpus));
        let relay = (relay.address, cpu);
        let upload = copy_operation((target.address, second), relay, 4096, &done[0]);
        let mut download = copy_operation(relay, (source.address, first), 4096, &done[1]);
        download.signal.operation = HSA_AMD_MEMORY_COPY_SIGNAL_WRITE.0 as u16;
        (download.signal.addr, download.signal.data) = (word.address, 1);
        start_batch(&[after_word(&word, upload)], &[]).check();
        assert_held(&done[0], 1);
        start_batch(&[download], &[]).check();
        done.iter().for_each(Signal::wait);
        assert_bytes(&target.download(), &bytes);
    }

    #[machine("--gpu gfx1100,gfx1100")]
    fn a_peer_sees_zeros_where_the_host_wrote_before_a_free() {
        let system = System::start();
        skip_without_large_bar(&system);
        assert_round_trip(&system, 1, 100);
        let peer = system.gpus[1];
        for _ in 0..3 {
            let mut buffer = system
                .vram(2 * MIB)
                .shared_with(&[system.cpu, system.gpu, peer]);
            assert_bytes(&buffer.bytes()[..4096], &[0; 4096]);
            assert_bytes(
                &read_by_kernel(&system, peer, buffer.address, 4096),
                &[0; 4096],
            );
            buffer.bytes_mut()[..4096].fill(1);
            drop(buffer);
            pause();
        }
    }

    #[machine("--gpu gfx90a,gfx942,gfx1030,gfx1100,gfx1201")]
    #[stock_fails("flushes only after it has written code")]
    #[traced]
    fn old_variables_are_written_back_before_the_cpu_writes_code() {
        assert_old_variables_go_out_first(None);
    }

    #[machine("--gpu gfx90a,gfx942,gfx1030,gfx1100,gfx1201")]
    #[env("HSA_CO_DMACOPY_SIZE", "1")]
    #[env("HSA_ENABLE_SDMA", "0")]
    #[stock_fails("flushes only after it has written code")]
    #[traced]
    fn old_variables_are_written_back_before_the_gpu_copies_code() {
        assert_old_variables_go_out_first(Some("aql.dispatch"));
    }

    #[machine("--gpu gfx1100")]
    #[traced]
    fn an_engine_invalidates_before_a_copy_and_writes_back_after_it() {
        const INVALIDATE_L2: u64 = 1 << 30;
        const WRITE_BACK_L2: u64 = 1 << 31;
        let actions = |record: &&Record| {
            let word = record.text("operands").split(",0x").nth(1).unwrap();
            u64::from_str_radix(word, 16).unwrap() & (INVALIDATE_L2 | WRITE_BACK_L2)
        };
        let found = Vec::from_iter(upload().all("sdma.gcr").iter().map(actions));
        assert_eq!(found, [INVALIDATE_L2 | WRITE_BACK_L2, WRITE_BACK_L2]);
    }

    #[env("HSA_ENABLE_SDMA", "0")]
    #[traced]
    fn a_copy_kernel_is_fenced_against_the_whole_system() {
        let trace = upload();
        let kernel = trace.last("aql.dispatch");
        assert_eq!(
            ["acquire", "release"].map(|it| kernel.text(it)),
            ["system"; 2]
        );
    }

    #[machine("--gpu gfx942")]
    #[traced]
    fn loading_code_invalidates_the_instruction_cache() {
        const INSTRUCTION_CACHE: u64 = 1 << 29;
        let system = System::start();
        let trace = Trace::of(|| drop(Program::basic(system.gpu)));
        assert_ne!(
            trace.last("pm4.acquire_mem").number("control") & INSTRUCTION_CACHE,
            0
        );
    }
);
