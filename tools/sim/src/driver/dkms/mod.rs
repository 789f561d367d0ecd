//! What AMD's DKMS driver adds to the one in Linux.

mod counters;
mod ipc;
mod sampling;
mod storage;

pub use sampling::Sampler;

use super::ioctl::Call;
use super::{Outcome, Process, refuse};
use rocr_uapi::dkms::FIRST_COMMAND;
use std::collections::HashMap;
use std::sync::Mutex;

#[derive(Default)]
pub struct Dkms {
    /// By the handle of the object that holds each.
    shares: Mutex<HashMap<u64, ipc::Share>>,
    /// The GPUs whose counter streams have been acquired, by id.
    streams: Mutex<HashMap<u32, counters::Stream>>,
}

impl Dkms {
    pub fn object_freed(&self, handle: u64) {
        self.shares.lock().unwrap().remove(&handle);
    }
}

impl Process {
    pub(super) fn dkms_ioctl(&'static self, call: Call) -> Option<Outcome> {
        if call.command() < FIRST_COMMAND {
            return None;
        }
        if self.settings.dkms == 0 {
            let why = "only AMD's DKMS driver has this call";
            return Some(Err(refuse(libc::ENOTTY, why)));
        }
        self.serve(call, |arguments| self.ipc_export(arguments))
            .or_else(|| self.serve(call, |arguments| self.ipc_import(arguments)))
            .or_else(|| self.serve(call, |arguments| self.stream_counters(arguments)))
            .or_else(|| self.serve(call, |arguments| self.pc_sample(arguments)))
            .or_else(|| self.serve(call, |arguments| self.transfer_file(arguments)))
    }
}
