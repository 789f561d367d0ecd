//! The model in C syntax.

use anyhow::Result;

use crate::model::*;

const LINE_WIDTH: usize = 100;

/// Enums that C++ declares with `int` underneath, because callers cast other enums to them.
const INT_BASED: [&str; 3] = [
    "hsa_region_info_t",
    "hsa_amd_region_info_t",
    "hsa_amd_dma_buf_mapping_type_t",
];

/// Areas whose structs have no `_s` tag, so C++ mangles them by their typedef name.
const UNTAGGED: [&str; 3] = ["aqlprofile", "pc_sampling", "tool_event"];

/// Declares `name` with type `ty`. An empty name gives the type alone.
pub fn declare(ty: &Type, name: &str) -> String {
    match ty {
        Type::Named(ty) => {
            let stars = name.len() - name.trim_start_matches('*').len();
            format!("{}{} {}", type_name(ty), &name[..stars], &name[stars..])
                .trim_end()
                .into()
        }
        Type::Volatile(ty) => format!("volatile {}", declare(ty, name)),
        Type::Pointer {
            to,
            constant: false,
        } => declare(to, &format!("*{name}")),
        Type::Pointer { to, constant: true } => match **to {
            Type::Named(_) | Type::Volatile(_) => {
                format!("const {}", declare(to, &format!("*{name}")))
            }
            _ => declare(to, &format!("const *{name}")),
        },
        Type::Array { of, length } if length == "0" => declare(of, &format!("{name}[]")),
        Type::Array { of, length } => declare(of, &format!("{name}[{length}]")),
        Type::Callback(signature) => prototype(signature, &format!("(*{name})"), None),
    }
}

fn type_name(rust: &str) -> String {
    match rust {
        "u8" | "u16" | "u32" | "u64" => format!("uint{}_t", &rust[1..]),
        "i8" | "i16" | "i32" | "i64" => format!("int{}_t", &rust[1..]),
        "usize" => "size_t".into(),
        _ => rust.trim_start_matches("c_").into(),
    }
}

/// A function declarator. With `indent`, one that is too long gets a line for each parameter.
pub fn prototype(signature: &Signature, name: &str, indent: Option<&str>) -> String {
    let mut parameters: Vec<_> = signature
        .parameters
        .iter()
        .map(|(name, ty)| declare(ty, name))
        .collect();
    if parameters.is_empty() {
        parameters.push("void".into());
    }
    let void = Type::Named("c_void".into());
    let head = declare(signature.result.as_deref().unwrap_or(&void), name);
    let line = format!("{head}({})", parameters.join(", "));
    match indent {
        Some(indent) if indent.len() + line.len() >= LINE_WIDTH => {
            let next = format!("\n{indent}    ");
            format!("{head}({next}{})", parameters.join(&format!(",{next}")))
        }
        _ => line,
    }
}

fn comment(docs: &[String], indent: &str) -> String {
    let lines = docs.iter().map(|line| line.replace("*/", "* /"));
    match lines.collect::<Vec<_>>().as_slice() {
        [] => String::new(),
        [line] => format!("{indent}/** {line} */\n"),
        lines => {
            let line = |line| format!("{indent} * {line}").trim_end().to_owned() + "\n";
            format!(
                "{indent}/**\n{}{indent} */\n",
                lines.iter().map(line).collect::<String>()
            )
        }
    }
}

fn number(number: Number) -> String {
    if number.hexadecimal {
        format!("{:#X}", number.value)
    } else {
        number.value.to_string()
    }
}

pub fn function(family: &Family, function: &Function) -> String {
    let name = format!("{} {}", family.marker, function.name);
    format!(
        "{}{};\n",
        comment(&function.docs, ""),
        prototype(&function.signature, &name, Some(""))
    )
}

