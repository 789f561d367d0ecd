// The attributes behind hipGetDeviceProperties, in the order in which HIP asks for them.

#include "client.h"

enum demand {
  // HIP does without it.
  WELCOME,
  // HIP drops the GPU without it.
  NEEDED,
  // HIP also asserts that it is not zero, or divides by it.
  NONZERO,
};

struct query {
  int attribute;
  // Of the variable that HIP passes.
  size_t size;
  enum demand demand;
};

static void ask(struct device *device, const struct query *queries, size_t count) {
  for (const struct query *query = queries; query < queries + count; query++) {
    static const uint8_t zeros[128];
    uint8_t value[sizeof zeros + 8];
    fill_pattern(memset(value, 0, query->size) + query->size, 8, query->attribute);
    hsa_status_t status = hsa_agent_get_info(device->agent, query->attribute, value);
    if (query->demand == WELCOME) is_accepted(status, "hsa_agent_get_info(an optional attribute)");
    if (query->demand != WELCOME && status) fail(__FILE__, __LINE__, "a needed attribute", query->attribute);
    if (query->demand == NONZERO && !memcmp(value, zeros, query->size))
      fail(__FILE__, __LINE__, "a value above zero", query->attribute);
    if (!has_pattern(value + query->size, 8, query->attribute))
      fail(__FILE__, __LINE__, "staying in HIP's variable", query->attribute);
  }
}

#define ASK(device, ...) ask(device, (struct query[]){__VA_ARGS__}, LENGTH(((struct query[]){__VA_ARGS__})))

void read_properties(struct device *device) {
  ASK(device,
      {HSA_AMD_AGENT_INFO_BDFID, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_DOMAIN, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_PRODUCT_NAME, 64, WELCOME},
      {HSA_AMD_AGENT_INFO_UUID, 32, WELCOME},
      {HSA_AMD_AGENT_INFO_CUID, 32, WELCOME},
      {HSA_AMD_AGENT_INFO_LUID, 8, WELCOME},
      {HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT, 4, NONZERO},
      {HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT, 4, NONZERO},
      {HSA_AMD_AGENT_INFO_CACHELINE_SIZE, 4, NEEDED},
      {HSA_AGENT_INFO_CACHE_SIZE, 16, NONZERO},
      {HSA_AMD_AGENT_INFO_MAX_DATA_PREFETCH_REGIONS, 4, WELCOME},
      {HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY, 8, WELCOME},
      {HSA_AMD_AGENT_INFO_DRIVER_NODE_ID, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_NUM_SDMA_ENG, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_SCRATCH_LIMIT_MAX, 8, NEEDED});
}

void read_limits(struct device *device) {
  ASK(device,
      {HSA_AGENT_INFO_WORKGROUP_MAX_SIZE, 4, NONZERO},
      {HSA_AGENT_INFO_WORKGROUP_MAX_DIM, 6, NONZERO},
      {HSA_AGENT_INFO_GRID_MAX_DIM, 12, NONZERO},
      {HSA_AGENT_INFO_VERSION_MAJOR, 2, NEEDED},
      {HSA_AGENT_INFO_VERSION_MINOR, 2, NEEDED});
  uint8_t extensions[128];
  NEED(hsa_agent_get_info(device->agent, HSA_AGENT_INFO_EXTENSIONS, extensions));
  if (hsa_flag_isset64(extensions, HSA_EXTENSION_IMAGES)) {
    ASK(device,
        {HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS, 12, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS, 12, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS, 8, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS, 4, NEEDED},
        {HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS, 12, NEEDED});
    // The compiler has the last word.
    device->has_images = !device->is_mi300;
  }
  ASK(device,
      {HSA_AGENT_INFO_WAVEFRONT_SIZE, 4, NONZERO},
      {HSA_AMD_AGENT_INFO_MEMORY_WIDTH, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES, 4, NONZERO},
      {HSA_AGENT_INFO_CACHE_SIZE, 16, NEEDED},
      {HSA_AMD_AGENT_INFO_ASIC_REVISION, 4, NEEDED},
      {HSA_AMD_AGENT_INFO_MAX_PERSISTING_L2_CACHE_SIZE, 8, WELCOME});
}

void read_features(struct device *device) {
  bool has_fabric;
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED, &platform.has_svm));
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT, &platform.has_xnack));
  ASK(device,
      {HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS, 4, WELCOME},
      {HSA_AMD_AGENT_INFO_NUM_XCC, 4, WELCOME},
      {HSA_AMD_AGENT_INFO_PM4_EMULATION, 1, WELCOME},
      {HSA_AMD_AGENT_INFO_HAS_EXPERT_SCHED_MODE, 1, WELCOME});
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, &platform.has_virtual_memory));
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED, &platform.has_dmabuf));
  ASK(device, {HSA_AMD_AGENT_INFO_CLUSTER_MAX_SIZE, 8, WELCOME});
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_FABRIC_HANDLES_SUPPORTED, &has_fabric));
}

static uint64_t free_bytes(struct device *device) {
  uint64_t bytes;
  NEED(hsa_agent_get_info(device->agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &bytes));
  return bytes;
}

// Start-up itself has checked most answers. These are the ones that choose HIP's quickest ways.
void reports_the_device(struct device *device) {
  EXPECT(!!device->signal_pool.handle == (device->is_mi300 && device->has_large_bar));
  EXPECT(platform.has_host_handles == platform.has_virtual_memory);
  uint64_t before = free_bytes(device);
  struct buffer taken = device_buffer(device, 8 * MIB);
  EXPECT(free_bytes(device) <= before - 8 * MIB);
  release(taken);
}
