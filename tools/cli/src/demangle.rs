//! Kernels' names as their source has them. The command and the tracer share this file.

pub fn demangled(name: &str) -> String {
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with("_Z"));
    symbol
        .and_then(|symbol| symbol.demangle(&Default::default()).ok())
        .unwrap_or_else(|| name.to_owned())
}
