//! Libraries that the runtime takes for tools, and that hand its calls to closures.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use libloading::os::unix::{Library, RTLD_NOW};

use crate::*;

macro_rules! shim {
    ($variant:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/shim-", $variant, ".so"))
    };
}

/// The builds of `shim.c`.
pub const NAMED_TOOL: &[u8] = shim!("NAMED");
pub const RESIDENT_TOOL: &[u8] = shim!("RESIDENT");
pub const PROFILER_REGISTER: &[u8] = shim!("REGISTER");
pub const FREE_HOOK: &[u8] = shim!("FREE_HOOK");
pub const CONSTRUCTOR: &[u8] = shim!("CONSTRUCTOR");
pub const AQL_PROFILE: &[u8] = shim!("AQLPROFILE");

static TABLES: AtomicPtr<HsaApiTable> = AtomicPtr::new(null_mut());
static CALLS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The tables that the last tool was given.
pub fn tables() -> HsaApiTable {
    // SAFETY: a runtime's tables are static.
    *unsafe { TABLES.load(SeqCst).as_ref() }.expect("no tool has been loaded")
}

/// Each call of a shim since the last look, as `load NAME VERSION [FAILED]` or `unload NAME`.
pub fn shim_calls() -> Vec<String> {
    std::mem::take(&mut CALLS.lock().unwrap())
}

/// A copy of a shim, loaded into this process for good.
pub struct Shim {
    pub path: PathBuf,
    library: ManuallyDrop<Library>,
    _folder: tempfile::TempDir,
}

struct Behaviour {
    name: &'static str,
    start: fn() -> bool,
}

unsafe extern "C" fn on_load(
    shim: &Behaviour,
    tables: *mut HsaApiTable,
    version: u64,
    count: u64,
    failed: *const *const c_char,
) -> bool {
    let name = |index| {
        // SAFETY: the runtime passes `count` C strings.
        unsafe { CStr::from_ptr(*failed.add(index)) }
            .to_str()
            .unwrap()
    };
    let failed: Vec<_> = (0..count as usize)
        .map(|index| name(index).rsplit('/').next().unwrap())
        .collect();
    CALLS.lock().unwrap().push(format!(
        "load {} {version} [{}]",
        shim.name,
        failed.join(",")
    ));
    TABLES.store(tables, SeqCst);
    // SAFETY: the runtime passes its own tables.
    unsafe { use_vendor_table((*tables).amd_ext_) };
    (shim.start)()
}

extern "C" fn on_unload(shim: &Behaviour) {
    CALLS.lock().unwrap().push(format!("unload {}", shim.name));
}

impl Shim {
    /// `start` runs as the tool's `OnLoad`.
    pub fn new(build: &[u8], name: &'static str, start: fn() -> bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, build).unwrap();
        // SAFETY: the only initialiser calls a function that the case has named.
        let library = ManuallyDrop::new(unsafe { Library::open(Some(&path), RTLD_NOW) }.unwrap());
        let shim = Self {
            path,
            library,
            _folder: folder,
        };
        shim.set(c"on_load", on_load as *const c_void);
        shim.set(c"on_unload", on_unload as *const c_void);
        shim.set(
            c"context",
            Box::into_raw(Box::new(Behaviour { name, start })),
        );
        shim
    }

    /// Sets one of the shim's variables, which must have the size of `T`.
    fn set<T>(&self, name: &CStr, value: T) {
        // SAFETY: the callers name variables of `shim.c`, with their types.
        unsafe {
            self.library
                .get::<*mut T>(name.to_bytes())
                .unwrap()
                .write(value)
        }
    }

    pub fn resident(name: &'static str, priority: u32) -> Self {
        let shim = Self::new(RESIDENT_TOOL, name, || true);
        shim.set(c"HSA_AMD_TOOL_PRIORITY", priority);
        shim
    }
}
