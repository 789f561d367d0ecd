// Kernels that read and write images.
// build-kernels: hsaco gfx9-generic gfx908 gfx90a
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic
#include "kernel.h"

typedef float color __attribute__((ext_vector_type(4)));
typedef int words4 __attribute__((ext_vector_type(4)));
typedef int words8 __attribute__((ext_vector_type(8)));

#define INTRINSIC(name) __asm__("llvm.amdgcn." name)
color load_2d(int, int, int, words8, int, int) INTRINSIC("image.load.2d.v4f32.i32.v8i32");
color load_3d(int, int, int, int, words8, int, int) INTRINSIC("image.load.3d.v4f32.i32.v8i32");
color load_2d_array(int, int, int, int, words8, int, int) INTRINSIC("image.load.2darray.v4f32.i32.v8i32");
color load_1d_array(int, int, int, words8, int, int) INTRINSIC("image.load.1darray.v4f32.i32.v8i32");
color load_1d(int, int, words8, int, int) INTRINSIC("image.load.1d.v4f32.i32.v8i32");
color load_buffer(words4, int, int, int, int) INTRINSIC("struct.buffer.load.format.v4f32");
void store_2d(color, int, int, int, words8, int, int) INTRINSIC("image.store.2d.v4f32.i32.v8i32");
color sample_2d(int, float, float, words8, words4, _Bool, int, int) INTRINSIC("image.sample.2d.v4f32.f32.v8i32.v4i32");
color load_level_1d(int, int, int, words8, int, int) INTRINSIC("image.load.mip.1d.v4f32.i32.v8i32");
color load_level_2d(int, int, int, int, words8, int, int) INTRINSIC("image.load.mip.2d.v4f32.i32.v8i32");
color load_level_3d(int, int, int, int, int, words8, int, int) INTRINSIC("image.load.mip.3d.v4f32.i32.v8i32");
color load_level_1d_array(int, int, int, int, words8, int, int) INTRINSIC("image.load.mip.1darray.v4f32.i32.v8i32");
color load_level_2d_array(int, int, int, int, int, words8, int, int) INTRINSIC("image.load.mip.2darray.v4f32.i32.v8i32");
color sample_level_2d(int, float, float, float, words8, words4, _Bool, int, int) INTRINSIC("image.sample.l.2d.v4f32.f32.v8i32.v4i32");

enum { RGBA = 15 };

// Reads every texel, in the order of a packed array. Geometries are numbered as in HSA.
KERNEL void read_texels(GLOBAL color *out, const CONSTANT words8 *image, uint32_t width, uint32_t height, uint32_t geometry) {
  uint32_t id = global_id(), x = id % width, y = id / width % height, z = id / width / height;
  switch (geometry) {
    case 0: out[id] = load_1d(RGBA, x, *image, 0, 0); break;
    case 1: out[id] = load_2d(RGBA, x, y, *image, 0, 0); break;
    case 2: out[id] = load_3d(RGBA, x, y, z, *image, 0, 0); break;
    case 3: out[id] = load_1d_array(RGBA, x, y, *image, 0, 0); break;
    case 4: out[id] = load_2d_array(RGBA, x, y, z, *image, 0, 0); break;
    case 5: out[id] = load_buffer(image->lo, x, 0, 0, 0); break;
  }
}

KERNEL void write_row(const GLOBAL color *in, const CONSTANT words8 *image) {
  store_2d(in[global_id()], RGBA, global_id(), 0, *image, 0, 0);
}

// Replaces each pair of coordinates with the colour there.
KERNEL void sample(GLOBAL color *points, const CONSTANT words8 *image, const CONSTANT words4 *sampler) {
  GLOBAL color *point = points + global_id();
  *point = sample_2d(RGBA, point->x, point->y, *image, *sampler, 0, 0, 0);
}

// Reads one level of a mipmap, as read_texels does. The width and height are the level's.
KERNEL void read_level(GLOBAL color *out, const CONSTANT words8 *image, uint32_t width, uint32_t height, uint32_t geometry, uint32_t level) {
  uint32_t id = global_id(), x = id % width, y = id / width % height, z = id / width / height;
  switch (geometry) {
    case 0: out[id] = load_level_1d(RGBA, x, level, *image, 0, 0); break;
    case 1: out[id] = load_level_2d(RGBA, x, y, level, *image, 0, 0); break;
    case 2: out[id] = load_level_3d(RGBA, x, y, z, level, *image, 0, 0); break;
    case 3: out[id] = load_level_1d_array(RGBA, x, y, level, *image, 0, 0); break;
    case 4: out[id] = load_level_2d_array(RGBA, x, y, z, level, *image, 0, 0); break;
  }
}

// As sample does, with a level of detail after the coordinates. gfx90a has no such instruction.
#ifndef __gfx90a__
KERNEL void sample_level(GLOBAL color *points, const CONSTANT words8 *image, const CONSTANT words4 *sampler) {
  GLOBAL color *point = points + global_id();
  *point = sample_level_2d(RGBA, point->x, point->y, point->z, *image, *sampler, 0, 0, 0);
}
#endif
