//! The files that were installed with this command.

use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

pub const RUNTIME: &str = "libhsa-runtime64.so.1";

/// A file in the `lib` folder beside this command's own.
pub fn library(name: &str) -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find the rocr command's own path")?;
    let prefix = program
        .ancestors()
        .nth(2)
        .context("the rocr command is not in a bin folder")?;
    let path = prefix.join("lib").join(name);
    ensure!(
        path.is_file(),
        "{} is missing; install rocr-rs again",
        path.display()
    );
    Ok(path)
}

/// Loads a library as a program would, and returns its path.
pub fn load(name: PathBuf) -> Result<String> {
    let name = CString::new(name.into_os_string().into_vec())?;
    // SAFETY: the name is a C string, a failure leaves a message, and a link map has a name.
    unsafe {
        let library = libc::dlopen(name.as_ptr(), libc::RTLD_NOW);
        ensure!(
            !library.is_null(),
            "{}",
            CStr::from_ptr(libc::dlerror()).to_string_lossy()
        );
        let mut place = std::mem::zeroed::<libc::Dl_info>();
        ensure!(
            libc::dladdr(libc::dlsym(library, c"hsa_init".as_ptr()), &mut place) != 0,
            "{name:?} is no HSA runtime"
        );
        Ok(CStr::from_ptr(place.dli_fname)
            .to_string_lossy()
            .into_owned())
    }
}

/// Starts the runtime that was installed with this command. If it fails, it says why.
pub fn start_runtime() -> Result<()> {
    load(library(RUNTIME)?)?;
    // SAFETY: the call takes no arguments.
    let status = unsafe { rocrtst::hsa_init() };
    ensure!(
        status == rocrtst::HSA_STATUS_SUCCESS,
        "the runtime cannot start"
    );
    Ok(())
}
