// The client's kernels, which also stand in for those that HIP brings for copies.

#include "../../../rocrtst/kernels/basic.c"

KERNEL void advance(GLOBAL uint32_t *words, uint32_t step, uint32_t count) {
  if (global_id() < count) words[global_id()] = 3 * words[global_id()] + step;
}

KERNEL void copy_bytes(GLOBAL uint8_t *to, const GLOBAL uint8_t *from, uint32_t size) {
  for (uint32_t place = global_id(); place < size; place += packet()->grid[0]) to[place] = from[place];
}

#if !defined(__gfx942__) && !defined(__gfx950__)
#include "../../../rocrtst/kernels/image.c"

void store_3d(color, int, int, int, int, words8, int, int) INTRINSIC("image.store.3d.v4f32.i32.v8i32");
void store_2d_array(color, int, int, int, int, words8, int, int) INTRINSIC("image.store.2darray.v4f32.i32.v8i32");

// The reverse of read_texels, for 2D images, 3D ones and arrays of 2D ones.
KERNEL void write_texels(const GLOBAL color *in, const CONSTANT words8 *image, uint32_t width, uint32_t height,
                         uint32_t geometry) {
  uint32_t id = global_id(), x = id % width, y = id / width % height, z = id / width / height;
  switch (geometry) {
    case 1: store_2d(in[id], RGBA, x, y, *image, 0, 0); break;
    case 2: store_3d(in[id], RGBA, x, y, z, *image, 0, 0); break;
    case 4: store_2d_array(in[id], RGBA, x, y, z, *image, 0, 0); break;
  }
}
#endif
