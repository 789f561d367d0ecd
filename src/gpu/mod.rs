//! What differs between GPUs, and encoders for their packets. All of it is pure.

pub mod aql;
pub mod families;
mod isa;
pub mod pm4;
mod processor;
pub mod rect;
pub mod sdma;
pub mod tilings;
mod traits;

pub use isa::{Feature, Isa};
pub use processor::{Processor, Version};
pub use traits::{EngineRoles, Field, FormatCodes, ImageTraits, SramEcc, Traits};

/// The two words of an address, the low one first.
fn split(address: usize) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
