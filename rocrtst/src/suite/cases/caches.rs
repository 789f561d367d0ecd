//! Flushes and fences. The simulator's caches are coherent, so only its trace or `--check` shows a missing one.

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
        let mut program = Program::empty(gpu);
        program.load(object("basic", gpu)).check();
        let trace = Trace::of(|| std::mem::forget(program.frozen()));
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
        let agent_fences = HSA_FENCE_SCOPE_AGENT.0 << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
            | HSA_FENCE_SCOPE_AGENT.0 << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0;
        for amount in 1..4 {
            let (program, done) = (Program::basic(system.gpu), Signal::new(1));
            let kernel = program.kernel("bump");
            let arguments = kernel.arguments(&system, &[result.argument(), amount]);
            let mut packet = kernel.packet(1, &arguments, &done);
            packet.header = (HSA_PACKET_TYPE_KERNEL_DISPATCH.0 | agent_fences) as u16;
            queue.submit(packet);
            done.wait();
            assert_eq!(u64::from(result.words()[0]), 100 + amount);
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
