// What C reaches only through builtins, against plain C on the host.
#include "cases.h"

#define B(name) __builtin_amdgcn_##name
#define LANE (i % LANES)
// The first input of another lane of the wave.
#define AT(lane) ((u32)in[3 * (i - LANE + (lane))])
#define OVER_LANES(type, start, update) ({ type r = start; for (u32 n = 0; n < LANES; n++) update; r; })
#if LANES == 64
#define BALLOT B(ballot_w64)
#else
#define BALLOT B(ballot_w32)
#endif
#define GFX9 (GFX < 0x1000)

ITEM(ballot, u32, return EITHER(BALLOT(a & 1), OVER_LANES(u64, 0, r |= (u64)(AT(n) & 1) << n)))
ITEM(rank_among_active, u32,
    if (a & 2) return 0;
    return EITHER(B(mbcnt_hi)((u64)BALLOT(1) >> 32, B(mbcnt_lo)(BALLOT(1), 7)), OVER_LANES(u32, 7, r += n < LANE && !(AT(n) & 2))))
ITEM(first_active_lane, u32,
    if (a & 4) return 0;
    return EITHER((u32)B(readfirstlane)(a), OVER_LANES(u32, 0, if (!(AT(LANES - 1 - n) & 4)) r = AT(LANES - 1 - n))))
ITEM(chosen_lane, u32, return EITHER((u32)B(readlane)(a, B(readfirstlane)(a) % LANES), AT(AT(0) % LANES)))
ITEM(gather, u32, return EITHER((u32)B(ds_bpermute)(4 * ((LANE & 32) + b % 32), a), AT((LANE & 32) + b % 32)))
ITEM(scatter, u32, return EITHER((u32)B(ds_permute)(4 * (LANE ^ 21), a), AT(LANE ^ 21)))
ITEM(swizzle_masks, u32, return EITHER((u32)B(ds_swizzle)(a, 0x1c | 2 << 5 | 9 << 10), AT((LANE & 0x3c | 2) ^ 9)))
ITEM(swizzle_quads, u32, return EITHER((u32)B(ds_swizzle)(a, 0x801b), AT(LANE ^ 3)))

// The compiler turns an atomic on one address into a scan across the wave.
#if GPU
SHARED u32 counters[GROUP / LANES];
ITEM(scan, u32,
    u32 *counter = (u32 *)counters + B(readfirstlane)(i % GROUP / LANES);
    *counter = 5;
    barrier();
    return __atomic_fetch_add(counter, a, __ATOMIC_RELAXED))
#else
ITEM(scan, u32, return OVER_LANES(u32, 5, r += n < LANE ? AT(n) : 0))
#endif

