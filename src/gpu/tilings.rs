//! The tilings that each family offers an opaque image, smallest block first. The numbers are those
//! of a descriptor's swizzle mode. Only the texture unit knows the order of texels within a block.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    /// One row of 256 bytes, which makes the image linear.
    Row,
    /// Part of one slice.
    Flat,
    /// The same, in the order of a depth buffer. Texels of 16 bytes cannot have it, and take this mode.
    DepthOrdered { widest: u32 },
    /// Part of several slices.
    Deep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tiling {
    pub mode: u32,
    pub log_bytes: u32,
    pub block: Block,
}

/// How a family places an image's levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MipChain {
    /// Beside or below the first, in one rectangle. A descriptor states the side that they lengthen.
    Rectangle,
    /// One after another in each slice.
    Sequence,
}

#[derive(Debug)]
pub struct Tilings {
    pub lines: &'static [Tiling],
    pub planes: &'static [Tiling],
    pub volumes: &'static [Tiling],
    /// For volumes whose slices may be interleaved.
    pub deep_volumes: &'static [Tiling],
    pub chain: MipChain,
    pub has_linear_mipmaps: bool,
}

const fn tiling(block: Block, log_bytes: u32, mode: u32) -> Tiling {
    Tiling {
        mode,
        log_bytes,
        block,
    }
}

const fn flat(log_bytes: u32, mode: u32) -> Tiling {
    tiling(Block::Flat, log_bytes, mode)
}

const fn deep(log_bytes: u32, mode: u32) -> Tiling {
    tiling(Block::Deep, log_bytes, mode)
}

pub const LINEAR: Tiling = tiling(Block::Row, 8, 0);

pub const GFX9: Tilings = Tilings {
    lines: &[LINEAR],
    planes: &[LINEAR, flat(12, 22), flat(16, 26)],
    volumes: &[LINEAR, flat(12, 22), flat(16, 26)],
    deep_volumes: &[
        LINEAR,
        flat(12, 22),
        deep(12, 20),
        flat(16, 26),
        deep(16, 24),
    ],
    chain: MipChain::Rectangle,
    has_linear_mipmaps: true,
};

pub const GFX10: Tilings = Tilings {
    lines: &[LINEAR, flat(16, 27)],
    planes: &[LINEAR, flat(8, 2), flat(12, 22), flat(16, 27)],
    volumes: &[LINEAR, flat(16, 27)],
    deep_volumes: &[LINEAR, deep(12, 21), flat(16, 27), deep(16, 25)],
    chain: MipChain::Sequence,
    has_linear_mipmaps: true,
};

pub const GFX11: Tilings = {
    const SMALL: Tiling = tiling(Block::DepthOrdered { widest: 27 }, 16, 24);
    const LARGE: Tiling = tiling(Block::DepthOrdered { widest: 31 }, 18, 28);
    Tilings {
        planes: &[LINEAR, flat(8, 2), flat(12, 22), flat(16, 27), flat(18, 31)],
        volumes: &[SMALL, LARGE],
        deep_volumes: &[
            LINEAR,
            deep(12, 21),
            SMALL,
            deep(16, 25),
            LARGE,
            deep(18, 29),
        ],
        ..GFX10
    }
};

pub const GFX12: Tilings = {
    const FLAT: &[Tiling] = &[LINEAR, flat(8, 1), flat(12, 2), flat(16, 3), flat(18, 4)];
    Tilings {
        lines: FLAT,
        planes: FLAT,
        volumes: &[LINEAR, flat(12, 2), flat(16, 3), flat(18, 4)],
        deep_volumes: &[LINEAR, deep(12, 5), deep(16, 6), deep(18, 7)],
        chain: MipChain::Sequence,
        has_linear_mipmaps: false,
    }
};
