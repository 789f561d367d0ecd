//! Uploads of the runtime's own that never show the host's end to the GPU.
//!
//! Pages that a GPU has once been given stay shared with it, and Linux stops every queue when it moves one.

use super::{Copies, Lane, Transfer};
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::thunk::GpuSet;

/// Long enough to hide a round trip to the GPU, and short enough to stay in the CPU's cache.
const PIECE_BYTES: usize = 512 << 10;

/// The parts of a transfer that each fit a piece of staging.
fn pieces(transfer: Transfer) -> impl Iterator<Item = Transfer> {
    let starts = (0..transfer.len()).step_by(PIECE_BYTES);
    starts.map(move |start| transfer.part(start, PIECE_BYTES.min(transfer.len() - start)))
}

impl Copies {
    /// Copies host memory to `gpu`'s VRAM. The CPU fills one piece while the GPU empties another.
    pub fn stream_to(&self, gpu: GpuAgent, transfer: Transfer) -> Result<()> {
        let staging = self.staging(gpu, 2 * PIECE_BYTES, GpuSet::EMPTY)?;
        let done = [
            self.signals.create_owned(0, true)?,
            self.signals.create_owned(0, true)?,
        ];
        let sent = pieces(transfer)
            .zip([0, 1].into_iter().cycle())
            .try_for_each(|(piece, half)| {
                let (stage, done) = (staging.address() + half * PIECE_BYTES, &done[half]);
                done.wait_for(gpu)?;
                // SAFETY: the GPU has finished with this half. It and the signal last until the waits below.
                unsafe {
                    Transfer::new(stage, piece.source(), piece.len()).run_on_cpu();
                    let work = Transfer::new(piece.destination(), stage, piece.len()).into();
                    done.store(1);
                    self.run_kernel(gpu, Lane::Usual, work, &[], done)
                        .inspect_err(|_| done.store(0))
                }
            });
        done.iter()
            .try_for_each(|done| done.wait_for(gpu))
            .and(sent)
    }
}
