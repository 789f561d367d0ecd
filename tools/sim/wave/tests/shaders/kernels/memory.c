#include "cases.h"

#define INPUT(item) in[3 * (item)]
#define FIRST (i - i % GROUP)

// Loads and stores of every width, through a pointer that may be to any address space.
INLINE u64 widths(u8 *bytes, u64 a, u64 b) {
    typedef u32x4 __attribute__((aligned(4))) quad;
    *(quad *)bytes = (quad){a, b, a >> 32, b >> 32};
    *(quad *)(bytes + 16) = (quad){~b, 7, ~a, 9};
    bytes[a % 32] = b >> 16;
    ((u16 *)bytes)[b % 16] = a >> 16;
    __builtin_memcpy(bytes + (a >> 8) % 28, &b, 4);
    __asm__ volatile("" ::: "memory");
    u64 unaligned;
    __builtin_memcpy(&unaligned, bytes + (b >> 8) % 24, 8);
    i16x2 halves = {((i8 *)bytes)[a % 29], ((i16 *)bytes)[a % 13]}, more = {((u16 *)bytes)[b % 11], bytes[b % 31]};
    u32 *words = (u32 *)bytes + b % 5;
    u64 narrow = mix(mix(((i8 *)bytes)[b % 32], ((i16 *)bytes)[a % 16]), mix(AS(u32, halves), AS(u32, more)));
    return mix(mix(narrow, unaligned), words[0] + 3 * words[1] + 5 * words[2]);
}
[[gnu::noinline]] static u64 flat_widths(u8 *bytes, u64 a, u64 b) { return widths(bytes, a, b); }

#if GPU
SHARED u64 lds[4 * GROUP];
#define LDS ((u64 *)lds)
#else
#define LDS work
#endif
#define MINE(base, item) ((u8 *)(base + 4 * (item)))
ITEM(global_widths, u64, return widths(MINE(work, i), a, b))
ITEM(lds_widths, u64, return widths(MINE(LDS, i % GROUP), a, b))
ITEM(private_widths, u64, u64 own[4]; return widths((u8 *)own, a, b))
ITEM(mixed_flat_widths, u64, u64 own[4]; return flat_widths(c % 3 == 0 ? (u8 *)own : c % 3 == 1 ? MINE(work, i) : MINE(LDS, i % GROUP), a, b))

#define INDEXED(name, type, count) \
    CASE(name, u32, ({ \
        type array[count]; \
        _Pragma("unroll 16") for (u32 n = 0; n < count; n++) array[n] = a * n + b; \
        array[b % count] = c; \
        array[c % count] += 3; \
        mix(array[a % count], array[(a >> 8) % count]); \
    }))
INDEXED(indexed_registers, u32, 16)
INDEXED(indexed_pairs, u64, 8)
INDEXED(indexed_scratch, u32, 300)

static const i16 TABLE[8] = {3, -1, 4, -1, 5, -9, 2, 600};
CASE(constant_table, u32, mix(TABLE[a % 8], ((const u8 *)TABLE)[b % 16]) + ((const i8 *)TABLE)[c % 16])

[[gnu::noinline]] static u32 tree(u32 depth, u32 seed) { return depth < 2 ? seed : tree(depth - 1, seed * 3) ^ tree(depth - 2, seed + 1) * 5; }
CASE(recursion, u32, tree(a % 7, b))

typedef struct { u64 words[20]; } Large;
[[gnu::noinline]] static Large turn(Large from, u32 by) {
    Large to;
    for (u32 n = 0; n < 20; n++) to.words[n] = from.words[(n + by) % 20] + n;
    return to;
}
ITEM(stack_arguments, u64, Large large = {{a, b, c}}; return turn(turn(large, a % 20), 3).words[b % 20])

static u32 twice(u32 x) { return 2 * x; }
static u32 square(u32 x) { return x * x; }
static u32 deep(u32 x) { return tree(3, x); }
static u32 (*const FUNCTIONS[])(u32) = {twice, square, deep};
CASE(indirect_call, u32, FUNCTIONS[a % 3](b))

// Where scratch is a buffer, LLVM 22 takes the wave-scaled stack pointer for the array's address.
#if GFX > 0x90a && GFX >> 8 != 0x10
ITEM(variable_stack, u32,
    volatile u32 array[a % 16 + 1];
    for (u32 n = 0; n <= a % 16; n++) array[n] = b + n;
    return array[c % (a % 16 + 1)])
#endif

