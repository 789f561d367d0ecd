//! Shared libraries. One that has been called into stays loaded, since its threads and callbacks
//! may outlive the runtime.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;

use libloading::os::unix;

use crate::logging::without_forks;

pub struct Library {
    pub name: CString,
    library: unix::Library,
    /// The dynamic loader's handle, which is the same under any of a library's names.
    identity: usize,
}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

fn address_in(library: &unix::Library, name: &CStr) -> *const c_void {
    // SAFETY: any symbol has an address.
    let symbol = unsafe { library.get::<*const c_void>(name.to_bytes_with_nul()) };
    symbol.map_or(std::ptr::null(), |address| *address)
}

/// Whether the runtime's own references to `name` would find a definition.
pub fn is_defined(name: &CStr) -> bool {
    // SAFETY: `dlsym` takes this handle, and it is not closed.
    let scope = ManuallyDrop::new(unsafe { unix::Library::from_raw(libc::RTLD_DEFAULT) });
    !address_in(&scope, name).is_null()
}

/// The path of the library or program that has something at `address`.
///
/// # Safety
/// No other thread may unload that library meanwhile.
pub unsafe fn file_holding(address: *const c_void) -> Option<CString> {
    // SAFETY: `Dl_info` is plain data, and a successful `dladdr` fills in the file's name.
    unsafe {
        let mut place = std::mem::zeroed::<libc::Dl_info>();
        (libc::dladdr(address, &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname).into())
    }
}

/// # Safety
/// Only `dl_iterate_phdr` may call it, with the list that it fills.
unsafe extern "C" fn add_name(
    library: *mut libc::dl_phdr_info,
    _: usize,
    names: *mut c_void,
) -> c_int {
    // SAFETY: the dynamic loader passes a valid description, and the list that `resident` gave it.
    unsafe { (*names.cast::<Vec<CString>>()).push(CStr::from_ptr((*library).dlpi_name).into()) };
    0
}

impl Library {
    /// # Safety
    /// As for [`Self::open`], unless `flags` has `RTLD_NOLOAD`.
    unsafe fn with_flags(name: &CStr, flags: c_int) -> Result<Self, libloading::Error> {
        let path = OsStr::from_bytes(name.to_bytes_with_nul());
        // SAFETY: the caller's promise.
        let handle =
            unsafe { unix::Library::open(Some(path), unix::RTLD_LAZY | flags) }?.into_raw();
        Ok(Self {
            name: name.into(),
            // SAFETY: the handle has just been given up.
            library: unsafe { unix::Library::from_raw(handle) },
            identity: handle as usize,
        })
    }

    /// Fails with the dynamic loader's reason.
    ///
    /// # Safety
    /// The library's initialisers must be safe to run.
    pub unsafe fn open(name: &CStr) -> Result<Self, String> {
        // SAFETY: the caller's promise.
        unsafe { Self::with_flags(name, libc::RTLD_NODELETE) }.map_err(|error| error.to_string())
    }

    fn if_loaded(name: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: nothing is loaded.
        unsafe { Self::with_flags(name, libc::RTLD_NOLOAD | flags) }.ok()
    }

    /// The libraries that the process has loaded, without the program itself.
    pub fn resident() -> impl Iterator<Item = Self> {
        let mut names = Vec::<CString>::new();
        // SAFETY: the callback takes this list.
        without_forks(|| unsafe { libc::dl_iterate_phdr(Some(add_name), (&raw mut names).cast()) });
        let named = names.into_iter().filter(|name| !name.is_empty());
        named.filter_map(|name| Self::if_loaded(&name, 0))
    }

    /// Null if neither the library nor its dependencies have the symbol.
    pub fn symbol(&self, name: &CStr) -> *const c_void {
        address_in(&self.library, name)
    }

    /// A symbol that a library from `resident` defines itself, rather than through a dependency.
    pub fn own_symbol(&self, name: &CStr) -> Option<*const c_void> {
        let address = Some(self.symbol(name)).filter(|address| !address.is_null())?;
        // SAFETY: this library keeps itself and its dependencies loaded.
        (unsafe { file_holding(address) }? == self.name).then_some(address)
    }

    /// # Safety
    /// `F` is the type of a pointer to that function, which is called only while the library is loaded.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise; `None` is a null function pointer.
        *unsafe { self.library.get::<Option<F>>(name.to_bytes_with_nul()) }.ok()?
    }

    /// Keeps the library loaded for as long as the process lasts.
    pub fn pin(&self) {
        Self::if_loaded(&self.name, libc::RTLD_NODELETE);
    }
}
