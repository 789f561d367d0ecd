//! Transfers between files and VRAM (AIS). Every regular file counts as on a disk that can reach the GPU.

use crate::driver::memory::Pages;
use crate::driver::{Outcome, Process, refuse, require};
use crate::host;
use libc::{EBADF, EINVAL, ENODEV};
use rocr_uapi::dkms::{Ais, AisReply, ais_op};
use rocr_uapi::kfd::AllocFlags;
use zerocopy::IntoBytes;

impl Process {
    pub(super) fn transfer_file(&self, arguments: &mut Ais) -> Outcome {
        let mut reply = AisReply::default();
        let outcome = self.transfer(arguments, &mut reply.size_copied);
        reply.status = outcome.err().map_or(0, |refusal| -refusal.errno);
        arguments.as_mut_bytes()[..size_of::<AisReply>()].copy_from_slice(reply.as_bytes());
        outcome
    }

    fn transfer(&self, request: &Ais, done: &mut u64) -> Outcome {
        let known = matches!(request.op, ais_op::READ | ais_op::WRITE);
        require(known, EINVAL, "the operation is unknown")?;
        require(request.fd >= 0, EINVAL, "the descriptor is negative")?;
        let gpu = &self.device((request.handle >> 32) as u32)?.gpu;
        let capable = gpu.large_bar != 0 && gpu.apu == 0;
        require(capable, ENODEV, "it takes a card with a large BAR")?;
        let backing = match self.memory.read().unwrap().objects.get(&request.handle) {
            Some(object) if object.flags.contains(AllocFlags::VRAM) => match &object.pages {
                Pages::Owned(backing) => Some(backing.clone()),
                Pages::User(_) => None,
            },
            _ => None,
        };
        let backing = backing.ok_or(refuse(EINVAL, "the handle is not of VRAM"))?;
        let file = host::status(request.fd).ok_or(refuse(EBADF, "the descriptor is not open"))?;
        let is_stored = matches!(file.st_mode & libc::S_IFMT, libc::S_IFREG | libc::S_IFBLK);
        require(is_stored, ENODEV, "the file is not on a disk")?;
        let fits = request.size <= backing.size.saturating_sub(request.handle_offset);
        require(fits, EINVAL, "the range leaves the object")?;
        while *done < request.size {
            let memory = (backing.view() + request.handle_offset + *done) as *mut libc::c_void;
            let left = (request.size - *done) as usize;
            let position = request.file_offset.saturating_add_unsigned(*done);
            // SAFETY: the range is inside the view, which `backing` keeps mapped.
            let moved = unsafe {
                match request.op {
                    ais_op::READ => libc::pread(request.fd, memory, left, position),
                    _ => libc::pwrite(request.fd, memory, left, position),
                }
            };
            match moved {
                ..0 => return Err(refuse(host::errno(), "the file system refuses")),
                0 => break,
                _ => *done += moved as u64,
            }
        }
        Ok(())
    }
}