// Lanes without a source, or outside the masks, keep `b`.
#define COLUMN (LANE % 16)
#define DPP(name, control, valid, source) \
    ITEM(name, u32, return EITHER((u32)B(update_dpp)(b, a, control, 15, 15, false), valid ? AT(source) : b)) \
    ITEM(name##_masked, u32, \
        bool enabled = 0xb >> LANE / 16 & 0x6 >> COLUMN / 4 & 1; \
        return c + EITHER((u32)B(update_dpp)(b, a, control, 0xb, 0x6, true), !enabled ? b : valid ? AT(source) : 0)) \
    ITEM(name##_folded, u32, return c + EITHER((u32)B(update_dpp)(0, a, control, 15, 15, true), valid ? AT(source) : 0))
DPP(quad_perm, 0x39, 1, LANE - LANE % 4 + (LANE + 1) % 4)
DPP(row_shl, 0x103, COLUMN < 13, LANE + 3)
DPP(row_shr, 0x115, COLUMN >= 5, LANE - 5)
DPP(row_ror, 0x122, 1, COLUMN >= 2 ? LANE - 2 : LANE + 14)
DPP(row_mirror, 0x140, 1, LANE - COLUMN + 15 - COLUMN)
DPP(row_half_mirror, 0x141, 1, LANE - LANE % 8 + 7 - LANE % 8)
#if GFX >= 0x90a
DPP(row_share, 0x157, 1, LANE - COLUMN + 7)
#endif
#if GFX9
DPP(wave_shl, 0x130, LANE < 63, LANE + 1)
DPP(wave_ror, 0x13c, 1, (LANE + 63) % 64)
DPP(broadcast_15, 0x142, LANE >= 16, LANE - COLUMN - 1)
DPP(broadcast_31, 0x143, LANE >= 32, 31)
#else
DPP(row_xmask, 0x166, 1, LANE ^ 6)
ITEM(dpp8, u32, return EITHER((u32)B(mov_dpp8)(a, 001234567), AT(LANE ^ 7)))
ITEM(within_rows, u32, return EITHER((u32)B(permlane16)(b, a, 0x87654321, 0x0fedcba9, false, false), AT(LANE - COLUMN + (COLUMN + 1) % 16)))
ITEM(across_rows, u32, return EITHER((u32)B(permlanex16)(b, a, 0x76543210, 0xfedcba98, false, false), AT(LANE ^ 16)))
#endif
#if GFX >= 0x1100 && LANES == 64
ITEM(swap_halves, u32, return EITHER((u32)B(permlane64)(a), AT(LANE ^ 32)))
#endif
#if GFX == 0x1201
ITEM(within_rows_by_lane, u32, return EITHER((u32)B(permlane16_var)(c, a, b, false, false), AT(LANE - COLUMN + b % 16)))
#endif
#if GFX == 0x950
ITEM(swap_rows, u32, return EITHER(AS(u64, B(permlane16_swap)(a, ~a, false, false)),
    LANE & 16 ? (u64)~a << 32 | ~AT(LANE - 16) : (u64)AT(LANE + 16) << 32 | a))
#endif

#define SUM(count, term) ({ i64 sum = 0; for (u32 n = 0; n < count; n++) sum += term; sum; })
#define BYTE(x) ((i32)(x >> 8 * n & 255))
#define NIBBLE(x) ((i32)(x << (28 - 4 * n)) >> 28)
ITEM(byte_distance, u32, return (u32)EITHER(B(sad_u8)(a, b, c), c + SUM(4, __builtin_abs(BYTE(a) - BYTE(b)))))
ITEM(masked_distance, u32, return (u32)EITHER(B(msad_u8)(a, b, c), c + SUM(4, BYTE(b) ? __builtin_abs(BYTE(a) - BYTE(b)) : 0)))
ITEM(byte_mean, u32, return (u32)EITHER(B(lerp)(a, b, c), SUM(4, (i64)((BYTE(a) + BYTE(b) + BYTE(c) % 2) / 2) << 8 * n)))
ITEM(align_bytes, u32, return (u32)EITHER(B(alignbyte)(a, b, c), ((u64)a << 32 | b) >> 8 * (c % 4)))
#if GFX != 0x900 && GFX != 0x1010
ITEM(clamped_dot, u32, return EITHER(B(udot4)(a, b, c, true), MIN(c + SUM(4, BYTE(a) * BYTE(b)), (i64)0xffffffff)))
#if GFX < 0x1100
ITEM(nibble_dot, u32, return (u32)EITHER(B(sdot8)(a, b, c, false), c + SUM(8, NIBBLE(a) * NIBBLE(b))))
#else
ITEM(mixed_sign_dot, u32, return (u32)EITHER(B(sudot4)(true, a, false, b, c, false), c + SUM(4, (i8)BYTE(a) * BYTE(b))))
#endif
ITEM(half_dot, i8x4, return f32_bits(EITHER(B(fdot2)((f16x2){a.x, -a.y}, (f16x2){b.x, b.y}, c.x, false), a.x * b.x - a.y * b.y + c.x)))
#endif
ITEM(pack_saturated, i32, return (u32)EITHER(AS(u32, B(cvt_pk_i16)(a, b)), (u16)MIN(MAX(a, -32768), 32767) | (u32)MIN(MAX(b, -32768), 32767) << 16))
ITEM(pack_toward_zero, u16, return EITHER(AS(u32, B(cvt_pkrtz)(2048 + a % 2048, -2.0f)), 0xc0006800 + a % 2048 / 2))
ITEM(fraction, f32, return f32_bits(EITHER(B(fractf)(a), a - a != 0 ? a - a : MIN(a - __builtin_floorf(a), 0x1.fffffep-1f))))
ITEM(wrapping_counters, u32,
    a %= 8, b %= 8, c %= 8;
    u32 *cell = (u32 *)(work + i), up = a >= b ? 0 : a + 1;
    *cell = a;
    return EITHER((B(atomic_inc32)(cell, b, __ATOMIC_RELAXED, ""), B(atomic_dec32)(cell, c, __ATOMIC_RELAXED, ""), *(volatile u32 *)cell),
        up == 0 || up > c ? c : up - 1))
#if GFX9 && GFX >= 0x90a || GFX == 0x1201
ITEM(packed_half_atomic, i8x4,
    f16x2 *cell = (f16x2 *)(work + i), old = {a.x, a.y}, more = {b.x, b.y};
    *cell = old;
    EITHER(B(global_atomic_fadd_v2f16)((GLOBAL f16x2 *)cell, more), *cell += more);
    return f16x2_bits(*(volatile f16x2 *)cell))
#endif

// Bits of 2/pi far beyond a double reduce a huge angle to its quarter turn, as the host's libm does.
INLINE u64 quadrant(f64 x) {
#if GPU
    f64 turns = 0;
    for (int n = 0; n < 3; n++) {
        f64 bits = B(trig_preop)(x, n), scaled = x >= 0x1p945 ? x * 0x1p-128 : x, high = bits * scaled;
        f64 low = __builtin_fma(bits, scaled, -high);
        turns += (high - 4 * __builtin_floor(high / 4)) + (low - 4 * __builtin_floor(low / 4));
    }
    return (u32)turns % 4;
#else
    bool lower = __builtin_sin(x) < 0;
    return 2 * lower + (lower != (__builtin_cos(x) < 0));
#endif
}
ITEM(huge_angles, u64, return quadrant(AS(f64, (1025 + a % 1020) << 52 | b >> 12)))
