//! Which instruction each opcode is, per target.
//!
//! A table is made of sections. A header lists the encodings that the section is for and, unless
//! it is for the whole generation, the targets, where `+` adds all later ones. Each line gives an opcode
//! and the mnemonics from there on, less the encoding's prefix. An opcode that is not listed is an illegal
//! instruction, except among the image instructions, of which only those that are run are listed.

use std::sync::OnceLock;

use crate::Target;
use crate::ops::{self, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Sop2,
    Sopk,
    Sop1,
    Sopc,
    Sopp,
    Smem,
    Vop2,
    Vop1,
    Vopc,
    Vop3,
    Vop3p,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mimg,
}

/// Each encoding's name and mnemonic prefix, in the order of the enum.
const ENCODINGS: [(&str, &str); 18] = [
    ("SOP2", "s"),
    ("SOPK", "s"),
    ("SOP1", "s"),
    ("SOPC", "s"),
    ("SOPP", "s"),
    ("SMEM", "s"),
    ("VOP2", "v"),
    ("VOP1", "v"),
    ("VOPC", "v"),
    ("VOP3", "v"),
    ("VOP3P", "v"),
    ("VOPD", "v_dual"),
    ("DS", "ds"),
    ("FLAT", "flat"),
    ("GLOBAL", "global"),
    ("SCRATCH", "scratch"),
    ("MUBUF", "buffer"),
    ("MIMG", "image"),
];

impl Encoding {
    pub fn name(self) -> &'static str {
        ENCODINGS[self as usize].0
    }
}

pub struct Opcode {
    pub encoding: Encoding,
    pub number: u32,
    pub name: &'static str,
    /// `None` for an instruction that the interpreter does not run.
    pub op: Option<Op>,
}

impl Opcode {
    pub fn mnemonic(&self) -> String {
        format!("{}_{}", ENCODINGS[self.encoding as usize].1, self.name)
    }
}

/// A name from the table, and its meaning once an instruction has needed it.
type Slot = Option<(&'static str, OnceLock<Box<Opcode>>)>;

pub fn find(target: Target, encoding: Encoding, number: u32) -> Option<&'static Opcode> {
    static TABLES: [OnceLock<Vec<Vec<Slot>>>; Target::ALL.len()] = [const { OnceLock::new() }; _];
    let table = TABLES[target as usize].get_or_init(|| parse(target));
    let (name, opcode) = table[encoding as usize].get(number as usize)?.as_ref()?;
    Some(opcode.get_or_init(|| {
        let op = ops::lookup(target, encoding, name);
        Box::new(Opcode {
            encoding,
            number,
            name,
            op,
        })
    }))
}

fn parse(target: Target) -> Vec<Vec<Slot>> {
    let text = match target.major() {
        9 => include_str!("gfx9.txt"),
        10 => include_str!("gfx10.txt"),
        11 => include_str!("gfx11.txt"),
        _ => include_str!("gfx12.txt"),
    };
    let mut table = Vec::from(ENCODINGS.map(|_| Vec::new()));
    for section in text.split('[').skip(1) {
        let (header, body) = section.split_once(']').expect("a section has a header");
        let from =
            |first: Target| first <= target && header.contains(&format!("{}+", first.name()));
        if header.contains("gfx")
            && !header.contains(target.name())
            && !Target::ALL.into_iter().any(from)
        {
            continue;
        }
        for (slots, (encoding, _)) in table.iter_mut().zip(ENCODINGS) {
            if header
                .split(' ')
                .any(|word| word.eq_ignore_ascii_case(encoding))
            {
                fill(slots, body);
            }
        }
    }
    table
}

fn fill(slots: &mut Vec<Slot>, body: &'static str) {
    let mut number = 0;
    for word in body.split_ascii_whitespace() {
        if let Ok(first) = word.parse() {
            number = first;
            continue;
        }
        slots.resize_with(slots.len().max(number + 1), || None);
        slots[number] = Some((word, OnceLock::new()));
        number += 1;
    }
}
