//! Blocking copies of boxes of texels. A tiled image is read and written by the kernel of
//! `gpu/code/texels.h`, so that the texture unit finds each texel.

use zerocopy::{FromZeros, Immutable, IntoBytes};

use super::blocking::RELAY_BYTES;
use super::{Copies, Lane, Rows};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::error::Result;
use crate::gpu::aql;
use crate::memory::Pinned;
use crate::thunk::GpuSet;

/// An image's coordinates, numbered as the kernel has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Axes {
    Line = 2,
    LineArray,
    Plane,
    PlaneArray,
    Volume,
}

/// The kernel's other two kinds of place.
const MEMORY: u32 = 0;
const CONSTANT: u32 = 1;

#[derive(Clone, Copy)]
pub struct Pitched {
    pub start: usize,
    /// Of rows and of slices.
    pub pitches: [usize; 2],
}

#[derive(Clone, Copy)]
pub struct Surface {
    /// The index of the agent that the descriptor is for.
    pub gpu: usize,
    /// Its channels are unsigned integers, in the order that they are stored in.
    pub descriptor: [u32; 8],
    pub axes: Axes,
    pub origin: [usize; 3],
}

/// Where a box starts.
#[derive(Clone, Copy)]
pub enum Texels {
    Memory(Pitched),
    Image(Surface),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TexelBox {
    pub extent: [usize; 3],
    pub texel_bytes: usize,
    pub channel_bytes: usize,
}

#[repr(C)]
#[derive(FromZeros, Immutable, IntoBytes)]
struct Place {
    /// A descriptor, or a constant texel.
    words: [u32; 8],
    start: usize,
    pitches: [usize; 2],
    origin: [u32; 3],
    kind: u32,
}

#[repr(C)]
#[derive(Immutable, IntoBytes)]
struct Job {
    to: Place,
    from: Place,
    texel_bytes: u32,
    channel_bytes: u32,
    group: [u32; 2],
}

impl TexelBox {
    pub fn row_bytes(&self) -> usize {
        self.extent[0] * self.texel_bytes
    }

    fn is_empty(&self) -> bool {
        self.extent.contains(&0)
    }
}

impl Texels {
    pub fn at(self, [x, y, z]: [usize; 3], texel_bytes: usize) -> Self {
        match self {
            Self::Memory(Pitched { start, pitches }) => Self::Memory(Pitched {
                start: start + x * texel_bytes + y * pitches[0] + z * pitches[1],
                pitches,
            }),
            Self::Image(surface) => Self::Image(Surface {
                origin: [0, 1, 2].map(|axis| surface.origin[axis] + [x, y, z][axis]),
                ..surface
            }),
        }
    }

    fn gpu(&self) -> Option<usize> {
        match self {
            Self::Memory(_) => None,
            Self::Image(surface) => Some(surface.gpu),
        }
    }
}

impl From<Texels> for Place {
    fn from(texels: Texels) -> Self {
        match texels {
            Texels::Memory(Pitched { start, pitches }) => Self {
                start,
                pitches,
                kind: MEMORY,
                ..Self::new_zeroed()
            },
            Texels::Image(surface) => Self {
                words: surface.descriptor,
                origin: surface.origin.map(|axis| axis as u32),
                kind: surface.axes as u32,
                ..Self::new_zeroed()
            },
        }
    }
}

impl Copies {
    /// # Safety
    /// `gpu` must be able to reach both places, and the caller allowed to copy the box between them.
    unsafe fn move_texels(
        &self,
        gpu: GpuAgent,
        to: Place,
        from: Place,
        texels: TexelBox,
    ) -> Result<()> {
        let kernel = self.kernels(gpu)?.move_texels().ok_or_else(|| {
            explained!(
                HSA_STATUS_ERROR_INVALID_AGENT,
                "{} has no image instructions, so it cannot reach a tiled image",
                gpu.agent.name()
            )
        })?;
        // A square stays within few of a tiled image's cache lines.
        let group = if texels.extent[1] < 8 {
            [64, 1]
        } else {
            [8, 8]
        };
        let job = Job {
            to,
            from,
            texel_bytes: texels.texel_bytes as u32,
            channel_bytes: texels.channel_bytes as u32,
            group,
        };
        let shown = self.staging(gpu, size_of::<Job>(), GpuSet::EMPTY)?;
        shown.write_through(0, job.as_bytes())?;
        let queue = self.internal_queue(gpu, Lane::Images)?;
        let grid = texels.extent.map(|side| side as u32);
        self.finish(gpu, |done| {
            let packet =
                |arguments| aql::dispatch_volume(kernel, arguments, group, grid, done.address());
            // SAFETY: the kernel is our own, and touches only the job and what the caller vouches for.
            unsafe { queue.submit(&[], shown.address().as_bytes(), packet) }
        })
    }

    /// A box as `gpu` can reach it, with what keeps it in reach, unless it is better relayed.
    ///
    /// # Safety
    /// As for [`Self::copy_texels`].
    unsafe fn within_reach(
        &self,
        gpu: GpuAgent,
        place: Texels,
        texels: TexelBox,
        needed: hsa_access_permission_t,
    ) -> Result<Option<(Place, Option<Pinned>)>> {
        let as_it_is = |holder| (holder == gpu.agent.index).then(|| (place.into(), None));
        let Pitched { start, pitches } = match place {
            Texels::Image(surface) => return Ok(as_it_is(surface.gpu)),
            Texels::Memory(pitched) => pitched,
        };
        let [_, rows, slices] = texels.extent;
        let span = (rows - 1) * pitches[0] + (slices - 1) * pitches[1] + texels.row_bytes();
        if let Some(holder) = self.holder(start, span, needed)? {
            return Ok(as_it_is(holder.agent.index));
        }
        // SAFETY: the caller's promise.
        let pinned = unsafe { self.in_place(gpu, self.host_address(start), span) }?;
        Ok(pinned.map(|pinned| {
            let start = pinned.gpu_address;
            (
                Texels::Memory(Pitched { start, pitches }).into(),
                Some(pinned),
            )
        }))
    }

