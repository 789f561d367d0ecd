//! Instructions that convert texels: image loads, stores and samples, and formatted buffer accesses.

use super::{Action, Op};
use crate::inst::Type;
use crate::opcodes::Encoding;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageOp {
    Load,
    Store,
    Sample,
    /// One component of the four texels that a bilinear sample would blend.
    Gather,
}

/// The decoder sizes the data, by the components that the instruction or its name asks for.
pub fn lookup(encoding: Encoding, name: &str) -> Option<Op> {
    let formatted =
        encoding == Encoding::Mubuf && name.contains("format") && !name.contains("_hi_");
    let op = match name.split('_').next()? {
        _ if !formatted && encoding != Encoding::Mimg => return None,
        "load" => ImageOp::Load,
        "store" => ImageOp::Store,
        "sample" => ImageOp::Sample,
        _ => ImageOp::Gather,
    };
    Some(Op::new(Action::Image(op), Type::None, &[]))
}
