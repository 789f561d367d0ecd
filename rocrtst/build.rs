//! Generates the widths and layouts that the tests expect, the table of kernel objects, and the
//! libraries that pose as tools.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use rocr_headers::model::HSA;
use rocr_headers::{bindings, files_under};

fn main() -> anyhow::Result<()> {
    for input in ["kernels", "shim.c"] {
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

    bindings::write_for_build(&HSA)?;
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
    Ok(fs::write(
        format!("{out}/objects.rs"),
        format!("[{objects}]"),
    )?)
}
