// Matrix instructions on small integers, which every element type holds exactly.
#include "cases.h"

#define B(name) __builtin_amdgcn_##name
#define LANE (i % LANES)
// Element `n` of the first (0) or second (1) factor, or of the sum (2), that a lane holds.
#define HELD(which, lane, n) ((i32)((in[3 * (i - LANE + (lane)) + which] * 0x9e3779b97f4a7c15 + (n) * 0x5851f42d4c957f2du) >> 61) - 3)

INLINE u16 to_bf16(i32 x) { return AS(u32, (f32)x) >> 16; }
// The biases of gfx942's formats are one above the others'.
INLINE u8 to_byte(i32 x, int mantissa_bits) {
    u32 bits = AS(u32, (f32)__builtin_abs(x)), bias = (mantissa_bits == 3 ? 7 : 15) + (GFX == 0x942);
    return x == 0 ? 0 : (x < 0) << 7 | (bits - ((127 - bias) << 23)) >> (23 - mantissa_bits);
}
#define to_fp8(x) to_byte(x, 3)
#define to_bf8(x) to_byte(x, 2)

// On gfx11, every run of 16 lanes holds the same factors.
#define FACTOR_LANE (GFX >> 8 == 0x11 ? LANE % 16 : LANE)

#if GPU
#define FILL(which, element, count, convert, as) ({ \
    union { element items[count]; as whole; } filled; \
    for (u32 n = 0; n < count; n++) filled.items[n] = convert(HELD(which, which < 2 ? FACTOR_LANE : LANE, n)); \
    filled.whole; })
// `call` multiplies x and y and adds z.
#define PRODUCT(name, element, count, to_x, to_y, as, sum, results, call, host) \
    ITEM(name, u64, \
        typedef VECTOR(sum, results) Sums; \
        auto x = FILL(0, element, count, to_x, as); \
        auto y = FILL(1, element, count, to_y, as); \
        auto z = FILL(2, sum, results, , Sums); \
        z = call; \
        u64 hash = 0; \
        for (u32 n = 0; n < results; n++) hash = mix(hash, (i32)z[n]); \
        return hash)
#else
#define PRODUCT(name, element, count, to_x, to_y, as, sum, results, call, host) \
    ITEM(name, u64, \
        i32 sums[32]; \
        for (u32 n = 0; n < results; n++) sums[n] = HELD(2, LANE, n); \
        host; \
        u64 hash = 0; \
        for (u32 n = 0; n < results; n++) hash = mix(hash, sums[n]); \
        return hash)
#endif

// Adds row `row` of A times column `column` of B to this lane's result `item`, if `lane` is this one.
#define DOT(lane, item, depth, count, a_lane, b_lane) \
    if ((lane) == LANE) \
        for (u32 k = 0; k < depth; k++) sums[item] += HELD(0, a_lane, k % count) * HELD(1, b_lane, k % count)
#define EACH_RESULT(blocks, size) \
    for (u32 block = 0; block < blocks; block++) \
        for (u32 row = 0; row < size; row++) \
            for (u32 column = 0; column < size; column++)

#if GFX >= 0x908 && GFX < 0x1000
// The layout in the terms of the CDNA manuals: rows in groups of H, and blocks and groups across lanes.
#define MFMA_HOST(size, depth, blocks, count, H, a_block, b_from) \
    u32 across_blocks = (64 * H + size * size - 1) / (size * size), across_groups = 64 / across_blocks / size; \
    u32 groups = size / (H * across_groups); \
    EACH_RESULT(blocks, size) \
        DOT(column + size * (row / H % across_groups + across_groups * (block % across_blocks)), \
            row % H + H * (row / (H * across_groups) + groups * (block / across_blocks)), depth, count, \
            row + size * (a_block + blocks * (k / count)), b_from(column + size * (block + blocks * (k / count))))
