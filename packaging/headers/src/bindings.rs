//! The model as Rust bindings for a client of any libhsa-runtime64.

use anyhow::Result;

use crate::model::{Family, Interface, Kind, Linkage, Signature, Type};
use crate::{probe, repository};

/// For a build script: writes `bindings.rs`, `widths.rs` and `layouts.rs` into its output folder.
pub fn write_for_build(family: &'static Family) -> Result<()> {
    for input in [family.types, family.functions] {
        println!(
            "cargo::rerun-if-changed={}",
            repository().join(input).display()
        );
    }
    let (interface, out) = (Interface::of(family)?, std::env::var("OUT_DIR")?);
    for (name, text) in [
        ("bindings", bindings(&interface)),
        ("widths", info_widths(&interface)),
        ("layouts", probe::rust_facts(&interface)),
    ] {
        std::fs::write(format!("{out}/{name}.rs"), text)?;
    }
    Ok(())
}

/// One `bind!(exported|extension|tool fn NAME(PARAMETERS) -> RESULT);` line for each entry point. The
/// client defines `bind!`.
pub fn bindings(interface: &Interface) -> String {
    let mut text = String::new();
    for function in &interface.functions {
        let lookup = match function.linkage {
            Linkage::Exported => "exported",
            Linkage::Extension if function.name.contains("_loader_") => "extension",
            Linkage::Extension => "tool",
            Linkage::Declared => continue,
        };
        text += &format!(
            "bind!({lookup} fn {}{});\n",
            function.name,
            tail(&function.signature)
        );
    }
    text
}

/// A Rust array of `(attribute, bytes)` for each info attribute whose documented type has a fixed
/// size.
pub fn info_widths(interface: &Interface) -> String {
    let mut rows = String::new();
    for item in &interface.items {
        let Kind::Enum(values) = &item.kind else {
            continue;
        };
        for value in values {
            let documented = value.docs.first().and_then(|line| line.strip_prefix('`'));
            if let Some(ty) = documented.and_then(|line| sized_like(line.split('`').next()?)) {
                rows += &format!("({:?}, size_of::<{ty}>()),\n", value.name);
            }
        }
    }
    format!("[{rows}]")
}

/// A Rust type of the same size as a C type.
fn sized_like(c_type: &str) -> Option<String> {
    if let Some((element, length)) = c_type.strip_suffix(']').and_then(|it| it.split_once('[')) {
        return Some(format!(
            "[{}; {}]",
            sized_like(element)?,
            length.parse::<usize>().ok()?
        ));
    }
    Some(match c_type {
        _ if c_type.ends_with('*') || c_type == "size_t" => "usize".into(),
        _ if c_type.starts_with("hsa_") || c_type == "bool" => c_type.into(),
        "char" | "int" => format!("c_{c_type}"),
        _ => format!("u{}", c_type.trim_matches(|c: char| !c.is_ascii_digit())),
    })
}

fn tail(signature: &Signature) -> String {
    let types = signature.parameters.iter().map(|(_, ty)| rust(ty));
    let parameters: Vec<_> = types
        .enumerate()
        .map(|(at, ty)| format!("p{at}: {ty}"))
        .collect();
    let result = signature.result.as_ref().map_or("()".into(), |ty| rust(ty));
    format!("({}) -> {result}", parameters.join(", "))
}

fn rust(ty: &Type) -> String {
    match ty {
        Type::Named(name) => name.clone(),
        Type::Volatile(ty) => rust(ty),
        Type::Pointer { to, constant } => {
            format!("*{} {}", if *constant { "const" } else { "mut" }, rust(to))
        }
        Type::Array { of, length } => format!("[{}; {length}]", rust(of)),
        Type::Callback(signature) => format!("Option<unsafe extern \"C\" fn{}>", tail(signature)),
    }
}
