//! Random instructions with a given opcode.

use std::ops::Range;

use fastrand::Rng;

use crate::Target;
use crate::opcodes::{self, Encoding};

/// Too large to be an inline constant of any width, which LLVM would encode differently.
const LITERAL: u32 = 0x1234_5678;

/// Sources that announce a literal, SDWA or DPP word.
const EXTENDING: [u32; 5] = [0xff, 0xf9, 0xfa, 0xe9, 0xea];

pub struct Format {
    target: Target,
    pub encoding: Encoding,
    pub opcodes: Range<u32>,
    /// The fixed bits of the first word.
    base: u32,
    opcode_shift: u32,
    /// The position and width of each other field, counting on through later words.
    fields: Vec<(u32, u32)>,
}

impl Format {
    /// LLVM rejects most instructions whose unused fields are set, so fields are often left zero.
    pub fn sample(&self, opcode: u32, rng: &mut Rng) -> Vec<u32> {
        let mut bits = u128::from(self.base | opcode << self.opcode_shift);
        let (density, flag_density) = (rng.f32().sqrt(), rng.f32().powi(2));
        let name =
            opcodes::find(self.target, self.encoding, opcode).map_or("", |opcode| opcode.name);
        let matrix = name.contains("mfma") || name.contains("wmma");
        let mut extended = self.base >> 26 == 0x34;
        for &(position, width) in &self.fields {
            let value = match (width, rng.u8(..8)) {
                // Factors must be vector registers, and the sum cannot be a literal.
                (9, 0) if matrix && position == 50 => rng.choice([128, 193, 242]).unwrap(),
                (9, _) if matrix => 256 + 2 * rng.u32(..100),
                _ if rng.f32() > if width < 5 { flag_density } else { density } => 0,
                (9, 0..4) => 256 + 2 * rng.u32(..112),

                (9, 4) => rng.choice(EXTENDING).unwrap(),
                (8, 0)
                    if matches!(self.encoding, Encoding::Sop2 | Encoding::Sopc)
                        && bits as u8 != 0xff =>
                {
                    0xff
                }
                (7, 0..3) => rng.choice([0x7c, 0x7d, 0x7f]).unwrap(),
                (7 | 8, 3..6) => 4 * rng.u32(..20),
                (8, _) => rng.u32(..0xff),
                _ => rng.u32(..1 << width),
            };
            // There is room for one extra word, and in gfx9's 64-bit encodings for none.
            if width == 9 && EXTENDING.contains(&value) && std::mem::replace(&mut extended, true) {
                continue;
            }
            bits |= u128::from(value) << position;
        }
        let count = self
            .fields
            .iter()
            .map(|(position, _)| position / 32 + 1)
            .max()
            .unwrap();
        // LLVM 22 crashes on the SDWA selector that has no meaning.
        let selectors = [8, 16, 24].map(|position| rng.u32(..7) << position);
        let extension = match bits as u32 & 0x1ff {
            0xf9 if count == 1 => {
                rng.u32(..) & rng.u32(..) & 0xb8b8_e8ff | selectors.iter().sum::<u32>()
            }
            _ if [bits as u8, (bits >> 32) as u8]
                .iter()
                .any(|source| matches!(source, 0xfa | 0xe9 | 0xea)) =>
            {
                rng.u32(..) & (rng.u32(..) | 0xff0f_ffff)
            }
            _ => LITERAL,
        };
        (0..count)
            .map(|word| (bits >> (32 * word)) as u32)
            .chain([extension])
            .collect()
    }
}

