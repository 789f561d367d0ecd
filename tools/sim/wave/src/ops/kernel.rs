//! Turns a function of one lane's values into an operation on whole registers.

use super::{Action, Op};
use crate::float::Exact;
use crate::inst::Type;
use crate::pass::{Pass, Slot, map_half, pass};
use crate::wave::{halves, joined};

/// One vector register. A wave of 32 uses the first half.
pub type Row = [u32; 64];

/// The rows that a kernel reads and writes.
#[derive(Clone, Copy)]
pub struct Slots {
    /// The low and high words of each source in turn.
    pub sources: [Slot; 8],
    /// The low and high words of the result, and a flag of zero or one.
    pub results: [Slot; 3],
}

type Kernel = Box<dyn Fn(Slots) -> Pass + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Denormals {
    ByMode,
    Flush,
    Keep,
}

pub struct VectorOp {
    pub kernel: Kernel,
    /// Takes the place of `kernel` when an integer instruction has its clamp bit set.
    pub saturating: Option<Kernel>,
    /// The unrounded result, for rounding modes that the host does not compute in.
    pub exact: Option<fn([f64; 3]) -> Exact>,
    pub denormals: Denormals,
}

pub trait Source: Copy {
    const TYPE: Type;
    fn get(words: [u32; 2]) -> Self;
}

pub trait Outcome {
    const TYPE: Type;
    const SETS_FLAG: bool = false;
    /// As in [`Slots::results`].
    fn put(self) -> [u32; 3];
}

macro_rules! lane_types {
    ($($rust:ty: $ty:ident, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Source for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn get(words: [u32; 2]) -> Self {
                $from_bits(joined(words))
            }
        }

        impl Outcome for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn put(self) -> [u32; 3] {
                let [low, high] = halves($to_bits(self));
                [low, high, 0]
            }
        }
    )*};
}

lane_types! {
    u32: U32, |bits| bits as u32, u64::from;
    i32: I32, |bits| bits as i32, |value| value as u64;
    f32: F32, |bits| f32::from_bits(bits as u32), |value: f32| value.to_bits().into();
    u64: U64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    f64: F64, f64::from_bits, f64::to_bits;
}

impl Source for bool {
    const TYPE: Type = Type::Mask;
    #[inline(always)]
    fn get([low, _]: [u32; 2]) -> Self {
        low != 0
    }
}

impl Outcome for bool {
    const TYPE: Type = Type::None;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn put(self) -> [u32; 3] {
        [0, 0, self.into()]
    }
}

impl<T: Outcome> Outcome for (T, bool) {
    const TYPE: Type = T::TYPE;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn put(self) -> [u32; 3] {
        let [low, high, _] = self.0.put();
        [low, high, self.1.into()]
    }
}

/// A function whose parameter and result types give an instruction's operand types.
pub trait LaneFn<Args>: Copy + Send + Sync + 'static {
    type Result: Outcome;
    const SOURCES: &[Type];
    fn call(self, words: [u32; 8]) -> Self::Result;
}

macro_rules! arities {
    ($(($($arg:ident $index:tt),*))*) => {$(
        impl<F, R: Outcome, $($arg: Source),*> LaneFn<($($arg,)*)> for F
        where
            F: Fn($($arg),*) -> R + Copy + Send + Sync + 'static,
        {
            type Result = R;
            const SOURCES: &[Type] = &[$($arg::TYPE),*];
            #[inline(always)]
            fn call(self, words: [u32; 8]) -> R {
                self($($arg::get([words[2 * $index], words[2 * $index + 1]])),*)
            }
        }
    )*};
}

arities!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

/// Two bits for each type, of which those for the words that it has are set.
const fn words_of(types: &[Type]) -> u32 {
    match types {
        [] | [Type::None] => 0,
        [first, rest @ ..] => 1 | (first.is_64_bit() as u32) << 1 | words_of(rest) << 2,
    }
}

fn kernel<Args, F: LaneFn<Args>>(function: F) -> Kernel {
    Box::new(move |slots| {
        pass(
            #[inline(always)]
            move |wave, _, wide| {
                let reads = const { words_of(F::SOURCES) };
                let writes =
                    const { words_of(&[F::Result::TYPE]) | (F::Result::SETS_FLAG as u32) << 2 };
                for half in 0..wave.lanes / 32 {
                    map_half(
                        wave,
                        (half, wide),
                        (&slots.sources, reads),
                        (&slots.results, writes),
                        #[inline(always)]
                        |words, _| function.call(words).put(),
                    );
                }
            },
        )
    })
}

/// The instruction that applies `function` in every lane.
pub fn op<Args, F: LaneFn<Args>>(function: F) -> Op {
    assemble(
        kernel(function),
        F::Result::TYPE,
        F::Result::SETS_FLAG,
        F::SOURCES,
    )
}

#[inline(never)]
fn assemble(kernel: Kernel, dst: Type, sets_flag: bool, src: &[Type]) -> Op {
    let action = Action::Vector(VectorOp {
        kernel,
        saturating: None,
        exact: None,
        denormals: Denormals::ByMode,
    });
    Op {
        sets_flag,
        ..Op::new(action, dst, src)
    }
}

impl Op {
    fn adjust(mut self, change: impl FnOnce(&mut VectorOp)) -> Self {
        if let Action::Vector(op) = &mut self.action {
            change(op);
        }
        self
    }

    pub(super) fn saturating<Args>(self, function: impl LaneFn<Args>) -> Self {
        self.adjust(|op| op.saturating = Some(kernel(function)))
    }

    pub(super) fn exact(self, exact: fn([f64; 3]) -> Exact) -> Self {
        self.adjust(|op| op.exact = Some(exact))
    }

    pub(super) fn denormals(self, denormals: Denormals) -> Self {
        self.adjust(|op| op.denormals = denormals)
    }

    /// The 16-bit instruction that computes like this one.
    pub(super) fn halved(mut self) -> Self {
        for ty in self.src.iter_mut().chain([&mut self.dst]) {
            *ty = match *ty {
                Type::U32 => Type::U16,
                Type::I32 => Type::I16,
                Type::F64 => Type::F16,
                other => other,
            };
        }
        self
    }
}