    /// # Safety
    /// As for [`Self::copy_rows`], of the box in both places. A surface's descriptor is of such memory.
    pub unsafe fn copy_texels(&self, to: Texels, from: Texels, texels: TexelBox) -> Result<()> {
        let gpu = match (to, from) {
            _ if texels.is_empty() => return Ok(()),
            (Texels::Memory(to), Texels::Memory(from)) => {
                // SAFETY: the caller's promise.
                return unsafe { self.copy_slices(to, from, texels) };
            }
            (Texels::Image(surface), _) | (_, Texels::Image(surface)) => {
                self.machine.gpu_at(surface.gpu)
            }
        };
        // SAFETY: the caller's promise, and what is pinned stays so until the kernel has ended.
        unsafe {
            let writable = self.within_reach(gpu, to, texels, HSA_ACCESS_PERMISSION_WO)?;
            let readable = self.within_reach(gpu, from, texels, HSA_ACCESS_PERMISSION_RO)?;
            match writable.zip(readable) {
                Some(((to, _written), (from, _read))) => self.move_texels(gpu, to, from, texels),
                None => self.relay_texels(to, from, texels, |_| ()),
            }
        }
    }

    /// # Safety
    /// As for [`Self::copy_texels`].
    unsafe fn copy_slices(&self, to: Pitched, from: Pitched, texels: TexelBox) -> Result<()> {
        let [_, rows, slices] = texels.extent;
        let is_one_run = |side: Pitched| side.pitches[1] == side.pitches[0] * rows;
        let together = if is_one_run(to) && is_one_run(from) {
            slices
        } else {
            1
        };
        (0..slices).step_by(together).try_for_each(|slice| {
            let [to, from] = [to, from].map(|side| Rows {
                start: side.start + slice * side.pitches[1],
                pitch: side.pitches[0],
            });
            // SAFETY: the caller's promise.
            unsafe { self.copy_rows(to, from, texels.row_bytes(), rows * together) }
        })
    }

    /// Copies a part at a time through host memory, where `convert` may change the texels.
    ///
    /// # Safety
    /// As for [`Self::copy_texels`].
    pub unsafe fn relay_texels(
        &self,
        to: Texels,
        from: Texels,
        texels: TexelBox,
        convert: impl Fn(&mut [u8]),
    ) -> Result<()> {
        if texels.is_empty() {
            return Ok(());
        }
        let ([width, rows, slices], row) = (texels.extent, texels.row_bytes());
        let most_rows = (RELAY_BYTES / row).clamp(1, rows);
        let most_slices = (RELAY_BYTES / (row * rows)).clamp(1, slices);
        let [writer, reader] = [to, from].map(|side| side.gpu().map(|at| self.machine.gpu_at(at)));
        let gpu = writer.or(reader).or_else(|| self.machine.gpus().next());
        let staging = self.staging(
            gpu.ok_or(HSA_STATUS_ERROR_INVALID_AGENT)?,
            row * most_rows * most_slices,
            reader.map_or(GpuSet::EMPTY, |reader| reader.agent.gpu_set()),
        )?;
        let staged = Texels::Memory(Pitched {
            start: staging.address(),
            pitches: [row, row * most_rows],
        });
        // SAFETY: one end is the staging, which both GPUs reach, and the caller vouches for the other.
        let leg = |gpu, to: Texels, from: Texels, part| unsafe {
            match gpu {
                Some(gpu) => self.move_texels(gpu, to.into(), from.into(), part),
                None => self.copy_texels(to, from, part),
            }
        };
        for z in (0..slices).step_by(most_slices) {
            for y in (0..rows).step_by(most_rows) {
                let extent = [width, most_rows.min(rows - y), most_slices.min(slices - z)];
                let part = TexelBox { extent, ..texels };
                let [to, from] = [to, from].map(|side| side.at([0, y, z], texels.texel_bytes));
                leg(reader, staged, from, part)?;
                let (start, len) = (staging.address() as *mut u8, row * extent[1] * extent[2]);
                // SAFETY: the staging is ours, it holds the part, and no GPU is using it.
                convert(unsafe { std::slice::from_raw_parts_mut(start, len) });
                leg(writer, to, staged, part)?;
            }
        }
        Ok(())
    }

    /// Sets every texel of a box to the bytes of `texel`.
    ///
    /// # Safety
    /// As for the destination of [`Self::copy_texels`].
    pub unsafe fn fill_texels(&self, to: Texels, texels: TexelBox, texel: &[u8]) -> Result<()> {
        assert_eq!(texel.len(), texels.texel_bytes);
        if let Some(gpu) = to.gpu().filter(|_| !texels.is_empty()) {
            let mut constant = Place {
                kind: CONSTANT,
                ..Place::new_zeroed()
            };
            constant.words.as_mut_bytes()[..texel.len()].copy_from_slice(texel);
            // SAFETY: the caller's promise.
            return unsafe {
                self.move_texels(self.machine.gpu_at(gpu), to.into(), constant, texels)
            };
        }
        let row = texel.repeat(texels.extent[0]);
        let repeated = Texels::Memory(Pitched {
            start: row.as_ptr() as usize,
            pitches: [0; 2],
        });
        // SAFETY: `row` is ours, and the caller vouches for the destination.
        unsafe { self.copy_texels(to, repeated, texels) }
    }
}
