//! Scalar integer arithmetic. Sources arrive extended to 64 bits as their type says.

use super::{Action, Form, Op, compare};
use crate::inst::Type;
use crate::pass::{Pass, Scalar};

#[derive(Clone, Copy)]
struct Args {
    a: u64,
    b: u64,
    /// The destination's old value.
    old: u64,
    scc: bool,
    /// The first source's type.
    ty: Type,
}

impl Args {
    #[inline(always)]
    fn bits(self) -> u32 {
        if self.ty.is_64_bit() { 64 } else { 32 }
    }

    #[inline(always)]
    fn shift(self) -> u32 {
        self.b as u32 & (self.bits() - 1)
    }

    #[inline(always)]
    fn signed(self) -> bool {
        matches!(self.ty, Type::I32 | Type::I64)
    }

    #[inline(always)]
    fn order(self) -> std::cmp::Ordering {
        if self.signed() {
            (self.a as i64).cmp(&(self.b as i64))
        } else {
            self.a.cmp(&self.b)
        }
    }
}

#[derive(Clone, Copy)]
enum Scc {
    Keep,
    NonZero,
    /// The 64-bit result does not fit the 32-bit type.
    Overflow,
    /// A set of outcomes, as in [`compare::predicate`].
    Compare(u32),
}

/// How a bitwise operation involves EXEC, which is then its second source and gets its result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExecUse {
    None,
    SaveOld,
    SaveNew,
}

type Kernel = Box<dyn Fn(Registers) -> Pass + Send + Sync>;

pub struct ScalarOp {
    pub kernel: Kernel,
    pub exec: ExecUse,
}

/// Where a scalar kernel finds `a`, `b` and `old`, and puts its result.
#[derive(Clone, Copy)]
pub struct Registers {
    pub sources: [Scalar; 3],
    pub result: Scalar,
}

fn op(
    dst: Type,
    src: &[Type],
    scc: Scc,
    result: impl Fn(Args) -> u64 + Copy + Send + Sync + 'static,
) -> Op {
    let (ty, wide) = (src[0], dst.is_64_bit());
    let kernel = move |Registers {
                           sources: [a, b, old],
                           result: to,
                       }|
          -> Pass {
        Box::new(move |wave, _| {
            let (a, b, old) = (a.read(wave), b.read(wave), old.read(wave));
            let args = Args {
                a,
                b,
                old,
                scc: wave.scc,
                ty,
            };
            let full = result(args);
            let result = if wide { full } else { full & 0xffff_ffff };
            match scc {
                Scc::Keep => {}
                Scc::NonZero => wave.scc = result != 0,
                Scc::Overflow if args.signed() => wave.scc = full as i32 as u64 != full,
                Scc::Overflow => wave.scc = result != full,
                Scc::Compare(outcomes) => wave.scc = outcomes >> (args.order() as i32 + 1) & 1 != 0,
            }
            to.write(wave, result);
        })
    };
    assemble(Box::new(kernel), dst, src)
}

#[inline(never)]
fn assemble(kernel: Kernel, dst: Type, src: &[Type]) -> Op {
    let exec = ExecUse::None;
    Op::new(Action::Scalar(ScalarOp { kernel, exec }), dst, src)
}

