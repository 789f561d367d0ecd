//! Image instructions and formatted buffer accesses, one lane at a time.

use super::space::Buffer;
use super::{Core, host};
use crate::float::half;
use crate::inst::Inst;
use crate::opcodes::Encoding;
use crate::ops::ImageOp;
use crate::simd::lanes_of;
use crate::texture::{Color, Image, Level, Sampler, TexelFormat};
use crate::wave::Wave;
use crate::{Access, Cause, Event, Operation, Path, Touch};

const DIMENSION_1D_ARRAY: u32 = 4;

impl Core<'_> {
    pub(super) fn image(&mut self, wave: &mut Wave, inst: &Inst, op: ImageOp) -> Result<(), Cause> {
        if wave.exec() == 0 {
            return Ok(());
        }
        let major = self.dispatch.target.major();
        let words: [u32; 8] = std::array::from_fn(|index| wave.sgpr_of(&inst.src[2], index));
        let refuse = |what| {
            Cause::Undefined(format!(
                "{} is not run on a descriptor with {what}",
                inst.opcode.mnemonic()
            ))
        };
        if inst.opcode.encoding == Encoding::Mubuf {
            let format = match major {
                9 => TexelFormat::gfx9(words[3] >> 15 & 15, words[3] >> 12 & 7, words[3]),
                _ => TexelFormat::combined(
                    major,
                    words[3] >> 12 & if major == 10 { 127 } else { 63 },
                    words[3],
                ),
            };
            let format = format.ok_or_else(|| refuse("an unknown texel format"))?;
            let buffer = self.buffer(wave, inst, wave.read(&inst.src[3]));
            return lanes_of(wave.exec()).try_for_each(|lane| {
                let address = buffer_texel(wave, inst, &buffer, lane);
                self.load_or_store(wave, inst, lane, &format, address)
            });
        }
        let image = Image::new(words, major).map_err(refuse)?;
        let dimension = inst.modifiers.texels.dimension.unwrap_or(image.dimension);
        for lane in lanes_of(wave.exec()) {
            let (coordinates, level) = coordinates(wave, inst, dimension, lane);
            if matches!(op, ImageOp::Load | ImageOp::Store) {
                let level = image.levels.get(level as usize);
                let address = level.and_then(|level| level.address(coordinates.map(i64::from)));
                self.load_or_store(wave, inst, lane, &image.format, address)?;
                continue;
            }
            let sampler = Sampler(std::array::from_fn(|index| {
                wave.sgpr_of(&inst.src[3], index)
            }));
            let linear = op == ImageOp::Gather || sampler.is_linear() && !image.format.is_integer();
            let texels = &inst.modifiers.texels;
            let real = |bits| match texels.short_coordinates {
                true => half::widen(bits),
                false => f32::from_bits(bits).into(),
            };
            let mut sample = |level: &Level| {
                let taps = [0, 1, 2].map(|axis| {
                    let (value, size) = (real(coordinates[axis]), level.size[axis]);
                    if axis > (dimension % DIMENSION_1D_ARRAY) as usize {
                        return (
                            [(value.round_ties_even() as i64).clamp(0, size - 1); 2],
                            0.0,
                        );
                    }
                    let scale = if texels.unnormalised || sampler.is_unnormalised() {
                        1
                    } else {
                        size
                    };
                    sampler.taps(axis, value * scale as f64, size, linear)
                });
                self.sample(inst, (op, lane), (level, &image.format), &sampler, taps)
            };
            // Without a level of detail, the first level is sampled: no derivatives are taken.
            let (first, weight) = sampler.levels(real(level), image.levels.len());
            let mut color = sample(&image.levels[first])?;
            if weight != 0.0 && !image.format.is_integer() {
                for (near, far) in color.iter_mut().zip(sample(&image.levels[first + 1])?) {
                    let [a, b] = [*near, far].map(|bits| f64::from(f32::from_bits(bits)));
                    *near = ((a + (b - a) * weight) as f32).to_bits();
                }
            }
            write_color(
                wave,
                inst,
                lane,
                &image.format,
                color,
                op == ImageOp::Gather,
            );
        }
        Ok(())
    }

    fn sample(
        &mut self,
        inst: &Inst,
        (op, lane): (ImageOp, usize),
        (level, format): (&Level, &TexelFormat),
        sampler: &Sampler,
        taps: [([i64; 2], f64); 3],
    ) -> Result<Color, Cause> {
        // A corner has a bit for each axis, which picks one of its two taps.
        let mut texel = |corner: usize| match level
            .address([0, 1, 2].map(|axis| taps[axis].0[corner >> axis & 1]))
        {
            Some(address) => self.read_texel(lane, address, format),
            None => Ok(sampler.border(format)),
        };
        if op == ImageOp::Gather {
            let component = inst.modifiers.texels.components.trailing_zeros() as usize % 4;
            return Ok([texel(2)?, texel(3)?, texel(1)?, texel(0)?].map(|color| color[component]));
        }
        if taps.iter().all(|&(_, weight)| weight == 0.0) {
            return texel(0);
        }
        let mut sums = [0.0; 4];
        for corner in 0..8 {
            let share = |axis: usize| {
                if corner >> axis & 1 != 0 {
                    taps[axis].1
                } else {
                    1.0 - taps[axis].1
                }
            };
            let weight = share(0) * share(1) * share(2);
            if weight != 0.0 {
                for (sum, component) in sums.iter_mut().zip(texel(corner)?) {
                    *sum += weight * f64::from(f32::from_bits(component));
                }
            }
        }
        Ok(sums.map(|sum| (sum as f32).to_bits()))
    }

    /// Without an address, a load gives a texel of zeros and a store does nothing.
    fn load_or_store(
        &mut self,
        wave: &mut Wave,
        inst: &Inst,
        lane: usize,
        format: &TexelFormat,
        address: Option<u64>,
    ) -> Result<(), Cause> {
        if inst.dst.exists() {
            let color = address.map_or(Ok(format.decode(0)), |address| {
                self.read_texel(lane, address, format)
            })?;
            write_color(wave, inst, lane, format, color, false);
        } else if let Some(address) = address {
            let bytes = format
                .encode(read_color(wave, inst, lane, format))
                .to_le_bytes();
            self.show_texel(lane, address, format, Some(bytes));
            for (address, &byte) in (address..).zip(&bytes[..format.bytes()]) {
                let host = self.tlb.whole(address, 1, Access::Write)?;
                // SAFETY: `whole` has found the byte in writable memory.
                unsafe { host::store(host, 1, byte.into()) };
            }
        }
        Ok(())
    }

    fn show_texel(
        &mut self,
        lane: usize,
        address: u64,
        format: &TexelFormat,
        stored: Option<[u8; 16]>,
    ) {
        let Some(watch) = &mut self.watch else { return };
        let words: [u32; 4] = zerocopy::transmute!(stored.unwrap_or_default());
        let touch = Touch {
            operation: stored.map_or(Operation::Load, |_| Operation::Store),
            global: 1 << lane,
            addresses: &[address; 64],
            data: &words.map(|word| [word; 64]),
            ..Touch::uniform(Path::Vector, &address, format.bytes())
        };
        watch.watcher.see(&watch.site, Event::Touch(&touch));
    }

    fn read_texel(
        &mut self,
        lane: usize,
        address: u64,
        format: &TexelFormat,
    ) -> Result<Color, Cause> {
        self.show_texel(lane, address, format, None);
        let mut bytes = [0; 16];
        for (address, byte) in (address..).zip(&mut bytes[..format.bytes()]) {
            let host = self.tlb.whole(address, 1, Access::Read)?;
            // SAFETY: `whole` has found the byte in readable memory.
            *byte = unsafe { host::load(host, 1) } as u8;
        }
        Ok(format.decode(u128::from_le_bytes(bytes)))
    }
}

