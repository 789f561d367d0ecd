//! Image and sampler descriptors, and the texel formats that they name.

mod format;
mod image;
mod sampler;
mod tiling;

pub use format::{Color, TexelFormat};
pub use image::{Image, Level};
pub use sampler::Sampler;
