//! Holds a decoded image instruction against LLVM's text for it.

use super::compare::{Text, operand, same};
use crate::Target;
use crate::inst::Inst;

const DIMENSIONS: [&str; 8] = [
    "1D",
    "2D",
    "3D",
    "CUBE",
    "1D_ARRAY",
    "2D_ARRAY",
    "2D_MSAA",
    "2D_MSAA_ARRAY",
];

pub fn compare(inst: &Inst, text: &Text, target: Target) -> Result<(), String> {
    let texels = inst.modifiers.texels;
    let scalars = 1 + usize::from(inst.src[3].exists());
    let (vectors, descriptors) = text.operands.split_at(text.operands.len() - scalars);
    for (ours, theirs) in inst.src[2..].iter().zip(descriptors) {
        operand(ours, theirs, target)?;
    }
    // LLVM falls back on any width when the data or the coordinates have none that it knows.
    let first = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .find_map(|number| number.parse::<usize>().ok())
    };
    let data = if inst.dst.exists() {
        inst.dst
    } else {
        inst.src[1]
    };
    same("data", Some(data.vgpr() % 256), first(vectors[0]))?;
    for (ours, theirs) in texels.coordinates.into_iter().zip(&vectors[1..]) {
        same("coordinate", Some(ours.into()), first(theirs))?;
    }
    same(
        "dmask",
        texels.components.into(),
        text.number("dmask").unwrap_or(0),
    )?;
    let dimension = texels
        .dimension
        .map(|code| format!("SQ_RSRC_IMG_{}", DIMENSIONS[code as usize]));
    same("dim", dimension.as_deref(), text.value("dim"))?;
    let flags = [
        texels.short_data,
        texels.short_coordinates,
        texels.unnormalised,
    ];
    same(
        "flags",
        flags,
        ["d16", "a16", "unorm"].map(|flag| text.has(flag)),
    )
}
