//! Image and sampler descriptors, and the texel formats that they name.

mod format;
mod image;
mod sampler;

pub use format::{Color, TexelFormat};
pub use image::Image;
pub use sampler::Sampler;
