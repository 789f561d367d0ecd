//! Descriptions of code objects and executables, for the loader's dump options.

use std::fmt::Write;

use super::{Executable, Origin};
use crate::code_object::{CodeObject, KernelDescriptor, SymbolKind};

fn describe_kernel(descriptor: &KernelDescriptor) -> String {
    format!(
        "kernel, wave{}, {} bytes of arguments, {} of group memory, {} of scratch",
        descriptor.wavefront_size,
        descriptor.kernarg_bytes,
        descriptor.group_bytes,
        descriptor.private_bytes
    )
}

/// The object's target, and the words of its code at their offsets. `llvm-objdump` names them.
pub fn code(object: &CodeObject) -> String {
    let mut text = format!("{}, code object version {}\n", object.isa, object.version);
    for (start, bytes) in object.code() {
        for (offset, line) in (start..).step_by(16).zip(bytes.chunks(16)) {
            let words = line
                .as_chunks()
                .0
                .iter()
                .map(|word| format!(" {:08x}", u32::from_le_bytes(*word)));
            let _ = writeln!(text, "{offset:#010x}:{}", words.collect::<String>());
        }
    }
    text
}

/// Where each code object and symbol has been placed.
pub fn executable(executable: &Executable) -> String {
    let objects = executable.objects.iter().map(|object| {
        format!(
            "{:#x} {} bytes from {}\n",
            object.address(),
            object.image.len(),
            object.reader.uri.to_string_lossy()
        )
    });
    let symbols = executable.symbols.all().iter().map(|symbol| {
        let what = match symbol.origin {
            Origin::Loaded {
                kind: SymbolKind::Variable { .. },
                size,
                ..
            } => format!("variable of {size} bytes"),
            _ => executable
                .kernel(symbol)
                .as_ref()
                .map_or("external variable".to_owned(), describe_kernel),
        };
        format!(
            "{:#x} {}: {what}\n",
            symbol.address,
            executable.symbols.name(symbol).escape_ascii()
        )
    });
    objects.chain(symbols).collect()
}
