//! Dozing on a cache line, which spares the power of spinning and the core's other thread.

/// Dozes until the word at `address` is written, or for about a microsecond.
///
/// # Safety
/// The CPU has MWAITX, and the word is mapped.
pub(super) unsafe fn doze(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the caller's promise. The compiler reserves rbx, so it is swapped in and out.
    unsafe {
        const WITH_TIMER: u32 = 2;
        const CYCLES: u64 = 3000;
        std::arch::asm!("monitorx", in("rax") address, in("ecx") 0, in("edx") 0, options(nostack));
        std::arch::asm!("xchg rbx, rsi", "mwaitx", "xchg rbx, rsi",
            inout("rsi") CYCLES => _, in("eax") 0, in("ecx") WITH_TIMER, options(nostack));
    }
    #[cfg(not(target_arch = "x86_64"))]
    unreachable!("only x86 can doze on {address:#x}");
}
