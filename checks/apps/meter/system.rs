//! Stands in front of the C library, to see the runtime's threads and system calls.

use std::ffi::{c_int, c_ulong, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, OnceLock};

use rocr_uapi::{Request, drm, kfd};

use crate::ledger::{self, Account, Kind};
use crate::{calls, evictions};

/// One for each buffer and GPU.
pub static GPU_MAPPINGS: AtomicU64 = AtomicU64::new(0);

/// The simulator's or the C library's own definition.
macro_rules! next {
    ($name:ident($($type:ty),*) -> $result:ty) => {{
        type Function = unsafe extern "C" fn($($type),*) -> $result;
        // SAFETY: the C library defines it, with that type.
        static NEXT: LazyLock<Function> = LazyLock::new(|| unsafe {
            let name = concat!(stringify!($name), "\0");
            std::mem::transmute::<*mut c_void, Function>(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()))
        });
        *NEXT
    }};
}

/// The simulator's own calls, inside an ioctl, stay that ioctl's.
fn is_from_runtime() -> bool {
    matches!(ledger::current(), Kind::Call | Kind::Thread)
}

macro_rules! memory_calls {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            static ACCOUNT: Account = Account::new(Kind::Memory, stringify!($name));
            let next = next!($name($($type),*) -> $result);
            // SAFETY: the caller's arguments go on unchanged.
            let call = || unsafe { next($($parameter),*) };
            if is_from_runtime() { ACCOUNT.pay_for(call) } else { call() }
        }
    )*};
}

memory_calls! {
    mmap(at: usize, len: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> usize;
    mmap64(at: usize, len: usize, protection: c_int, flags: c_int, file: c_int, offset: i64) -> usize;
    munmap(at: usize, len: usize) -> c_int;
    mremap(at: usize, len: usize, new_len: usize, flags: c_int, to: usize) -> usize;
    mprotect(at: usize, len: usize, protection: c_int) -> c_int;
    madvise(at: usize, len: usize, advice: c_int) -> c_int;
}

fn account_of(request: u32) -> &'static Account {
    static BY_COMMAND: [[OnceLock<Account>; 256]; 2] =
        [const { [const { OnceLock::new() }; 256] }; 2];
    let [command, kind, ..] = request.to_le_bytes();
    let (table, driver) = if kind == b'K' { (0, "KFD") } else { (1, "DRM") };
    BY_COMMAND[table][usize::from(command)]
        .get_or_init(|| Account::new(Kind::Ioctl, format!("{driver} ioctl {command:#04x}").leak()))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ioctl(file: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    static IN_WAITS: Account = Account::new(Kind::Wait, "ioctls in waits");
    let (next, number) = (
        next!(ioctl(c_int, c_ulong, *mut c_void) -> c_int),
        request as u32,
    );
    let account = match ledger::current() {
        Kind::Wait => &IN_WAITS,
        _ if is_from_runtime() => account_of(number),
        // SAFETY: the caller's arguments go on unchanged.
        _ => return unsafe { next(file, request, argument) },
    };
    // SAFETY: as above.
    let result = account.pay_for(|| unsafe { next(file, request, argument) });
    if result == 0 {
        // SAFETY: the driver has taken the argument as that of this request.
        unsafe { observe(file, number, argument) };
    }
    result
}

/// # Safety
/// `argument` must be that of request `number`.
unsafe fn observe(file: c_int, number: u32, argument: *const c_void) {
    // The size in the number differs between versions of libdrm.
    let is = |other: u32| number as u16 == other as u16;
    // SAFETY: the caller's promise.
    unsafe {
        if is(kfd::MapMemory::NUMBER) {
            let gpus = (*argument.cast::<kfd::MapMemory>()).n_devices;
            GPU_MAPPINGS.fetch_add(gpus.into(), Relaxed);
        } else if is(drm::GemVa::NUMBER) {
            let maps = (*argument.cast::<drm::GemVa>()).operation == drm::va::OP_MAP;
            GPU_MAPPINGS.fetch_add(maps.into(), Relaxed);
        } else if is(kfd::AcquireVm::NUMBER) {
            let gpu_id = (*argument.cast::<kfd::AcquireVm>()).gpu_id;
            ledger::CLIENT.pay_for(|| evictions::watch(file, gpu_id));
        }
    }
}

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" fn run_runtime_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` boxed the pair for this thread, from its caller's arguments.
    unsafe {
        let (routine, data) = *Box::from_raw(start.cast::<(Routine, *mut c_void)>());
        ledger::as_runtime_thread(|| routine(data))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut c_void,
    attributes: *const c_void,
    mut routine: Routine,
    mut data: *mut c_void,
) -> c_int {
    let next = next!(pthread_create(*mut c_void, *const c_void, Routine, *mut c_void) -> c_int);
    let is_of_runtime = || calls::file_of(routine as _).contains("libhsa-runtime64");
    if ledger::current() != Kind::Client && ledger::CLIENT.pay_for(is_of_runtime) {
        (routine, data) = (
            run_runtime_thread,
            Box::into_raw(Box::new((routine, data))).cast(),
        );
    }
    // SAFETY: the caller's arguments go on, or a routine that calls the caller's.
    unsafe { next(thread, attributes, routine, data) }
}
