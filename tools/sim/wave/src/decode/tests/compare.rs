//! Holds a decoded instruction against LLVM's text for it.

use crate::Target;
use crate::float::Format;
use crate::inst::{DppPattern, Inst, Operand, Part, Place, Rest, Type, sgpr};
use crate::opcodes::Encoding;
use crate::ops::{Action, Addressing, Control, Form, Packing};

pub fn mnemonic(text: &str) -> &str {
    let name = text.split(' ').next().unwrap();
    ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(name, |name, suffix| name.trim_end_matches(suffix))
}

pub fn same<T: PartialEq + std::fmt::Debug>(what: &str, ours: T, llvm: T) -> Result<(), String> {
    if ours == llvm {
        Ok(())
    } else {
        Err(format!(
            "{what} differs\n    ours {ours:?}, LLVM's {llvm:?}"
        ))
    }
}

fn number(text: &str) -> Option<i64> {
    match (text.strip_prefix('-'), text.strip_prefix("0x")) {
        (Some(magnitude), _) => number(magnitude).map(|magnitude| -magnitude),
        (_, Some(digits)) => u64::from_str_radix(digits, 16)
            .ok()
            .map(|value| value as i64),
        _ => text.parse().ok(),
    }
}

/// An instruction's operands, and the modifiers after them.
pub struct Text<'a> {
    pub operands: Vec<&'a str>,
    modifiers: Vec<&'a str>,
}

impl<'a> Text<'a> {
    fn new(text: &'a str) -> Self {
        let mut operands: Vec<&str> = text
            .split_once(' ')
            .map_or(Vec::new(), |(_, rest)| rest.split(", ").collect());
        let mut modifiers: Vec<&str> = operands
            .pop()
            .into_iter()
            .flat_map(|last| last.split(' '))
            .collect();
        if modifiers
            .first()
            .is_some_and(|word| !word.contains(':') || word.contains('['))
        {
            operands.push(modifiers.remove(0));
        }
        operands.retain(|operand| *operand != "off");
        Self {
            operands,
            modifiers,
        }
    }

    pub fn has(&self, flag: &str) -> bool {
        self.modifiers.contains(&flag)
    }

    pub fn value(&self, key: &str) -> Option<&'a str> {
        self.modifiers
            .iter()
            .find_map(|modifier| modifier.strip_prefix(key)?.strip_prefix(':'))
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        self.value(key).and_then(number)
    }

    /// A list like `[1,0,1]`, packed from the lowest bit.
    fn list(&self, key: &str, width: usize) -> Option<u32> {
        let items = self.value(key)?.trim_matches(['[', ']']).split(',');
        Some(
            items
                .enumerate()
                .map(|(index, item)| item.parse::<u32>().unwrap() << (width * index))
                .sum(),
        )
    }
}

pub fn instruction(inst: &Inst, text: &str, target: Target) -> Result<(), String> {
    if let Some((x, y)) = text.split_once(" :: ") {
        instruction(inst, x, target)?;
        return instruction(inst.second.as_ref().ok_or("has no second half")?, y, target);
    }
    same("mnemonic", inst.opcode.mnemonic().as_str(), mnemonic(text))?;
    let parsed = Text::new(text);
    match inst.op.action {
        Action::Control(Control::Branch(_) | Control::Call) => same(
            "target",
            Some(i64::from(inst.immediate as u16)),
            parsed.operands.last().and_then(|last| number(last)),
        ),
        // LLVM spells the rest of their operands symbolically.
        Action::Control(
            Control::Jump | Control::ReturnFromTrap | Control::Clock | Control::GridBarrier,
        ) => operands(inst, &parsed, target),
        Action::Control(_) if inst.dst.exists() => operand(&inst.dst, parsed.operands[0], target),
        Action::Control(_) => Ok(()),
        Action::Image(_) if inst.opcode.encoding == Encoding::Mimg => {
            super::image::compare(inst, &parsed, target)
        }
        _ => operands(inst, &parsed, target).and_then(|()| match inst.opcode.encoding {
            Encoding::Smem
            | Encoding::Ds
            | Encoding::Flat
            | Encoding::Global
            | Encoding::Scratch
            | Encoding::Mubuf => addressing(inst, &parsed, target),
            _ => modifiers(inst, &parsed).and_then(|()| lane_pattern(inst, &parsed)),
        }),
    }
}