#define MIXED_MFMA(name, size, depth, blocks, element, to_x, to_y, as, sum) \
    PRODUCT(name, element, (size * depth * blocks / 64), to_x, to_y, as, sum, size * size * blocks / 64, B(mfma_##name)(x, y, z, 0, 0, 0), \
        MFMA_HOST(size, depth, blocks, (size * depth * blocks / 64), (sizeof(sum) == 8 ? 1 : 4), block, ))
#define MFMA(name, size, depth, blocks, element, convert, as, sum) MIXED_MFMA(name, size, depth, blocks, element, convert, convert, as, sum)
MFMA(f32_32x32x1f32, 32, 1, 2, f32, , f32, f32)
MFMA(f32_16x16x1f32, 16, 1, 4, f32, , f32, f32)
MFMA(f32_4x4x1f32, 4, 1, 16, f32, , f32, f32)
MFMA(f32_32x32x2f32, 32, 2, 1, f32, , f32, f32)
MFMA(f32_16x16x4f32, 16, 4, 1, f32, , f32, f32)
MFMA(f32_32x32x8f16, 32, 8, 1, f16, , VECTOR(f16, 4), f32)
MFMA(f32_16x16x4f16, 16, 4, 4, f16, , VECTOR(f16, 4), f32)
MFMA(i32_4x4x4i8, 4, 4, 16, i8, , i32, i32)
#define ROTATED(lane) (((lane) + 16) % 64)
PRODUCT(broadcast_and_rotate, f32, 1, , , f32, f32, 16, B(mfma_f32_16x16x1f32)(x, y, z, 1, 1, 3), MFMA_HOST(16, 1, 4, 1, 4, (block | 1), ROTATED))
#endif
#if GFX >= 0x90a && GFX < 0x1000
MFMA(f32_16x16x16bf16_1k, 16, 16, 1, u16, to_bf16, VECTOR(i16, 4), f32)
MFMA(f64_16x16x4f64, 16, 4, 1, f64, , f64, f64)
#endif
#if GFX == 0x908 || GFX == 0x90a
MFMA(f32_32x32x2bf16, 32, 2, 2, u16, to_bf16, VECTOR(i16, 2), f32)
MFMA(i32_16x16x16i8, 16, 16, 1, i8, , i32, i32)
#elif GFX == 0x942 || GFX == 0x950
MFMA(i32_32x32x16_i8, 32, 16, 1, i8, , long, i32)
MIXED_MFMA(f32_16x16x32_fp8_bf8, 16, 32, 1, u8, to_fp8, to_bf8, long, f32)
#endif
#if GFX == 0x942
MFMA(f32_16x16x8_xf32, 16, 8, 1, f32, , f32x2, f32)
#elif GFX == 0x950
MFMA(f32_16x16x32_f16, 16, 32, 1, f16, , VECTOR(f16, 8), f32)
MFMA(i32_32x32x32_i8, 32, 32, 1, i8, , VECTOR(i32, 4), i32)
#endif

#define JOIN(a, b) JOIN_(a, b)
#define JOIN_(a, b) a##b
#define RUNS (LANES / 16)
#if GFX >> 8 == 0x11
#define WMMA(name) JOIN(B(wmma_##name##_w), LANES)
#define WMMA_HOST(step) EACH_RESULT(1, 16) DOT(row % RUNS * 16 + column, row / RUNS * step + step - 1, 16, 16, row, column)
PRODUCT(halves, f16, 16, , , VECTOR(f16, 16), f32, 16 / RUNS, WMMA(f32_16x16x16_f16)(x, y, z), WMMA_HOST(1))
PRODUCT(brains, u16, 16, to_bf16, to_bf16, VECTOR(i16, 16), f32, 16 / RUNS, WMMA(f32_16x16x16_bf16)(x, y, z), WMMA_HOST(1))
PRODUCT(high_halves, f16, 16, , , VECTOR(f16, 16), f16, 32 / RUNS, WMMA(f16_16x16x16_f16_tied)(x, y, z, true), WMMA_HOST(2))
PRODUCT(bytes, i8, 16, , , VECTOR(i32, 4), i32, 16 / RUNS, WMMA(i32_16x16x16_iu8)(true, x, true, y, z, false), WMMA_HOST(1))
#elif GFX == 0x1201
#define COUNT (16 / RUNS)
#define WMMA(name) JOIN(JOIN(B(wmma_##name##_w), LANES), _gfx12)
#define WMMA_HOST \
    EACH_RESULT(1, 16) DOT(row / 8 * 16 + row % 8 / COUNT * 32 + column, row % COUNT, 16, COUNT, row + k / COUNT * 16, column + k / COUNT * 16)
#if LANES == 32
typedef VECTOR(i32, 2) Bytes;
#else
typedef i32 Bytes;
#endif
PRODUCT(halves, f16, COUNT, , , VECTOR(f16, COUNT), f32, COUNT, WMMA(f32_16x16x16_f16)(x, y, z), WMMA_HOST)
PRODUCT(half_sums, f16, COUNT, , , VECTOR(f16, COUNT), f16, COUNT, WMMA(f16_16x16x16_f16)(x, y, z), WMMA_HOST)
PRODUCT(bytes, i8, COUNT, , , Bytes, i32, COUNT, WMMA(i32_16x16x16_iu8)(true, x, true, y, z, false), WMMA_HOST)
PRODUCT(byte_floats, u8, COUNT, to_bf8, to_fp8, Bytes, f32, COUNT, WMMA(f32_16x16x16_bf8_fp8)(x, y, z), WMMA_HOST)
#endif

// A sparse A keeps two of each four elements. A nibble of its lane's indices says which.
#define PICKED(lane, nibble) ((0xed9c84 >> 4 * ((HELD(2, lane, 40 + (nibble)) + 3) % 6)) & 15)
#define INDICES ({ u32 all = 0; for (u32 n = 0; n < 8; n++) all |= PICKED(LANE, n) << 4 * n; all; })
#if GPU
#define SPARSE(name, size, element, count, to_x, to_y, as_x, as_y, sum, call, set, lane_of_row, item_of_row, run) \
    ITEM(name, u64, \
        typedef VECTOR(sum, size * size / LANES) Sums; \
        auto x = FILL(0, element, count, to_x, as_x); \
        auto y = FILL(1, element, 2 * count, to_y, as_y); \
        auto z = FILL(2, sum, size * size / LANES, , Sums); \
        z = call; \
        u64 hash = 0; \
        for (u32 n = 0; n < size * size / LANES; n++) hash = mix(hash, (i32)z[n]); \
        return hash)
#else
// B's columns take turns among the lanes, `run` elements at a time.
#define SPARSE(name, size, element, count, to_x, to_y, as_x, as_y, sum, call, set, lane_of_row, item_of_row, run) \
    PRODUCT(name, , , , , , , size * size / LANES, , ({ \
        u32 parts = LANES / size; \
        EACH_RESULT(1, size) if (column + (lane_of_row) == LANE) \
            for (u32 kept = 0; kept < count * parts; kept++) { \
                u32 a_lane = row + size * (kept / count), n = kept % count; \
                u32 k = kept / 2 * 4 + (PICKED(a_lane, (set * count + n) / 2) >> n % 2 * 2 & 3); \
                sums[item_of_row] += HELD(0, a_lane, n) * HELD(1, column + size * (k / run % parts), k / run / parts * run + k % run); \
            } }))
#endif
#define SMFMAC(name, size, element, count, to_x, to_y, as_x, as_y, sum, set, run) \
    SPARSE(sparse_##name, size, element, count, to_x, to_y, as_x, as_y, sum, B(smfmac_##name)(x, y, z, INDICES, 0, set), set, \
        size * (row / 4 % parts), row / 4 / parts * 4 + row % 4, run)
#if GFX == 0x942 || GFX == 0x950
SMFMAC(f32_16x16x32_f16, 16, f16, 4, , , VECTOR(f16, 4), VECTOR(f16, 8), f32, 3, 8)
SMFMAC(f32_32x32x16_bf16, 32, u16, 4, to_bf16, to_bf16, VECTOR(i16, 4), VECTOR(i16, 8), f32, 0, 8)
SMFMAC(i32_16x16x64_i8, 16, i8, 8, , , VECTOR(i32, 2), VECTOR(i32, 4), i32, 1, 16)
SMFMAC(f32_32x32x32_bf8_fp8, 32, u8, 8, to_bf8, to_fp8, VECTOR(i32, 2), VECTOR(i32, 4), f32, 0, 16)
#endif
#if GFX == 0x950
SMFMAC(f32_16x16x64_f16, 16, f16, 8, , , VECTOR(f16, 8), VECTOR(f16, 16), f32, 1, 8)
SMFMAC(i32_32x32x64_i8, 32, i8, 16, , , VECTOR(i32, 4), VECTOR(i32, 8), i32, 0, 16)

// Small integers in the formats that CBSZ and BLGP number: fp8, bf8, fp6, bf6 and fp4.
INLINE u32 to_small(int format, i32 x) {
    u32 magnitudes[][5] = {{0, 8, 16, 20, 24}, {0, 12, 16, 18, 20}, {0, 2, 4, 5, 6}};
    return format < 2 ? to_byte(x, 3 - format) : magnitudes[format - 2][__builtin_abs(x)] | (x < 0) << (format == 4 ? 3 : 5);
}
#define SMALL(which, format) ({ \
    union { u8 bytes[33]; VECTOR(i32, 8) whole; } filled = {}; \
    for (u32 n = 0, bits = format < 2 ? 8 : format < 4 ? 6 : 4; n < 32; n++) { \
        u32 placed = to_small(format, HELD(which, LANE, n)) << n * bits % 8; \
        filled.bytes[n * bits / 8] |= placed, filled.bytes[n * bits / 8 + 1] |= placed >> 8; \
    } \
    filled.whole; })
