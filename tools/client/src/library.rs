//! Shared libraries, and the versions of their symbols.

use std::ffi::{CStr, CString, OsStr, c_char, c_void};
use std::ptr::NonNull;

use libloading::os::unix;

use crate::{Error, Result};

pub const RUNTIME: &str = "libhsa-runtime64.so.1";

/// A library that stays loaded for good, as one that the program was linked with would.
pub struct Library {
    handle: *mut c_void,
}

impl Library {
    /// Loads a library by its path, or by a name that the dynamic loader searches for.
    ///
    /// # Safety
    /// Its initialisers are sound to run here. If its soname is [`RUNTIME`], it is an HSA runtime.
    pub unsafe fn open(name: impl AsRef<OsStr>) -> Result<Self> {
        // SAFETY: the caller's promise.
        match unsafe { unix::Library::open(Some(name), unix::RTLD_NOW) } {
            Ok(library) => Ok(Self {
                handle: library.into_raw(),
            }),
            Err(error) => Err(Error::Missing(error.to_string())),
        }
    }

    /// The HSA runtime that is already loaded, or else the one that the dynamic loader finds.
    pub fn runtime() -> Result<Self> {
        // SAFETY: this is the library that linking with the runtime would bring in.
        unsafe { Self::open(RUNTIME) }
    }

    pub fn handle(&self) -> *mut c_void {
        self.handle
    }

    /// The file that it was loaded from.
    pub fn path(&self) -> String {
        /// The start of the C library's `link_map`.
        #[repr(C)]
        struct LinkMap(usize, *const c_char);

        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: for an open handle the call points to the loader's own record, whose name is a C
        // string.
        unsafe {
            let status = libc::dlinfo(self.handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            assert_eq!(status, 0);
            CStr::from_ptr((*map).1).to_string_lossy().into_owned()
        }
    }

    /// Asks for the version that a linked client would, so an export in another is not enough.
    pub fn symbol(&self, name: &str, version: &CStr) -> Result<NonNull<c_void>> {
        // SAFETY: the handle is open, and both names are C strings. libloading has no `dlvsym`.
        let find =
            |name: CString| unsafe { libc::dlvsym(self.handle, name.as_ptr(), version.as_ptr()) };
        let address = CString::new(name).ok().map(find).and_then(NonNull::new);
        address.ok_or_else(|| {
            let path = self.path();
            Error::Missing(format!(
                "{path} does not export {name} in version {version:?}"
            ))
        })
    }
}
