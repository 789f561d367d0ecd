//! Flushes and fences. The simulator's caches are coherent, so only its trace shows a missing one.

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

cases!(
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
