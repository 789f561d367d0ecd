//! The C interface, apart from the syntax of either language.

use anyhow::{Context, Result};

/// What tells the two interfaces apart. Paths start at the repository's root.
#[derive(PartialEq)]
pub struct Family {
    pub types: &'static str,
    pub functions: &'static str,
    pub templates: &'static str,
    pub headers: &'static str,
    /// The macro that comes before each function's name.
    pub marker: &'static str,
}

pub const HSA: Family = Family {
    types: "src/abi",
    functions: "src/api",
    templates: "packaging/headers/templates",
    headers: "include/hsa",
    marker: "HSA_API",
};

pub const THUNK: Family = Family {
    types: "src/abi/kmt",
    functions: "src/api/kmt",
    templates: "packaging/headers/thunk-templates",
    headers: "include/hsakmt",
    marker: "HSAKMTAPI",
};

pub struct Interface {
    pub family: &'static Family,
    pub items: Vec<Item>,
    pub functions: Vec<Function>,
}

/// A declaration in `src/abi`, other than a function.
pub struct Item {
    /// The file that declares it, or the header that an `in` block of `c_enum!` names.
    pub area: String,
    pub docs: Vec<String>,
    /// Empty for an anonymous enum.
    pub name: String,
    /// The C tag, where it is not the usual one.
    pub tag: Option<String>,
    pub kind: Kind,
}

pub enum Kind {
    Constant(Number),
    Alias(Type),
    Enum(Vec<Enumerator>),
    BitFields(Vec<BitField>),
    Record(Record),
    Opaque,
    Table(Table),
}

#[derive(Clone, Copy)]
pub struct Number {
    pub value: i64,
    pub hexadecimal: bool,
}

pub struct Enumerator {
    pub docs: Vec<String>,
    pub name: String,
    pub value: Number,
}

pub struct BitField {
    pub name: String,
    pub shift: i64,
    pub width: i64,
}

pub struct Record {
    pub is_union: bool,
    pub alignment: Option<i64>,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub docs: Vec<String>,
    pub name: String,
    pub ty: Type,
    pub in_c: InC,
}

/// How a field appears in the header.
pub enum InC {
    Same,
    Declaration(String),
    /// Another field's declaration covers it.
    Covered,
}

pub struct Table {
    pub versioned: bool,
    pub slots: Vec<String>,
}

#[derive(Clone)]
pub enum Type {
    /// Under its Rust name.
    Named(String),
    Volatile(Box<Type>),
    Pointer {
        to: Box<Type>,
        constant: bool,
    },
    Array {
        of: Box<Type>,
        length: String,
    },
    Callback(Signature),
}

#[derive(Clone)]
pub struct Signature {
    pub parameters: Vec<(String, Type)>,
    pub result: Option<Box<Type>>,
}

pub struct Function {
    pub docs: Vec<String>,
    pub name: String,
    pub signature: Signature,
    pub linkage: Linkage,
}

#[derive(Clone, PartialEq)]
pub enum Linkage {
    Exported,
    /// Reached through a table.
    Extension,
    /// Defined by another library.
    Declared,
}

impl Interface {
    pub fn function(&self, name: &str) -> Result<&Function> {
        self.functions
            .iter()
            .find(|function| function.name == name)
            .with_context(|| format!("a table names {name}, which is not declared"))
    }

    /// The record of a type that has no name in C, and is spelt out where it is used.
    pub fn nameless_record(&self, ty: &Type) -> Option<&Record> {
        let Type::Named(name) = ty else { return None };
        self.items.iter().find_map(|item| match &item.kind {
            Kind::Record(record) if item.name == *name && item.is_nameless() => Some(record),
            _ => None,
        })
    }
}

impl Item {
    /// Whether only Rust has a name for this type.
    pub fn is_nameless(&self) -> bool {
        self.name.ends_with("Payload")
    }
}

impl Table {
    /// The C name of a slot.
    pub fn member(&self, slot: &str) -> String {
        format!("{slot}{}", if self.versioned { "_fn" } else { "" })
    }
}
