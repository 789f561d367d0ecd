//! The decoder against LLVM's disassembler, on every opcode with seeded random operand fields.

mod compare;
mod image;
mod samples;

use std::collections::BTreeSet;
use std::io::Write;
use std::process::{Command, Stdio};

use super::{Isa, decode};
use crate::opcodes::{self, Encoding};
use crate::{Cause, Target};

/// All that LLVM knows and the interpreter does not run, as parts of mnemonics.
const NOT_RUN: [(&str, &[&str]); 7] = [
    (
        "typed buffers",
        &["tbuffer_", "_hi_format_", "_format_d16_hi"],
    ),
    (
        "graphics",
        &[
            "_interp_",
            "v_mullit",
            "v_screen_partition",
            "_ordered_",
            "_gs_reg_",
            "_bvh_",
            "s_setkill",
            "s_sendmsghalt",
        ],
    ),
    (
        "block transfers, and transposes of less than a byte",
        &["_b64_tr_b4", "_b96_tr_b6", "_load_block", "_store_block"],
    ),
    ("global wave semaphores", &["ds_gws_sema_"]),
    (
        "named barriers and dynamic registers",
        &[
            "s_barrier_init",
            "s_barrier_join",
            "s_barrier_leave",
            "s_get_barrier_state",
            "s_alloc_vgpr",
        ],
    ),
    (
        "control flow that LLVM never emits",
        &[
            "_fork",
            "s_cbranch_join",
            "s_rfe_restore",
            "s_subvector_loop",
        ],
    ),
    (
        "oddments",
        &[
            "s_scratch_",
            "buffer_store_lds",
            "ds_condxchg32",
            "_src2_",
            "s_get_waveid",
            "v_swaprel",
            "v_cvt_pkaccum",
            "v_mqsad_u32_u8",
        ],
    ),
];

/// Operands and modifiers that make any instruction one that is not run.
const FORMS_NOT_RUN: &[&str] = &[
    "v_pk_fmac_f16_",
    "v_nop ",
    " gds",
    " tfe",
    " lwe",
    " r128",
    "src_lds_direct",
    "src_pops_exiting_wave_id",
];

/// LLVM disassembles some operands that the target does not have.
fn meaningless(target: Target, text: &str) -> bool {
    let writes_constant = text
        .split(' ')
        .nth(1)
        .is_some_and(|first| first.starts_with("src_"));
    // It also shows some inline constants as an f16's bits, and then encodes those as literals.
    let half_bits = [
        "3118", "3800", "b800", "3c00", "bc00", "4000", "c000", "4400", "c400",
    ];
    let respelt = text.split([' ', ',', '|', '(', ')']).any(|word| {
        word.strip_prefix("0x")
            .is_some_and(|bits| half_bits.contains(&bits))
    });
    let names_accumulator = text.split(' ').skip(1).take(3).any(|word| {
        let number = word.strip_prefix("a[").or(word.strip_prefix('a'));
        number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
    });
    respelt
        || names_accumulator && !text.contains("v_") && !target.has_unified_registers()
        || text.contains("/*")
        || text.contains("src_flat_scratch")
        || writes_constant
        || target.major() == 9 && text.contains("null")
}

/// Each valid instruction among `samples`, as text and as the words that LLVM encodes that in.
fn disassemble(target: Target, samples: &[Vec<u32>]) -> Vec<(String, Vec<u32>)> {
    let line = |words: &Vec<u32>| {
        format!(
            "{:?}\n",
            words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>()
        )
    };
    let input: String = samples.iter().map(line).collect();
    let mut llvm = Command::new("llvm-mc-22")
        .args([
            "--triple=amdgcn",
            "--disassemble",
            "--show-encoding",
            "--mcpu",
            target.name(),
        ])
        .args((target.major() >= 11).then_some("--mattr=+real-true16"))
        .env("LLVM_DISABLE_SYMBOLIZATION", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .expect("llvm-mc-22 is installed");
    llvm.stdin
        .take()
        .unwrap()
        .write_all(input.as_bytes())
        .unwrap();
    let output = llvm.wait_with_output().unwrap();
    if output.status.code().is_none() {
        // LLVM 22 crashes on a few malformed instructions. Keep what can be had without them.
        let parts = samples
            .chunks(samples.len().div_ceil(8))
            .filter(|_| samples.len() > 8);
        return parts.flat_map(|part| disassemble(target, part)).collect();
    }
    let parse = |line: &str| {
        let (text, bytes) = line.split_once("; encoding: [")?;
        let bytes = bytes
            .trim_end_matches(']')
            .split(',')
            .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        let words = bytes
            .collect::<Vec<u8>>()
            .as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word))
            .collect();
        (!meaningless(target, text)).then(|| (text.trim().to_owned(), words))
    };
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter_map(parse)
        .collect()
}

