//! Blocking copies of rows between pitched arrays, for images.

use super::blocking::RELAY_BYTES;
use super::shader::Work;
use super::{Copies, Lane, Transfer};
use crate::abi::*;
use crate::error::Result;
use crate::thunk::GpuSet;

/// Where rows are. A source with a pitch of 0 repeats one row.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub pitch: usize,
}

impl Rows {
    fn skip(self, rows: usize) -> Self {
        self.at(self.start + rows * self.pitch)
    }

    fn at(self, start: usize) -> Self {
        Self { start, ..self }
    }

    fn span(self, len: usize, count: usize) -> usize {
        self.pitch * (count - 1) + len
    }
}

/// # Safety
/// The CPU must be able to write the one and read the other.
unsafe fn copy_on_cpu(to: Rows, from: Rows, len: usize, count: usize) {
    for row in 0..if to.pitch == 0 { 1 } else { count } {
        // SAFETY: the caller's promise.
        unsafe { Transfer::new(to.skip(row).start, from.skip(row).start, len) }.run_on_cpu();
    }
}

impl Copies {
    /// Copies `count` rows of `len` bytes, and leaves the bytes between them alone.
    ///
    /// # Safety
    /// As for [`Transfer::new`], of those rows. In host memory, the bytes between them must be readable.
    pub unsafe fn copy_rows(&self, to: Rows, from: Rows, len: usize, count: usize) -> Result<()> {
        if count == 1 || (to.pitch == len && from.pitch == len) {
            // SAFETY: the caller's promise.
            let transfer = unsafe { Transfer::new(to.start, from.start, len * count) };
            return self.copy_in(Lane::Images, transfer);
        }
        let holder = |rows: Rows, needed| self.holder(rows.start, rows.span(len, count), needed);
        let on_host = |rows: Rows| rows.at(self.host_address(rows.start));
        let on_gpu = |gpu, to: Rows, from, count| {
            // SAFETY: the rows are staging, or the caller vouches for them.
            self.run(Lane::Images, gpu, unsafe {
                Work::rows(to, from, len, count)
            })
        };
        let (writer, reader) = (
            holder(to, HSA_ACCESS_PERMISSION_WO)?,
            holder(from, HSA_ACCESS_PERMISSION_RO)?,
        );
        let Some(gpu) = writer.or(reader) else {
            // SAFETY: the caller's promise.
            unsafe { copy_on_cpu(on_host(to), on_host(from), len, count) };
            return Ok(());
        };
        match (writer, reader) {
            (Some(_), Some(reader)) if reader.agent.index == gpu.agent.index => {
                return on_gpu(gpu, to, from, count);
            }
            (Some(_), Some(_)) => {}
            _ => {
                let host = on_host(if writer.is_some() { from } else { to });
                // SAFETY: the caller's promise.
                let shown = unsafe { self.in_place(gpu, host.start, host.span(len, count)) }?;
                if let Some(pinned) = shown {
                    let host = host.at(pinned.gpu_address);
                    let (to, from) = writer.map_or((host, from), |_| (to, host));
                    return on_gpu(gpu, to, from, count);
                }
            }
        }
        let (pitch, most) = (from.pitch.min(len), (RELAY_BYTES / len).clamp(1, count));
        let others = reader.map_or(GpuSet::EMPTY, |reader| reader.agent.gpu_set());
        let staging = self.staging(gpu, pitch * (most - 1) + len, others)?;
        let staged = Rows {
            start: staging.address(),
            pitch,
        };
        (0..count).step_by(most).try_for_each(|first| {
            let (to, from, count) = (to.skip(first), from.skip(first), most.min(count - first));
            match reader {
                Some(gpu) => on_gpu(gpu, staged, from, count)?,
                // SAFETY: the staging is ours, and the caller vouches for the source.
                None => unsafe { copy_on_cpu(staged, on_host(from), len, count) },
            }
            match writer {
                Some(gpu) => on_gpu(gpu, to, staged, count)?,
                // SAFETY: the staging is ours, and the caller vouches for the destination.
                None => unsafe { copy_on_cpu(on_host(to), staged, len, count) },
            }
            Ok(())
        })
    }
}
