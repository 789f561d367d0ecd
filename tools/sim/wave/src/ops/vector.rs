//! Finds a per-lane operation, reducing variants of an instruction to its plain form.

use super::kernel::op;
use super::{Action, Control, Form, Op, Packing, compare, convert, dot, integer, real};
use crate::Target;
use crate::inst::Type;

pub fn lookup(target: Target, name: &str) -> Option<Op> {
    let mov = || op(|a: u32| a);
    let mixed = |sum: Op| {
        let high_result = name.contains("mixhi");
        sum.writing(Type::F16)
            .packing(Packing::Mixed { high_result })
    };
    let relative = |dst, src, split| mov().form(Form::Relative { dst, src, split });
    Some(match name {
        "nop" | "clrexcp" | "pipeflush" => {
            Op::new(Action::Control(Control::Nothing), Type::None, &[])
        }
        "accvgpr_read_b32" => mov().form(Form::Agprs {
            dst: false,
            src: true,
        }),
        "accvgpr_write_b32" => mov().form(Form::Agprs {
            dst: true,
            src: false,
        }),
        "accvgpr_mov_b32" => mov().form(Form::Agprs {
            dst: true,
            src: true,
        }),
        "movreld_b32" => relative(true, false, false),
        "movrels_b32" => relative(false, true, false),
        "movrelsd_b32" => relative(true, true, false),
        "movrelsd_2_b32" => relative(true, true, true),
        "pk_mov_b32" => mov()
            .reading(&[Type::U32; 2])
            .form(Form::MoveHalves)
            .packing(Packing::Packed),
        "fma_mix_f32" => lookup(target, "fma_f32")?.packing(Packing::Mixed { high_result: false }),
        "fma_mixlo_f16" | "fma_mixhi_f16" => {
            mixed(op(|a: f32, b: f32, c: f32| f64::from(a.mul_add(b, c))))
        }
        "mad_mix_f32" => op(real::unfused).packing(Packing::Mixed { high_result: false }),
        "mad_mixlo_f16" | "mad_mixhi_f16" => mixed(op(|a, b, c| f64::from(real::unfused(a, b, c)))),
        _ => match name.split_once('_')? {
            ("pk", name) => lookup(target, name)?.packing(Packing::Packed),
            ("s", name) => lookup(target, name)?.form(Form::ScalarResult),
            ("cmp", name) => compare::lookup(name)?,
            ("cmpx", name) => compare::lookup(name)?.form(Form::SetsExec),
            ("cvt", name) => convert::lookup(target, name)?,
            ("fmac", rest) => real::lookup(&format!("fma_{rest}"))?.form(Form::Accumulate),
            ("fmamk", rest) => real::lookup(&format!("fma_{rest}"))?.form(Form::LiteralFactor),
            ("fmaak", rest) => real::lookup(&format!("fma_{rest}"))?.form(Form::LiteralAddend),
            ("mac", rest) => real::lookup(&format!("mad_{rest}"))?.form(Form::Accumulate),
            ("madmk", rest) => real::lookup(&format!("mad_{rest}"))?.form(Form::LiteralFactor),
            ("madak", rest) => real::lookup(&format!("mad_{rest}"))?.form(Form::LiteralAddend),
            (stem, types) if stem.starts_with("dot") => dot::lookup(target, stem, types)?,
            _ => integer::lookup(name).or_else(|| real::lookup(name))?,
        },
    })
}