pub fn item(interface: &Interface, item: &Item) -> Result<String> {
    let name = &item.name;
    let declaration = match &item.kind {
        Kind::Constant(value) => format!("#define {name} {}", number(*value)),
        Kind::Alias(Type::Callback(signature)) => {
            format!(
                "typedef {};",
                prototype(signature, &format!("(*{name})"), Some(""))
            )
        }
        Kind::Alias(ty) => format!("typedef {};", declare(ty, name)),
        Kind::Opaque => format!("typedef struct {name} {name};"),
        Kind::Enum(values) => enumeration(item, values.iter().map(enumerator).collect()),
        Kind::BitFields(fields) => enumeration(item, fields.iter().map(bit_field).collect()),
        Kind::Record(record) => {
            let aligned = record
                .alignment
                .map(|bytes| format!("__ALIGNED__({bytes}) "));
            let head = format!("{} {}", keyword(record), aligned.unwrap_or_default());
            format!(
                "typedef {head}{} {{\n{}}} {name};",
                tag(item),
                fields(interface, record, "  ")
            )
        }
        Kind::Table(table) => {
            format!(
                "typedef struct {} {{\n{}}} {name};",
                tag(item),
                slots(interface, table)?
            )
        }
    };
    Ok(format!("{}{declaration}\n", comment(&item.docs, "")))
}

fn keyword(record: &Record) -> &'static str {
    if record.is_union { "union" } else { "struct" }
}

fn tag(item: &Item) -> String {
    let untagged = UNTAGGED.contains(&item.area.as_str());
    match (&item.tag, item.name.strip_suffix("_t")) {
        (Some(tag), _) => tag.clone(),
        (None, Some(stem)) if !untagged => format!("{stem}_s"),
        (None, _) => item.name.clone(),
    }
}

fn enumerator(it: &Enumerator) -> String {
    format!(
        "{}  {} = {},\n",
        comment(&it.docs, "  "),
        it.name,
        number(it.value)
    )
}

fn bit_field(BitField { name, shift, width }: &BitField) -> String {
    format!("  AMD_HSA_BITS_CREATE_ENUM_ENTRIES({name}, {shift}, {width}),\n")
}

fn enumeration(item: &Item, body: String) -> String {
    let name = &item.name;
    if name.is_empty() {
        return format!("enum {{\n{body}}};");
    }
    // Programs spell the `amd_` enums as `enum NAME`.
    let tag = item
        .tag
        .as_ref()
        .or(name.starts_with("amd_").then_some(name));
    let tag = tag.map(|tag| format!("{tag} ")).unwrap_or_default();
    let base = if INT_BASED.contains(&name.as_str()) {
        "HSA_ENUM_OF_INT "
    } else {
        ""
    };
    format!("typedef enum {tag}{base}{{\n{body}}} {name};")
}

fn fields(interface: &Interface, record: &Record, indent: &str) -> String {
    let field = |field: &Field| {
        let declaration = match (&field.in_c, interface.nameless_record(&field.ty)) {
            (InC::Covered, _) => return String::new(),
            (InC::Declaration(code), _) => code.clone(),
            (InC::Same, None) => declare(&field.ty, &field.name),
            (InC::Same, Some(inner)) => {
                let body = fields(interface, inner, &format!("{indent}  "));
                let name = if inner.is_union {
                    String::new()
                } else {
                    format!(" {}", field.name)
                };
                format!("{} {{\n{body}{indent}}}{name}", keyword(inner))
            }
        };
        format!("{}{indent}{declaration};\n", comment(&field.docs, indent))
    };
    record.fields.iter().map(field).collect()
}

fn slots(interface: &Interface, table: &Table) -> Result<String> {
    let mut text = String::from(if table.versioned {
        "  ApiTableVersion version;\n"
    } else {
        ""
    });
    for slot in &table.slots {
        let (signature, member) = (&interface.function(slot)?.signature, table.member(slot));
        text += &if table.versioned {
            format!("  decltype({slot})* {member};\n")
        } else {
            format!(
                "  {};\n",
                prototype(signature, &format!("(*{member})"), Some("  "))
            )
        };
    }
    Ok(text)
}
