//! Streaming performance counters (SPM).
//!
//! The GPU has no counters, so it is as if none had been selected: buffers come back with only their headers.

use crate::driver::{Outcome, Process, refuse, require, user_array};
use libc::{EBUSY, EINVAL};
use rocr_uapi::dkms::{Spm, SpmHeader, spm_op};
use std::time::Duration;
use zerocopy::IntoBytes;

const VERSION: u32 = 4;
const NOT_ACQUIRED: crate::driver::Refusal = refuse(EINVAL, "the stream has not been acquired");

/// The address of each XCC's part of the buffer that is being filled.
pub type Stream = Vec<u64>;

impl Process {
    pub(super) fn stream_counters(&self, arguments: &mut Spm) -> Outcome {
        let gpu = &self.device(arguments.gpu_id)?.gpu;
        let streams = || self.dkms.streams.lock().unwrap();
        match arguments.op {
            spm_op::ACQUIRE => {
                // The kernel follows a null pointer here, where other calls return an error.
                self.bound_device(gpu.gpu_id, libc::EFAULT)?;
                let mut streams = streams();
                let is_free = !streams.contains_key(&gpu.gpu_id);
                require(is_free, EBUSY, "the stream has been acquired")?;
                streams.insert(gpu.gpu_id, Stream::new());
                Ok(())
            }
            spm_op::RELEASE => streams().remove(&gpu.gpu_id).map(drop).ok_or(NOT_ACQUIRED),
            spm_op::SET_DESTINATION => {
                let part = u64::from(arguments.buf_size / gpu.xccs) & !31;
                let parts = (0..gpu.xccs.into()).map(|xcc: u64| arguments.dest_buf + xcc * part);
                let next = parts.filter(|_| arguments.dest_buf != 0).collect();
                let previous = {
                    let mut streams = streams();
                    let stream = streams.get_mut(&gpu.gpu_id).ok_or(NOT_ACQUIRED)?;
                    let has_room = part > size_of::<SpmHeader>() as u64;
                    require(has_room, EINVAL, "the buffer has no room after its headers")?;
                    std::mem::replace(stream, next)
                };
                if !previous.is_empty() {
                    std::thread::sleep(Duration::from_millis(arguments.timeout.into()));
                }
                let header = SpmHeader {
                    version: VERSION,
                    ..SpmHeader::default()
                };
                previous.into_iter().try_for_each(|part| {
                    // SAFETY: the caller of an earlier ioctl gave this buffer, until now.
                    unsafe { user_array(part, size_of_val(&header)) }
                        .map(|start| start.copy_from_slice(header.as_bytes()))
                })
            }
            _ => Err(refuse(EINVAL, "the operation is unknown")),
        }
    }
}
