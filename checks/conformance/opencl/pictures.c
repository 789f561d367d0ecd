// Reads, writes, samples, copies and fills OpenCL images, and checks every texel.

#include "opencl.h"

enum { WIDTH = 37, HEIGHT = 11, DEPTH = 3, PITCH = 64 };
enum { RED = 0x10b0, RGBA = 0x10b5, UINT8 = 0x10da, FLOAT = 0x10de, FLAT = 0x10f1, SOLID = 0x10f2 };

static const char *source =
    "kernel void mirror(read_only image2d_t from, write_only image2d_t to) {"
    "  int x = get_global_id(0), y = get_global_id(1);"
    "  write_imageui(to, (int2)(x, y), read_imageui(from, (int2)(get_image_width(from) - 1 - x, y)).wzyx);"
    "}"
    "constant sampler_t smooth = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;"
    "kernel void blend_slices(read_only image3d_t from, write_only image2d_t to) {"
    "  int x = get_global_id(0), y = get_global_id(1);"
    "  write_imagef(to, (int2)(x, y), read_imagef(from, smooth, (float4)(x + 0.5f, y + 0.5f, 2.0f, 0)));"
    "}";

static const size_t ORIGIN[3], WHOLE[3] = {WIDTH, HEIGHT, 1};
static const struct format BYTES = {RGBA, UINT8}, REALS = {RED, FLOAT};
static const struct shape PLANE = {FLAT, WIDTH, HEIGHT};
static object program;

// Every texel here has four bytes.
static uint32_t texels[HEIGHT][WIDTH];

#define EXPECT_TEXELS(name, image, expected)                                                    \
  do {                                                                                          \
    EXPECT(clEnqueueReadImage(queue, image, 1, ORIGIN, WHOLE, 0, 0, texels, 0, NULL, NULL) == 0); \
    for (int y = 0; y < HEIGHT; y++)                                                            \
      for (int x = 0; x < WIDTH; x++) EXPECT(texels[y][x] == (expected));                       \
    printf("ok %s\n", name);                                                                    \
  } while (0)

static uint32_t pattern(int x, int y) { return (x * 100 + y + 1) * 0x9e3779b1u; }

static uint32_t bits(float real) { return (union { float real; uint32_t bits; }){real}.bits; }

static object image(struct format format, struct shape shape) {
  object made = clCreateImage(context, 0, &format, &shape, NULL, NULL);
  EXPECT(made != NULL);
  return made;
}

static object run(const char *name, object from, struct format format) {
  object kernel = clCreateKernel(program, name, NULL), to = image(format, PLANE);
  EXPECT(clSetKernelArg(kernel, 0, sizeof from, &from) == 0 && clSetKernelArg(kernel, 1, sizeof to, &to) == 0);
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t *)WHOLE, NULL, 0, NULL, NULL) == 0);
  return to;
}

int main(void) {
  static uint32_t padded[HEIGHT][PITCH];
  static float volume[DEPTH][HEIGHT][WIDTH];
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) {
      padded[y][x] = pattern(x, y);
      for (int z = 0; z < DEPTH; z++) volume[z][y][x] = x + 64 * y + 1024 * z;
    }
  program = start(source);

  object first = image(BYTES, PLANE);
  EXPECT(clEnqueueWriteImage(queue, first, 1, ORIGIN, WHOLE, sizeof *padded, 0, padded, 0, NULL, NULL) == 0);
  object mirrored = run("mirror", first, BYTES);
  EXPECT_TEXELS("a kernel's reads and writes", mirrored, __builtin_bswap32(pattern(WIDTH - 1 - x, y)));

  const size_t corner[3] = {5, 2, 0}, part[3] = {20, 7, 1};
  EXPECT(clEnqueueFillImage(queue, mirrored, (uint32_t[]){1, 2, 3, 4}, ORIGIN, WHOLE, 0, NULL, NULL) == 0);
  EXPECT(clEnqueueCopyImage(queue, first, mirrored, ORIGIN, corner, part, 0, NULL, NULL) == 0);
  EXPECT_TEXELS("fill and copy", mirrored, x >= 5 && x < 25 && y >= 2 && y < 9 ? pattern(x - 5, y - 2) : 0x04030201);

  object buffer = clCreateBuffer(context, 0, sizeof padded, NULL, NULL);
  EXPECT(clEnqueueWriteBuffer(queue, buffer, 1, 0, sizeof padded, padded, 0, NULL, NULL) == 0);
  object view = image(BYTES, (struct shape){FLAT, WIDTH, HEIGHT, .row_pitch = sizeof *padded, .buffer = buffer});
  mirrored = run("mirror", view, BYTES);
  EXPECT_TEXELS("an image of a buffer", mirrored, __builtin_bswap32(pattern(WIDTH - 1 - x, y)));

  object solid = image(REALS, (struct shape){SOLID, WIDTH, HEIGHT, DEPTH});
  EXPECT(clEnqueueWriteImage(queue, solid, 1, ORIGIN, (size_t[]){WIDTH, HEIGHT, DEPTH}, 0, 0, volume, 0, NULL, NULL) == 0);
  object blended = run("blend_slices", solid, REALS);
  EXPECT_TEXELS("filtering in three dimensions", blended, bits(x + 64 * y + 1536));
}
