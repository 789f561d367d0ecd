//! Loops over the lanes of a wave.

/// Calls `body`, compiled for AVX2 and FMA if the host has them, which its argument then says.
///
/// What `body` writes goes through `state`, so that the compiler knows that nothing aliases it.
/// Only what is inlined benefits, so `body` must be an `#[inline(always)]` closure.
#[inline(always)]
pub fn accelerated<S>(state: &mut S, body: impl FnOnce(&mut S, bool)) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        #[target_feature(enable = "avx2,fma")]
        fn wide<S>(state: &mut S, body: impl FnOnce(&mut S, bool)) {
            body(state, true);
        }
        // SAFETY: the host has the features that `wide` is compiled for.
        return unsafe { wide(state, body) };
    }
    body(state, false);
}

/// Runs `body` for each of 32 or 64 lanes.
#[inline(always)]
pub fn vectorised<S>(lanes: usize, state: &mut S, body: impl Fn(&mut S, usize)) {
    accelerated(
        state,
        #[inline(always)]
        move |state, wide| {
            for half in 0..lanes / 32 {
                for lane in 0..32 {
                    // Optimising every loop for older hosts too is not worth the build time.
                    let lane = if wide {
                        lane
                    } else {
                        std::hint::black_box(lane) & 31
                    };
                    body(state, (half & 1) * 32 + lane);
                }
            }
        },
    );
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
