//! Loops over the lanes of a wave.

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn is_wide() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// Calls `body`, compiled for AVX2 and FMA if the host has them, which its argument then says.
///
/// What `body` writes goes through `state`, so that the compiler knows that nothing aliases it.
/// Only what is inlined benefits, so `body` must be an `#[inline(always)]` closure.
#[inline(always)]
pub fn accelerated<S, R>(state: &mut S, body: impl FnOnce(&mut S, bool) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if is_wide() {
        #[target_feature(enable = "avx2,fma")]
        fn wide<S, R>(state: &mut S, body: impl FnOnce(&mut S, bool) -> R) -> R {
            body(state, true)
        }
        // SAFETY: the host has the features that `wide` is compiled for.
        return unsafe { wide(state, body) };
    }
    body(state, false)
}

/// Keeps rows of lanes from straddling cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Aligned<T>(pub T);

/// Runs `body` for each of 32 or 64 lanes.
#[inline(always)]
pub fn vectorised<S>(lanes: usize, state: &mut S, body: impl Fn(&mut S, usize)) {
    accelerated(
        state,
        #[inline(always)]
        move |state, wide| {
            for half in 0..lanes / 32 {
                for lane in half_wave(wide) {
                    body(state, (half & 1) * 32 + lane);
                }
            }
        },
    );
}

/// The numbers of 32 lanes. On an older host they are hidden from the compiler, since optimising
/// every loop twice is not worth the build time.
#[inline(always)]
pub fn half_wave(wide: bool) -> impl Iterator<Item = usize> {
    let hide = move |number| {
        if wide {
            number
        } else {
            std::hint::black_box(number)
        }
    };
    (0..hide(32)).map(move |lane| hide(lane) & 31)
}

/// The numbers of the set bits, lowest first.
#[inline(always)]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize & 63)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Whether `mask` has `lane`, in 32-bit arithmetic so that it vectorises eight lanes at a time.
#[inline(always)]
pub fn has_lane(mask: u64, lane: usize) -> bool {
    (mask >> (lane & 32)) as u32 & 1 << (lane & 31) != 0
}
