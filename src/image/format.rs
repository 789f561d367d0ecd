//! The texel formats that GPUs support, and how a colour is stored in each.

use half::f16;

use crate::abi::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Unorm,
    Snorm,
    Uint,
    Sint,
    Float,
    Srgb,
}

/// Where a component of a colour comes from, numbered as descriptors have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Select {
    Zero = 0,
    One = 1,
    X = 4,
    Y = 5,
    Z = 6,
    W = 7,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    /// The bits of each channel, lowest first.
    pub channels: &'static [u32],
    pub number: Number,
    /// For red, green, blue and alpha.
    pub swizzle: [Select; 4],
    /// The hardware's code for the same swizzle, applied to a sampler's border colour.
    pub border_swizzle: u32,
    /// A mask of `hsa_ext_image_capability_t`.
    pub capability: u32,
}

impl Format {
    pub fn find(
        format: hsa_ext_image_format_t,
        geometry: hsa_ext_image_geometry_t,
    ) -> Option<Self> {
        use Number::*;
        use Select::*;
        let (widths, number): (&[u32], _) = match hsa_ext_image_channel_type_t(format.channel_type)
        {
            HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT8 => (&[8; 4], Snorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_SNORM_INT16 => (&[16; 4], Snorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8 => (&[8; 4], Unorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT16 => (&[16; 4], Unorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_555 => (&[5, 5, 5, 1], Unorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_565 => (&[5, 6, 5], Unorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_SHORT_101010 => (&[10, 10, 10, 2], Unorm),
            HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT8 => (&[8; 4], Sint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT16 => (&[16; 4], Sint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_SIGNED_INT32 => (&[32; 4], Sint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8 => (&[8; 4], Uint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT16 => (&[16; 4], Uint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT32 => (&[32; 4], Uint),
            HSA_EXT_IMAGE_CHANNEL_TYPE_HALF_FLOAT => (&[16; 4], Float),
            HSA_EXT_IMAGE_CHANNEL_TYPE_FLOAT => (&[32; 4], Float),
            _ => return None,
        };
        let (bits, order) = (
            widths[0],
            hsa_ext_image_channel_order_t(format.channel_order),
        );
        let (is_packed, is_real) = (bits % 8 != 0, !matches!(number, Uint | Sint));
        let is_buffer = geometry == HSA_EXT_IMAGE_GEOMETRY_1DB;
        let needs_depth = matches!(
            geometry,
            HSA_EXT_IMAGE_GEOMETRY_2DDEPTH | HSA_EXT_IMAGE_GEOMETRY_2DADEPTH
        );
        let (count, swizzle, border_swizzle) = match order {
            HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH
                if matches!((bits, number), (16, Unorm) | (32, Float)) =>
            {
                (1, [X, Zero, Zero, Zero], 1)
            }
            _ if needs_depth => return None,
            HSA_EXT_IMAGE_CHANNEL_ORDER_RGB if is_packed && !(is_buffer && bits == 5) => {
                (widths.len(), [Z, Y, X, One], 4)
            }
            _ if is_packed => return None,
            HSA_EXT_IMAGE_CHANNEL_ORDER_A => (1, [Zero, Zero, Zero, X], 3),
            HSA_EXT_IMAGE_CHANNEL_ORDER_R => (1, [X, Zero, Zero, One], 1),
            HSA_EXT_IMAGE_CHANNEL_ORDER_RG => (2, [X, Y, Zero, One], 0),
            HSA_EXT_IMAGE_CHANNEL_ORDER_RA => (2, [X, Zero, Zero, Y], 1),
            HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA => (4, [X, Y, Z, W], 0),
            HSA_EXT_IMAGE_CHANNEL_ORDER_BGRA if bits == 8 => (4, [Z, Y, X, W], 4),
            HSA_EXT_IMAGE_CHANNEL_ORDER_ARGB if bits == 8 => (4, [Y, Z, W, X], 3),
            HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA if (bits, number) == (8, Unorm) && !is_buffer => {
                (4, [X, Y, Z, W], 0)
            }
            HSA_EXT_IMAGE_CHANNEL_ORDER_INTENSITY if is_real => (1, [X; 4], 0),
            HSA_EXT_IMAGE_CHANNEL_ORDER_LUMINANCE if is_real => (1, [X, X, X, One], 1),
            _ => return None,
        };
        let read = HSA_EXT_IMAGE_CAPABILITY_READ_ONLY.0;
        let either = read | HSA_EXT_IMAGE_CAPABILITY_WRITE_ONLY.0;
        let (number, capability) = match order {
            HSA_EXT_IMAGE_CHANNEL_ORDER_SRGBA => (Srgb, read),
            HSA_EXT_IMAGE_CHANNEL_ORDER_DEPTH => (number, either),
            _ => (number, either | HSA_EXT_IMAGE_CAPABILITY_READ_WRITE.0),
        };
        Some(Self {
            channels: &widths[..count],
            number,
            swizzle,
            border_swizzle,
            capability,
        })
    }

    pub fn bytes(&self) -> usize {
        self.channels.iter().sum::<u32>() as usize / 8
    }

    /// The format that passes a texel's bits unchanged. It keeps the channels if it can, since a
    /// graphics driver's compression depends on them.
    pub fn raw(&self) -> Self {
        use Select::*;
        let channels: &[u32] = match self.channels {
            [5, ..] => &[16],
            [10, ..] => &[32],
            whole_bytes => whole_bytes,
        };
        let swizzle = match channels.len() {
            1 => [X, Zero, Zero, One],
            2 => [X, Y, Zero, One],
            _ => [X, Y, Z, W],
        };
        Self {
            channels,
            number: Number::Uint,
            swizzle,
            ..*self
        }
    }

    /// The texel for red, green, blue and alpha, which are integers or the bits of floats.
    pub fn encode(&self, color: &[u32]) -> Vec<u8> {
        let mut texel = 0u128;
        for (channel, &width) in self.channels.iter().enumerate().rev() {
            let component = self
                .swizzle
                .iter()
                .position(|&select| select as usize == Select::X as usize + channel);
            let bits = component.map_or(0, |component| color[component]);
            let (value, top) = (f32::from_bits(bits), u32::MAX >> (32 - width));
            let stored = match self.number {
                Number::Srgb if channel < 3 => quantise(to_srgb(value), 0.0, top),
                Number::Unorm | Number::Srgb => quantise(value, 0.0, top),
                Number::Snorm => quantise(value, -1.0, top >> 1),
                Number::Uint => bits.min(top),
                Number::Sint => {
                    (bits as i32).clamp(-((top >> 1) as i32) - 1, (top >> 1) as i32) as u32
                }
                Number::Float if width == 16 => f16::from_f32(value).to_bits().into(),
                Number::Float => bits,
            };
            texel = texel << width | u128::from(stored & top);
        }
        texel.to_le_bytes()[..self.bytes()].to_vec()
    }

    /// How a copy to `other` changes each colour byte. Only sRGBA and 8-bit RGBA may differ.
    pub fn conversion_to(&self, other: &Self) -> Option<[u8; 256]> {
        let curve: fn(f32) -> f32 = match (self.number, other.number) {
            _ if (self.channels, self.swizzle) != (other.channels, other.swizzle) => return None,
            (Number::Unorm, Number::Srgb) => to_srgb,
            (Number::Srgb, Number::Unorm) => from_srgb,
            _ => return None,
        };
        Some(std::array::from_fn(|byte| {
            quantise(curve(byte as f32 / 255.0), 0.0, 255) as u8
        }))
    }
}

fn quantise(value: f32, lowest: f32, scale: u32) -> u32 {
    (value.clamp(lowest, 1.0) * scale as f32).round_ties_even() as i32 as u32
}

fn to_srgb(linear: f32) -> f32 {
    if linear < 0.003_130_8 {
        12.92 * linear
    } else {
        1.055 * linear.powf(1.0 / 2.4) - 0.055
    }
}

fn from_srgb(encoded: f32) -> f32 {
    if encoded > 0.04045 {
        ((encoded + 0.055) / 1.055).powf(2.4)
    } else {
        encoded / 12.92
    }
}