fn buffer_texel(wave: &Wave, inst: &Inst, buffer: &Buffer, lane: usize) -> Option<u64> {
    let (indexed, has_offset) = (inst.modifiers.indexed, inst.modifiers.offset_in_vgpr);
    let part = |index: usize, used: bool| {
        if used {
            wave.row(inst.src[0].vgpr() + index)[lane]
        } else {
            0
        }
    };
    let offset = part(indexed.into(), has_offset).wrapping_add_signed(inst.immediate);
    buffer.record(part(0, indexed).into(), offset.into())
}

/// The bits of x, y, and z or the layer; and of the level, which is 0 if the instruction has none.
fn coordinates(wave: &Wave, inst: &Inst, dimension: u32, lane: usize) -> ([u32; 3], u32) {
    let texels = &inst.modifiers.texels;
    let register = |index: usize| wave.row(texels.coordinates[index].into())[lane];
    let value = |index: usize| match texels.short_coordinates {
        true => register(index / 2) >> (16 * (index % 2)) & 0xffff,
        false => register(index),
    };
    let (point, count) = match dimension {
        0 => ([value(0), 0, 0], 1),
        1 => ([value(0), value(1), 0], 2),
        DIMENSION_1D_ARRAY => ([value(0), 0, value(1)], 2),
        _ => ([0, 1, 2].map(value), 3),
    };
    (point, if texels.has_level { value(count) } else { 0 })
}

/// Each component of `mask`, with its register and its position in it.
fn places(inst: &Inst, mask: u32) -> impl Iterator<Item = (usize, usize, usize)> {
    let per_register = 1 + usize::from(inst.modifiers.texels.short_data);
    let place =
        move |(index, component)| (component, index / per_register, 16 * (index % per_register));
    lanes_of(mask.into()).enumerate().map(place)
}

fn write_color(
    wave: &mut Wave,
    inst: &Inst,
    lane: usize,
    format: &TexelFormat,
    color: Color,
    all: bool,
) {
    let texels = &inst.modifiers.texels;
    for (component, register, shift) in places(inst, if all { 15 } else { texels.components }) {
        let word = &mut wave.row_mut(inst.dst.vgpr() + register)[lane];
        let value = if texels.short_data {
            format.shorten(color[component])
        } else {
            color[component]
        };
        *word = *word & ((1 << shift) - 1) | value << shift;
    }
}

fn read_color(wave: &Wave, inst: &Inst, lane: usize, format: &TexelFormat) -> Color {
    let mut color = [0; 4];
    for (component, register, shift) in places(inst, inst.modifiers.texels.components) {
        let value = wave.row(inst.src[1].vgpr() + register)[lane] >> shift;
        color[component] = if inst.modifiers.texels.short_data {
            format.lengthen(value as u16)
        } else {
            value
        };
    }
    color
}
