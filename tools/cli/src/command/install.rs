//! The files that were installed with this command.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rocr_client::{Library, RUNTIME, Runtime, raw};

/// A file in the `lib` folder beside this command's own.
pub fn library(name: &str) -> Result<PathBuf> {
    file("lib", name)
}

/// A file in a folder beside this command's own.
pub fn file(folder: &str, name: &str) -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find the rocr command's own path")?;
    let prefix = program
        .ancestors()
        .nth(2)
        .context("the rocr command is not in a bin folder")?;
    let path = prefix.join(folder).join(name);
    ensure!(
        path.is_file(),
        "{} is missing; install rocr-rs again",
        path.display()
    );
    Ok(path)
}

/// The path of a library, which must be an HSA runtime.
pub fn runtime_path(library: &Library) -> Result<String> {
    let path = library.path();
    ensure!(
        library.symbol("hsa_init", raw::VERSION).is_ok(),
        "{path} is no HSA runtime"
    );
    Ok(path)
}

/// Starts the runtime that was installed with this command. If it fails, it says why.
pub fn start_runtime() -> Result<Runtime> {
    // SAFETY: this is the project's own runtime. Once it is loaded, the client finds it by its soname.
    runtime_path(&unsafe { Library::open(library(RUNTIME)?) }?)?;
    Runtime::start().ok().context("the runtime cannot start")
}