pub fn lookup(name: &str) -> Option<Op> {
    use Scc::*;
    use Type::{I32, I64, U32, U64};
    let name = name.replace("_co_", "_");
    let (stem, suffix) = name.rsplit_once('_')?;
    let ty = match suffix {
        "i32" => I32,
        "i64" => I64,
        "b64" | "u64" => U64,
        _ => U32,
    };
    if let Some(op) = bitwise(stem, ty) {
        return Some(op);
    }
    if let Some(predicate) = stem.strip_prefix("cmp_").or(stem.strip_prefix("cmpk_")) {
        return Some(op(
            Type::None,
            &[ty, ty],
            Compare(compare::predicate(predicate)?),
            |_| 0,
        ));
    }
    // These are macros so that each function keeps its own type, and is inlined in its kernel.
    macro_rules! shapes {
        ($($name:ident: $dst:expr, $src:expr;)*) => {$(
            macro_rules! $name {
                ($scc:expr, $result:expr) => { op($dst, &$src, $scc, $result) };
            }
        )*};
    }
    shapes! {
        unary: ty, [ty];
        binary: ty, [ty, ty];
        shift: ty, [ty, U32];
        count: U32, [ty];
    }
    let relative = |dst, src, split| unary!(Keep, |x| x.a).form(Form::Relative { dst, src, split });
    let carry = if ty == U64 { Keep } else { Overflow };
    Some(match stem {
        "mov" | "movk" => unary!(Keep, |x| x.a),
        "cmov" | "cmovk" => unary!(Keep, |x| if x.scc { x.a } else { x.old }),
        "cselect" => binary!(Keep, |x| if x.scc { x.a } else { x.b }),
        "movrels" => relative(false, true, false),
        "movreld" => relative(true, false, false),
        "movrelsd_2" => relative(true, true, true),
        "add" | "addk" => binary!(carry, |x| x.a.wrapping_add(x.b)),
        "sub" => binary!(carry, |x| x.a.wrapping_sub(x.b)),
        "addc" => binary!(carry, |x| x.a + x.b + u64::from(x.scc)),
        "subb" => binary!(carry, |x| x.a.wrapping_sub(x.b + u64::from(x.scc))),
        "lshl1_add" => binary!(carry, |x| (x.a << 1) + x.b),
        "lshl2_add" => binary!(carry, |x| (x.a << 2) + x.b),
        "lshl3_add" => binary!(carry, |x| (x.a << 3) + x.b),
        "lshl4_add" => binary!(carry, |x| (x.a << 4) + x.b),
        "mul" | "mulk" => binary!(Keep, |x| x.a.wrapping_mul(x.b)),
        "mul_hi" => binary!(Keep, |x| x.a.wrapping_mul(x.b) >> 32),
        "min" => binary!(Compare(0b001), |x| {
            if x.order().is_lt() { x.a } else { x.b }
        }),
        "max" => binary!(Compare(0b100), |x| {
            if x.order().is_gt() { x.a } else { x.b }
        }),
        "abs" => unary!(NonZero, |x| (x.a as i64).unsigned_abs()),
        "absdiff" => binary!(NonZero, |x| {
            (x.a.wrapping_sub(x.b) as i32).unsigned_abs().into()
        }),
        "not" => unary!(NonZero, |x| !x.a),
        "lshl" => shift!(NonZero, |x| x.a << x.shift()),
        "lshr" => shift!(NonZero, |x| x.a >> x.shift()),
        "ashr" => shift!(NonZero, |x| (x.a as i64 >> x.shift()) as u64),
        "bfe" => shift!(NonZero, extract_field),
        "bfm" if ty == U64 => op(ty, &[U32, U32], Keep, |x| {
            ((1 << (x.a & 63)) - 1) << (x.b & 63)
        }),
        "bfm" => binary!(Keep, |x| ((1 << (x.a & 31)) - 1) << x.shift()),
        "brev" => unary!(Keep, |x| x.a.reverse_bits() >> (64 - x.bits())),
        "bcnt0_i32" => count!(NonZero, |x| (x.bits() - x.a.count_ones()).into()),
        "bcnt1_i32" => count!(NonZero, |x| x.a.count_ones().into()),
        "ff0_i32" => count!(Keep, |x| position(x, x.a.trailing_ones())),
        "ctz_i32" => count!(Keep, |x| position(x, x.a.trailing_zeros())),
        "clz_i32" => count!(Keep, |x| position(x, x.a.leading_zeros() + x.bits() - 64)),
        "cls" | "cls_i32" => count!(Keep, |x| {
            position(
                x,
                x.a.leading_zeros().max(x.a.leading_ones()) + x.bits() - 64,
            )
        }),
        "sext_i32" if suffix == "i8" => unary!(Keep, |x| x.a as i8 as u64),
        "sext_i32" => unary!(Keep, |x| x.a as i16 as u64),
        "bitset0" if ty == U64 => op(ty, &[U32], Keep, |x| x.old & !(1 << (x.a & 63))),
        "bitset1" if ty == U64 => op(ty, &[U32], Keep, |x| x.old | 1 << (x.a & 63)),
        "bitset0" => unary!(Keep, |x| x.old & !(1 << (x.a & 31))),
        "bitset1" => unary!(Keep, |x| x.old | 1 << (x.a & 31)),
        "bitcmp0" => op(Type::None, &[ty, U32], NonZero, |x| !x.a >> x.shift() & 1),
        "bitcmp1" => op(Type::None, &[ty, U32], NonZero, |x| x.a >> x.shift() & 1),
        "wqm" => unary!(NonZero, |x| {
            occupied_quads(x.a).map(|quad| 15 << (4 * quad)).sum()
        }),
        "quadmask" => unary!(NonZero, |x| occupied_quads(x.a).map(|quad| 1 << quad).sum()),
        "bitreplicate_b64" => op(U64, &[U32], Keep, |x| {
            (0..32).map(|bit| ((x.a >> bit & 1) * 3) << (2 * bit)).sum()
        }),
        "pack_ll_b32" => binary!(Keep, |x| x.a & 0xffff | x.b << 16),
        "pack_lh_b32" => binary!(Keep, |x| x.a & 0xffff | x.b & 0xffff_0000),
        "pack_hl_b32" => binary!(Keep, |x| x.a >> 16 | x.b << 16),
        "pack_hh_b32" => binary!(Keep, |x| x.a >> 16 | x.b & 0xffff_0000),
        _ => return None,
    })
}

