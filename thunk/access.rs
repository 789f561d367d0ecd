//! The CPU's access to a reservation's memory.
//!
//! Other threads, other processes and GPUs may use the same bytes at any time. So every access here
//! is atomic, and no reference to plain data ever points into it. A value that is larger than a word
//! is not written at once: a later release store hands it over.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Reservation;

/// From here on, the processor's string instructions beat a loop.
#[cfg(target_arch = "x86_64")]
const LEAST_BULK_BYTES: usize = 512;

/// # Safety
/// It is an atomic integer.
unsafe trait Word {
    fn put(&self, bytes: &[u8]);
    fn get(&self, bytes: &mut [u8]);
}

/// Where there is assembly for them, these are the processor's own loads and stores. It lets those of any
/// sizes race, as Rust's atomics do not.
macro_rules! words {
    ($($atomic:ty: $plain:ty, $class:ident, $register:literal;)*) => {$(
        // SAFETY: it is one.
        unsafe impl Word for $atomic {
            #[inline]
            fn put(&self, bytes: &[u8]) {
                let value = <$plain>::read_from_bytes(bytes).unwrap_or(0);
                #[cfg(target_arch = "x86_64")]
                // SAFETY: this is a relaxed store to `self`.
                unsafe {
                    std::arch::asm!(
                        concat!("mov [{0}], ", $register),
                        in(reg) self.as_ptr(),
                        in($class) value,
                        options(nostack, preserves_flags),
                    )
                };
                #[cfg(not(target_arch = "x86_64"))]
                self.store(value, std::sync::atomic::Ordering::Relaxed);
            }

            #[inline]
            fn get(&self, bytes: &mut [u8]) {
                let value: $plain;
                #[cfg(target_arch = "x86_64")]
                // SAFETY: this is a relaxed load of `self`.
                unsafe {
                    std::arch::asm!(
                        concat!("mov ", $register, ", [{0}]"),
                        in(reg) self.as_ptr(),
                        lateout($class) value,
                        options(nostack, preserves_flags),
                    )
                };
                #[cfg(not(target_arch = "x86_64"))]
                {
                    value = self.load(std::sync::atomic::Ordering::Relaxed);
                }
                bytes.copy_from_slice(value.as_bytes());
            }
        }
    )*};
}

