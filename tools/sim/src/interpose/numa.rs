//! `mbind` on a machine with more sockets than the host has.
//!
//! The C library has no function for it, so programs and libnuma reach it through `syscall`.

use super::set_errno;
use crate::driver::Process;
use crate::host::inside;
use libc::c_long;
use std::arch::asm;

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
) -> c_long {
    let has_sockets = |process: &&Process| process.settings.sockets > 1;
    let result = if number == libc::SYS_mbind
        && let Some(process) = inside(Process::current).filter(has_sockets)
    {
        // SAFETY: `mbind` takes null or a mask of at least one word.
        let nodes = unsafe { (d as *const u64).as_ref() }.copied().unwrap_or(0);
        process
            .log
            .trace(|| format!("mbind address={a:#x} length={b:#x} mode={c:#x} nodes={nodes:#x}"));
        if nodes.unbounded_shr(process.settings.sockets.into()) == 0 {
            0
        } else {
            -c_long::from(libc::EINVAL)
        }
    } else {
        // SAFETY: the caller keeps the system call's contract.
        unsafe { enter_kernel(number, [a, b, c, d, e, f]) }
    };
    if (-4095..0).contains(&result) {
        set_errno(-result as i32);
        return -1;
    }
    result
}

/// Locks and allocators make system calls, so the real `syscall` cannot be looked up with `dlsym`.
unsafe fn enter_kernel(number: c_long, [a, b, c, d, e, f]: [u64; 6]) -> c_long {
    let result;
    // SAFETY: the registers are those of the kernel's calling convention.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "svc 0", in("x8") number, inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f, options(nostack),
        );
    }
    result
}
