//! Allocations and copies.

use zerocopy::FromBytes;

use crate::*;

/// An allocation from a pool.
pub struct Buffer {
    pub address: *mut c_void,
    pub size: usize,
}

// SAFETY: the runtime lets any thread use or free an allocation.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

pub trait Allocate {
    fn allocate(self, size: usize) -> Buffer;
}

impl Allocate for hsa_amd_memory_pool_t {
    #[track_caller]
    #[inline]
    fn allocate(self, size: usize) -> Buffer {
        // SAFETY: `out` passes a valid pointer.
        let address =
            out(|address| unsafe { hsa_amd_memory_pool_allocate(self, size, 0, address) });
        Buffer { address, size }
    }
}

impl Buffer {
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
        self.address as u64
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
        let mut bytes = vec![0; self.size];
        // SAFETY: both sides have this size.
        unsafe { hsa_memory_copy(bytes.as_mut_ptr().cast(), self.address, self.size) }.check();
        bytes
    }

    #[track_caller]
    pub fn holding(self, bytes: &[u8]) -> Self {
        assert_eq!(bytes.len(), self.size);
        // SAFETY: both sides have this size.
        unsafe { hsa_memory_copy(self.address, bytes.as_ptr().cast(), self.size) }.check();
        self
    }
}

impl Drop for Buffer {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this value owns the allocation.
        unsafe { hsa_amd_memory_pool_free(self.address) }.check();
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

/// An endless, repeatable series of well-mixed numbers.
pub fn random(seed: u64) -> impl Iterator<Item = u64> {
    (seed << 32..).map(|index| {
        let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 16
    })
}

/// Bytes that differ from those of another seed, and from themselves at any shift.
pub fn pattern(seed: u64, size: usize) -> Vec<u8> {
    let words: Vec<u32> = random(seed)
        .map(|it| (it >> 8) as u32)
        .take(size.div_ceil(4))
        .collect();
    zerocopy::IntoBytes::as_bytes(&words[..])[..size].to_vec()
}

/// Compares large buffers without printing them.
#[track_caller]
pub fn assert_bytes(actual: &[u8], expected: &[u8]) {
    assert_eq!(actual.len(), expected.len());
    if actual != expected {
        let at = actual
            .iter()
            .zip(expected)
            .position(|(a, b)| a != b)
            .unwrap();
        panic!(
            "byte {at} of {} is {:#x}, not {:#x}",
            actual.len(),
            actual[at],
            expected[at]
        );
    }
}
