//! Generates the bindings from the runtime's own declarations, and the table of kernel objects.

use std::path::Path;
use std::{env, fs};

use rocr_headers::model::Interface;
use rocr_headers::{bindings, files_under, probe};

fn main() -> anyhow::Result<()> {
    for input in ["../src/abi", "../src/api", "kernels"] {
        println!("cargo::rerun-if-changed={input}");
    }
    // The benchmark counts ioctls by defining the function itself.
    println!("cargo::rustc-link-arg-bin=rocr-bench=-Wl,--export-dynamic-symbol=ioctl");

    let mut objects = String::new();
    for path in files_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("kernels"))? {
        if let Some(name) = path
            .file_name()
            .and_then(|it| it.to_str()?.strip_suffix(".hsaco"))
        {
            objects += &format!("({name:?}, include_bytes!({path:?})),\n");
        }
    }

    let interface = Interface::read()?;
    let out = env::var("OUT_DIR")?;
    let write = |name: &str, text: String| fs::write(Path::new(&out).join(name), text);
    write("bindings.rs", bindings::bindings(&interface))?;
    write("widths.rs", bindings::info_widths(&interface))?;
    write("layouts.rs", probe::rust_facts(&interface))?;
    Ok(write("objects.rs", format!("[{objects}]"))?)
}
