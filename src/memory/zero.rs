//! Zeroing reused host memory.

#[inline]
pub fn zero(bytes: &mut [u8]) {
    // glibc avoids this instruction for large sizes on AMD's CPUs, where it is three times as fast.
    #[cfg(target_arch = "x86_64")]
    if bytes.len() > 2 << 20 {
        // SAFETY: it writes the slice and nothing else, since the ABI keeps the direction flag clear.
        return unsafe {
            std::arch::asm!(
                "rep stosb",
                inout("rdi") bytes.as_mut_ptr() => _,
                inout("rcx") bytes.len() => _,
                in("al") 0u8,
                options(nostack, preserves_flags),
            )
        };
    }
    bytes.fill(0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_slice_is_zeroed() {
        for len in [0, 5, (3 << 20) + 5] {
            let mut bytes = vec![1; len + 2];
            zero(&mut bytes[1..=len]);
            assert!(bytes == [vec![1], vec![0; len], vec![1]].concat(), "{len}");
        }
    }
}
