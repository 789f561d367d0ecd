//! How a process knows whether others still have one of its small allocations attached.
//!
//! A lease is an open file with a lock on the byte that the allocation's address numbers. The kernel
//! ends the lock with the last use of that open file, however its holder ends. A mapping counts as a
//! use, so a lease takes none of its holder's descriptors.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::thunk::Lazy;

#[derive(Default)]
pub(super) struct Leases(Lazy<OwnedFd>);

/// Another process's lease, held until this is dropped.
pub struct Lease(#[expect(dead_code, reason = "it is held, and never read")] MmapRaw);

fn lock_on(address: usize, kind: i32) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: address as _,
        l_len: 1,
        l_pid: 0,
    }
}

impl Leases {
    pub fn grant(&self, address: usize) -> Option<OwnedFd> {
        let grant = || -> io::Result<_> {
            let ledger = self
                .0
                .get_or_try_init(|| memfd_create("rocr-leases", MFdFlags::MFD_CLOEXEC))?;
            // A duplicate would share its locks with the original.
            let lease = File::open(format!("/proc/self/fd/{}", ledger.as_raw_fd()))?;
            fcntl(
                &lease,
                FcntlArg::F_OFD_SETLK(&lock_on(address, libc::F_RDLCK)),
            )?;
            Ok(lease.into())
        };
        grant()
            .inspect_err(|error| {
                log::info!("no lease on {address:#x}, which will not be reused: {error}")
            })
            .ok()
    }

    pub fn is_held(&self, address: usize) -> bool {
        self.0.get().is_some_and(|ledger| {
            let mut conflict = lock_on(address, libc::F_WRLCK);
            fcntl(ledger, FcntlArg::F_OFD_GETLK(&mut conflict)).is_err()
                || conflict.l_type != libc::F_UNLCK as libc::c_short
        })
    }
}

impl Lease {
    pub fn hold(lease: &OwnedFd) -> io::Result<Self> {
        let mapping = MmapOptions::new().len(1).map_raw_read_only(lease)?;
        // A child gets none of its parent's GPU memory.
        mapping.advise(Advice::DontFork)?;
        Ok(Self(mapping))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_held_until_its_last_lease_ends() {
        let (leases, address) = (Leases::default(), 0x7f00_0000_1000);
        assert!(!leases.is_held(address));
        let [first, second] =
            [(); 2].map(|()| Lease::hold(&leases.grant(address).unwrap()).unwrap());
        assert!(leases.is_held(address) && !leases.is_held(address + 4096));
        drop(first);
        assert!(leases.is_held(address));
        drop(second);
        assert!(!leases.is_held(address));
    }
}