fn operands(inst: &Inst, text: &Text, target: Target) -> Result<(), String> {
    let [a, b, c, d] = inst.src;
    let (none, data) = (Operand::default(), if b.exists() { b } else { inst.dst });
    let mut ours = match inst.opcode.encoding {
        Encoding::Smem | Encoding::Mubuf => vec![data, a, c, d],
        Encoding::Sopk if b.exists() => vec![a, b],
        Encoding::Sop1 | Encoding::Sop2 | Encoding::Sopc | Encoding::Sopk
            if inst.op.form != Form::Accumulate =>
        {
            vec![inst.dst, a, b, c]
        }
        _ if matches!(inst.op.action, Action::Memory(_)) => vec![inst.dst, a, b, c],
        encoding => {
            let implicit = inst.op.form == Form::Accumulate
                || encoding == Encoding::Vopd && c.ty == Type::Mask;
            vec![inst.dst, inst.flag, a, b, if implicit { none } else { c }]
        }
    };
    ours.retain(Operand::exists);
    let mut theirs = text.operands.clone();
    if inst.opcode.encoding == Encoding::Smem {
        // `addressing` checks the immediate, and LLVM leaves out a null register beside one.
        theirs.retain(|operand| number(operand).is_none());
        ours.truncate(
            theirs
                .len()
                .max(ours.len() - usize::from(d.place == Place::Sgpr(sgpr::NULL))),
        );
    }
    same("operand count", ours.len(), theirs.len())?;
    for (mut ours, theirs) in ours.into_iter().zip(theirs) {
        if inst.op.packing == Packing::Packed
            && !ours.ty.is_16_bit()
            && !matches!(ours.place, Place::Constant(_))
        {
            ours.ty = Type::U64;
        }
        if inst.opcode.encoding == Encoding::Vop3p
            && !matches!(inst.op.packing, Packing::Mixed { .. })
        {
            (ours.neg, ours.abs) = (0, 0);
        }
        match (inst.opcode.encoding, ours.place) {
            (Encoding::Sopk, Place::Constant(value)) => {
                let written = number(theirs).unwrap() as u16;
                same(
                    "constant",
                    value as u32,
                    if ours.ty == Type::I32 {
                        written as i16 as u32
                    } else {
                        written.into()
                    },
                )?;
            }
            _ => operand(&ours, theirs, target)?,
        }
    }
    Ok(())
}

pub fn operand<'a>(ours: &Operand, text: &'a str, target: Target) -> Result<(), String> {
    let inside = |text: &'a str, open, close| match text
        .strip_prefix(open)
        .and_then(|rest: &str| rest.strip_suffix(close))
    {
        Some(inner) => (true, inner),
        None => (false, text),
    };
    let (neg, text) = if text.parse::<f64>().is_ok() {
        (false, text)
    } else {
        inside(text, "-", "")
    };
    let (spelt_neg, text) = inside(text, "neg(", ")");
    let (abs, text) = inside(text, "|", "|");
    let (extended, text) = inside(text, "sext(", ")");
    // LLVM shows sign modifiers only on the operands that they are meant for.
    if neg || spelt_neg || abs || matches!(ours.ty, Type::F16 | Type::F32 | Type::F64) {
        same(
            "signs",
            (ours.neg != 0, ours.abs != 0),
            (neg || spelt_neg, abs),
        )?;
    }
    if let (true, Part::Bits { rest, .. }, ..=10) =
        (extended && ours.neg == 0, ours.part, target.major())
    {
        same("extension", rest, Rest::Sign)?;
    }
    let (text, half) = match text.split_once('.') {
        Some((register, half @ ("l" | "h"))) => (register, Some(half == "h")),
        _ => (text, None),
    };
    if let Some(high) = half {
        same(
            "half",
            matches!(ours.part, Part::Bits { shift: 16, .. }),
            high,
        )?;
    }
    let count = ours.ty.dwords(if target.major() == 9 { 64 } else { 32 });
    let range = |file: &str, first: usize| match count {
        1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", first + count - 1),
    };
    let pair = |name: &str, index: u8| {
        format!(
            "{name}{}",
            if count > 1 {
                ""
            } else {
                ["_lo", "_hi"][usize::from(index & 1)]
            }
        )
    };
    let name = match ours.place {
        Place::Constant(value) => return constant(value, ours.ty, text),
        Place::Vgpr(index @ 256..) => range("a", usize::from(index) - 256),
        Place::Vgpr(index) => range("v", index.into()),
        Place::Sgpr(index @ (102 | 103)) if text.starts_with("flat") => pair("flat_scratch", index),
        Place::Sgpr(index @ (104 | 105)) if text.starts_with("xnack") => pair("xnack_mask", index),
        Place::Sgpr(index @ ..sgpr::VCC) => range("s", index.into()),
        Place::Sgpr(index @ ..sgpr::TTMP) => pair("vcc", index),
        Place::Sgpr(index @ ..sgpr::M0) => range("ttmp", (index - sgpr::TTMP).into()),
        Place::Sgpr(sgpr::M0) => "m0".into(),
        Place::Sgpr(sgpr::NULL) => "null".into(),
        Place::Sgpr(index) => pair("exec", index),
        Place::SharedBase => "src_shared_base".into(),
        Place::SharedLimit => "src_shared_limit".into(),
        Place::PrivateBase => "src_private_base".into(),
        Place::PrivateLimit => "src_private_limit".into(),
        Place::VccIsZero => "src_vccz".into(),
        Place::ExecIsZero => "src_execz".into(),
        Place::Scc => "src_scc".into(),
        Place::None => String::new(),
    };
    same("operand", name.as_str(), text)
}

