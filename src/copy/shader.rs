//! Copies and fills by the kernels of `gpu/code/kernels.c`.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::{Rows, Transfer};
use crate::abi::*;
use crate::agent::GpuAgent;
use crate::code_object::CodeObject;
use crate::error::Result;
use crate::gpu::{Traits, aql};
use crate::queue::{InternalQueue, Queues};
use crate::signal::Signal;
use crate::thunk::Buffer;

const GROUP_SIZE: u16 = 64;
const BYTES_PER_STEP: usize = 16;
/// A copy has one wave on each SIMD and a fill one on four, as with stock. The other slots stay
/// free for clients' kernels, however long a copy over a slow link takes.
const SIMDS_PER_FILL_GROUP: usize = 4;

#[derive(Clone, Copy)]
enum Operation {
    CopyFrom(usize),
    Fill(u32),
    /// The length is that of one row.
    CopyRows {
        from: Rows,
        to_pitch: usize,
        count: usize,
    },
}

/// A kernel's job, on memory that someone has vouched for.
#[derive(Clone, Copy)]
pub struct Work {
    destination: usize,
    operation: Operation,
    len: usize,
}

impl From<Transfer> for Work {
    #[inline]
    fn from(transfer: Transfer) -> Self {
        Self {
            destination: transfer.destination(),
            operation: Operation::CopyFrom(transfer.source()),
            len: transfer.len(),
        }
    }
}

impl Work {
    /// # Safety
    /// As for the destination of [`Transfer::new`].
    pub unsafe fn fill(range: Range<usize>, value: u32) -> Self {
        Self {
            destination: range.start,
            operation: Operation::Fill(value),
            len: range.len(),
        }
    }

    /// # Safety
    /// As for [`Transfer::new`], of `count` rows of `len` bytes.
    pub unsafe fn rows(to: Rows, from: Rows, len: usize, count: usize) -> Self {
        Self {
            destination: to.start,
            operation: Operation::CopyRows {
                from,
                to_pitch: to.pitch,
                count,
            },
            len,
        }
    }
}

pub struct Kernels {
    copy: usize,
    fill: usize,
    copy_rows: usize,
    /// Absent on a GPU that has no image instructions.
    move_texels: Option<usize>,
    _code: Buffer,
}

fn image_for(object: &CodeObject, traits: &Traits) -> Result<Box<[u8]>> {
    /// The third byte of a descriptor's first resource word, and the float modes in it.
    const MODES: (usize, u8) = (50, 0b1010_0000);
    let mut image = object.image()?;
    if traits.reserves_float_modes {
        let symbols = object.symbols().flatten();
        symbols
            .filter(|symbol| object.names()[symbol.name.clone()].ends_with(b".kd"))
            .for_each(|descriptor| image[descriptor.offset + MODES.0] &= !MODES.1);
    }
    Ok(image)
}

impl Kernels {
    pub fn load(queues: &Queues, gpu: GpuAgent) -> Result<Self> {
        let object = CodeObject::parse(gpu.traits().code.copy_kernels)?;
        let code = queues.firmware_buffer(gpu, object.image_size)?;
        code.write(0, &*image_for(&object, gpu.traits())?);
        let address_of = |name: &[u8]| {
            let mut symbols = object.symbols().flatten();
            let symbol = symbols.find(|symbol| object.names()[symbol.name.clone()] == *name);
            symbol
                .map(|symbol| code.address() + symbol.offset)
                .ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)
        };
        Ok(Self {
            copy: address_of(b"copy.kd")?,
            fill: address_of(b"fill.kd")?,
            copy_rows: address_of(b"copy_rows.kd")?,
            move_texels: address_of(b"move_texels.kd").ok(),
            _code: code,
        })
    }

    pub fn move_texels(&self) -> Option<usize> {
        self.move_texels
    }

    /// # Safety
    /// These kernels must outlast the work or its queue, and the signals must outlast the work.
    pub unsafe fn run(
        &self,
        gpu: GpuAgent,
        queue: &InternalQueue,
        Work {
            destination,
            operation,
            len,
        }: Work,
        dependencies: &[&Signal],
        completion: &Signal,
    ) -> Result<()> {
        let steps = len.div_ceil(BYTES_PER_STEP * usize::from(GROUP_SIZE));
        let (kernel, operand, groups, [to_pitch, from_pitch, rows]) = match operation {
            Operation::CopyFrom(source) => (self.copy, source, steps, [0; 3]),
            Operation::Fill(value) => (self.fill, value as usize, steps, [0; 3]),
            Operation::CopyRows {
                from,
                to_pitch,
                count,
            } => (
                self.copy_rows,
                from.start,
                count,
                [to_pitch, from.pitch, count],
            ),
        };
        let simds = gpu.properties().simd_count as usize;
        let most_groups = match operation {
            Operation::Fill(_) => simds / SIMDS_PER_FILL_GROUP,
            _ => simds,
        };
        let groups = groups.min(most_groups).max(1);
        let threads = groups * usize::from(GROUP_SIZE);
        let arguments = [
            destination,
            operand,
            len,
            threads,
            to_pitch,
            from_pitch,
            rows,
        ];
        let dispatch = |arguments| {
            aql::dispatch(
                kernel,
                arguments,
                GROUP_SIZE,
                threads as u32,
                completion.address(),
            )
        };
        // SAFETY: the kernel is our own, and touches only what the work vouches for.
        unsafe { queue.submit(dependencies, arguments.as_bytes(), dispatch) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpu::Version;

    #[test]
    fn only_the_reserved_modes_are_cleared() {
        let [before, after] = [Version(11, 5, 0), Version(11, 7, 0)].map(Traits::of);
        let object = CodeObject::parse(after.code.copy_kernels).unwrap();
        let [before, after] = [before, after].map(|it| image_for(&object, it).unwrap());
        let word = |bytes: &[u8]| u32::from_le_bytes(bytes.try_into().unwrap());
        let changes = before
            .chunks_exact(4)
            .zip(after.chunks_exact(4))
            .enumerate();
        let changes = changes.map(|(index, (old, new))| (index * 4 % 64, word(old) ^ word(new)));
        let changes = Vec::from_iter(changes.filter(|change| change.1 != 0));
        assert!(changes.len() >= 3);
        assert!(changes.iter().all(|it| *it == (48, 1 << 21 | 1 << 23)));
    }
}
