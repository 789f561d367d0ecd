//! Generates the bindings from the thunk's own declarations.

use std::{env, fs};

use rocr_headers::model::{Interface, THUNK};
use rocr_headers::{bindings, probe};

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=../src/api/kmt");
    println!("cargo::rerun-if-changed=../src/abi/kmt");
    let (interface, out) = (Interface::of(&THUNK)?, env::var("OUT_DIR")?);
    fs::write(format!("{out}/bindings.rs"), bindings::bindings(&interface))?;
    Ok(fs::write(
        format!("{out}/layouts.rs"),
        probe::rust_facts(&interface),
    )?)
}