fn constant(value: u64, ty: Type, text: &str) -> Result<(), String> {
    let formats = [Format::F16, Format::BF16, Format::F32, Format::F64];
    let agrees = match (number(text), text.parse::<f64>()) {
        (Some(written), _) if ty == Type::F64 && text.starts_with("0x") => {
            value >> 32 == written as u64 || value == written as u64
        }
        (Some(written), _) if ty.is_16_bit() => value as u16 == written as u16,
        (Some(written), _) => value as u32 == written as u32,
        (_, Ok(written)) => {
            let format = match ty {
                Type::F16 | Type::MixedF16 | Type::RawF16 | Type::PairF16 => &formats[..1],
                Type::RawBf16 | Type::PairBf16 => &formats[1..2],
                Type::Dwords(_) => &formats[..],
                _ => &formats[2 + usize::from(ty.is_64_bit())..][..1],
            };
            format
                .iter()
                .any(|format| (format.decode(value) / written - 1.0).abs() < 0.01)
        }
        _ => false,
    };
    if agrees {
        Ok(())
    } else {
        Err(format!("constant differs\n    ours {value:#x}"))
    }
}

fn addressing(inst: &Inst, text: &Text, target: Target) -> Result<(), String> {
    let offset = match &inst.op.action {
        Action::Memory(op) if matches!(op.addressing, Addressing::Two { .. }) => {
            text.number("offset0").unwrap_or(0) | text.number("offset1").unwrap_or(0) << 8
        }
        _ if text
            .value("offset")
            .is_some_and(|offset| offset.starts_with("swizzle")) =>
        {
            return Ok(());
        }
        _ => {
            let positional = text
                .operands
                .last()
                .and_then(|last| number(last))
                .filter(|_| inst.opcode.encoding == Encoding::Smem);
            text.number("offset").or(positional).unwrap_or(0)
        }
    };
    // Hardware ignores the top bit of these, which LLVM's assembler refuses to set.
    let ignored = match (inst.opcode.encoding, target.major()) {
        (Encoding::Flat, 10) => 1 << 11,
        (Encoding::Flat, 9 | 11) => 1 << 12,
        _ => 0,
    };
    same("offset", inst.immediate.into(), offset & !ignored)?;
    let (modifiers, to_lds) = (
        &inst.modifiers,
        text.has("lds") || inst.opcode.name.contains("_lds_"),
    );
    same(
        "flags",
        [
            modifiers.offset_in_vgpr,
            modifiers.indexed,
            modifiers.to_lds,
        ],
        [text.has("offen"), text.has("idxen"), to_lds],
    )
}