words! {
    AtomicU8: u8, reg_byte, "{1}";
    AtomicU32: u32, reg, "{1:e}";
    AtomicU64: u64, reg, "{1}";
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn put_vector(place: &[AtomicU8; 16], bytes: &[u8; 16]) {
    let vector: std::arch::x86_64::__m128i = zerocopy::transmute!(*bytes);
    // SAFETY: this is a relaxed store to each byte of `place`.
    unsafe {
        std::arch::asm!(
            "movups [{}], {}",
            in(reg) place.as_ptr(),
            in(xmm_reg) vector,
            options(nostack, preserves_flags),
        )
    }
}

/// Calls a method with the largest word that `$offset` and `$len` are multiples of.
macro_rules! by_words {
    ($offset:expr, $len:expr, $this:ident.$method:ident($($argument:expr),*)) => {
        match ($offset | $len).trailing_zeros() {
            0 | 1 => $this.$method::<AtomicU8>($($argument),*),
            2 => $this.$method::<AtomicU32>($($argument),*),
            _ => $this.$method::<AtomicU64>($($argument),*),
        }
    };
}

impl Reservation {
    #[inline]
    fn words<W: Word>(&self, offset: usize, len: usize) -> &[W] {
        assert!(self.has_cpu_access() && len <= self.len() && offset <= self.len() - len);
        assert!(offset.is_multiple_of(align_of::<W>()));
        // SAFETY: the bytes are aligned, readable and writable, and stay so while `self` is borrowed.
        // Any bytes are an atomic integer, whoever changes them.
        unsafe { std::slice::from_raw_parts((self.start() + offset) as _, len / size_of::<W>()) }
    }

    /// # Safety
    /// No thread may use [`Self::atomic_u64`] on these bytes, since atomics of two sizes must not race.
    #[inline]
    pub unsafe fn atomic_u32(&self, offset: usize) -> &AtomicU32 {
        &self.words(offset, size_of::<u32>())[0]
    }

    #[inline]
    pub fn atomic_u64(&self, offset: usize) -> &AtomicU64 {
        &self.words(offset, size_of::<u64>())[0]
    }

    #[inline]
    fn put<W: Word>(&self, offset: usize, bytes: &[u8]) {
        let words = self.words::<W>(offset, bytes.len()).iter();
        words
            .zip(bytes.chunks_exact(size_of::<W>()))
            .for_each(|(word, bytes)| word.put(bytes));
    }

    #[inline]
    fn get<W: Word>(&self, offset: usize, bytes: &mut [u8]) {
        let words = self.words::<W>(offset, bytes.len()).iter();
        words
            .zip(bytes.chunks_exact_mut(size_of::<W>()))
            .for_each(|(word, bytes)| word.get(bytes));
    }

    fn clear<W: Word>(&self, offset: usize, len: usize) {
        for word in self.words::<W>(offset, len) {
            word.put(&[0; 8][..size_of::<W>()]);
        }
    }

    #[inline]
    pub fn write<T: IntoBytes + Immutable + ?Sized>(&self, offset: usize, value: &T) {
        let bytes = value.as_bytes();
        #[cfg(target_arch = "x86_64")]
        if bytes.len() >= LEAST_BULK_BYTES {
            let target = self.words::<AtomicU8>(offset, bytes.len());
            // SAFETY: this is a relaxed store to each byte of `target`. The ABI keeps the direction
            // flag clear.
            return unsafe {
                std::arch::asm!(
                    "rep movsb",
                    inout("rdi") target.as_ptr() => _,
                    inout("rsi") bytes.as_ptr() => _,
                    inout("rcx") target.len() => _,
                    options(nostack, preserves_flags),
                )
            };
        }
        #[cfg(target_arch = "x86_64")]
        if let Some(last) = bytes.last_chunk() {
            let target = self.words::<AtomicU8>(offset, bytes.len());
            let pieces = target.as_chunks().0.iter().zip(bytes.as_chunks().0);
            pieces.for_each(|(place, piece)| put_vector(place, piece));
            // It overlaps the piece before, whose bytes it repeats.
            return target
                .last_chunk()
                .into_iter()
                .for_each(|place| put_vector(place, last));
        }
        by_words!(offset, bytes.len(), self.put(offset, bytes));
    }

    #[inline]
    pub fn zero(&self, offset: usize, len: usize) {
        #[cfg(target_arch = "x86_64")]
        if len >= LEAST_BULK_BYTES && (offset | len).is_multiple_of(size_of::<u64>()) {
            // Whole words are quick even on a processor without fast byte strings.
            let target = self.words::<AtomicU64>(offset, len);
            // SAFETY: as in `write`, for each word.
            return unsafe {
                std::arch::asm!(
                    "rep stosq",
                    inout("rdi") target.as_ptr() => _,
                    inout("rcx") target.len() => _,
                    in("rax") 0u64,
                    options(nostack, preserves_flags),
                )
            };
        }
        by_words!(offset, len, self.clear(offset, len));
    }

    #[inline]
    pub fn read<T: FromBytes + IntoBytes>(&self, offset: usize) -> T {
        let mut value = T::new_zeroed();
        by_words!(
            offset,
            size_of::<T>(),
            self.get(offset, value.as_mut_bytes())
        );
        value
    }

    /// Writes to VRAM, and returns once the bytes have arrived.
    ///
    /// Such writes are combined in the CPU and posted on the bus. The fence drains the first, and
    /// a read cannot overtake the second.
    pub fn write_vram(&self, offset: usize, bytes: &[u8]) {
        let Some(last) = bytes.len().checked_sub(1) else {
            return;
        };
        self.write(offset, bytes);
        drain_write_combining();
        self.write(offset + last, &bytes[last]);
        drain_write_combining();
        fence(SeqCst);
        probe(&self.words(offset + last, 1)[0]);
    }
}

/// Reads a byte only for what the read causes.
pub(super) fn probe(byte: &AtomicU8) {
    let mut value = [0];
    byte.get(&mut value);
    std::hint::black_box(value);
}

/// Orders earlier stores, write-combined ones included, before later stores to a device.
pub fn drain_write_combining() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
    // Linux's `wmb`. A Rust fence orders only what other processors see.
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only waits for earlier stores.
    unsafe {
        std::arch::asm!("dsb st", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fence(SeqCst);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::thunk::page_size;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn exactly_the_named_bytes_change(offset in 0..64usize, len in 0..1200usize, fill in 1..255u8) {
            let range = Reservation::of_ordinary_pages(page_size(), page_size()).unwrap();
            let mut expected = [0xff; 2048];
            range.write(0, &expected);
            let bytes = Vec::from_iter((0..len).map(|at| fill ^ at as u8));
            range.write(offset, &bytes[..]);
            expected[offset..offset + len].copy_from_slice(&bytes);
            prop_assert_eq!(range.read::<[u8; 2048]>(0), expected);
            range.zero(offset, len);
            expected[offset..offset + len].fill(0);
            prop_assert_eq!(range.read::<[u8; 2048]>(0), expected);
        }
    }

    #[test]
    #[should_panic(expected = "has_cpu_access")]
    fn addresses_with_nothing_behind_them_cannot_be_read() {
        Reservation::new(page_size(), page_size(), 0)
            .unwrap()
            .read::<u8>(0);
    }
}
