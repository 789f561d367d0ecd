// Prints what each GPU makes of every format, of linear and opaque images, of samplers and of a driver's metadata.

#define _GNU_SOURCE
#pragma GCC diagnostic ignored "-Wunused-function"
#include "harness.h"

#include <hsa/hsa_ext_image.h>

enum { GEOMETRIES = 8, ORDERS = 20, TYPES = 16, OPAQUE_SIZES = 12 };

// No texel is touched, so the address need only be one that has bits in every field.
static void *const DATA = (void *)0x7abc12345600;
static char name[64];

static uint32_t random_word(void) {
  static uint64_t state = 1;
  return (state = state * 6364136223846793005 + 1442695040888963407) >> 32;
}

static void print_words(hsa_status_t status, uint64_t handle, int count) {
  printf(": status %#x", status);
  for (int i = 0; status == HSA_STATUS_SUCCESS && i < count; i++) printf(" %08x", ((uint32_t *)handle)[i]);
  putchar('\n');
}

static void print_image(hsa_status_t status, hsa_ext_image_t image) {
  print_words(status, image.handle, 12);
  if (status == HSA_STATUS_SUCCESS) CHECK(hsa_ext_image_destroy(gpu->handle, image));
}

static void linear_image(const hsa_ext_image_descriptor_t *shape, size_t pitch) {
  hsa_ext_image_t image = {0};
  hsa_ext_image_data_info_t needs = {0};
  hsa_ext_image_data_layout_t linear = HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR;
  hsa_ext_image_data_get_info_with_layout(gpu->handle, shape, HSA_ACCESS_PERMISSION_RO, linear, pitch, 0, &needs);
  printf("%s linear geometry %d order %d type %d size %zux%zux%zux%zu pitch %zu: %zu bytes at %zu", name, shape->geometry,
         shape->format.channel_order, shape->format.channel_type, shape->width, shape->height, shape->depth, shape->array_size,
         pitch, needs.size, needs.alignment);
  hsa_status_t status = hsa_ext_image_create_with_layout(gpu->handle, shape, DATA, HSA_ACCESS_PERMISSION_RO, linear, pitch, 0, &image);
  print_image(status, image);
}

// Sides of every magnitude, and often a power of two or next to one, where the choice of tiling turns.
static size_t side(size_t most) {
  size_t power = 1 << random_word() % 15;
  size_t length = random_word() % 2 ? 1 + random_word() % power : power + random_word() % 3 - 1;
  return length < 1 ? 1 : length > most ? most : length;
}

static void opaque_image(hsa_ext_image_descriptor_t shape) {
  shape.width = side(16384);
  if (shape.height) shape.height = side(16384);
  if (shape.depth) shape.depth = side(8192);
  // Stock asserts if the slices that gfx12 interleaves take 4 GiB.
  if (shape.depth && shape.height > 512 && getenv("HSA_IMAGE_ENABLE_3D_SWIZZLE_DEBUG") && strncmp(name, "gfx12", 5) == 0) shape.height = 512;
  if (shape.array_size) shape.array_size = side(8192);
  hsa_ext_image_t image = {0};
  hsa_ext_image_data_info_t needs = {0};
  CHECK(hsa_ext_image_data_get_info(gpu->handle, &shape, HSA_ACCESS_PERMISSION_RW, &needs));
  printf("%s opaque geometry %d order %d type %d size %zux%zux%zux%zu: %zu bytes at %zu", name, shape.geometry, shape.format.channel_order,
         shape.format.channel_type, shape.width, shape.height, shape.depth, shape.array_size, needs.size, needs.alignment);
  void *aligned = (void *)((uintptr_t)DATA & -needs.alignment);
  hsa_status_t status = hsa_ext_image_create(gpu->handle, &shape, aligned, HSA_ACCESS_PERMISSION_RW, &image);
  print_image(status, image);
}

static void drivers_image(const hsa_ext_image_descriptor_t *shape) {
  hsa_ext_image_t image = {0};
  uint32_t metadata[10] = {1};
  CHECK(hsa_agent_get_info(gpu->handle, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_CHIP_ID, &metadata[1]));
  metadata[1] |= 0x1002 << 16;
  for (int i = 2; i < 10; i++) metadata[i] = random_word();
  // gfx9 checks the size of a texel, so the format there is 8-bit RGBA.
  metadata[3] = (metadata[3] & ~(0x3ff << 20)) | 10 << 20;
  printf("%s driver's geometry %d order %d type %d", name, shape->geometry, shape->format.channel_order, shape->format.channel_type);
  hsa_status_t status = hsa_amd_image_create(gpu->handle, shape, (void *)metadata, DATA, HSA_ACCESS_PERMISSION_RO, &image);
  print_image(status, image);
}

