//! Pools, allocations and copies.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null;

use rocr_abi::*;
use zerocopy::FromZeros;

use crate::call::{out, released};
use crate::{Agent, Result, Runtime, Signal, array};

/// A pool's global flags.
pub const KERNARG: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT.0;
pub const FINE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED.0;
pub const COARSE: u32 = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED.0;

#[derive(Clone, Copy)]
pub struct Pool<'r> {
    raw: hsa_amd_memory_pool_t,
    runtime: PhantomData<&'r Runtime>,
}

impl<'r> Pool<'r> {
    /// # Safety
    /// `raw` is one of this runtime's pools.
    #[inline]
    pub unsafe fn from_raw(_: &'r Runtime, raw: hsa_amd_memory_pool_t) -> Self {
        let runtime = PhantomData;
        Self { raw, runtime }
    }

    pub fn raw(self) -> hsa_amd_memory_pool_t {
        self.raw
    }

    /// # Safety
    /// The query writes a `T`.
    unsafe fn info<T: FromZeros>(self, attribute: hsa_amd_memory_pool_info_t) -> Result<T> {
        // SAFETY: the caller's promise.
        out(|it: *mut T| unsafe {
            call!(hsa_amd_memory_pool_get_info(self.raw, attribute, it.cast()))
        })
    }

    attributes! {
        segment: hsa_amd_segment_t = HSA_AMD_MEMORY_POOL_INFO_SEGMENT,
        flags: u32 = HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS,
        size: usize = HSA_AMD_MEMORY_POOL_INFO_SIZE,
    }

    #[inline]
    pub fn allocate(self, size: usize) -> Result<Buffer<'r>> {
        // SAFETY: `out` passes a valid pointer.
        let address =
            out(|it| unsafe { call!(hsa_amd_memory_pool_allocate(self.raw, size, 0, it)) })?;
        Ok(Buffer {
            extent: Extent { address, size },
            runtime: self.runtime,
        })
    }
}

/// Where an allocation is.
#[derive(Clone, Copy)]
pub struct Extent {
    pub address: *mut c_void,
    pub size: usize,
}

/// An allocation from a pool. The CPU may be unable to reach it, so it lends out no references.
pub struct Buffer<'r> {
    extent: Extent,
    runtime: PhantomData<&'r Runtime>,
}

// SAFETY: the runtime lets any thread use or free an allocation.
unsafe impl Send for Buffer<'_> {}
// SAFETY: the methods that change its contents take `&mut self`.
unsafe impl Sync for Buffer<'_> {}

impl<'r> Buffer<'r> {
    /// # Safety
    /// `extent` is a whole allocation from one of this runtime's pools, which nothing else frees.
    pub unsafe fn from_raw(_: &'r Runtime, extent: Extent) -> Self {
        let runtime = PhantomData;
        Self { extent, runtime }
    }

    #[inline]
    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    /// The address as a kernel argument.
    #[inline]
    pub fn argument(&self) -> u64 {
        self.extent.address as u64
    }

    /// Lets these agents use it.
    pub fn share(&self, agents: &[Agent]) -> Result<()> {
        let (count, list) = (agents.len() as u32, array(agents).cast());
        // SAFETY: an `Agent` is laid out as its handle, and the allocation is live.
        unsafe {
            call!(hsa_amd_agents_allow_access(
                count,
                list,
                null(),
                self.extent.address
            ))
        }
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let Extent { address, size } = self.extent;
        let mut bytes = vec![0; size];
        // SAFETY: both sides have this size.
        unsafe { call!(hsa_memory_copy(bytes.as_mut_ptr().cast(), address, size)) }.map(|()| bytes)
    }

    /// Panics unless `bytes` fill it exactly.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let Extent { address, size } = self.extent;
        assert_eq!(bytes.len(), size);
        // SAFETY: both sides have this size.
        unsafe { call!(hsa_memory_copy(address, bytes.as_ptr().cast(), size)) }
    }

    /// Has `gpu` make an asynchronous copy of a buffer of the same size, and waits for it.
    /// Both are shared with `gpu` first.
    pub fn copy_from(&mut self, gpu: Agent, source: &Buffer, source_owner: Agent) -> Result<()> {
        let (to, from) = (self.extent, source.extent);
        assert_eq!(to.size, from.size);
        self.share(&[gpu])?;
        source.share(&[gpu])?;
        let done = Signal::new(gpu.runtime(), 1)?;
        let (gpu, owner) = (gpu.raw(), source_owner.raw());
        // SAFETY: both sides have this size, and stay borrowed until the copy has ended.
        unsafe {
            call!(hsa_amd_memory_async_copy(
                to.address,
                gpu,
                from.address,
                owner,
                to.size,
                0,
                null(),
                *done.raw()
            ))
        }?;
        done.wait();
        Ok(())
    }
}

impl Drop for Buffer<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this value owns the allocation.
        released(unsafe { call!(hsa_amd_memory_pool_free(self.extent.address)) });
    }
}
