//! This process's memory, as the kernel shows it: with no risk of a fault.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use zerocopy::{FromBytes, IntoBytes};

use crate::PAGE;

pub fn read_into(address: u64, bytes: &mut [u8]) -> Option<()> {
    let span = |base: *mut u8| libc::iovec {
        iov_base: base.cast(),
        iov_len: bytes.len(),
    };
    let (from, mut to) = (span(address as *mut u8), span(std::ptr::null_mut()));
    to.iov_base = bytes.as_mut_ptr().cast();
    // SAFETY: it writes only to `bytes`, and the kernel checks the other range.
    let read = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    (read == bytes.len() as isize).then_some(())
}

pub fn read<T: FromBytes + IntoBytes>(address: u64) -> Option<T> {
    let mut value = T::new_zeroed();
    read_into(address, value.as_mut_bytes()).map(|()| value)
}

pub fn read_string(mut address: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    while !text.contains(&0) {
        let mut rest_of_page = vec![0; (PAGE - address % PAGE) as usize];
        read_into(address, &mut rest_of_page)?;
        address += rest_of_page.len() as u64;
        text.extend(rest_of_page);
    }
    text.split(|&byte| byte == 0).next().map(<[u8]>::to_vec)
}

/// Whether the CPU may have used the page at `address`, since it was mapped or [`forget_use`].
pub fn has_used(address: u64) -> bool {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let mut entry = 0u64;
    let read = File::open("/proc/self/pagemap")
        .and_then(|map| map.read_exact_at(entry.as_mut_bytes(), address / PAGE * 8));
    read.is_err() || entry & PRESENT_OR_SWAPPED != 0
}

/// # Safety
/// The pages are a shared mapping of a file, or none, so that their contents stay.
pub unsafe fn forget_use(pages: Range<u64>) {
    // SAFETY: the caller's promise. The system call passes by the simulator's own `madvise`.
    unsafe {
        libc::syscall(
            libc::SYS_madvise,
            pages.start,
            pages.end - pages.start,
            libc::MADV_DONTNEED,
        )
    };
}
