//! Floating-point arithmetic that the host lacks: small formats, directed rounding, range reduction.

mod exact;
mod format;
pub mod half;
mod two_over_pi;

pub use exact::Exact;
pub use format::{Format, Rounding};
pub use two_over_pi::two_over_pi_segment;

#[cfg(test)]
mod tests;
