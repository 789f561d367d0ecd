// A case gives one 64-bit result for each item, from that item's three inputs. On the GPU it is
// a kernel, and on the host a function that loops over the items.

typedef __UINT8_TYPE__ u8;
typedef __INT8_TYPE__ i8;
typedef __UINT16_TYPE__ u16;
typedef __INT16_TYPE__ i16;
typedef __UINT32_TYPE__ u32;
typedef __INT32_TYPE__ i32;
typedef __UINT64_TYPE__ u64;
typedef __INT64_TYPE__ i64;
typedef _Float16 f16;
typedef float f32;
typedef double f64;

#define VECTOR(type, count) type __attribute__((ext_vector_type(count)))
typedef VECTOR(u8, 4) u8x4;
typedef VECTOR(i8, 4) i8x4;
typedef VECTOR(u16, 2) u16x2;
typedef VECTOR(i16, 2) i16x2;
typedef VECTOR(u32, 2) u32x2;
typedef VECTOR(u32, 4) u32x4;
typedef VECTOR(f16, 2) f16x2;
typedef VECTOR(f32, 2) f32x2;

enum { GROUP = 256, ITEMS = 2048 };

#define INLINE static inline __attribute__((always_inline))
#define AS(type, ...) ((union { typeof_unqual(__VA_ARGS__) from; type to; }){__VA_ARGS__}.to)
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

// Which NaN comes out differs between processors.
#define NAN_AS_ONES(type, bits) \
    INLINE u64 type##_bits(type x) { return x != x ? (bits)-1 : AS(bits, x); }
NAN_AS_ONES(f16, u16)
NAN_AS_ONES(f32, u32)
NAN_AS_ONES(f64, u64)
INLINE u64 f16x2_bits(f16x2 v) { return f16_bits(v.x) | f16_bits(v.y) << 16; }
INLINE u64 f32x2_bits(f32x2 v) { return f32_bits(v.x) | f32_bits(v.y) << 32; }
INLINE u64 mix(u64 hash, u64 value) { return (hash << 7 | hash >> 57) + value; }

#ifdef __AMDGPU__
#define GPU 1
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define KERNEL(name) \
    __attribute__((amdgpu_kernel, visibility("protected"))) \
    void name(const GLOBAL u64 *restrict in, GLOBAL u64 *restrict out, GLOBAL u64 *restrict work)
#define EACH_ITEM(name) \
    KERNEL(name) { \
        u32 i = __builtin_amdgcn_workgroup_id_x() * GROUP + __builtin_amdgcn_workitem_id_x(); \
        out[i] = name##_item((const u64 *)in, i, (u64 *)work); \
    }
// One work-item takes an eighth of the items in turn, so the compiler uses scalar instructions.
#define UNIFORMLY(name) \
    KERNEL(name##_uniform) { \
        _Pragma("nounroll") for (u32 i = 0; i < ITEMS / 8; i++) out[i] = name##_item((const u64 *)in, i, 0); \
    }
#define EITHER(gpu, host) (gpu)

INLINE void barrier(void) {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#else
#define GPU 0
#define EACH_ITEM(name) \
    void name(const u64 *in, u64 *out) { \
        u64 work[4 * ITEMS] = {}; \
        for (u32 i = 0; i < ITEMS; i++) out[i] = name##_item(in, i, work); \
    }
#define UNIFORMLY(name)
#define EITHER(gpu, host) (host)
#endif

// The body sees `in`, the item's number `i`, its inputs as `a`, `b` and `c`, and zeroed `work`.
#define ITEM(name, type, ...) \
    INLINE u64 name##_item(const u64 *in, u32 i, u64 *work) { \
        typedef type T; \
        T a = AS(T, in[3 * i]), b = AS(T, in[3 * i + 1]), c = AS(T, in[3 * i + 2]); \
        __VA_ARGS__; \
    } \
    EACH_ITEM(name)
#define CASE(name, type, ...) ITEM(name, type, return __VA_ARGS__) UNIFORMLY(name)