// Eight-bit factors take turns among the lanes, 16 elements at a time. A scale is for 32.
#define SMALL_AT(which, format, across) \
    (HELD(which, across + size * (k / (format < 2 ? 16 : 32) % parts), format < 2 ? k / 16 / parts * 16 + k % 16 : k % 32) \
     << EXPONENT(which, across + size * (k / 32)))
#define EXPONENT(which, lane) (HELD(which, lane, 50) & 3)
#define SCALED(name, depth, a_format, b_format, n) \
    PRODUCT(scaled_##a_format##_##b_format, i32, 1, , , i32, f32, n * n / 64, \
        B(mfma_scale_f32_##name##_f8f6f4)(SMALL(0, a_format), SMALL(1, b_format), z, a_format, b_format, \
            1, (127 + EXPONENT(0, LANE)) << 8, 2, (127 + EXPONENT(1, LANE)) << 16), \
        u32 size = n; u32 parts = 64 / size; \
        EACH_RESULT(1, size) if (column + size * (row / 4 % parts) == LANE) \
            for (u32 k = 0; k < depth; k++) sums[row / 4 / parts * 4 + row % 4] += SMALL_AT(0, a_format, row) * SMALL_AT(1, b_format, column))
SCALED(16x16x128, 128, 0, 4, 16)
SCALED(16x16x128, 128, 2, 1, 16)
SCALED(32x32x64, 64, 0, 3, 32)

