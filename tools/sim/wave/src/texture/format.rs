//! Conversion between a texel's bits and the four components that a shader sees.

use crate::float::half;

/// Red, green, blue and alpha, as floats or integers according to the format.
pub type Color = [u32; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Number {
    Unorm,
    Snorm,
    Uint,
    Sint,
    Float,
    Srgb,
}

/// The widths of the channels, lowest first; gfx9's data format; and where the layout's run of
/// combined formats starts on gfx10 and from gfx11.
const LAYOUTS: [(&[u32], u32, [u32; 2]); 13] = [
    (&[8], 1, [1, 1]),
    (&[16], 2, [7, 7]),
    (&[8; 2], 3, [14, 14]),
    (&[32], 4, [20, 20]),
    (&[16; 2], 5, [23, 23]),
    (&[10, 10, 10, 2], 9, [50, 36]),
    (&[8; 4], 10, [56, 42]),
    (&[32; 2], 11, [62, 48]),
    (&[16; 4], 12, [65, 51]),
    (&[32; 3], 13, [72, 58]),
    (&[32; 4], 14, [75, 61]),
    (&[5, 6, 5], 16, [133, 68]),
    (&[5, 5, 5, 1], 17, [134, 69]),
];

#[derive(Clone, Copy)]
pub struct TexelFormat {
    channels: &'static [u32],
    number: Number,
    /// Three bits for each component: 0 and 1 are themselves, and from 4 a channel.
    selectors: u32,
}

impl TexelFormat {
    pub fn gfx9(data_format: u32, number_format: u32, selectors: u32) -> Option<Self> {
        let (channels, ..) = LAYOUTS.into_iter().find(|layout| layout.1 == data_format)?;
        let number = match number_format {
            0 => Number::Unorm,
            1 => Number::Snorm,
            4 => Number::Uint,
            5 => Number::Sint,
            7 => Number::Float,
            9 => Number::Srgb,
            _ => return None,
        };
        Some(Self {
            channels,
            number,
            selectors,
        })
    }

    pub fn combined(major: u32, code: u32, selectors: u32) -> Option<Self> {
        let column = usize::from(major > 10);
        if code == [130, 66][column] {
            return Self::gfx9(10, 9, selectors);
        }
        LAYOUTS
            .into_iter()
            .find_map(|(channels, data_format, first)| {
                let numbers: &[u32] = match channels[0] {
                    5 => &[0],
                    16 => &[0, 1, 2, 3, 4, 5, 7],
                    32 => &[4, 5, 7],
                    _ => &[0, 1, 2, 3, 4, 5],
                };
                Self::gfx9(
                    data_format,
                    *numbers.get(code.checked_sub(first[column])? as usize)?,
                    selectors,
                )
            })
    }

    pub fn bytes(&self) -> usize {
        self.channels.iter().sum::<u32>() as usize / 8
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.number, Number::Uint | Number::Sint)
    }

    pub fn one(&self) -> u32 {
        if self.is_integer() { 1 } else { 1f32.to_bits() }
    }

    fn selector(&self, component: usize) -> usize {
        (self.selectors >> (3 * component)) as usize & 7
    }

    /// Each channel's number, position and width.
    fn fields(&self) -> impl Iterator<Item = (usize, u32, u32)> {
        let channels = self.channels;
        (0..channels.len()).map(|index| (index, channels[..index].iter().sum(), channels[index]))
    }

    pub fn decode(&self, texel: u128) -> Color {
        let mut choices = [0, self.one(), 0, 0, 0, 0, 0, self.one()];
        for (channel, shift, width) in self.fields() {
            let largest = u32::MAX >> (32 - width);
            let raw = (texel >> shift) as u32 & largest;
            let (signed, unit) = (
                (raw as i32) << (32 - width) >> (32 - width),
                raw as f32 / largest as f32,
            );
            choices[4 + channel] = match self.number {
                Number::Srgb if channel < 3 && unit <= 0.04045 => (unit / 12.92).to_bits(),
                Number::Srgb if channel < 3 => ((unit + 0.055) / 1.055).powf(2.4).to_bits(),
                Number::Unorm | Number::Srgb => unit.to_bits(),
                Number::Snorm => (signed as f32 / (largest / 2) as f32).max(-1.0).to_bits(),
                Number::Float if width == 16 => (half::widen(raw) as f32).to_bits(),
                Number::Sint => signed as u32,
                Number::Uint | Number::Float => raw,
            };
        }
        std::array::from_fn(|component| choices[self.selector(component)])
    }

    /// Each channel takes the first component that would be read from it.
    pub fn encode(&self, color: Color) -> u128 {
        let field = |(channel, shift, width): (usize, u32, u32)| {
            let bits = (0..4)
                .find(|&component| self.selector(component) == 4 + channel)
                .map_or(0, |at| color[at]);
            let (largest, value) = (u32::MAX >> (32 - width), f64::from(f32::from_bits(bits)));
            let scaled = |lowest, scale: u32| {
                (value.clamp(lowest, 1.0) * f64::from(scale)).round_ties_even() as i32
            };
            let raw = match self.number {
                Number::Unorm | Number::Srgb => scaled(0.0, largest) as u32,
                Number::Snorm => scaled(-1.0, largest / 2) as u32,
                Number::Uint => bits.min(largest),
                Number::Sint => {
                    (bits as i32).clamp(!(largest / 2) as i32, (largest / 2) as i32) as u32
                }
                Number::Float if width == 16 => half::narrow(value),
                Number::Float => bits,
            };
            u128::from(raw & largest) << shift
        };
        self.fields().map(field).sum()
    }

    /// A component as 16-bit instructions hold it.
    pub fn shorten(&self, component: u32) -> u32 {
        if self.is_integer() {
            component & 0xffff
        } else {
            half::narrow(f32::from_bits(component).into())
        }
    }

    pub fn lengthen(&self, short: u16) -> u32 {
        match self.number {
            Number::Uint => short.into(),
            Number::Sint => short as i16 as u32,
            _ => (half::widen(short.into()) as f32).to_bits(),
        }
    }
}
