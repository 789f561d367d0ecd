// Textures and surfaces, which reach the runtime as images and samplers.

#include "check.h"

constexpr int WIDTH = 20, HEIGHT = 12, TEXELS = WIDTH * HEIGHT;
static float texels[TEXELS];

// Samples towards each texel's right neighbour, so that the last column shows the addressing mode.
__global__ void sample(hipTextureObject_t texture, float *out, float shift) {
  out[item()] = tex2D<float>(texture, threadIdx.x + 0.5f + shift, blockIdx.x + 0.5f);
}

__global__ void fetch(hipTextureObject_t texture, float *out) { out[item()] = tex1Dfetch<float>(texture, item()); }

__global__ void negate(hipSurfaceObject_t surface) {
  float texel;
  surf2Dread(&texel, surface, threadIdx.x * sizeof(float), blockIdx.x);
  surf2Dwrite(-texel, surface, threadIdx.x * sizeof(float), blockIdx.x);
}

static hipTextureObject_t make_texture(const hipResourceDesc &resource, hipTextureFilterMode filter) {
  hipTextureDesc sampling = {};
  hipTextureObject_t texture;
  sampling.addressMode[0] = sampling.addressMode[1] = hipAddressModeClamp;
  sampling.filterMode = filter;
  HIP(hipCreateTextureObject(&texture, &resource, &sampling, nullptr));
  return texture;
}

static void expect_samples(const hipResourceDesc &resource, hipTextureFilterMode filter, float shift) {
  Array<float> out(TEXELS);
  hipTextureObject_t texture = make_texture(resource, filter);
  sample<<<HEIGHT, WIDTH>>>(texture, out.device, shift);
  out.download();
  for (int i = 0; i < TEXELS; i++) {
    float right = texels[i % WIDTH == WIDTH - 1 ? i : i + 1];
    EXPECT(out.host[i] == texels[i] * (1 - shift) + right * shift);
  }
  HIP(hipDestroyTextureObject(texture));
}

static hipResourceDesc make_array() {
  hipChannelFormatDesc format = hipCreateChannelDesc<float>();
  hipResourceDesc resource = {hipResourceTypeArray};
  HIP(hipMallocArray(&resource.res.array.array, &format, WIDTH, HEIGHT, hipArraySurfaceLoadStore));
  HIP(hipMemcpy2DToArray(resource.res.array.array, 0, 0, texels, WIDTH * 4, WIDTH * 4, HEIGHT, hipMemcpyHostToDevice));
  return resource;
}

void buffer_texture() {
  Array<float> source(TEXELS), out(TEXELS);
  hipResourceDesc resource = {hipResourceTypeLinear};
  HIP(hipMemcpy(source.device, texels, sizeof texels, hipMemcpyHostToDevice));
  resource.res.linear = {source.device, hipCreateChannelDesc<float>(), sizeof texels};
  hipTextureObject_t texture = make_texture(resource, hipFilterModePoint);
  fetch<<<HEIGHT, WIDTH>>>(texture, out.device);
  EXPECT(memcmp(out.download(), texels, sizeof texels) == 0);
  HIP(hipDestroyTextureObject(texture));
}

void pitched_texture() {
  hipResourceDesc resource = {hipResourceTypePitch2D};
  auto &plane = resource.res.pitch2D = {nullptr, hipCreateChannelDesc<float>(), WIDTH, HEIGHT};
  HIP(hipMallocPitch(&plane.devPtr, &plane.pitchInBytes, WIDTH * 4, HEIGHT));
  HIP(hipMemcpy2D(plane.devPtr, plane.pitchInBytes, texels, WIDTH * 4, WIDTH * 4, HEIGHT, hipMemcpyHostToDevice));
  expect_samples(resource, hipFilterModePoint, 1);
  HIP(hipFree(plane.devPtr));
}

void filtered_array() {
  hipResourceDesc resource = make_array();
  expect_samples(resource, hipFilterModeLinear, 0.25f);
  HIP(hipFreeArray(resource.res.array.array));
}

void surface() {
  hipResourceDesc resource = make_array();
  hipSurfaceObject_t object;
  float back[TEXELS];
  HIP(hipCreateSurfaceObject(&object, &resource));
  negate<<<HEIGHT, WIDTH>>>(object);
  HIP(hipMemcpy2DFromArray(back, WIDTH * 4, resource.res.array.array, 0, 0, WIDTH * 4, HEIGHT, hipMemcpyDeviceToHost));
  for (int i = 0; i < TEXELS; i++) EXPECT(back[i] == -texels[i]);
  HIP(hipDestroySurfaceObject(object));
  HIP(hipFreeArray(resource.res.array.array));
}

int main() {
  for (int i = 0; i < TEXELS; i++) texels[i] = noise(i) % 1000;
  RUN(buffer_texture);
  RUN(pitched_texture);
  RUN(filtered_array);
  RUN(surface);
}
