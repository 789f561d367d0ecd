//! The fuzz targets. `FUZZ_TARGET` chooses one, so that they share one build.

#![no_main]

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use rocr::abi::*;
use rocr::fuzzing;

// The entry points are reached as a C program reaches them.
unsafe extern "C" {
    fn hsa_init() -> hsa_status_t;
    fn hsa_iterate_agents(visit: Visitor<hsa_agent_t>, data: *mut c_void) -> hsa_status_t;
    fn hsa_agent_iterate_regions(
        agent: hsa_agent_t,
        visit: Visitor<hsa_region_t>,
        data: *mut c_void,
    ) -> hsa_status_t;
    fn hsa_memory_allocate(
        region: hsa_region_t,
        size: usize,
        address: &mut *mut c_void,
    ) -> hsa_status_t;
    fn hsa_amd_signal_create(
        value: i64,
        count: u32,
        consumers: *const hsa_agent_t,
        attributes: u64,
        signal: &mut hsa_signal_t,
    ) -> hsa_status_t;
    fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t;
    fn hsa_amd_ipc_memory_create(
        address: *mut c_void,
        size: usize,
        handle: &mut Handle,
    ) -> hsa_status_t;
    fn hsa_amd_ipc_memory_attach(
        handle: &Handle,
        size: usize,
        count: u32,
        agents: *const hsa_agent_t,
        address: &mut *mut c_void,
    ) -> hsa_status_t;
    fn hsa_amd_ipc_memory_detach(address: *mut c_void) -> hsa_status_t;
    fn hsa_amd_ipc_signal_create(signal: hsa_signal_t, handle: &mut Handle) -> hsa_status_t;
    fn hsa_amd_ipc_signal_attach(handle: &Handle, signal: &mut hsa_signal_t) -> hsa_status_t;
}

type Handle = hsa_amd_ipc_memory_t;
type Visitor<T> = Option<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

const SIZE: usize = 4096;

unsafe extern "C" fn keep_last<T>(item: T, last: *mut c_void) -> hsa_status_t {
    // SAFETY: each caller passes a place for a `T`.
    unsafe { last.cast::<T>().write(item) };
    HSA_STATUS_SUCCESS
}

/// Live handles to memory and to a signal.
static HANDLES: LazyLock<[[u32; 8]; 2]> = LazyLock::new(|| {
    let (mut gpu, mut region, mut address, mut signal) = (
        hsa_agent_t::default(),
        hsa_region_t::default(),
        null_mut(),
        hsa_signal_t::default(),
    );
    let mut handles = [hsa_amd_ipc_memory_t { handle: [0; 8] }; 2];
    // SAFETY: each pointer is to a local of the right type.
    let statuses = unsafe {
        [
            hsa_init(),
            hsa_iterate_agents(Some(keep_last), (&raw mut gpu).cast()),
            hsa_agent_iterate_regions(gpu, Some(keep_first), (&raw mut region).cast()),
            hsa_memory_allocate(region, SIZE, &mut address),
            hsa_amd_ipc_memory_create(address, SIZE, &mut handles[0]),
            hsa_amd_signal_create(0, 0, null(), HSA_AMD_SIGNAL_IPC.0.into(), &mut signal),
            hsa_amd_ipc_signal_create(signal, &mut handles[1]),
        ]
    };
    assert!(
        statuses
            .iter()
            .all(|status| [HSA_STATUS_SUCCESS, HSA_STATUS_INFO_BREAK].contains(status)),
        "{statuses:?}"
    );
    handles.map(|handle| handle.handle)
});

unsafe extern "C" fn keep_first<T>(item: T, first: *mut c_void) -> hsa_status_t {
    // SAFETY: as for `keep_last`.
    unsafe { keep_last(item, first) };
    HSA_STATUS_INFO_BREAK
}

/// Changes a live handle, under kfdsim. Only one that keeps its secret may attach.
fn ipc_handle(input: &[u8]) {
    let Some((&[choice, low, high], changes)) = input.split_first_chunk() else {
        return;
    };
    let original = HANDLES[usize::from(choice & 1)];
    let mut handle = hsa_amd_ipc_memory_t { handle: original };
    // The first two words may name a socket, which must stay this process's own.
    for (word, change) in handle.handle[2..].iter_mut().zip(changes.as_chunks().0) {
        *word ^= u32::from_le_bytes(*change);
    }
    let (mut address, mut signal) = (null_mut(), hsa_signal_t::default());
    // SAFETY: each pointer is to a local of the right type.
    let attached = unsafe {
        match choice & 2 {
            0 => {
                hsa_amd_ipc_memory_attach(
                    &handle,
                    u16::from_le_bytes([low, high]).into(),
                    0,
                    null(),
                    &mut address,
                ) == HSA_STATUS_SUCCESS
                    && hsa_amd_ipc_memory_detach(address) == HSA_STATUS_SUCCESS
            }
            _ => {
                hsa_amd_ipc_signal_attach(&handle, &mut signal) == HSA_STATUS_SUCCESS
                    && hsa_signal_destroy(signal) == HSA_STATUS_SUCCESS
            }
        }
    };
    assert!(!attached || handle.handle[..4] == original[..4]);
}

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").as_deref() {
        Ok("code_object") => fuzzing::code_object,
        Ok("sysfs") => fuzzing::sysfs,
        Ok("variables") => fuzzing::variables,
        Ok("ipc_handle" | "legacy_ipc_handle") => ipc_handle,
        other => panic!("FUZZ_TARGET is {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
