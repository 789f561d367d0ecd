// Arrays, textures and mipmaps. HIP moves texels with kernels of its own, through views of whole numbers.

#include "client.h"

enum { CHANNELS = 4, PITCH_ALIGNMENT = 256 };

// Four bytes a texel. Textures read them as fractions.
static const hsa_ext_image_format_t FRACTIONS = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNORM_INT8,
                                                 HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA};
static const hsa_ext_image_format_t NUMBERS = {HSA_EXT_IMAGE_CHANNEL_TYPE_UNSIGNED_INT8,
                                               HSA_EXT_IMAGE_CHANNEL_ORDER_RGBA};

struct array {
  hsa_ext_image_descriptor_v2_t shape;
  hsa_ext_image_t image;
  struct buffer memory;
  void *data;
};

struct texel_arguments {
  void *texels;
  hsa_ext_image_t image;
  uint32_t width, height, geometry;
};

static struct array create_array(struct device *device, hsa_ext_image_descriptor_v2_t shape) {
  struct array array = {shape};
  hsa_ext_image_data_info_t needs;
  NEED(hsa_ext_image_data_get_info_v2(device->agent, &shape, HSA_ACCESS_PERMISSION_RW, &needs));
  array.memory = device_buffer(device, needs.size + (needs.alignment > device->granule ? needs.alignment : 0));
  array.data = (void *)ROUND_UP((uintptr_t)array.memory.data, needs.alignment);
  NEED(hsa_ext_image_create_v2(device->agent, &shape, array.data, HSA_ACCESS_PERMISSION_RW, &array.image));
  return array;
}

static void destroy_image(struct device *device, hsa_ext_image_t image) {
  NEED(hsa_ext_image_destroy_v2(device->agent, image));
}

static void destroy_array(struct device *device, struct array array) {
  destroy_image(device, array.image);
  release(array.memory);
}

static uint32_t texels_of(hsa_ext_image_descriptor_v2_t shape) {
  return shape.width * (shape.height ?: 1) * (shape.depth ?: shape.array_size ?: 1);
}

static hsa_ext_image_descriptor_v2_t level_of(hsa_ext_image_descriptor_v2_t shape, unsigned level) {
  shape.width = shape.width >> level ?: 1, shape.height = shape.height >> level ?: 1, shape.mipmap_levels = 1;
  return shape;
}

// The channels of an image of `shape`, in the order of a packed array.
static uint8_t *channels_of(hsa_ext_image_descriptor_v2_t shape, uint32_t seed) {
  return fill_pattern(malloc(texels_of(shape) * CHANNELS), texels_of(shape) * CHANNELS, seed);
}

// hipMemcpyToArray, through `view`, which it then destroys.
static void write_pattern(struct stream *stream, hsa_ext_image_t view, hsa_ext_image_descriptor_v2_t shape,
                          uint32_t seed) {
  uint32_t count = texels_of(shape);
  struct buffer texels = host_buffer(stream->device, count * CHANNELS * sizeof(uint32_t));
  uint8_t *channels = channels_of(shape, seed);
  for (uint32_t index = 0; index < count * CHANNELS; index++) ((uint32_t *)texels.data)[index] = channels[index];
  LAUNCH(stream, "write_texels", count,
         (struct texel_arguments){texels.data, view, shape.width, shape.height, shape.geometry});
  synchronize(stream);
  destroy_image(stream->device, view);
  free(channels), release(texels);
}

static bool is_near(float fraction, float channel) { return __builtin_fabsf(fraction * 255 - channel) < 0.1f; }

static void expect_pattern(struct stream *stream, hsa_ext_image_t image, hsa_ext_image_descriptor_v2_t shape,
                           uint32_t seed) {
  uint32_t count = texels_of(shape);
  struct buffer texels = host_buffer(stream->device, count * CHANNELS * sizeof(float));
  uint8_t *channels = channels_of(shape, seed);
  LAUNCH(stream, "read_texels", count,
         (struct texel_arguments){texels.data, image, shape.width, shape.height ?: 1, shape.geometry});
  synchronize(stream);
  for (uint32_t index = 0; index < count * CHANNELS; index++)
    EXPECT(is_near(((float *)texels.data)[index], channels[index]));
  free(channels), release(texels);
}

