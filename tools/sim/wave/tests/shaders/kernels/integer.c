#include "cases.h"

#define BITS (8 * sizeof(T))
#define ARITHMETIC(type) \
    CASE(add_mul_##type, type, mix((T)(a * b + c), (T)(a - b) ^ (T)(c + 1234567))) \
    CASE(divide_##type, type, b == 0 || b == (T)-1 ? (T)(a / 7) : mix((T)(a / b), (T)(a % b))) \
    CASE(shift_##type, type, mix((T)(a >> (b & (BITS - 1))), (T)((u64)a << (c & (BITS - 1))))) \
    CASE(order_##type, type, mix(mix(MIN(MIN(a, b), c), MAX(MAX(a, b), c)), MAX(MIN(a, b), MIN(MAX(a, b), c)))) \
    CASE(compare_##type, type, (a < b) | (a <= c) << 1 | (b > c) << 2 | (b >= 100) << 3 | (a == b) << 4 | (c != 3) << 5) \
    CASE(saturate_##type, type, mix(__builtin_elementwise_add_sat(a, b), __builtin_elementwise_sub_sat(b, c))) \
    CASE(overflow_##type, type, ({ \
        T r, s, t; \
        u32 flags = __builtin_add_overflow(a, b, &r) | __builtin_sub_overflow(a, c, &s) << 1 | __builtin_mul_overflow(b, c, &t) << 2; \
        mix(mix(mix(flags, r), s), t); \
    }))
ARITHMETIC(i8)
ARITHMETIC(u16)
ARITHMETIC(i16)
ARITHMETIC(u32)
ARITHMETIC(i32)
ARITHMETIC(u64)
ARITHMETIC(i64)

#define LOGIC(type, bits) \
    CASE(logic_##type, type, mix(mix((T)(a & b | ~a & c), (T)~(a ^ b)), mix((T)(a | ~c), (T)(~(b & c) ^ ~(a | b))))) \
    CASE(count_##type, type, __builtin_popcountg(a) | __builtin_clzg(b, 99) << 8 | __builtin_ctzg(c, -1) << 16) \
    CASE(rotate_##type, type, mix(__builtin_rotateleft##bits(a, b), mix(__builtin_bitreverse##bits(b), __builtin_bswap32(c) + __builtin_bswap16(a)))) \
    CASE(bit_##type, type, mix((T)(a | (T)1 << b % BITS), (T)(c & ~((T)1 << a % BITS))) + (a >> c % BITS & 1))
LOGIC(u16, 16)
LOGIC(u32, 32)
LOGIC(u64, 64)

#define PACKED(type, element) \
    CASE(packed_##type, type, mix(AS(u32, a * b + c), AS(u32, a - b))) \
    CASE(packed_shift_##type, type, mix(AS(u32, a >> (b & 7)), AS(u32, a << (c & 7)))) \
    CASE(packed_order_##type, type, mix(AS(u32, MIN(a, b)), AS(u32, MAX(c, (T)(element)5)))) \
    CASE(packed_saturate_##type, type, mix(AS(u32, __builtin_elementwise_add_sat(a, b)), AS(u32, __builtin_elementwise_sub_sat(a, c))))
PACKED(u16x2, u16)
PACKED(i16x2, i16)
PACKED(u8x4, u8)
CASE(swizzled_halves, u16x2, mix(AS(u32, a.yx + b.xx), AS(u32, (u16x2){a.y, c.x} * (u16x2){3, 0xfff0}) + AS(u32, b - 2)))
CASE(swizzled_bytes, u8x4, mix(AS(u32, (u8x4){a.w, b.x, 0, a.y}), AS(u32, (u8x4){c.z, c.z, b.w, 255})))
CASE(dot_unsigned, u8x4, (u32)(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + AS(u32, c)))
CASE(dot_signed, i8x4, (u32)(a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w + AS(i32, c)))

CASE(fields, u32, mix(mix(a >> 5 & 0x7ff, (i32)(b << 7) >> 20), mix(c >> (a & 15) & ((1u << (b & 15)) - 1), ((1u << (a & 31)) - 1) << (c & 31))))
CASE(wide_fields, i64, mix((i64)((u64)a << 20) >> 40, (i8)b) + ((u64)c >> 29 & 0xfffff))
CASE(sub_dword, u32, mix((a >> 16) + (i8)(b >> 8), ((a >> 8 & 255) * (b >> 24)) << 16 | (u16)(c ^ a >> 16)))
CASE(three_operands, u32, mix(mix(a + b + c, (a ^ b) + c), mix((a << 3) + b, (a + c) << 5)) ^ mix(a << 9 | b, a & b | c) ^ (a ^ b ^ c))
CASE(multiply_24, i32, mix((a << 8 >> 8) * (b << 8 >> 8) + c, (i64)(a >> 8) * (b >> 8)))
CASE(multiply_24_unsigned, u32, (u64)(a & 0xffffff) * (c & 0xffffff))
CASE(multiply_wide, u32, mix((u64)a * b + in[3 * i + 2], (i64)(i32)a * (i32)c + in[3 * i + 1]) ^ (i64)(i32)b * (i32)c >> 32)
CASE(multiply_128, u64, (u64)((unsigned __int128)a * b >> 64) + (u64)(((__int128)(i64)a * (i64)c + b) >> 70))
CASE(magnitude, i32, mix(__builtin_elementwise_abs(a), __builtin_elementwise_abs(b - c)) + __builtin_clrsb(c))
CASE(distance, u32, MAX(a, b) - MIN(a, b) + c)
CASE(clamped, i32, mix(MIN(MAX(a, -100), 3000), MIN(MAX((i16)b, (i16)0), (i16)255)) + MIN(MAX((u32)c, 17u), 99999u))
CASE(constants, u64, mix(a + 0xffffff00u, b & -4096) ^ (c < (u64)-70000 ? 0x3ff0000000000000 : 0x80000000) ^ ((i64)a > -17))
CASE(funnel, u32, (u32)(((u64)a << 32 | b) >> (c & 31)))

CASE(divergent_loop, u32, ({
    u32 x = a % 997 + 1, steps = 0;
    while (x != 1 && steps < 40 + b % 8) {
        if (x & 1) x = 3 * x + 1; else x /= 2;
        if (x % 31 == c % 31) break;
        steps++;
    }
    mix(x, steps);
}))

CASE(jump_table, u32, ({
    u32 r = c;
    switch (a % 7) {
    case 0: r += b; [[fallthrough]];
    case 1: r *= 5; break;
    case 2: for (u32 n = 0; n < b % 5; n++) r ^= r << 3; break;
    case 4: r = b / (c | 1); break;
    case 5: r = ~r;
    }
    r;
}))
