//! Loads, stores and atomics. Their mnemonics are read word by word, whatever the address space.

use super::{Action, Op};
use crate::Target;
use crate::float::{Format, half};
use crate::inst::{Part, Rest, Type};
use crate::opcodes::Encoding;

pub struct MemoryOp {
    pub transfer: Transfer,
    /// Per lane and address.
    pub bytes: usize,
    pub addressing: Addressing,
    /// The part of the register that a load writes or a store reads.
    pub part: Part,
    pub transposition: Option<Transposition>,
}

/// A run of `lanes` lanes loads a matrix of as many columns, row by row, and each lane gets a column.
#[derive(Clone, Copy)]
pub struct Transposition {
    pub lanes: usize,
    pub element_bytes: usize,
}

impl MemoryOp {
    /// Per lane.
    pub fn addresses(&self) -> usize {
        1 + usize::from(matches!(self.addressing, Addressing::Two { .. }))
    }

    /// The offset in bytes that an instruction's immediate gives one of its addresses.
    pub fn offset(&self, immediate: i32, address: usize) -> i32 {
        match self.addressing {
            Addressing::Two { stride } => {
                (immediate >> (8 * address) & 0xff) * stride as i32 * self.bytes as i32
            }
            _ => immediate,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Transfer {
    Load {
        signed: bool,
    },
    Store,
    Atomic(Atomic),
    /// Adds this times the number of active lanes to one LDS word.
    Count(i32),
}

#[derive(Clone, Copy)]
pub struct Atomic {
    /// The new value, from the old one and two operands. Signed values come extended to 64 bits.
    pub update: fn(u64, u64, u64) -> u64,
    pub signed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    Plain,
    /// Each lane has the dword at its own number.
    ByLane,
    /// Two LDS addresses, whose offsets count in this many elements.
    Two {
        stride: u32,
    },
}

pub fn lookup(target: Target, encoding: Encoding, name: &str) -> Option<Op> {
    use Type::{Dwords, U32, U64};
    let (name, base) = match (encoding, name.strip_prefix("buffer_")) {
        (Encoding::Smem, Some(name)) => (name, Dwords(4)),
        (Encoding::Smem, None) => (name, U64),
        _ => (name, Type::None),
    };
    let words: Vec<&str> = name.trim_start_matches("atomic_").split('_').collect();
    let has = |word: &str| words.contains(&word);
    if [
        "format", "b4", "b6", "block", "gs", "bvh", "scratch", "ordered", "gws", "src2",
    ]
    .into_iter()
    .any(has)
    {
        return None;
    }
    let addressing = match words[0] {
        verb if verb.ends_with("st64") || has("stride64") => Addressing::Two { stride: 64 },
        verb if verb.ends_with('2') || has("2addr") => Addressing::Two { stride: 1 },
        _ if has("addtid") => Addressing::ByLane,
        _ => Addressing::Plain,
    };
    let (kind, bytes) = words
        .iter()
        .rev()
        .find_map(|word| element(word))
        .unwrap_or(('b', 4));
    let bytes = if has("pk") { 4 } else { bytes };
    // LDS loads name the size and then the element; global ones load eight elements.
    let (bytes, transposition) = match (has("tr"), encoding) {
        (false, _) => (bytes, None),
        (true, Encoding::Ds) => (8, Some((16, bytes))),
        (true, _) => (bytes, Some((8, bytes / 8))),
    };
    let verb = words[0].trim_end_matches("st64").trim_end_matches('2');
    let mut operands = 1;
    let transfer = match verb {
        "load" | "read" => Transfer::Load {
            signed: kind == 'i',
        },
        "store" | "write" => Transfer::Store,
        "append" => Transfer::Count(1),
        "consume" => Transfer::Count(-1),
        _ => {
            if verb.contains("cmp") || matches!(verb, "mskor" | "wrap") {
                operands = 2;
            }
            Transfer::Atomic(atomic(verb, &words, kind, bytes)?)
        }
    };
    let dwords = bytes.div_ceil(4) as u8;
    let addresses = if matches!(addressing, Addressing::Two { .. }) {
        2
    } else {
        1
    };
    let data = Dwords(dwords);
    let dst = match transfer {
        Transfer::Store => Type::None,
        Transfer::Atomic(_) if encoding == Encoding::Ds && !has("rtn") => Type::None,
        _ => Dwords(dwords * addresses),
    };
    let mut src = match transfer {
        Transfer::Load { .. } | Transfer::Count(_) => [Type::None, Type::None, base],
        _ if encoding != Encoding::Ds => [Type::None, Dwords(dwords * operands), base],
        _ => [
            Type::None,
            data,
            if operands * addresses == 2 {
                data
            } else {
                Type::None
            },
        ],
    };
    if encoding == Encoding::Ds
        && addressing != Addressing::ByLane
        && !matches!(transfer, Transfer::Count(_))
    {
        src[0] = U32;
    }
    // Chips with ECC on their registers load whole ones. Libraries rely on it.
    let rest = if target.has_sram_ecc() {
        Rest::Zero
    } else {
        Rest::Keep
    };
    let part = if has("d16") {
        Part::half(has("hi"), rest)
    } else {
        Part::Whole
    };
    Some(Op::new(
        Action::Memory(MemoryOp {
            transfer,
            bytes,
            addressing,
            part,
            transposition: transposition.map(|(lanes, element_bytes)| Transposition {
                lanes,
                element_bytes,
            }),
        }),
        dst,
        &src,
    ))
}

/// The kind (`b`, `u`, `i` or `f`) and size that a word of a mnemonic names.
fn element(word: &str) -> Option<(char, usize)> {
    Some(match word {
        "byte" | "ubyte" => ('u', 1),
        "sbyte" => ('i', 1),
        "short" | "ushort" => ('u', 2),
        "sshort" => ('i', 2),
        "dword" => ('b', 4),
        "x2" => ('b', 8),
        _ => match word.strip_prefix("dwordx") {
            Some(count) => ('b', 4 * count.parse::<usize>().ok()?),
            None => {
                let bits = word.strip_prefix(['b', 'u', 'i', 'f'])?;
                (word.chars().next()?, bits.parse::<usize>().ok()? / 8)
            }
        },
    })
}

fn atomic(verb: &str, words: &[&str], kind: char, bytes: usize) -> Option<Atomic> {
    let signed = kind == 'i' || matches!(verb, "smin" | "smax");
    let float = if matches!(verb, "fmin" | "fmax" | "fcmpswap") {
        Some(&verb[1..])
    } else {
        (kind == 'f').then_some(verb)
    };
    let update: fn(u64, u64, u64) -> u64 = match (verb, float) {
        ("pk", _) if words.contains(&"f16") => {
            |old, a, _| both_halves(old, a, |x, y| half::narrow(half::widen(x) + half::widen(y)))
        }
        ("pk", _) => |old, a, _| {
            both_halves(old, a, |x, y| {
                Format::BF16.nearest(half::widen_brain(x) + half::widen_brain(y)) as u32
            })
        },
        (_, Some(verb)) if bytes == 4 => float_update::<4>(verb)?,
        (_, Some(verb)) => float_update::<8>(verb)?,
        ("swap" | "wrxchg" | "storexchg", _) => |_, a, _| a,
        ("cmpswap" | "cmpstore", _) => |old, new, expected| if old == expected { new } else { old },
        ("cmpst", _) => |old, expected, new| if old == expected { new } else { old },
        ("add", _) => |old, a, _| old.wrapping_add(a),
        ("csub" | "sub", _) if verb == "csub" || words.contains(&"clamp") => {
            |old, a, _| old.saturating_sub(a)
        }
        ("sub", _) => |old, a, _| old.wrapping_sub(a),
        ("rsub", _) => |old, a, _| a.wrapping_sub(old),
        ("cond", _) => |old, a, _| old.checked_sub(a).unwrap_or(old),
        ("wrap", _) => |old, a, b| old.checked_sub(a).unwrap_or(old + b),
        ("min" | "smin", _) if signed => |old, a, _| (old as i64).min(a as i64) as u64,
        ("max" | "smax", _) if signed => |old, a, _| (old as i64).max(a as i64) as u64,
        ("min" | "umin", _) => |old, a, _| old.min(a),
        ("max" | "umax", _) => |old, a, _| old.max(a),
        ("and", _) => |old, a, _| old & a,
        ("or", _) => |old, a, _| old | a,
        ("xor", _) => |old, a, _| old ^ a,
        ("mskor", _) => |old, mask, a| old & !mask | a,
        ("inc", _) => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        ("dec", _) => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        _ => return None,
    };
    Some(Atomic { update, signed })
}

fn both_halves(old: u64, operand: u64, add: fn(u32, u32) -> u32) -> u64 {
    let (old, operand) = (old as u32, operand as u32);
    (add(old, operand) | add(old >> 16, operand >> 16) << 16).into()
}

fn float_update<const BYTES: usize>(verb: &str) -> Option<fn(u64, u64, u64) -> u64> {
    fn value<const BYTES: usize>(bits: u64) -> f64 {
        if BYTES == 4 {
            f32::from_bits(bits as u32).into()
        } else {
            f64::from_bits(bits)
        }
    }
    fn replace<const BYTES: usize>(old: u64, new: u64, wanted: std::cmp::Ordering) -> u64 {
        let (a, b) = (value::<BYTES>(new), value::<BYTES>(old));
        if !a.is_nan() && (b.is_nan() || a.total_cmp(&b) == wanted) {
            new
        } else {
            old
        }
    }
    Some(match verb {
        "add" => |old, a, _| {
            let sum = value::<BYTES>(old) + value::<BYTES>(a);
            if BYTES == 4 {
                (sum as f32).to_bits().into()
            } else {
                sum.to_bits()
            }
        },
        "min" => |old, a, _| replace::<BYTES>(old, a, std::cmp::Ordering::Less),
        "max" => |old, a, _| replace::<BYTES>(old, a, std::cmp::Ordering::Greater),
        "cmpswap" | "cmpstore" => |old, new, key| {
            if value::<BYTES>(old) == value::<BYTES>(key) {
                new
            } else {
                old
            }
        },
        "cmpst" => |old, key, new| {
            if value::<BYTES>(old) == value::<BYTES>(key) {
                new
            } else {
                old
            }
        },
        _ => return None,
    })
}