// hipCreateTextureObject, and one fetch. It gives the first channel.
static float sample(struct stream *stream, hsa_ext_image_t image, hsa_ext_sampler_descriptor_v3_t manner, float x,
                    float y, float level) {
  struct buffer point = host_buffer(stream->device, CHANNELS * sizeof(float));
  struct { void *point; hsa_ext_image_t image; hsa_ext_sampler_t sampler; } arguments = {point.data, image};
  NEED(hsa_ext_sampler_create_v3(stream->device->agent, &manner, &arguments.sampler));
  memcpy(point.data, (float[]){x, y, level}, 3 * sizeof(float));
  LAUNCH(stream, manner.mipmap_filter_mode == HSA_EXT_SAMPLER_FILTER_MODE_NONE ? "sample" : "sample_level", 1,
         arguments);
  synchronize(stream);
  float channel = *(float *)point.data;
  NEED(hsa_ext_sampler_destroy(stream->device->agent, arguments.sampler));
  release(point);
  return channel;
}

// Each axis has a mode of its own, so that a misread descriptor shows.
static const hsa_ext_sampler_descriptor_v3_t WRAP_X = {
    .coordinate_mode = HSA_EXT_SAMPLER_COORDINATE_MODE_NORMALIZED,
    .filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_NEAREST,
    .mipmap_filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_NONE,
    .address_modes = {HSA_EXT_SAMPLER_ADDRESSING_MODE_REPEAT, HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_EDGE,
                      HSA_EXT_SAMPLER_ADDRESSING_MODE_CLAMP_TO_BORDER},
};

void samples_arrays(struct device *device) {
  if (lacks(!device->has_images, "images")) return;
  enum { WIDTH = 64, HEIGHT = 37 };
  const hsa_ext_image_descriptor_v2_t SHAPES[] = {
      {HSA_EXT_IMAGE_GEOMETRY_2D, WIDTH, HEIGHT, .format = FRACTIONS, .mipmap_levels = 1},
      {HSA_EXT_IMAGE_GEOMETRY_3D, 19, 11, .depth = 5, .format = FRACTIONS, .mipmap_levels = 1},
      {HSA_EXT_IMAGE_GEOMETRY_2DA, 33, 9, .array_size = 3, .format = FRACTIONS, .mipmap_levels = 1},
  };
  struct stream *stream = plain_stream(device);
  struct array arrays[LENGTH(SHAPES)];
  for (unsigned index = 0; index < LENGTH(SHAPES); index++) {
    hsa_ext_image_descriptor_v2_t numbers = (arrays[index] = create_array(device, SHAPES[index])).shape;
    hsa_ext_image_t view;
    numbers.format = NUMBERS;
    NEED(hsa_ext_image_create_v2(device->agent, &numbers, arrays[index].data, HSA_ACCESS_PERMISSION_WO, &view));
    write_pattern(stream, view, numbers, index);
  }
  for (unsigned index = 0; index < LENGTH(SHAPES); index++)
    expect_pattern(stream, arrays[index].image, SHAPES[index], index);

  uint8_t(*texels)[WIDTH][CHANNELS] = (void *)channels_of(SHAPES[0], 0);
  hsa_ext_sampler_descriptor_v3_t blend = WRAP_X;
  blend.filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_LINEAR, blend.max_anisotropy = 1;
  EXPECT(is_near(sample(stream, arrays[0].image, WRAP_X, 1 + 5.5f / WIDTH, 1.3f, 0), texels[HEIGHT - 1][5][0]));
  EXPECT(
      is_near(sample(stream, arrays[0].image, blend, 0, -0.3f, 0), (texels[0][0][0] + texels[0][WIDTH - 1][0]) / 2.0f));
  free(texels);
  for (unsigned index = 0; index < LENGTH(SHAPES); index++) destroy_array(device, arrays[index]);
  destroy_stream(stream);
}

