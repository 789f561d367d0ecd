//! Dozing on a cache line, which spares the power of spinning and the core's other thread.

use crate::sync::AtomicI64;
use crate::thunk::cpu::has_mwaitx;

/// Shows that the CPU has AMD's MONITORX and MWAITX instructions.
#[derive(Clone, Copy)]
pub struct Dozer(());

impl Dozer {
    pub fn new() -> Option<Self> {
        has_mwaitx().then_some(Self(()))
    }

    /// Dozes until `word` is written, or for about a microsecond.
    pub fn doze(self, word: &AtomicI64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the CPU has the instructions. The compiler reserves rbx, so it is swapped in and out.
        unsafe {
            const WITH_TIMER: u32 = 2;
            const CYCLES: u64 = 3000;
            std::arch::asm!("monitorx", in("rax") word.as_ptr(), in("ecx") 0, in("edx") 0, options(nostack));
            std::arch::asm!("xchg rbx, rsi", "mwaitx", "xchg rbx, rsi",
                inout("rsi") CYCLES => _, in("eax") 0, in("ecx") WITH_TIMER, options(nostack));
        }
        #[cfg(not(target_arch = "x86_64"))]
        unreachable!("only x86 can doze on {word:p}");
    }
}