pub fn formats(target: Target) -> Vec<Format> {
    use Encoding::*;
    let major = target.major();
    let format = |encoding, base, opcode_shift, opcodes, fields: &[&[(u32, u32)]]| Format {
        target,
        encoding,
        opcodes,
        base,
        opcode_shift,
        fields: fields.concat(),
    };
    let flags = |positions: Range<u32>| positions.map(|position| (position, 1)).collect::<Vec<_>>();
    let long = &[
        (0, 7),
        (8, 3),
        (11, 3),
        (14, 1),
        (15, 1),
        (32, 9),
        (41, 9),
        (50, 9),
        (59, 2),
        (61, 3),
    ];
    let bytes = &[(32, 8), (40, 8), (48, 8), (56, 8)];
    let (vop3, vop3p) = if major == 9 {
        (0xd000_0000, 0xd380_0000)
    } else {
        (0xd400_0000, 0xcc00_0000)
    };
    let vop3_opcodes = if major == 9 { 256..896 } else { 256..1024 };
    let mut formats = vec![
        format(Sop2, 0x8000_0000, 23, 0..96, &[&[(0, 8), (8, 8), (16, 7)]]),
        format(Sopk, 0xb000_0000, 23, 0..29, &[&[(0, 16), (16, 7)]]),
        format(Sop1, 0xbe80_0000, 8, 0..256, &[&[(0, 8), (16, 7)]]),
        format(Sopc, 0xbf00_0000, 16, 0..128, &[&[(0, 8), (8, 8)]]),
        format(Sopp, 0xbf80_0000, 16, 0..128, &[&[(0, 16)]]),
        format(Vop2, 0, 25, 0..62, &[&[(0, 9), (9, 8), (17, 8)]]),
        format(Vop1, 0x7e00_0000, 9, 0..256, &[&[(0, 9), (17, 8)]]),
        format(Vopc, 0x7c00_0000, 17, 0..256, &[&[(0, 9), (9, 8)]]),
        format(Vop3, vop3, 16, 0..256, &[long]),
        format(Vop3, vop3, 16, vop3_opcodes, &[long, &[(7, 1)]]),
        format(Vop3p, vop3p, 16, 0..128, &[long, &[(7, 1)]]),
        match major {
            9 => format(
                Ds,
                0xd800_0000,
                17,
                0..256,
                &[&[(0, 8), (8, 8), (16, 1), (25, 1)], bytes],
            ),
            _ => format(
                Ds,
                0xd800_0000,
                18,
                0..256,
                &[&[(0, 8), (8, 8), (17, 1)], bytes],
            ),
        },
        match major {
            9 => format(
                Smem,
                0xc000_0000,
                18,
                0..256,
                &[
                    &[(0, 6), (6, 7), (32, 7), (39, 14), (57, 7)],
                    &flags(14..18),
                ],
            ),
            12 => format(
                Smem,
                0xf400_0000,
                13,
                0..64,
                &[&[(0, 6), (6, 7), (21, 4), (32, 24), (57, 7)]],
            ),
            _ => format(
                Smem,
                0xf400_0000,
                18,
                0..256,
                &[&[(0, 6), (6, 7), (32, 21), (57, 7)], &flags(13..17)],
            ),
        },
    ];
    let three_words = &[(0, 7), (32, 8), (50, 2), (52, 1), (64, 8), (72, 24)];
    formats.push(match major {
        12 => format(
            Mubuf,
            0xc400_0000,
            14,
            0..128,
            &[three_words, &[(41, 7), (62, 1), (63, 1)]],
        ),
        _ => {
            let fields: [&[_]; 3] = [
                &[(0, 12), (32, 8), (40, 8), (48, 5), (56, 8)],
                &flags(12..18),
                &flags(53..56),
            ];
            format(
                Mubuf,
                0xe000_0000,
                18,
                0..if major == 9 { 128 } else { 256 },
                &fields,
            )
        }
    });
    for (segment, encoding) in (0..).zip([Flat, Scratch, Global]) {
        let fields: &[_] = &[
            (0, 12),
            (12, 1),
            (13, 1),
            (32, 8),
            (40, 8),
            (48, 7),
            (55, 1),
            (56, 8),
        ];
        formats.push(match major {
            12 => format(
                encoding,
                0xec00_0000 | segment << 24,
                14,
                0..256,
                &[three_words, &[(49, 1), (55, 8)]],
            ),
            11 => format(
                encoding,
                0xdc00_0000 | segment << 16,
                18,
                0..128,
                &[fields, &flags(14..16)],
            ),
            _ => format(
                encoding,
                0xdc00_0000 | segment << 14,
                18,
                0..128,
                &[fields, &flags(16..18)],
            ),
        });
    }
    let registers: &[_] = &[(8, 4), (32, 8), (40, 8), (48, 5), (64, 16)];
    let gfx12_image: [&[_]; 2] = [&[(0, 3), (22, 4), (32, 8), (41, 7), (64, 24)], &flags(4..7)];
    formats.extend(match major {
        9 => vec![format(
            Mimg,
            0xf000_0000,
            18,
            0..128,
            &[&registers[..4], &[(53, 5), (63, 1)], &flags(12..17)],
        )],
        10 => vec![format(
            Mimg,
            0xf000_0000,
            18,
            0..128,
            &[
                registers,
                &[(1, 1), (3, 3), (12, 1), (53, 5)],
                &flags(62..64),
            ],
        )],
        11 => vec![format(
            Mimg,
            0xf000_0000,
            18,
            0..128,
            &[
                registers,
                &[(0, 1), (2, 3), (7, 1), (58, 5)],
                &flags(16..18),
            ],
        )],
        _ => vec![
            format(Mimg, 0xd000_0000, 14, 0..27, &gfx12_image),
            format(
                Mimg,
                0xe400_0000,
                14,
                27..128,
                &[&gfx12_image.concat(), &[(13, 1), (55, 7)]],
            ),
        ],
    });
    if major >= 11 {
        let fields = &[(0, 9), (9, 8), (22, 4), (32, 9), (41, 8), (49, 7), (56, 8)];
        formats.push(format(Vopd, 0xc800_0000, 17, 0..32, &[fields]));
    }
    formats
}
