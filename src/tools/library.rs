//! Shared libraries. One that has been called into stays loaded, since its threads and callbacks
//! may outlive the runtime.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::NonNull;

use crate::logging::without_forks;

pub struct Library {
    pub name: CString,
    handle: NonNull<c_void>,
}

// SAFETY: the dynamic loader's handles belong to no thread.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl PartialEq for Library {
    fn eq(&self, other: &Self) -> bool {
        self.handle == other.handle
    }
}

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
    fn with_flags(name: &CStr, flags: c_int) -> Option<Self> {
        // SAFETY: the name is a C string. The user has asked for the library's initialisers to run.
        let handle = NonNull::new(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | flags) })?;
        Some(Self {
            name: name.into(),
            handle,
        })
    }

    /// Fails with the dynamic loader's reason.
    pub fn open(name: &CStr) -> Result<Self, String> {
        let library = Self::with_flags(name, libc::RTLD_NODELETE);
        library.ok_or_else(|| {
            // SAFETY: a failed `dlopen` leaves a message for this thread.
            unsafe { CStr::from_ptr(libc::dlerror()) }
                .to_string_lossy()
                .into()
        })
    }

    /// The libraries that the process has loaded, without the program itself.
    pub fn resident() -> impl Iterator<Item = Self> {
        let mut names = Vec::<CString>::new();
        // SAFETY: the callback takes this list.
        without_forks(|| unsafe { libc::dl_iterate_phdr(Some(add_name), (&raw mut names).cast()) });
        let named = names.into_iter().filter(|name| !name.is_empty());
        named.filter_map(|name| Self::with_flags(&name, libc::RTLD_NOLOAD))
    }

    /// Null if neither the library nor its dependencies have the symbol.
    pub fn symbol(&self, name: &CStr) -> *const c_void {
        // SAFETY: the handle is open, and the name is a C string.
        unsafe { libc::dlsym(self.handle.as_ptr(), name.as_ptr()) }
    }

    /// A symbol that a library from `resident` defines itself, rather than through a dependency.
    pub fn own_symbol(&self, name: &CStr) -> Option<*const c_void> {
        let address = Some(self.symbol(name)).filter(|address| !address.is_null())?;
        // SAFETY: `Dl_info` is plain data, and a successful `dladdr` fills in the file's name.
        let owner = unsafe {
            let mut place = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(address, &mut place) != 0).then(|| CStr::from_ptr(place.dli_fname))?
        };
        (*owner == *self.name).then_some(address)
    }

    /// # Safety
    /// `F` is the type of a pointer to that function.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller's promise; `None` is a null function pointer.
        unsafe { std::mem::transmute_copy::<*const c_void, Option<F>>(&self.symbol(name)) }
    }

    /// Keeps the library loaded for as long as the process lasts.
    pub fn pin(&self) {
        Self::with_flags(&self.name, libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: this value owns one reference to the handle.
        unsafe { libc::dlclose(self.handle.as_ptr()) };
    }
}
