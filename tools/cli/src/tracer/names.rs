//! The names of kernels and agents.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::calls::{self, timed};
use crate::*;

/// Mangled, by the address of the kernel's descriptor. A later load at the same address replaces one.
static KERNELS: Mutex<BTreeMap<u64, Arc<str>>> = Mutex::new(BTreeMap::new());

unsafe extern "C" fn remember(
    _: hsa_executable_t,
    symbol: hsa_executable_symbol_t,
    _: *mut c_void,
) -> hsa_status_t {
    let ask = |attribute, value: *mut c_void| {
        calls::hsa_executable_symbol_get_info(symbol, attribute, value)
    };
    let descriptor: u64 =
        out(|it: *mut u64| ask(HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, it.cast()));
    if descriptor != 0 {
        let mut name = vec![
            0u8;
            out(|it: *mut u32| ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH, it.cast()))
                as usize
        ];
        ask(HSA_EXECUTABLE_SYMBOL_INFO_NAME, name.as_mut_ptr().cast());
        lock(&KERNELS).insert(
            descriptor,
            String::from_utf8_lossy(name.strip_suffix(b".kd").unwrap_or(&name)).into(),
        );
    }
    HSA_STATUS_SUCCESS
}

unsafe extern "C" fn freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t {
    let status = timed("hsa_executable_freeze", || {
        calls::hsa_executable_freeze(executable, options)
    });
    if status == HSA_STATUS_SUCCESS {
        calls::hsa_executable_iterate_symbols(executable, Some(remember), std::ptr::null_mut());
    }
    status
}

pub fn attach(core: &mut CoreApiTable) {
    core.hsa_executable_freeze = freeze as _;
}

pub fn forget_all() {
    lock(&KERNELS).clear();
}

pub fn mangled_kernel(descriptor: u64) -> Arc<str> {
    lock(&KERNELS)
        .get(&descriptor)
        .cloned()
        .unwrap_or_else(|| format!("kernel at {descriptor:#x}").into())
}

pub unsafe fn agent(agent: hsa_agent_t) -> String {
    let ask =
        |attribute| out(|it: *mut u32| calls::hsa_agent_get_info(agent, attribute, it.cast()));
    let kind = if ask(HSA_AGENT_INFO_DEVICE) == HSA_DEVICE_TYPE_GPU.0 {
        "GPU"
    } else {
        "CPU"
    };
    format!("{kind} node {}", ask(HSA_AGENT_INFO_NODE))
}
