//! Turns a function of one lane's values into an operation on whole registers.

use super::{Action, Op};
use crate::float::Exact;
use crate::inst::Type;
use crate::simd::vectorised;

/// One vector register. A wave of 32 uses the first half.
pub type Row = [u32; 64];

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub lanes: usize,
    /// The low and high words of each source.
    pub src: [[&'a Row; 2]; 4],
}

#[repr(align(64))]
pub struct Output {
    pub value: [Row; 2],
    /// Zero or one per lane.
    pub flag: Row,
}

type Kernel = Box<dyn Fn(&Inputs, &mut Output) + Send + Sync>;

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
    fn get(rows: [&Row; 2], lane: usize) -> Self;
}

pub trait Outcome {
    const TYPE: Type;
    const SETS_FLAG: bool = false;
    fn put(self, output: &mut Output, lane: usize);
}

macro_rules! lane_types {
    ($($rust:ty: $ty:ident, $from_bits:expr, $to_bits:expr;)*) => {$(
        impl Source for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn get([low, high]: [&Row; 2], lane: usize) -> Self {
                $from_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32)
            }
        }

        impl Outcome for $rust {
            const TYPE: Type = Type::$ty;
            #[inline(always)]
            fn put(self, output: &mut Output, lane: usize) {
                let bits: u64 = $to_bits(self);
                output.value[0][lane] = bits as u32;
                if size_of::<Self>() == 8 {
                    output.value[1][lane] = (bits >> 32) as u32;
                }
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
    fn get([low, _]: [&Row; 2], lane: usize) -> Self {
        low[lane] != 0
    }
}

impl Outcome for bool {
    const TYPE: Type = Type::None;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn put(self, output: &mut Output, lane: usize) {
        output.flag[lane] = self.into();
    }
}

impl<T: Outcome> Outcome for (T, bool) {
    const TYPE: Type = T::TYPE;
    const SETS_FLAG: bool = true;
    #[inline(always)]
    fn put(self, output: &mut Output, lane: usize) {
        self.0.put(output, lane);
        self.1.put(output, lane);
    }
}

/// A function whose parameter and result types give an instruction's operand types.
pub trait LaneFn<Args>: Copy + Send + Sync + 'static {
    type Result: Outcome;
    const SOURCES: &[Type];
    fn call(self, inputs: &Inputs, lane: usize) -> Self::Result;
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
            fn call(self, inputs: &Inputs, lane: usize) -> R {
                self($($arg::get(inputs.src[$index], lane)),*)
            }
        }
    )*};
}

arities!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3));

fn kernel<Args, F: LaneFn<Args>>(function: F) -> Kernel {
    Box::new(move |inputs, output| {
        let inputs = *inputs;
        vectorised(inputs.lanes, output, move |output, lane| {
            function.call(&inputs, lane).put(output, lane)
        });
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
