//! How a process knows whether others still have one of its small allocations attached.
//!
//! A lease is an open file with a lock on the byte that the allocation's page numbers. The kernel ends
//! the lock with the last use of that open file, however its holder ends. A holder moves all its locks
//! from one lender to one file, so that leases use up neither its descriptors nor its mappings.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, Weak};

use foldhash::HashMap;
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::thunk::{Lazy, lock, page_size};

#[derive(Default)]
pub(super) struct Leases(Lazy<OwnedFd>);

/// The leases that this process holds, by their lender's name.
#[derive(Default)]
pub struct Borrowings(Mutex<HashMap<[u32; 2], Weak<Held>>>);

struct Held {
    file: OwnedFd,
    /// How many leases there are on each of the lender's addresses.
    counts: Mutex<HashMap<usize, usize>>,
}

/// Another process's lease, held until this is dropped.
pub struct Lease {
    held: Arc<Held>,
    address: usize,
}

fn lock_on(address: usize, kind: i32) -> libc::flock {
    libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        // The kernel merges neighbouring locks, and searches the rest in turn.
        l_start: (address / page_size()) as _,
        l_len: 1,
        l_pid: 0,
    }
}

fn set_lock(file: &OwnedFd, address: usize, kind: i32) -> nix::Result<()> {
    fcntl(file, FcntlArg::F_OFD_SETLK(&lock_on(address, kind))).map(drop)
}

impl Leases {
    pub fn grant(&self, address: usize) -> Option<OwnedFd> {
        let grant = || -> io::Result<_> {
            let ledger = self
                .0
                .get_or_try_init(|| memfd_create("rocr-leases", MFdFlags::MFD_CLOEXEC))?;
            // A duplicate would share its locks with the original.
            let lease = File::open(format!("/proc/self/fd/{}", ledger.as_raw_fd()))?.into();
            set_lock(&lease, address, libc::F_RDLCK)?;
            Ok(lease)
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

impl Borrowings {
    /// Takes over the `lease` that `lender` has granted on its `address`.
    pub fn hold(&self, lender: [u32; 2], lease: OwnedFd, address: usize) -> io::Result<Lease> {
        let mut lenders = lock(&self.0);
        let held = match lenders.get(&lender).and_then(Weak::upgrade) {
            Some(held) => held,
            None => {
                let held = Arc::new(Held {
                    file: lease,
                    counts: Mutex::default(),
                });
                lenders.retain(|_, held| held.strong_count() > 0);
                lenders.insert(lender, Arc::downgrade(&held));
                held
            }
        };
        let mut counts = lock(&held.counts);
        set_lock(&held.file, address, libc::F_RDLCK)?;
        *counts.entry(address).or_default() += 1;
        drop(counts);
        Ok(Lease { held, address })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut counts = lock(&self.held.counts);
        let count = counts.entry(self.address).or_insert(1);
        *count -= 1;
        if *count == 0 {
            counts.remove(&self.address);
            // A lock that stays only keeps the lender from reusing the pages.
            let _ = set_lock(&self.held.file, self.address, libc::F_UNLCK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_held_until_its_last_lease_ends() {
        let (leases, address) = (Leases::default(), 0x7f00_0001_0000);
        assert!(!leases.is_held(address));
        let (borrowings, next) = (Borrowings::default(), address + page_size());
        let hold = |address| {
            borrowings
                .hold([1, 2], leases.grant(address).unwrap(), address)
                .unwrap()
        };
        let [first, second] = [address; 2].map(hold);
        assert!(leases.is_held(address) && !leases.is_held(next));
        let neighbour = hold(next);
        assert!(Arc::ptr_eq(&first.held, &neighbour.held));
        drop(first);
        assert!(leases.is_held(address));
        drop(second);
        assert!(!leases.is_held(address) && leases.is_held(next));
    }
}