// Textures over memory from hipMallocPitch and hipMalloc. These images come from the older call, and end by the newer.
void reads_pitched_memory(struct device *device) {
  if (lacks(!device->has_images, "images")) return;
  const hsa_ext_image_descriptor_v2_t SHAPES[] = {
      {HSA_EXT_IMAGE_GEOMETRY_2D, 70, 6, .format = FRACTIONS, .mipmap_levels = 1},
      {HSA_EXT_IMAGE_GEOMETRY_1DB, 300, .format = FRACTIONS, .mipmap_levels = 1},
  };
  struct stream *stream = plain_stream(device);
  for (unsigned index = 0; index < LENGTH(SHAPES); index++) {
    size_t row = SHAPES[index].width * CHANNELS, rows = SHAPES[index].height ?: 1,
           pitch = ROUND_UP(row, PITCH_ALIGNMENT);
    struct buffer memory = device_buffer(device, rows * pitch);
    uint8_t *channels = channels_of(SHAPES[index], index);
    hsa_ext_image_t image;
    for (size_t y = 0; y < rows; y++) upload(stream, buffer_at(memory, y * pitch), channels + y * row, row);
    NEED(hsa_ext_image_create_with_layout(device->agent, (const hsa_ext_image_descriptor_t *)&SHAPES[index],
                                          memory.data, HSA_ACCESS_PERMISSION_RW, HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR,
                                          pitch, 0, &image));
    expect_pattern(stream, image, SHAPES[index], index);
    destroy_image(device, image);
    free(channels), release(memory);
  }
  destroy_stream(stream);
}

// hipMallocMipmappedArray and hipGetMipmappedArrayLevel. All levels are written before any is read.
void samples_mipmaps(struct device *device) {
  if (lacks(!device->has_images, "images")) return;
  enum { LEVELS = 7 };
  struct stream *stream = plain_stream(device);
  struct array mipmap = create_array(
      device,
      (hsa_ext_image_descriptor_v2_t){HSA_EXT_IMAGE_GEOMETRY_2D, 96, 40, .format = FRACTIONS, .mipmap_levels = LEVELS});
  uint8_t corners[LEVELS];
  hsa_ext_image_t view;
  for (unsigned level = 0; level < LEVELS; level++) {
    hsa_ext_image_descriptor_v2_t numbers = level_of(mipmap.shape, level);
    numbers.format = NUMBERS;
    NEED(hsa_ext_image_mipmap_array_get_level(device->agent, &mipmap.image, level, &numbers, &view));
    write_pattern(stream, view, numbers, level);
    fill_pattern(&corners[level], 1, level);
  }
  for (unsigned level = 0; level < LEVELS; level++) {
    NEED(hsa_ext_image_mipmap_array_get_level(device->agent, &mipmap.image, level, NULL, &view));
    expect_pattern(stream, view, level_of(mipmap.shape, level), level);
    destroy_image(device, view);
  }
  // gfx90a cannot sample by level.
  if (strcmp(device->name, "gfx90a")) {
    hsa_ext_sampler_descriptor_v3_t nearest = WRAP_X, blend = WRAP_X;
    nearest.mipmap_filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_NEAREST,
    blend.mipmap_filter_mode = HSA_EXT_SAMPLER_FILTER_MODE_LINEAR;
    for (unsigned level = 0; level < LEVELS; level++)
      EXPECT(is_near(sample(stream, mipmap.image, nearest, 0.001f, 0, level), corners[level]));
    EXPECT(is_near(sample(stream, mipmap.image, blend, 0.001f, 0, 1.5f), (corners[1] + corners[2]) / 2.0f));
  }
  destroy_array(device, mipmap);
  destroy_stream(stream);
}
