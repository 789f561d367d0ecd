//! Handles of libdrm that share the address space of a GPU's queues.

use std::collections::BTreeMap;
use std::sync::Mutex;

use libloading::os::unix::{Library, RTLD_NOW};

use super::prelude::*;

/// libdrm's handle of each GPU, by index.
#[derive(Default)]
pub struct Handles(Mutex<BTreeMap<usize, usize>>);

/// Opens the GPU in libdrm, which is loaded for this unless `RTLD_NOLOAD` is among the `flags`.
fn handle(session: &Session, device: &Device, flags: c_int) -> Result<usize> {
    type Initialize = unsafe extern "C" fn(c_int, *mut u32, *mut u32, *mut usize) -> c_int;
    let mut handles = lock(&session.drm_handles.0);
    if let Some(handle) = handles.get(&device.index) {
        return Ok(*handle);
    }
    // SAFETY: libdrm does nothing as it is loaded, and is never unloaded.
    let library = unsafe { Library::open(Some("libdrm_amdgpu.so.1"), RTLD_NOW | flags) };
    let library = std::mem::ManuallyDrop::new(library.or(Err(HSAKMT_STATUS_UNAVAILABLE))?);
    // SAFETY: this is the type of libdrm's function.
    let initialize = unsafe { library.get::<Initialize>(b"amdgpu_device_initialize\0") };
    let initialize = initialize.or(Err(HSAKMT_STATUS_UNAVAILABLE))?;
    session.driver.acquire(device)?;
    let (mut major, mut minor, mut handle) = (0, 0, 0);
    // SAFETY: the three results are valid for the call. libdrm duplicates the descriptor.
    let failure = unsafe {
        initialize(
            device.render_descriptor(),
            &mut major,
            &mut minor,
            &mut handle,
        )
    };
    ensure!(
        failure == 0,
        HSAKMT_STATUS_ERROR,
        "libdrm cannot open GPU {}: error {failure}",
        device.gpu_id
    );
    handles.insert(device.index, handle);
    Ok(handle)
}

/// libdrm keeps the first descriptor that it is given for a GPU, and programs that link it count on
/// that being the thunk's.
pub fn introduce_gpus(session: &Session) {
    for device in session.driver.devices() {
        let _ = handle(session, device, libc::RTLD_NOLOAD);
    }
}

thunk_entry_points!(
    /// An `amdgpu_device_handle`, which the caller must not release. It loads libdrm_amdgpu, and
    /// without that returns `HSAKMT_STATUS_UNAVAILABLE`.
    fn hsaKmtGetAMDGPUDeviceHandle(node: u32, device: Out<HsaAMDGPUDeviceHandle>) -> Done {
        let session = session()?;
        Ok(device.put(handle(session, session.gpu(node)?, 0)? as *mut c_void)?)
    }
);