// Rows padded to 256 bytes. Stock asserts if it is left to work that out.
static size_t padded_row(hsa_ext_image_descriptor_t *shape) {
  static const int CHANNELS[ORDERS] = {1, 1, 1, 2, 2, 2, 1, 1, 4, 4, 4, 4, 4, 4, 4, 4, 1, 1, 1, 1};
  static const int BYTES[TYPES] = {1, 2, 1, 2, 4, 2, 2, 4, 1, 2, 4, 1, 2, 4, 2, 4};
  size_t texel = CHANNELS[shape->format.channel_order] * BYTES[shape->format.channel_type];
  // gfx12 pads the rows of slices to 128 bytes, which stock refuses, so the width makes the two the same.
  if (shape->array_size + shape->depth > 0 && strncmp(name, "gfx12", 5) == 0) shape->width = ((shape->width - 1) | 128 / texel) + 1;
  return (shape->width * texel + 255) / 256 * 256;
}

static void images(hsa_ext_image_geometry_t geometry, hsa_ext_image_format_t format) {
  uint32_t capability;
  CHECK(hsa_ext_image_get_capability(gpu->handle, geometry, &format, &capability));
  printf("%s capability geometry %d order %d type %d: %#x\n", name, geometry, format.channel_order, format.channel_type, capability);
  if (capability == 0) return;
  int is_array = geometry == HSA_EXT_IMAGE_GEOMETRY_1DA || geometry == HSA_EXT_IMAGE_GEOMETRY_2DA || geometry == HSA_EXT_IMAGE_GEOMETRY_2DADEPTH;
  int is_1d = geometry == HSA_EXT_IMAGE_GEOMETRY_1D || geometry == HSA_EXT_IMAGE_GEOMETRY_1DA || geometry == HSA_EXT_IMAGE_GEOMETRY_1DB;
  hsa_ext_image_descriptor_t shape = {.geometry = geometry, .format = format, .width = 1 + random_word() % 256};
  if (!is_1d) shape.height = 1 + random_word() % 300;
  if (is_array) shape.array_size = 1 + random_word() % 30;
  if (geometry == HSA_EXT_IMAGE_GEOMETRY_3D) shape.depth = 1 + random_word() % 30;
  drivers_image(&shape);
  for (int i = 0; i < OPAQUE_SIZES; i++) opaque_image(shape);
  // Stock asserts on these.
  if (geometry == HSA_EXT_IMAGE_GEOMETRY_3D && strncmp(name, "gfx11", 5) == 0) return;
  linear_image(&shape, padded_row(&shape));
  // Only these have a field for the pitch on gfx10.3 and later too.
  if (geometry == HSA_EXT_IMAGE_GEOMETRY_2D && strncmp(name, "gfx101", 6) != 0) linear_image(&shape, 8192);
  shape.width += random_word() % 16000;
  linear_image(&shape, padded_row(&shape));
}

static void samplers(void) {
  for (uint32_t choice = 0; choice < 2 * 2 * 5 * 5 * 5; choice++) {
    hsa_ext_sampler_t sampler = {0};
    hsa_ext_sampler_descriptor_v2_t modes = {choice % 2, choice / 2 % 2, {choice / 4 % 5, choice / 20 % 5, choice / 100}};
    hsa_status_t status = hsa_ext_sampler_create_v2(gpu->handle, &modes, &sampler);
    printf("%s sampler %u", name, choice);
    print_words(status, sampler.handle, 4);
    if (status == HSA_STATUS_SUCCESS) CHECK(hsa_ext_sampler_destroy(gpu->handle, sampler));
  }
}

int main(void) {
  start_runtime();
  for (; gpu < gpus + gpu_count; gpu++) {
    CHECK(hsa_agent_get_info(gpu->handle, HSA_AGENT_INFO_NAME, name));
    for (int geometry = 0; geometry < GEOMETRIES; geometry++)
      for (uint32_t format = 0; format < ORDERS * TYPES; format++)
        images(geometry, (hsa_ext_image_format_t){.channel_order = format / TYPES, .channel_type = format % TYPES});
    samplers();
  }
  stop_runtime();
}
