//! Generates the list of entry points that the tracer wraps.

use std::path::Path;

use rocr_headers::bindings::bindings;
use rocr_headers::model::Interface;

fn main() -> anyhow::Result<()> {
    for input in ["../../src/abi", "../../src/api"] {
        println!("cargo::rerun-if-changed={input}");
    }
    let file = Path::new(&std::env::var("OUT_DIR")?).join("bindings.rs");
    Ok(std::fs::write(file, bindings(&Interface::read()?))?)
}
