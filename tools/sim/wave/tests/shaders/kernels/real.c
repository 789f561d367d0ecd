#include "cases.h"

#define E(function) __builtin_elementwise_##function
// Hosts differ on the sign of a zero that compares equal, and on signalling NaNs.
#define TAME(x) ((x) + (T)0)
#define WITHIN(x, low, high) ((x) > low && (x) < high ? (x) : 1)

#define REAL(type, suffix) \
    CASE(add_##type, type, mix(type##_bits(a + b), type##_bits(E(abs)(c) - a))) \
    CASE(multiply_##type, type, mix(type##_bits(-a * b), type##_bits(c * (T)0.15915494309189532 + (T)1.7))) \
    CASE(fused_##type, type, mix(type##_bits(FMA(type)(a, -b, c)), mix(type##_bits(FMA(type)(a, (T)3.25, b)), type##_bits(FMA(type)(b, c, (T)-7.5))))) \
    CASE(divide_##type, type, mix(mix(type##_bits(a / b), type##_bits(b / c)), mix(type##_bits(c / a), type##_bits((T)1 / a + 0 * b)))) \
    CASE(root_##type, type, mix(type##_bits(E(sqrt)(a)), type##_bits(E(sqrt)(E(abs)(b))))) \
    CASE(whole_##type, type, mix(mix(type##_bits(E(floor)(a)), type##_bits(E(ceil)(b))), mix(type##_bits(E(trunc)(c)), type##_bits(E(rint)(a)) + type##_bits(E(round)(b))))) \
    CASE(order_##type, type, mix(type##_bits(E(minnum)(E(minnum)(TAME(a), TAME(b)), TAME(c))), type##_bits(E(maxnum)(E(minnum)(TAME(a), TAME(c)), TAME(b))))) \
    CASE(strict_order_##type, type, mix(type##_bits(E(minimum)(a, b)), type##_bits(E(maximum)(E(maximum)(a, b), c)))) \
    CASE(clamp_##type, type, mix(type##_bits(TAME(E(minnum)(E(maxnum)(a * b, (T)0), (T)1))), type##_bits(E(minnum)(E(maxnum)(TAME(c), (T)2), (T)4)))) \
    CASE(compare_##type, type, (a < b) | !(a <= c) << 1 | (b > c) << 2 | !(b >= 2) << 3 | (a == b) << 4 | (c != 0) << 5 | __builtin_isunordered(a, c) << 6 | __builtin_islessgreater(b, c) << 7) \
    CASE(class_##type, type, __builtin_isfpclass(a, 0x293) | __builtin_isfpclass(b, 0x14c) << 1 | __builtin_isfpclass(c, 0x0b0) << 2 | __builtin_isnormal(a) << 3) \
    CASE(select_##type, type, mix(type##_bits(a < b ? -c : E(abs)(a)), type##_bits(E(copysign)(a, b)))) \
    CASE(scale_##type, type, type##_bits(__builtin_ldexp##suffix(a, (i32)in[3 * i + 1] % (16 << sizeof(T))))) \
    CASE(split_##type, type, ({ int e; T m = __builtin_frexp##suffix(__builtin_isfinite(a) ? a : 1, &e); mix(type##_bits(m), e); })) \
    CASE(to_integer_##type, type, mix(mix((i32)WITHIN(a, -2e9, 2e9), (u32)WITHIN(b, -1, 4e9)), mix((i64)WITHIN(c, -9e18, 9e18), (u64)WITHIN(a, -1, 1e19)) + (i16)WITHIN(b, -3e4, 3e4))) \
    CASE(from_integer_##type, u64, mix(mix(type##_bits((i32)a), type##_bits((u32)b)), mix(type##_bits((i16)c), type##_bits((u8)(a >> 8)) + type##_bits((u16)b))))
// The host would round a half twice through f32.
INLINE f16 fma_f16(f16 a, f16 b, f16 c) { return EITHER(E(fma)(a, b, c), (f16)((f64)a * b + c)); }
#define fma_f32 E(fma)
#define fma_f64 E(fma)
#define FMA(type) fma_##type
REAL(f16, f)
REAL(f32, f)
REAL(f64, )

CASE(from_wide_integer, u64, mix(mix(f32_bits(a), f32_bits((i64)b)), mix(f64_bits(c), f64_bits((i64)a))))
CASE(narrow, f64, mix(f32_bits(a), mix(f16_bits(b), f16_bits(AS(f32, c)))))
CASE(widen, f16x2, mix(f32_bits(a.x), mix(f64_bits(b.y), f64_bits(AS(f32, c)))))
CASE(mixed, f16x2, mix(f32_bits(E(fma)((f32)a.y, -(f32)b.x, AS(f32, c))), f32_bits(E(fma)(E(abs)((f32)a.x), 2.0f, (f32)c.y))))
CASE(mixed_halves, f16x2, f16x2_bits((f16x2){E(fma)((f32)a.x, (f32)b.y, AS(f32, c)), E(fma)((f32)a.y, AS(f32, b), (f32)c.x)}))
CASE(narrow_pair, f32x2, f16x2_bits(__builtin_convertvector(a, f16x2)))

#define PACKED(type, element) \
    CASE(packed_##type, type, mix(type##_bits(a * b.yx), type##_bits(c.xx - a))) \
    CASE(packed_constants_##type, type, mix(type##_bits(a * 2 + (T){1, 0}), type##_bits((b + (T){0, 4}) * (T){3, -0.5}))) \
    CASE(packed_fused_##type, type, type##_bits(EITHER(E(fma)(a, -b, c.yx), ((T){fma_##element(a.x, -b.x, c.y), fma_##element(a.y, -b.y, c.x)})))) \
    CASE(packed_order_##type, type, mix(type##_bits(E(maxnum)(TAME(a), TAME(b))), type##_bits(E(minimum)(a, c)))) \
    CASE(packed_move_##type, type, type##_bits((T){a.y, b.x} * c))
PACKED(f16x2, f16)
PACKED(f32x2, f32)

INLINE f32 round_to_bf16(f32 x) {
    u32 bits = AS(u32, x);
    return EITHER((f32)(__bf16)x, x != x ? x : AS(f32, (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000));
}
CASE(brain_float, f32, f32_bits(round_to_bf16(round_to_bf16(a) * round_to_bf16(b))))

// Results that hardware only approximates must be close.
INLINE u64 near(f64 got, f64 expected) { return E(abs)(got - expected) <= 1e-5 * (1 + E(abs)(expected)); }
CASE(exponential, u16, ({ f32 x = a / 4096.0f - 8; near(__builtin_logf(__builtin_expf(x)), x) + 2 * near(__builtin_exp2f(b % 32), 1u << b % 32); }))
CASE(circular, u16, ({
    f64 x = a / 16384.0 - 2, term = 1, sums[4] = {};
    for (int n = 0; n < 20; n++, term *= x / n) sums[n % 4] += term;
    near(__builtin_cosf(x), sums[0] - sums[2]) + 2 * near(__builtin_sinf(x), sums[1] - sums[3]);
}))
