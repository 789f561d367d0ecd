//! What users feel through HIP, whose library is loaded as the runtime's is.

use std::path::Path;
use std::sync::OnceLock;

use libloading::os::unix::{Library, RTLD_NOW};
use rocrtst::*;

use crate::measure::{Sample, batches, once, repeated, untimed};
use crate::operations::image;

type Handle = *mut c_void;

/// Only a development package has the first name.
fn library() -> &'static Library {
    static HIP: OnceLock<Library> = OnceLock::new();
    // SAFETY: this is the library that linking with HIP would bring in.
    let open = |name| unsafe { Library::open(Some(name), RTLD_NOW) };
    HIP.get_or_init(|| {
        open("libamdhip64.so")
            .or_else(|_| open("libamdhip64.so.7"))
            .expect("HIP is not installed")
    })
}

/// Calls a function of HIP's, which must succeed.
macro_rules! hip {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        type Function = extern "C" fn($($type),*) -> c_int;
        static FUNCTION: OnceLock<Function> = OnceLock::new();
        let name = stringify!($name);
        // SAFETY: each use gives the types of HIP's declaration, and arguments that are live.
        let function = FUNCTION.get_or_init(|| *unsafe { library().get::<Function>(name.as_bytes()) }.unwrap());
        let status = function($($argument),*);
        assert_eq!(status, 0, "{name} failed");
    }};
}

fn allocate(size: usize) -> Handle {
    let mut address = null_mut();
    hip!(hipMalloc(&mut address => &mut Handle, size => usize));
    address
}

fn new_stream() -> Handle {
    let mut stream = null_mut();
    hip!(hipStreamCreate(&mut stream => &mut Handle));
    stream
}

fn synchronize(stream: Handle) {
    hip!(hipStreamSynchronize(stream => Handle));
}

struct Launcher {
    function: Handle,
    stream: Handle,
    target: Handle,
}

impl Launcher {
    fn ready(objects: &Path) -> Self {
        let (code, mut module, mut function) = (image(objects, 1).leak(), null_mut(), null_mut());
        hip!(hipModuleLoadData(&mut module => &mut Handle, code.as_ptr() => *const u8));
        hip!(hipModuleGetFunction(&mut function => &mut Handle, module => Handle, c"kernel_1".as_ptr() => *const c_char));
        let launcher = Self {
            function,
            stream: new_stream(),
            target: allocate(4),
        };
        launcher.launch();
        synchronize(launcher.stream);
        launcher
    }

    fn launch(&self) {
        hip!(hipModuleLaunchKernel(
            self.function => Handle, 1 => u32, 1 => u32, 1 => u32, 64 => u32, 1 => u32, 1 => u32, 0 => u32,
            self.stream => Handle, &[&self.target] => &[&Handle; 1], null_mut() => Handle
        ));
    }
}

pub fn start() -> Sample {
    library();
    once(1, || hip!(hipInit(0 => u32)))
}

pub fn first_kernel(objects: &Path) -> Sample {
    library();
    once(1, || Launcher::ready(objects))
}

pub fn resident_memory(objects: &Path) -> Sample {
    Launcher::ready(objects);
    untimed(process_status("VmRSS") as f64)
}

pub fn device_memory(size: usize) -> Sample {
    allocate(1);
    repeated(10, || hip!(hipFree(allocate(size) => Handle)))
}

pub fn host_memory(size: usize, touch: bool) -> Sample {
    allocate(1);
    repeated(1, || {
        let mut address = null_mut::<u8>();
        hip!(hipHostMalloc(&mut address => &mut *mut u8, size => usize, 0 => u32));
        for offset in (0..size).step_by(4096).take_while(|_| touch) {
            // SAFETY: the offset is inside the allocation.
            unsafe { address.add(offset).write_volatile(1) };
        }
        hip!(hipHostFree(address => *mut u8));
    })
}

pub fn copy(size: usize, to_gpu: bool) -> Sample {
    let mut bytes = vec![1u8; size];
    let (device, host) = (allocate(size), bytes.as_mut_ptr().cast());
    let (to, from, direction) = if to_gpu {
        (device, host, 1)
    } else {
        (host, device, 2)
    };
    let copy = || hip!(hipMemcpy(to => Handle, from => Handle, size => usize, direction => c_int));
    copy();
    repeated(10, copy)
}

pub fn stream_lifetime() -> Sample {
    new_stream();
    repeated(1, || hip!(hipStreamDestroy(new_stream() => Handle)))
}

pub fn launch(objects: &Path) -> Sample {
    let launcher = Launcher::ready(objects);
    batches(|meter| {
        meter.time(64, || (0..64).for_each(|_| launcher.launch()));
        synchronize(launcher.stream);
    })
}

pub fn launch_and_synchronize(objects: &Path) -> Sample {
    let launcher = Launcher::ready(objects);
    repeated(16, || {
        launcher.launch();
        synchronize(launcher.stream);
    })
}

pub fn host_callback() -> Sample {
    extern "C" fn nothing(_: Handle) {}
    let stream = new_stream();
    repeated(4, || {
        hip!(hipLaunchHostFunc(stream => Handle, nothing => extern "C" fn(Handle), null_mut() => Handle));
        synchronize(stream);
    })
}
