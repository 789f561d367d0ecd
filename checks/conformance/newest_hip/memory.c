// hipMalloc and its kin, and the patterns by which the cases know their data.

#include "client.h"

static void *allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags) {
  void *data;
  NEED(hsa_amd_memory_pool_allocate(pool, size, flags, &data));
  return data;
}

// As after hipDeviceEnablePeerAccess.
static struct buffer in_vram(struct device *device, hsa_amd_memory_pool_t pool, size_t size, uint32_t flags) {
  void *data = allocate(pool.handle ? pool : device->pools.coarse, size, flags);
  if (device->peer_count) NEED(hsa_amd_agents_allow_access(device->peer_count, device->peers, NULL, data));
  return (struct buffer){data, device};
}

static struct buffer on_host(hsa_amd_memory_pool_t pool, size_t size) {
  void *data = allocate(pool, size, 0);
  NEED(hsa_amd_agents_allow_access(platform.device_count, platform.gpus, NULL, data));
  return (struct buffer){data};
}

struct buffer device_buffer(struct device *device, size_t size) {
  return in_vram(device, device->pools.coarse, size, 0);
}

struct buffer host_buffer(struct device *device, size_t size) { return on_host(device->cpu->pools.fine, size); }

struct buffer buffer_at(struct buffer buffer, size_t offset) {
  return (struct buffer){buffer.data + offset, buffer.owner};
}

void release(struct buffer buffer) { NEED(hsa_amd_memory_pool_free(buffer.data)); }

// HIP's own memory, for one GPU. The CPU writes arguments to VRAM without asking for access.
void *private_memory(struct device *device, size_t size, bool is_for_arguments) {
  uint32_t flags = is_for_arguments ? HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG : 0;
  if (is_for_arguments && device->has_arguments_in_vram) return allocate(device->pools.coarse, size, flags);
  void *data = allocate(device->cpu->pools.coarse, size, flags);
  NEED(hsa_amd_agents_allow_access(1, &device->agent, NULL, data));
  return data;
}

hsa_amd_pointer_info_t describe(const void *address) {
  hsa_amd_pointer_info_t info = {.size = sizeof info};
  NEED(hsa_amd_pointer_info(address, &info, NULL, NULL, NULL));
  return info;
}

static uint8_t pattern(size_t place, uint32_t seed) {
  return (place + (seed + 1ull) * 0x1000193) * 0x9E3779B97F4A7C15 >> 56;
}

void *fill_pattern(void *data, size_t size, uint32_t seed) {
  for (size_t place = 0; place < size; place++) ((uint8_t *)data)[place] = pattern(place, seed);
  return data;
}

bool has_pattern(const void *data, size_t size, uint32_t seed) {
  for (size_t place = 0; place < size; place++)
    if (((const uint8_t *)data)[place] != pattern(place, seed)) return false;
  return true;
}

// The flags of hipExtMallocWithFlags and hipHostMalloc, and the coherency that hipMemRangeGetAttribute reports.
void allocates_each_kind(struct device *device) {
  enum {
    SIZE = 3 * KIB,
    COARSE = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
    FINE = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED
  };
  struct pools *own = &device->pools, *host = &device->cpu->pools;
  struct {
    struct buffer buffer;
    uint32_t grain;
  } kinds[] = {
      {in_vram(device, own->coarse, SIZE, 0), COARSE},
      {in_vram(device, own->fine, SIZE, 0), own->fine.handle ? FINE : COARSE},
      {in_vram(device, own->extended, SIZE, device->is_gfx12 ? HSA_AMD_MEMORY_POOL_UNCACHED_FLAG : 0)},
      {in_vram(device, own->coarse, SIZE, HSA_AMD_MEMORY_POOL_CONTIGUOUS_FLAG), COARSE},
      {on_host(host->fine, SIZE), FINE},
      {on_host(host->coarse, SIZE), COARSE},
      {on_host(host->extended, SIZE)},
  };
  struct stream *stream = plain_stream(device);
  struct buffer source = patterned_buffer(stream, SIZE, 1), previous = source;
  for (unsigned index = 0; index < LENGTH(kinds); previous = kinds[index++].buffer) {
    struct buffer buffer = kinds[index].buffer;
    hsa_amd_pointer_info_t info = describe(buffer.data + 100);
    EXPECT(info.size == sizeof info && info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == buffer.data);
    EXPECT(info.agentOwner.handle == agent_of(stream, buffer).handle);
    EXPECT((info.global_flags & kinds[index].grain) == kinds[index].grain);
    copy(stream, buffer, previous, SIZE);
  }
  EXPECT(holds_pattern(stream, previous, SIZE, 1));
  for (unsigned index = 0; index < LENGTH(kinds); index++) release(kinds[index].buffer);
  release(source);
  destroy_stream(stream);
}