// Scales of 1 to 8 in each direction, through parts of registers and through many.
ITEM(scaled_conversions, u64,
    i32 x = HELD(0, LANE, 0), y = HELD(1, LANE, 0);
    f32 scale = 1 << EXPONENT(2, LANE), big_x = x * scale, big_y = y * scale;
    u32 nibbles = to_small(4, x) | to_small(4, y) << 4, bytes = to_fp8(x) | to_fp8(y) << 8, old = a;
    u64 hash = EITHER(B(cvt_scalef32_pk_fp4_f32)(old, big_x, big_y, scale, 2), old & ~0xff0000 | nibbles << 16);
    hash = mix(hash, EITHER(AS(u32, B(cvt_scalef32_pk_fp8_f16)(AS(i16x2, old), (f16x2){big_x, big_y}, scale, true)), old & 0xffff | bytes << 16));
    hash = mix(hash, EITHER((u32)B(cvt_scalef32_sr_bf8_f32)(old, big_x, b, scale, 1), old & ~0xff00 | to_bf8(x) << 8));
    hash = mix(hash, f32_bits(EITHER(B(cvt_scalef32_f32_fp8)(bytes, scale, 1), big_y)));
    hash = mix(hash, f32x2_bits(EITHER(B(cvt_scalef32_pk_f32_fp4)(nibbles << 16, scale, 2), ((f32x2){big_x, big_y}))));
    return mix(hash, f16x2_bits(EITHER(B(cvt_scalef32_pk_f16_fp8)(bytes << 16, scale, true), ((f16x2){big_x, big_y})))))
ITEM(six_bit_conversions, u64,
    f32 scale = 1 << EXPONENT(2, LANE);
    VECTOR(f32, 32) wide;
    for (u32 n = 0; n < 32; n++) wide[n] = HELD(0, LANE, n) * scale;
    union { VECTOR(i32, 8) whole; VECTOR(u32, 6) used; } small = {SMALL(0, 2)};
    auto narrowed = EITHER(B(cvt_scalef32_2xpk16_fp6_f32)(wide.even, wide.odd, scale), small.used);
    auto widened = EITHER(B(cvt_scalef32_pk32_f32_fp6)(small.used, scale), wide);
    u64 hash = 0;
    for (u32 n = 0; n < 32; n++) hash = mix(mix(hash, narrowed[n % 6]), f32_bits(widened[n]));
    return hash)
