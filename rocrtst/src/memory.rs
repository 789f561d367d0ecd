//! Allocations and copies.

use std::ops::Deref;

use rocr_client::{Extent, Pool};
use zerocopy::FromBytes;

use crate::*;

/// An allocation from a pool.
pub struct Buffer(rocr_client::Buffer<'static>);

impl Deref for Buffer {
    type Target = Extent;

    #[inline]
    fn deref(&self) -> &Extent {
        self.0.extent()
    }
}

pub trait Allocate {
    fn allocate(self, size: usize) -> Buffer;
}

impl Allocate for hsa_amd_memory_pool_t {
    #[track_caller]
    #[inline]
    fn allocate(self, size: usize) -> Buffer {
        // SAFETY: the test answers for the handle.
        Buffer(
            unsafe { Pool::from_raw(runtime(), self) }
                .allocate(size)
                .unwrap(),
        )
    }
}

impl Buffer {
    /// Takes over an allocation that the caller has made.
    #[allow(clippy::not_unsafe_ptr_arg_deref)]
    pub fn adopt(address: *mut c_void, size: usize) -> Self {
        // SAFETY: the test answers for the allocation.
        Self(unsafe { rocr_client::Buffer::from_raw(runtime(), Extent { address, size }) })
    }

    #[track_caller]
    pub fn shared_with(self, agents: &[hsa_agent_t]) -> Self {
        let count = agents.len() as u32;
        // SAFETY: the count is the array's, and the allocation is live.
        unsafe { hsa_amd_agents_allow_access(count, array(agents), null(), self.address) }.check();
        self
    }

    pub fn at(&self, offset: usize) -> *mut c_void {
        self.address.wrapping_byte_add(offset)
    }

    /// The address as a kernel argument.
    pub fn argument(&self) -> u64 {
        self.0.argument()
    }

    /// The contents of host memory that no GPU is writing.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the allocation is live and has this size.
        unsafe { std::slice::from_raw_parts(self.address.cast(), self.size) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `bytes`.
        unsafe { std::slice::from_raw_parts_mut(self.address.cast(), self.size) }
    }

    pub fn words(&self) -> &[u32] {
        FromBytes::ref_from_bytes(self.bytes()).unwrap()
    }

    /// The contents of any memory, through the runtime.
    #[track_caller]
    pub fn download(&self) -> Vec<u8> {
        self.0.read().unwrap()
    }

    #[track_caller]
    pub fn holding(mut self, bytes: &[u8]) -> Self {
        self.0.write(bytes).unwrap();
        self
    }
}

#[track_caller]
#[inline]
#[allow(clippy::not_unsafe_ptr_arg_deref)]
pub fn pointer_info(address: *const c_void) -> hsa_amd_pointer_info_t {
    // SAFETY: the runtime only looks the address up, and writes at most `size` bytes.
    out(|info: *mut hsa_amd_pointer_info_t| unsafe {
        (*info).size = size_of::<hsa_amd_pointer_info_t>() as u32;
        hsa_amd_pointer_info(address, info, None, null_mut(), null_mut())
    })
}

/// An address, and the agent that its memory belongs to.
pub type Place = (*mut c_void, hsa_agent_t);

/// Starts a copy that waits for `after` and then lowers `done`.
///
/// # Safety
/// Both places hold `size` bytes, and stay allocated until `done` is lowered.
#[track_caller]
#[inline]
pub unsafe fn start_copy(
    to: Place,
    from: Place,
    size: usize,
    after: &[hsa_signal_t],
    done: &Signal,
) {
    let count = after.len() as u32;
    // SAFETY: the caller's promise.
    unsafe {
        hsa_amd_memory_async_copy(
            to.0,
            to.1,
            from.0,
            from.1,
            size,
            count,
            array(after),
            **done,
        )
    }
    .check();
}
