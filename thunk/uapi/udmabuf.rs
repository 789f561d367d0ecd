//! Linux's `udmabuf` driver.

const UDMABUF: u8 = b'u';
pub const CLOEXEC: u32 = 1;

wire! {
    /// The call returns the new descriptor.
    Create[24] = (IN, UDMABUF, 0x42, "UDMABUF_CREATE") {
        memfd: u32,
        flags: u32,
        offset: u64,
        size: u64,
    }
}
