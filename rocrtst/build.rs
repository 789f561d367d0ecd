//! Generates the bindings from the runtime's own declarations, the table of kernel objects, and the
//! libraries that pose as tools.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rocr_headers::model::Interface;
use rocr_headers::{bindings, files_under, probe};

fn main() -> anyhow::Result<()> {
    for input in ["../src/abi", "../src/api", "kernels", "shim.c"] {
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
    for (variant, soname) in [
        ("NAMED", None),
        ("RESIDENT", None),
        ("FREE_HOOK", None),
        ("CONSTRUCTOR", None),
        ("REGISTER", Some("librocprofiler-register.so.0")),
        ("AQLPROFILE", Some("libhsa-amd-aqlprofile64.so")),
    ] {
        let mut compile = Command::new(env::var("CC").unwrap_or("cc".into()));
        compile.args([
            "-shared",
            "-fPIC",
            "shim.c",
            &format!("-D{variant}"),
            "-o",
            &format!("{out}/shim-{variant}.so"),
        ]);
        // A library that is already loaded under a name is the one that `dlopen` finds by it.
        compile.args(soname.map(|name| format!("-Wl,-soname,{name}")));
        anyhow::ensure!(compile.status()?.success(), "{compile:?} failed");
    }
    let write = |name: &str, text: String| fs::write(Path::new(&out).join(name), text);
    write("bindings.rs", bindings::bindings(&interface))?;
    write("widths.rs", bindings::info_widths(&interface))?;
    write("layouts.rs", probe::rust_facts(&interface))?;
    Ok(write("objects.rs", format!("[{objects}]"))?)
}