// More live values than a wave has ordinary registers.
ITEM(spills, u32,
    u32 values[280], hash = 0;
    _Pragma("unroll") for (u32 n = 0; n < 280; n++) values[n] = *(const volatile u32 *)(in + (i + n) % ITEMS);
    _Pragma("unroll") for (u32 n = 280; n-- > 0;) hash = hash * 33 + values[n];
    return hash)

#if GPU
ITEM(reduction, u64,
    u32 me = i % GROUP;
    lds[me] = a;
    for (u32 step = GROUP / 2; barrier(), step > 0; step /= 2)
        if (me < step) lds[me] += lds[me + step];
    return lds[0])
ITEM(paired_accesses, u64,
    u32 me = i % GROUP, *words = (u32 *)(LDS + 2 * GROUP);
    lds[me] = a, lds[me + GROUP] = b, words[me] = c, words[me + GROUP] = a;
    barrier();
    me = (me + 77) % (GROUP - 4);
    return mix(mix(lds[me] ^ lds[me + GROUP], words[me] - words[me + GROUP]), mix(lds[me + 1] - lds[me + 4], words[me + 1] * words[me + 3])))
#else
ITEM(reduction, u64, u64 sum = 0; for (u32 n = 0; n < GROUP; n++) sum += INPUT(FIRST + n); return sum)
ITEM(paired_accesses, u64,
    const u64 *its = in + 3 * (FIRST + (i % GROUP + 77) % (GROUP - 4));
    return mix(mix(its[0] ^ its[1], (u32)(its[2] - its[0])), mix(its[3] - its[12], (u32)(its[5] * its[11]))))
#endif

// Each item has a cell of its own, so that what comes back is predictable.
#define STEP(operation, value) hash = mix(hash, __atomic_##operation(cell, value, __ATOMIC_RELAXED))
#define ATOMICS(name, type, address) \
    ITEM(name##_atomics_##type, type, \
        T *cell = (T *)(address), expected = c & 1 ? a : b; \
        __atomic_store_n(cell, a, __ATOMIC_SEQ_CST); \
        u64 hash = __atomic_compare_exchange_n(cell, &expected, c, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        [[clang::atomic(no_remote_memory, no_fine_grained_memory)]] { \
            STEP(fetch_add, b), STEP(fetch_min, c), STEP(fetch_sub, a), STEP(fetch_max, b); \
            STEP(fetch_xor, c), STEP(fetch_and, a), STEP(fetch_or, b), STEP(exchange_n, c); \
        } \
        __atomic_fetch_add(cell, 5, __ATOMIC_RELAXED); \
        return mix(hash + expected, __atomic_load_n(cell, __ATOMIC_ACQUIRE)))
#define FLOAT_ATOMICS(name, type, address) \
    ITEM(name##_atomics_##type, i16, \
        type *cell = (type *)(address), old; \
        *cell = a / 4.0; \
        [[clang::atomic(no_remote_memory, no_fine_grained_memory, ignore_denormal_mode)]] { \
            old = __scoped_atomic_fetch_add(cell, b, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE); \
            old += __scoped_atomic_fetch_min(cell, c, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE); \
            old += __scoped_atomic_fetch_max(cell, b, __ATOMIC_RELAXED, __MEMORY_SCOPE_DEVICE); \
        } \
        return mix(type##_bits(old), type##_bits(*(volatile type *)cell)))
#define EVERYWHERE(CASES, type) \
    CASES(global, type, work + i) CASES(lds, type, LDS + i % GROUP) CASES(flat, type, i % 2 ? work + i : LDS + i % GROUP)
EVERYWHERE(ATOMICS, u32)
EVERYWHERE(ATOMICS, i32)
EVERYWHERE(ATOMICS, u64)
EVERYWHERE(ATOMICS, i64)
EVERYWHERE(FLOAT_ATOMICS, f32)
EVERYWHERE(FLOAT_ATOMICS, f64)
ATOMICS(global, u16, (u16 *)work + i)

// Every group adds to one counter and waits for all the others, on several host threads.
#if GPU
ITEM(rendezvous, u64,
    __atomic_fetch_add(work + 1, a, __ATOMIC_RELAXED);
    __atomic_fetch_add(work, 1, __ATOMIC_RELEASE);
    while (__atomic_load_n(work, __ATOMIC_ACQUIRE) < ITEMS) __builtin_amdgcn_s_sleep(1);
    return __atomic_load_n(work + 1, __ATOMIC_RELAXED))
#else
ITEM(rendezvous, u64, u64 sum = 0; for (u32 n = 0; n < ITEMS; n++) sum += INPUT(n); return sum)
#endif
