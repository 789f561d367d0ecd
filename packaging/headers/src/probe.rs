//! Programs that print what a compiler makes of the interface, one fact on each line, so that two
//! sets of headers can be compared.

use crate::model::*;
use crate::{c, template};

/// These use C++ alone, in AMD's version.
const CPP_AREAS: [&str; 3] = ["api_table", "elf", "elf_header"];

const HSA_INCLUDES: &str = r#"
#define AMD_INTERNAL_BUILD
#include <elf.h>
#include "hsa.h"
#include "amd_hsa_kernel_code.h"
#include "amd_hsa_signal.h"
#include "hsa_amd_tool.h"
#include "hsa_api_trace_version.h"
#include "hsa_ext_amd.h"
#include "hsa_ext_finalize.h"
#include "hsa_ven_amd_aqlprofile.h"
#include "hsa_ven_amd_loader.h"
#ifdef __cplusplus
#include "amd_hsa_elf.h"
#include "hsa_api_trace.h"
using namespace ELF;
#endif
"#;

const PRELUDE: &str = r#"
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#ifdef __cplusplus
#include <typeinfo>
#define MANGLED(label, type) printf("type %s %s\n", label, typeid(type).name());
#else
#define MANGLED(label, type)
#endif
#define FACT(label, value) printf("%s %lld\n", label, (long long)(value));
#define VALUE(name) FACT("value " #name, name)
#define SHAPE(t) FACT("size " #t, sizeof(t)) FACT("align " #t, __alignof__(t)) MANGLED(#t, t)
#define MEMBER(t, m) FACT("offset " #t "." #m, offsetof(t, m)) MANGLED(#t "." #m, decltype(t::m)*)
#define BITS(t, m) { t it; memset(&it, 0, sizeof it); it.m -= 1; printf("bits " #t "." #m); \
  for (size_t i = 0; i < sizeof it; i++) printf(" %x", ((unsigned char*)&it)[i]); puts(""); }
"#;

/// A C or C++ program. C++ also prints mangled types, which cover tags and qualifiers; C checks the
/// type of each function as it compiles.
pub fn program(interface: &Interface, cpp: bool) -> String {
    let mut lines = Vec::new();
    let available = |area: &str| cpp || !CPP_AREAS.contains(&area);
    for item in interface
        .items
        .iter()
        .filter(|it| available(&it.area) && !it.is_nameless())
    {
        let name = &item.name;
        match &item.kind {
            Kind::Opaque => {}
            Kind::Constant(_) => lines.push(format!("VALUE({name})")),
            Kind::Alias(_) => lines.push(format!("SHAPE({name})")),
            Kind::Enum(values) => {
                lines.extend(values.iter().map(|it| format!("VALUE({})", it.name)));
                if !name.is_empty() {
                    let keyword = if name.starts_with("amd_") && !cpp {
                        "enum "
                    } else {
                        ""
                    };
                    lines.push(format!("SHAPE({keyword}{name})"));
                }
            }
            Kind::BitFields(fields) => {
                lines.extend(fields.iter().map(|BitField { name, .. }| {
                    format!("VALUE({name}) VALUE({name}_SHIFT) VALUE({name}_WIDTH)")
                }))
            }
            Kind::Record(record) => {
                lines.push(format!("SHAPE({name})"));
                members(interface, name, record, &mut lines);
            }
            Kind::Table(table) => {
                lines.push(format!("SHAPE({name})"));
                lines.extend(
                    table
                        .slots
                        .iter()
                        .map(|it| format!("MEMBER({name}, {})", table.member(it))),
                );
            }
        }
    }
    for function @ Function {
        name, signature, ..
    } in &interface.functions
    {
        if cpp {
            lines.push(format!("MANGLED(\"{name}\", decltype({name}))"));
        } else if template::home(function) != Some("hsa_api_trace") {
            let ty = c::prototype(signature, "", None);
            let same = format!("__builtin_types_compatible_p(__typeof__({name}), {ty})");
            lines.push(format!(
                "_Static_assert({same}, \"{name} has another type\");"
            ));
        }
    }
    let includes = match *interface.family == THUNK {
        true => "#include \"hsakmt.h\"",
        false => HSA_INCLUDES,
    };
    format!(
        "{includes}{PRELUDE}int main(void) {{\n{}\n}}\n",
        lines.join("\n")
    )
}

fn members(interface: &Interface, owner: &str, record: &Record, lines: &mut Vec<String>) {
    for field in &record.fields {
        match (&field.in_c, interface.nameless_record(&field.ty)) {
            (InC::Covered, _) => {}
            (InC::Same, Some(inner)) if inner.is_union => members(interface, owner, inner, lines),
            (InC::Same, _) => lines.push(format!("MEMBER({owner}, {})", field.name)),
            (InC::Declaration(code), _) => {
                for declarator in flattened(code).split([';', ',']) {
                    let probe = if declarator.contains(':') {
                        "BITS"
                    } else {
                        "MEMBER"
                    };
                    let before_size = declarator.split([':', '[']).next().unwrap_or_default();
                    match before_size.split_whitespace().last() {
                        None => {}
                        Some(member) => lines.push(format!("{probe}({owner}, {member})")),
                    }
                }
            }
        }
    }
}

/// Moves the members of a named inner struct or union out, as `outer.member`.
fn flattened(code: &str) -> String {
    let Some((before, after)) = code.split_once('}') else {
        return code.into();
    };
    let (before, body) = before.rsplit_once('{').unwrap_or_default();
    let (outer, after) = after.split_once(';').unwrap_or((after, ""));
    let prefix = match outer.trim() {
        "" => String::new(),
        outer => format!("{outer}."),
    };
    let member = |declarator: &str| {
        let (named, width) = declarator.split_at(declarator.find(':').unwrap_or(declarator.len()));
        Some(format!(
            "{prefix}{}{width};",
            named.split_whitespace().last()?
        ))
    };
    let members: String = body.split([';', ',']).filter_map(member).collect();
    flattened(&format!(
        "{before} {members} {} ;{after}",
        if prefix.is_empty() { "" } else { outer }
    ))
}

/// A Rust array of `(label, value)` for the size, alignment and offset lines of the C++ program.
pub fn rust_facts(interface: &Interface) -> String {
    let mut text = String::new();
    let mut fact = |label: String, value: String| {
        text += &format!("({label:?}, {value}),\n");
    };
    for Item { name, kind, .. } in interface.items.iter().filter(|it| !it.is_nameless()) {
        if matches!(kind, Kind::Record(_) | Kind::Table(_) | Kind::Alias(_)) {
            fact(format!("size {name}"), format!("size_of::<{name}>()"));
            fact(format!("align {name}"), format!("align_of::<{name}>()"));
        }
        let Kind::Record(record) = kind else { continue };
        for field in &record.fields {
            let bit_fields = matches!(&field.in_c, InC::Declaration(code) if code.contains(':'));
            if !bit_fields && interface.nameless_record(&field.ty).is_none() {
                let field = &field.name;
                fact(
                    format!("offset {name}.{field}"),
                    format!("offset_of!({name}, r#{field})"),
                );
            }
        }
    }
    format!("[{text}]")
}