fn bitwise(stem: &str, ty: Type) -> Option<Op> {
    let (stem, exec, src) = match stem.split_once('_') {
        Some((stem, "saveexec")) => (stem, ExecUse::SaveOld, &[ty][..]),
        Some((stem, "wrexec")) => (stem, ExecUse::SaveNew, &[ty][..]),
        _ => (stem, ExecUse::None, &[ty, ty][..]),
    };
    // Whether each source, and then the result, is inverted.
    let and = |inverted: [u64; 3]| {
        let [a, b, result] = inverted.map(u64::wrapping_neg);
        op(ty, src, Scc::NonZero, move |x| {
            (x.a ^ a) & (x.b ^ b) ^ result
        })
    };
    let xor = |inverted: u64| {
        op(ty, src, Scc::NonZero, move |x| {
            x.a ^ x.b ^ inverted.wrapping_neg()
        })
    };
    let mut op = match stem {
        "and" => and([0, 0, 0]),
        "or" => and([1, 1, 1]),
        "andn1" => and([1, 0, 0]),
        "andn2" => and([0, 1, 0]),
        "orn1" => and([0, 1, 1]),
        "orn2" => and([1, 0, 1]),
        "nand" => and([0, 0, 1]),
        "nor" => and([1, 1, 0]),
        "xor" => xor(0),
        "xnor" => xor(1),
        _ => return None,
    };
    if let Action::Scalar(op) = &mut op.action {
        op.exec = exec;
    }
    Some(op)
}

fn extract_field(x: Args) -> u64 {
    let above = 64 - (x.b >> 16 & 0x7f).min(64);
    match above {
        64 => 0,
        _ if x.signed() => ((x.a as i64 >> x.shift()) << above >> above) as u64,
        _ => (x.a >> x.shift()) << above >> above,
    }
}

/// A bit search that runs off the end gives -1.
fn position(x: Args, found: u32) -> u64 {
    if found >= x.bits() {
        u64::MAX
    } else {
        found.into()
    }
}

fn occupied_quads(mask: u64) -> impl Iterator<Item = u32> {
    (0..16).filter(move |quad| mask >> (4 * quad) & 15 != 0)
}
