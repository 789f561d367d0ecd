//! A sampler descriptor: which texels a coordinate reaches, and with what weights.

use super::{Color, TexelFormat};

pub struct Sampler(pub [u32; 4]);

/// Hardware filters with this many positions between two texels.
const STEPS: f64 = 256.0;

impl Sampler {
    pub fn is_linear(&self) -> bool {
        self.0[2] >> 20 & 1 != 0
    }

    pub fn is_unnormalised(&self) -> bool {
        self.0[0] >> 15 & 1 != 0
    }

    /// The first of the levels for a level of detail, of `count`, and the weight of the next.
    pub fn levels(&self, detail: f64, count: usize) -> (usize, f64) {
        let detail = (detail.max(0.0).min((count - 1) as f64) * STEPS).round() / STEPS;
        match self.0[2] >> 26 & 3 {
            0 => (0, 0.0),
            1 => (detail.round() as usize, 0.0),
            _ => (detail as usize, detail.fract()),
        }
    }

    /// The two texels along `axis` for a position in texels, and the weight of the second.
    /// A texel outside `0..size` is the border.
    pub fn taps(&self, axis: usize, position: f64, size: i64, linear: bool) -> ([i64; 2], f64) {
        let position = (position * STEPS).round() / STEPS - if linear { 0.5 } else { 0.0 };
        let first = i64::from(position.floor() as i32);
        let mode = self.0[0] >> (3 * axis) & 7;
        let wrap = |texel: i64| {
            // Odd modes mirror, about zero only unless they also repeat.
            let texel = if mode % 2 == 1 && texel < 0 {
                -1 - texel
            } else {
                texel
            };
            match mode {
                0 => texel.rem_euclid(size),
                1 => (texel % (2 * size)).min(2 * size - 1 - texel % (2 * size)),
                2 | 3 => texel.clamp(0, size - 1),
                _ => texel,
            }
        };
        (
            [first, first + 1].map(wrap),
            if linear && position.is_finite() {
                position - position.floor()
            } else {
                0.0
            },
        )
    }

    pub fn border(&self, format: &TexelFormat) -> Color {
        let mut color = format.decode(0);
        match self.0[3] >> 30 {
            1 => color[3] = format.one(),
            2 => color = [format.one(); 4],
            _ => {}
        }
        color
    }
}
