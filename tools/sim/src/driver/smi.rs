//! The lines of text with which the kernel tells monitors of migrations and evictions.
//!
//! A client's descriptor is one end of a socket. What it writes there is its choice of events.

use super::svm::SvmRanges;
use super::{Outcome, Process, refuse};
use crate::host;
use kfdsim_machine::PAGE;
use nix::time::ClockId;
use rocr_uapi::debug::{SmiEvents, smi_event::*};
use rocr_uapi::kfd::SvmAttribute;
use rocr_uapi::kfd::svm::{ATTR_PREFETCH_LOC, LOCATION_SYSMEM, LOCATION_UNDEFINED};
use std::io::{ErrorKind, Read, Write};
use std::ops::Range;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, MutexGuard};

const BY_PREFETCH: u32 = 0;
const BY_CPU_UNMAP: u32 = 2;

struct Client {
    gpu_id: u32,
    events: u64,
    socket: UnixStream,
}

#[derive(Default)]
pub struct Smi(Mutex<Vec<Client>>);

impl Smi {
    /// The clients that have not closed their descriptors, with their latest choices.
    fn clients(&self) -> MutexGuard<'_, Vec<Client>> {
        let mut clients = self.0.lock().unwrap();
        clients.retain_mut(|client| {
            let mut choice = [0; 8];
            loop {
                match client.socket.read_exact(&mut choice) {
                    Ok(()) => client.events = u64::from_ne_bytes(choice),
                    Err(error) => return error.kind() == ErrorKind::WouldBlock,
                }
            }
        });
        clients
    }

    pub fn listeners(&self) -> usize {
        self.clients().iter().filter(|it| it.events != 0).count()
    }
}

/// As the kernel gives a range: its first page, and a count.
fn pages(range: Range<u64>) -> String {
    let count = (range.end - range.start) / PAGE;
    format!("@{:x}({count:x})", range.start / PAGE)
}

impl Process {
    pub(super) fn open_smi(&self, arguments: &mut SmiEvents) -> Outcome {
        let gpu_id = self.device(arguments.gpu_id)?.gpu.gpu_id;
        let pair = UnixStream::pair().and_then(|(near, far)| {
            near.set_nonblocking(true).and(far.set_nonblocking(true))?;
            Ok((near, far))
        });
        let (socket, far) = pair.or(Err(refuse(libc::EMFILE, "no descriptor can be made")))?;
        arguments.anon_fd = far.into_raw_fd() as u32;
        self.smi.clients().push(Client {
            gpu_id,
            events: 0,
            socket,
        });
        Ok(())
    }

    fn announce(&self, gpu_id: u32, event: u32, details: std::fmt::Arguments) {
        for client in self.smi.clients().iter_mut() {
            if client.gpu_id == gpu_id && client.events >> (event - 1) & 1 != 0 {
                let time = host::nanoseconds(ClockId::CLOCK_BOOTTIME);
                let line = format!("{event:x} {time} -{} {details}\n", self.pid);
                // The kernel too drops what a client has no room for.
                let _ = client.socket.write(line.as_bytes());
            }
        }
    }

    /// Announces the moves that a prefetch among `attributes` asks for, each by way of host memory.
    pub(super) fn announce_prefetch(
        &self,
        svm: &SvmRanges,
        range: Range<u64>,
        attributes: &[SvmAttribute],
    ) {
        let Some(prefetch) = attributes.iter().rfind(|it| it.kind == ATTR_PREFETCH_LOC) else {
            return;
        };
        for (start, found) in svm.overlapping(range) {
            let from = Some(found.prefetched).filter(|&from| from != LOCATION_UNDEFINED);
            let (from, to) = (from.unwrap_or(LOCATION_SYSMEM), prefetch.value);
            let hops = [(from, LOCATION_SYSMEM), (LOCATION_SYSMEM, to)];
            for (source, target) in hops.into_iter().filter(|hop| hop.0 != hop.1 && from != to) {
                let hop = format!("{} {source:x}->{target:x}", pages(start..found.end));
                let (gpu_id, preferred) = (source | target, found.preferred);
                let details = format_args!("{hop} {to:x}:{preferred:x} {BY_PREFETCH}");
                self.announce(gpu_id, MIGRATE_START, details);
                self.announce(gpu_id, MIGRATE_END, format_args!("{hop} {BY_PREFETCH} 0"));
            }
        }
    }

    pub(super) fn announce_unmapping(&self, svm: &SvmRanges, range: Range<u64>) {
        for (start, found) in svm.overlapping(range.clone()) {
            let part = pages(start.max(range.start)..found.end.min(range.end));
            for device in self.devices.iter().filter(|it| found.admits(it.index)) {
                let gpu_id = device.gpu.gpu_id;
                let details = format_args!("{part} {gpu_id:x} {BY_CPU_UNMAP}");
                self.announce(gpu_id, UNMAP_FROM_GPU, details);
            }
        }
    }

    /// The cause is a userptr, or else an SVM range.
    pub(super) fn announce_eviction(&self, of_userptr: bool) {
        for gpu_id in self.devices.iter().map(|device| device.gpu.gpu_id) {
            let trigger = u32::from(of_userptr);
            self.announce(gpu_id, QUEUE_EVICTION, format_args!("{gpu_id:x} {trigger}"));
            self.announce(gpu_id, QUEUE_RESTORE, format_args!("{gpu_id:x} 0"));
        }
    }
}