/// Gives the opcodes that the instruction is made of.
fn check(target: Target, text: &str, words: &[u32]) -> Result<Vec<(&'static str, u32)>, String> {
    let fetch = |index: usize| words.get(index).copied().ok_or(Cause::Cancelled);
    let name = compare::mnemonic(text);
    let listed = NOT_RUN
        .iter()
        .flat_map(|(_, parts)| *parts)
        .any(|part| name.contains(part));
    match decode(
        Isa {
            target,
            first_agpr: 256,
        },
        &fetch,
    ) {
        Ok(_) if listed => Err("runs, but is listed as not run".into()),
        Ok(inst) if usize::from(inst.bytes) != 4 * words.len() => {
            Err(format!("is {} bytes long", inst.bytes))
        }

        Ok(inst) => {
            compare::instruction(&inst, text, target)?;
            let halves = std::iter::once(&inst).chain(inst.second.as_deref());
            Ok(halves
                .map(|half| (half.opcode.encoding.name(), half.opcode.number))
                .collect())
        }
        Err(Cause::UnknownInstruction {
            mnemonic,
            encoding,
            opcode,
            ..
        }) if (listed
            || FORMS_NOT_RUN.iter().any(|form| text.contains(form))
            || text.contains("_format_") && text.contains(" lds"))
            && mnemonic
                .as_ref()
                .is_none_or(|mnemonic| mnemonic == name || text.contains("::")) =>
        {
            Ok(vec![(encoding, opcode)])
        }
        // Only the image instructions in the tables are run.
        Err(Cause::UnknownInstruction {
            mnemonic: None,
            encoding: "MIMG",
            ..
        }) => Ok(Vec::new()),
        Err(Cause::IllegalInstruction { .. }) if name == "v_illegal" => Ok(Vec::new()),
        Err(Cause::IllegalInstruction { word }) if name == "s_code_end" => {
            Ok(vec![("SOPP", word >> 16 & 0x7f)])
        }

        Err(Cause::Cancelled) => Err("is longer".into()),
        Err(cause) => Err(cause.to_string()),
    }
}

fn sweep(target: Target) {
    let rng = &mut fastrand::Rng::with_seed(target as u64);
    let formats = samples::formats(target);
    let mut samples = Vec::new();
    for format in &formats {
        samples.extend(
            format
                .opcodes
                .clone()
                .flat_map(|opcode| [opcode; 12])
                .map(|opcode| format.sample(opcode, rng)),
        );
    }
    let mut seen = BTreeSet::new();
    let mut failures = std::collections::BTreeMap::new();
    let mut unseen: Vec<(Encoding, u32)> = Vec::new();
    // Some instructions are valid for few operand fields, so they get further rounds.
    for _ in 0..20 {
        for (text, words) in disassemble(target, &samples) {
            match check(target, &text, &words) {
                Ok(opcodes) => seen.extend(opcodes),
                Err(why) => drop(failures.insert(
                    (why.lines().next().unwrap().to_owned(), text[..4].to_owned()),
                    format!("{text} {words:08x?}: {why}"),
                )),
            }
        }
        samples.clear();
        unseen.clear();
        for format in &formats {
            for opcode in format.opcodes.clone() {
                if opcodes::find(target, format.encoding, opcode).is_some()
                    && !seen.contains(&(format.encoding.name(), opcode))
                {
                    unseen.push((format.encoding, opcode));
                    samples.extend((0..100).map(|_| format.sample(opcode, rng)));
                }
            }
        }
        if unseen.is_empty() {
            break;
        }
    }
    assert!(
        failures.is_empty(),
        "{}",
        failures.into_values().collect::<Vec<_>>().join("\n")
    );
    assert!(unseen.is_empty(), "LLVM does not know {unseen:?}");
}

macro_rules! sweeps {
    ($($name:ident: $target:ident,)*) => {$(
        #[test]
        fn $name() {
            sweep(Target::$target);
        }
    )*};
}

sweeps! {
    gfx900: Gfx900,
    gfx906: Gfx906,
    gfx908: Gfx908,
    gfx90a: Gfx90a,
    gfx942: Gfx942,
    gfx950: Gfx950,
    gfx1010: Gfx1010,
    gfx1030: Gfx1030,
    gfx1100: Gfx1100,
    gfx1151: Gfx1151,
    gfx1201: Gfx1201,
}