#elif GFX == 0x1201
#if LANES == 32
#define SWMMAC(name) B(swmmac_##name##_w32)
#else
#define SWMMAC(name) B(swmmac_##name##_w64)
#endif
SPARSE(sparse_halves, 16, f16, COUNT, , , VECTOR(f16, COUNT), VECTOR(f16, 2 * COUNT), f32, SWMMAC(f32_16x16x32_f16)(x, y, z, INDICES), 0,
    row / 8 * 16 + row % 8 / COUNT * 32, row % COUNT, (2 * COUNT))
SPARSE(sparse_bytes, 16, i8, COUNT, , , Bytes, VECTOR(i32, COUNT / 2), i32, SWMMAC(i32_16x16x32_iu8)(true, x, true, y, z, INDICES, false), 0,
    row / 8 * 16 + row % 8 / COUNT * 32, row % COUNT, (2 * COUNT))
#endif

// Each run of `lanes` lanes loads a matrix of as many columns from its items' inputs, and lane n gets column n.
#define COLUMN(element, lanes, count, first, own) ({ \
    union { element items[count]; u64 whole[2]; } column = {}; \
    for (u32 row = 0; row < own; row++) { \
        u32 at = (first + row) * lanes + LANE % lanes; \
        column.items[row] = ((const element *)&in[3 * (i - LANE + LANE % (lanes == 8 ? 32 : 64) / lanes * lanes + at / count)])[at % count]; \
    } \
    mix(column.whole[0], column.whole[1]); })
#define LOADED(call) ({ union { u64 whole[2]; typeof(call) loaded; } result = {}; result.loaded = call; mix(result.whole[0], result.whole[1]); })
#if GFX == 0x950
#if GPU
SHARED u64 tile[GROUP];
#define STAGED(type) (tile[i % GROUP] = a, barrier(), (__attribute__((address_space(3))) type *)&tile[i % GROUP])
#endif
ITEM(transposed_halves, u64, typedef VECTOR(i16, 4) V; return EITHER(LOADED(B(ds_read_tr16_b64_v4i16)(STAGED(V))), COLUMN(u16, 16, 4, 0, 4)))
ITEM(transposed_bytes, u64, typedef VECTOR(i32, 2) V; return EITHER(LOADED(B(ds_read_tr8_b64_v2i32)(STAGED(V))), COLUMN(u8, 16, 8, 0, 8)))
#elif GFX == 0x1201 && LANES == 32
ITEM(transposed_halves, u64, typedef VECTOR(i16, 8) V; return EITHER(LOADED(B(global_load_tr_b128_v8i16)((GLOBAL V *)&in[3 * i])), COLUMN(u16, 8, 8, 0, 8)))
ITEM(transposed_bytes, u64, return EITHER(LOADED(B(global_load_tr_b64_v2i32)((GLOBAL Bytes *)&in[3 * i])), COLUMN(u8, 8, 8, 0, 8)))
#elif GFX == 0x1201
ITEM(transposed_halves, u64, typedef VECTOR(i16, 4) V; return EITHER(LOADED(B(global_load_tr_b128_v4i16)((GLOBAL V *)&in[3 * i])), COLUMN(u16, 8, 8, LANE / 32 * 4, 4)))
#endif

#if GFX == 0x942 || GFX == 0x950 || GFX == 0x1201
ITEM(byte_float_conversions, u64,
    i32 x = HELD(0, LANE, 0), y = HELD(1, LANE, 0);
    u32 packed = EITHER(B(cvt_pk_bf8_f32)(y, x, B(cvt_pk_fp8_f32)(x, y, 0, false), true), to_fp8(x) | to_fp8(y) << 8 | to_bf8(y) << 16 | (u32)to_bf8(x) << 24);
    return mix(mix(packed, f32_bits(EITHER(B(cvt_f32_fp8)(packed, 1), y))), f32x2_bits(EITHER(B(cvt_pk_f32_bf8)(packed, true), ((f32x2){y, x})))))
#endif

// Without matrix instructions, a row of a product is a loop.
ITEM(plain_product, u64, i32 sum = 0; for (u32 k = 0; k < 16; k++) sum += HELD(0, LANE, k) * HELD(1, k, LANE); return sum)
