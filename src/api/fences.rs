//! The fences that the name of an atomic entry point promises.
//!
//! x86's own ordering covers neither write-combined memory, such as VRAM seen through the BAR, nor
//! non-temporal accesses. Clients rely on a release and an acquire to order those too.

use crate::thunk::drain_write_combining;

#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Fences {
    release: bool,
    acquire: bool,
}

const fn ends_with(name: &str, end: &str) -> bool {
    let (name, end) = (name.as_bytes(), end.as_bytes());
    let mut same = 0;
    while same < end.len() && name[name.len() - 1 - same] == end[end.len() - 1 - same] {
        same += 1;
    }
    same == end.len()
}

impl Fences {
    pub const fn named_by(entry_point: &str) -> Self {
        let both = ends_with(entry_point, "acq_rel") || ends_with(entry_point, "scacq_screl");
        let fences = Self {
            release: both || ends_with(entry_point, "release"),
            acquire: both || ends_with(entry_point, "acquire"),
        };
        assert!(fences.release || fences.acquire || ends_with(entry_point, "relaxed"));
        fences
    }

    #[inline(always)]
    pub fn around<T>(self, operation: impl FnOnce() -> T) -> T {
        if self.release {
            drain_write_combining();
        }
        let result = operation();
        if self.acquire {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: every x86-64 processor has SSE2.
            unsafe {
                std::arch::x86_64::_mm_lfence();
            }
            // Linux's `rmb`.
            #[cfg(target_arch = "aarch64")]
            // SAFETY: it only waits for earlier loads.
            unsafe {
                std::arch::asm!("dsb ld", options(nostack, preserves_flags));
            }
            #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
            std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::Fences;

    #[test]
    fn each_suffix_has_its_fences() {
        for (suffixes, release, acquire) in [
            (&["relaxed"][..], false, false),
            (&["release", "screlease"], true, false),
            (&["acquire", "scacquire"], false, true),
            (&["acq_rel", "scacq_screl"], true, true),
        ] {
            for suffix in suffixes {
                let fences = Fences::named_by(&format!("hsa_signal_add_{suffix}"));
                assert_eq!(fences, Fences { release, acquire });
            }
        }
    }
}
