//! Asking what is at an address.

use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use zerocopy::FromZeros;

use super::prelude::*;
use crate::memory::PointerInfo;
use crate::thunk::uapi::kfd::AllocFlags;

#[inline(always)]
fn describe(found: &PointerInfo) -> hsa_amd_pointer_info_t {
    let has = |flag| found.cache_flags.contains(flag);
    let grain = if has(AllocFlags::COHERENT) {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
    } else {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
    };
    let kernarg = if has(AllocFlags::UNCACHED) {
        HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT.0
    } else {
        0
    };
    hsa_amd_pointer_info_t {
        size: 0,
        r#type: found.kind,
        agentBaseAddress: found.gpu_start as *mut _,
        hostBaseAddress: found.host_start as *mut _,
        sizeInBytes: found.size,
        userData: found.user_data as *mut _,
        agentOwner: found.owner.handle(),
        global_flags: grain.0 | kernarg,
        registered: true,
        alloc_flags: allocation_flags(found),
    }
}

#[inline(always)]
fn allocation_flags(found: &PointerInfo) -> u32 {
    let gpu = found.owner.as_gpu();
    let is_pinned = gpu.is_some() || found.kind == HSA_EXT_POINTER_TYPE_HSA_VMEM;
    let flags = [
        (
            HSA_AMD_POINTER_INFO_ALLOC_FLAG_EXECUTABLE,
            found.is_executable,
        ),
        (
            HSA_AMD_POINTER_INFO_ALLOC_FLAG_CONTIGUOUS,
            found.is_contiguous,
        ),
        (HSA_AMD_POINTER_INFO_ALLOC_FLAG_NONPAGED, is_pinned),
        (
            HSA_AMD_POINTER_INFO_ALLOC_FLAG_HOST_ACCESS,
            gpu.is_none_or(|gpu| gpu.has_large_bar()),
        ),
    ];
    flags
        .iter()
        .fold(0, |all, (flag, is_on)| all | (flag.0 * u32::from(*is_on)))
}

fn describe_reservation(runtime: &Runtime, address: usize, size: u32) -> hsa_amd_pointer_info_t {
    // A client that was built before the last field does not know the type either.
    let knows_svm = size as usize > offset_of!(hsa_amd_pointer_info_t, alloc_flags);
    let unknown = hsa_amd_pointer_info_t::new_zeroed();
    // SAFETY: it leaves the addresses alone.
    let described = unsafe {
        runtime
            .memory
            .inspect_reservation(address, |start, reserved| hsa_amd_pointer_info_t {
                r#type: match knows_svm && reserved.is_shared.load(Relaxed) {
                    true => HSA_EXT_POINTER_TYPE_SVM,
                    false => HSA_EXT_POINTER_TYPE_RESERVED_ADDR,
                },
                hostBaseAddress: start as *mut _,
                sizeInBytes: reserved.size,
                registered: !reserved.with_pages,
                ..unknown
            })
    };
    described.unwrap_or(unknown)
}

/// # Safety
/// `info` must be null, or have as many bytes as its first field says while it is borrowed.
#[inline]
unsafe fn fills_stated_size(info: &*mut hsa_amd_pointer_info_t) -> Prefix<'_> {
    if info.is_null() {
        // SAFETY: null is allowed.
        return unsafe { fills(info, 0) };
    }
    // SAFETY: the caller's promise.
    unsafe { fills(info, info.cast::<u32>().read_unaligned() as usize) }
}

entry_points!(
    /// Set `info->size` first. An address that the runtime does not know is no error, and has the
    /// type `HSA_EXT_POINTER_TYPE_UNKNOWN`. Given the last three arguments, it also lists the GPUs
    /// that can use the memory, in an array from `alloc`, or null if there are none.
    fn hsa_amd_pointer_info(
        ptr: *const c_void,
        #[fills_stated_size] info: *mut hsa_amd_pointer_info_t,
        alloc: Option<unsafe extern "C" fn(usize) -> *mut c_void>,
        num_agents_accessible: Out<u32>,
        accessible: Out<*mut hsa_agent_t>,
    ) -> Result<()> {
        let runtime = current!()?;
        let size = info.bytes().min(size_of::<hsa_amd_pointer_info_t>()) as u32;
        ensure!(!ptr.is_null() && size > 0, INVALID_ARGUMENT);
        // The usual case is apart, so that its fields never pass through memory.
        if alloc.is_none()
            && let Some(found) = runtime.memory.allocation_info(ptr as usize)
        {
            return info.put(&hsa_amd_pointer_info_t {
                size,
                ..describe(&found)
            });
        }
        let found = runtime.memory.pointer_info(ptr as usize);
        let described = found.as_ref().map_or_else(
            || describe_reservation(runtime, ptr as usize, size),
            describe,
        );
        info.put(&hsa_amd_pointer_info_t { size, ..described })?;
        let wanted = alloc.filter(|_| !num_agents_accessible.is_null() && !accessible.is_null());
        let Some(alloc) = wanted.filter(|_| described.r#type != HSA_EXT_POINTER_TYPE_UNKNOWN)
        else {
            return Ok(());
        };
        // An allocator may answer a request for no bytes with null.
        let Some(found) = found.filter(|found| !found.gpus.is_empty()) else {
            return accessible
                .put(std::ptr::null_mut())
                .and(num_agents_accessible.put(0));
        };
        let agents: Vec<_> = runtime
            .machine
            .gpus_in(found.gpus)
            .map(|gpu| gpu.agent.handle())
            .collect();
        // SAFETY: the client's allocator takes a size.
        let array = unsafe { alloc(size_of_val(agents.as_slice())) }.cast::<hsa_agent_t>();
        ensure!(!array.is_null(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
        // SAFETY: the array was allocated with this size.
        unsafe { array.copy_from_nonoverlapping(agents.as_ptr(), agents.len()) };
        accessible
            .put(array)
            .and(num_agents_accessible.put(agents.len() as u32))
    }

    /// `ptr` is the start of an allocation or of a locked range.
    fn hsa_amd_pointer_info_set_userdata(ptr: *const c_void, userdata: *mut c_void) -> Result<()> {
        current!()?
            .memory
            .set_user_data(ptr as usize, userdata as usize)
    }
);