fn modifiers(inst: &Inst, text: &Text) -> Result<(), String> {
    same("clamp", inst.modifiers.clamp, text.has("clamp"))?;
    same(
        "omod",
        inst.modifiers.omod.into(),
        ["mul:2", "mul:4", "div:2"]
            .iter()
            .position(|omod| text.has(omod))
            .map_or(0, |index| index + 1),
    )?;
    for (key, operand) in [
        ("dst_sel", &inst.dst),
        ("src0_sel", &inst.src[0]),
        ("src1_sel", &inst.src[1]),
    ] {
        let Some(theirs) = text.value(key) else {
            continue;
        };
        let ours = match operand.part {
            Part::Bits { shift, width, rest } => {
                let unused = format!(
                    "UNUSED_{}",
                    if rest == Rest::Keep {
                        "PRESERVE"
                    } else if rest == Rest::Sign {
                        "SEXT"
                    } else {
                        "PAD"
                    }
                );
                if key == "dst_sel" {
                    same(
                        "dst_unused",
                        Some(unused.as_str()),
                        text.value("dst_unused"),
                    )?;
                }
                format!(
                    "{}_{}",
                    if width == 8 { "BYTE" } else { "WORD" },
                    shift / width
                )
            }
            _ => "DWORD".into(),
        };
        same(key, ours.as_str(), theirs)?;
    }
    let field = |shift: u32, mask: u32| Some(i64::from(inst.modifiers.fields >> shift & mask));
    for (key, ours) in [
        ("bitop3", field(4, 255)),
        ("cbsz", field(7, 7)),
        ("abid", field(0, 15)),
        ("blgp", field(4, 7)),
    ] {
        same(key, ours, text.number(key).or(ours))?;
    }
    let sources = inst
        .src
        .iter()
        .take(3)
        .filter(|operand| operand.exists())
        .count()
        - usize::from(inst.op.form == Form::Accumulate);
    let bits = |inst: &Inst, test: fn(&Operand) -> bool| {
        (0..sources)
            .map(|index| u32::from(test(&inst.src[index])) << index)
            .sum::<u32>()
    };
    let high = |operand: &Operand| {
        matches!(
            operand.part,
            Part::Bits { shift: 16, .. } | Part::SecondDword | Part::Halves([true, _])
        )
    };
    let list = |key, default| text.list(key, 1).unwrap_or(default);
    match (inst.opcode.encoding, inst.op.packing, &inst.second) {
        (Encoding::Vop3p, Packing::Packed, Some(second)) if inst.op.form != Form::MoveHalves => {
            same(
                "op_sel",
                [bits(inst, high), bits(second, high)],
                [list("op_sel", 0), list("op_sel_hi", (1 << sources) - 1)],
            )?;
            let negated = |operand: &Operand| operand.neg != 0;
            same(
                "neg",
                [bits(inst, negated), bits(second, negated)],
                [list("neg_lo", 0), list("neg_hi", 0)],
            )
        }
        (Encoding::Vop3p, Packing::Mixed { .. }, _) => {
            let halves = list("op_sel_hi", 0);
            same(
                "op_sel",
                [
                    bits(inst, high),
                    bits(inst, |operand| operand.ty == Type::MixedF16),
                ],
                [list("op_sel", 0) & halves, halves],
            )
        }
        (Encoding::Vop3, ..)
            if text.value("op_sel").is_some()
                && matches!(inst.op.action, Action::Vector(_))
                && inst.dst.ty != Type::U8 =>
        {
            let halves = bits(inst, |operand| operand.ty.is_16_bit())
                | u32::from(inst.dst.ty.is_16_bit()) << sources;
            same(
                "op_sel",
                bits(inst, high) | u32::from(high(&inst.dst)) << sources,
                list("op_sel", 0) & halves,
            )
        }
        _ => Ok(()),
    }
}

fn lane_pattern(inst: &Inst, text: &Text) -> Result<(), String> {
    let Some(dpp) = inst.modifiers.dpp else {
        return same("DPP", None, text.value("row_mask").or(text.value("dpp8")));
    };
    same("fi", dpp.fetch_inactive, text.has("fi:1"))?;
    let control = match dpp.pattern {
        DppPattern::Eight(lanes) => return same("dpp8", Some(lanes), text.list("dpp8", 3)),
        DppPattern::Control(control) => control,
    };
    let counted = [
        ("row_shl", 0x100),
        ("row_shr", 0x110),
        ("row_ror", 0x120),
        ("row_share", 0x150),
        ("row_newbcast", 0x150),
        ("row_xmask", 0x160),
    ];
    let named = [
        ("wave_shl:1", 0x130),
        ("wave_rol:1", 0x134),
        ("wave_shr:1", 0x138),
        ("wave_ror:1", 0x13c),
        ("row_mirror", 0x140),
        ("row_half_mirror", 0x141),
        ("row_bcast:15", 0x142),
        ("row_bcast:31", 0x143),
    ];
    let theirs = (text.list("quad_perm", 2))
        .or(counted
            .iter()
            .find_map(|(key, base)| Some(base + text.number(key)? as u32)))
        .or(named
            .iter()
            .find(|(name, _)| text.has(name))
            .map(|(_, control)| *control));
    same("DPP control", Some(control), theirs)?;
    let [rows, banks] = ["row_mask", "bank_mask"].map(|key| text.number(key).unwrap());
    let enabled = (0..64)
        .map(|lane| ((rows >> (lane / 16) & banks >> (lane % 16 / 4) & 1) as u64) << lane)
        .sum();
    same(
        "DPP masks",
        (dpp.enabled, dpp.zero_missing),
        (enabled, text.has("bound_ctrl:1")),
    )
}
