// The kernel that copies texels to, from and between images. It is part of kernels.c.

#if __has_builtin(__builtin_amdgcn_image_load_2d_v4f32_i32)

typedef u32 Words __attribute__((ext_vector_type(4)));
typedef float Channels __attribute__((ext_vector_type(4)));
typedef int Descriptor __attribute__((ext_vector_type(8), aligned(8)));
typedef unsigned short Unaligned16 __attribute__((aligned(1)));
typedef u32 Unaligned32 __attribute__((aligned(1)));
typedef u32 Unaligned64 __attribute__((ext_vector_type(2), aligned(1)));
typedef Words Unaligned128 __attribute__((aligned(1)));

#define CONSTANT __attribute__((address_space(4)))
#define INLINE __attribute__((always_inline)) static

// The instructions call their data floats, and pass an integer format's bits unchanged.
#define IMAGE_ACCESS(axes, ...)                                                                                           \
  Channels load_##axes(int, __VA_ARGS__, Descriptor, int, int) __asm__("llvm.amdgcn.image.load." #axes ".v4f32.i32.v8i32"); \
  void store_##axes(Channels, int, __VA_ARGS__, Descriptor, int, int) __asm__("llvm.amdgcn.image.store." #axes ".v4f32.i32.v8i32")
IMAGE_ACCESS(1d, int);
IMAGE_ACCESS(1darray, int, int);
IMAGE_ACCESS(2d, int, int);
IMAGE_ACCESS(2darray, int, int, int);
IMAGE_ACCESS(3d, int, int, int);

enum { ALL_CHANNELS = 15 };
enum { MEMORY, ONE_TEXEL, LINE, LINE_ARRAY, PLANE, PLANE_ARRAY, VOLUME };

// These two are as src/copy/texels.rs has them.
typedef struct {
  Descriptor words;
  u64 start, row_pitch, slice_pitch;
  u32 origin[3], kind;
} Place;

typedef struct {
  Place to, from;
  u32 texel_bytes, channel_bytes, group[2];
} Job;

// From a texel's bytes to one channel in each word, and back.
INLINE Words spread(Words bytes, u32 channel_bytes) {
  if (channel_bytes == 1) return bytes.xxxx >> (Words){0, 8, 16, 24} & 0xff;
  return channel_bytes == 2 ? bytes.xxyy >> (Words){0, 16, 0, 16} & 0xffff : bytes;
}

INLINE Words pack(Words c, u32 channel_bytes) {
  if (channel_bytes == 1) return (Words){c.x | c.y << 8 | c.z << 16 | c.w << 24};
  return channel_bytes == 2 ? (Words){c.x | c.y << 16, c.z | c.w << 16} : c;
}

INLINE GLOBAL u8 *address_of(const CONSTANT Place *place, u32 bytes, u32 x, u32 y, u32 z) {
  return (GLOBAL u8 *)(place->start + (u64)x * bytes + y * place->row_pitch + z * place->slice_pitch);
}

INLINE Words read_bytes(const GLOBAL u8 *at, u32 bytes) {
  Words texel = 0;
  switch (bytes) {
    case 1: texel.x = *at; break;
    case 2: texel.x = *(const GLOBAL Unaligned16 *)at; break;
    case 4: texel.x = *(const GLOBAL Unaligned32 *)at; break;
    case 8: texel.xy = *(const GLOBAL Unaligned64 *)at; break;
    default: texel = *(const GLOBAL Unaligned128 *)at;
  }
  return texel;
}

INLINE void write_bytes(GLOBAL u8 *at, u32 bytes, Words texel) {
  switch (bytes) {
    case 1: *at = texel.x; break;
    case 2: *(GLOBAL Unaligned16 *)at = texel.x; break;
    case 4: *(GLOBAL Unaligned32 *)at = texel.x; break;
    case 8: *(GLOBAL Unaligned64 *)at = texel.xy; break;
    default: *(GLOBAL Unaligned128 *)at = texel;
  }
}

INLINE Words read_texel(const CONSTANT Job *job, u32 x, u32 y, u32 z) {
  const CONSTANT Place *from = &job->from;
  x += from->origin[0], y += from->origin[1], z += from->origin[2];
  switch (from->kind) {
    case MEMORY: return spread(read_bytes(address_of(from, job->texel_bytes, x, y, z), job->texel_bytes), job->channel_bytes);
    case ONE_TEXEL: return spread((Words)from->words.lo, job->channel_bytes);
    case LINE: return (Words)load_1d(ALL_CHANNELS, x, from->words, 0, 0);
    case LINE_ARRAY: return (Words)load_1darray(ALL_CHANNELS, x, y, from->words, 0, 0);
    case PLANE: return (Words)load_2d(ALL_CHANNELS, x, y, from->words, 0, 0);
    case PLANE_ARRAY: return (Words)load_2darray(ALL_CHANNELS, x, y, z, from->words, 0, 0);
    default: return (Words)load_3d(ALL_CHANNELS, x, y, z, from->words, 0, 0);
  }
}

// The grid has one thread for each texel.
__attribute__((amdgpu_kernel, amdgpu_flat_work_group_size(1, GROUP_SIZE))) void move_texels(const CONSTANT Job *job) {
  u32 x = __builtin_amdgcn_workgroup_id_x() * job->group[0] + __builtin_amdgcn_workitem_id_x();
  u32 y = __builtin_amdgcn_workgroup_id_y() * job->group[1] + __builtin_amdgcn_workitem_id_y();
  u32 z = __builtin_amdgcn_workgroup_id_z();
  Words texel = read_texel(job, x, y, z);
  const CONSTANT Place *to = &job->to;
  x += to->origin[0], y += to->origin[1], z += to->origin[2];
  switch (to->kind) {
    case MEMORY: write_bytes(address_of(to, job->texel_bytes, x, y, z), job->texel_bytes, pack(texel, job->channel_bytes)); break;
    case LINE: store_1d((Channels)texel, ALL_CHANNELS, x, to->words, 0, 0); break;
    case LINE_ARRAY: store_1darray((Channels)texel, ALL_CHANNELS, x, y, to->words, 0, 0); break;
    case PLANE: store_2d((Channels)texel, ALL_CHANNELS, x, y, to->words, 0, 0); break;
    case PLANE_ARRAY: store_2darray((Channels)texel, ALL_CHANNELS, x, y, z, to->words, 0, 0); break;
    default: store_3d((Channels)texel, ALL_CHANNELS, x, y, z, to->words, 0, 0);
  }
}

#endif
