// Start-up: the agents, their pools and links, and what HIP concludes from them.

#include "client.h"

struct platform platform;

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *data) {
  struct pools *pools = data;
  hsa_amd_segment_t segment;
  uint32_t flags = 0;
  NEED(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
  if (segment == HSA_AMD_SEGMENT_GROUP) pools->group = pool;
  if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
  NEED(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED)
    pools->extended = pool;
  else if (flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
    pools->coarse = pool;
  else if (flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED)
    pools->fine = pool;
  else if (flags == (HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT))
    pools->kernarg = pool;
  else
    fail(__FILE__, __LINE__, "a pool with flags that HIP knows", flags);
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_agent(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  NEED(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_GPU) platform.gpus[platform.device_count++] = agent;
  if (type != HSA_DEVICE_TYPE_CPU) return HSA_STATUS_SUCCESS;
  struct cpu *cpu = &platform.cpus[platform.cpu_count++];
  cpu->agent = agent;
  return hsa_amd_agent_iterate_memory_pools(agent, note_pool, &cpu->pools);
}

static hsa_status_t note_first_isa(hsa_isa_t isa, void *first) {
  if (!((hsa_isa_t *)first)->handle) *(hsa_isa_t *)first = isa;
  return HSA_STATUS_SUCCESS;
}

static void identify(struct device *device) {
  uint32_t chip, length;
  hsa_isa_t isa = {0};
  char name[128] = {0}, expected[128];
  NEED(hsa_agent_get_info(device->agent, HSA_AGENT_INFO_NAME, device->name));
  NEED(hsa_agent_get_info(device->agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_CHIP_ID, &chip));
  NEED(hsa_agent_iterate_isas(device->agent, note_first_isa, &isa));
  NEED(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, &length));
  EXPECT(length < sizeof name);
  NEED(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
  // HIP looks the first ISA up among real processors, so it cannot be a generic one.
  int prefix = snprintf(expected, sizeof expected, "amdgcn-amd-amdhsa--%s", device->name);
  EXPECT(!strncmp(name, expected, prefix) && strchr(":", name[prefix]));
  device->is_mi300 = !strncmp(device->name, "gfx94", 5) || !strncmp(device->name, "gfx95", 5);
  device->is_gfx12 = !strncmp(device->name, "gfx12", 5);
  device->has_barrier_value = device->is_mi300 || device->is_gfx12 || !strcmp(device->name, "gfx90a");
}

// Its distance is that of all the hops together.
static hsa_amd_memory_pool_link_info_t link_to(struct device *device, struct cpu *cpu) {
  uint32_t hops;
  hsa_amd_memory_pool_link_info_t links[8];
  hsa_agent_t agent = device->agent;
  // Without a link HIP would go on, as if the GPU had a small BAR and no atomics.
  NEED(hsa_amd_agent_memory_pool_get_info(agent, cpu->pools.fine, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, &hops));
  EXPECT(hops > 0 && hops <= LENGTH(links));
  NEED(hsa_amd_agent_memory_pool_get_info(agent, cpu->pools.fine, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO, links));
  while (--hops) links[0].numa_distance += links[hops].numa_distance;
  return links[0];
}

static void choose_cpu(struct device *device) {
  uint32_t least = UINT32_MAX;
  for (struct cpu *cpu = platform.cpus; cpu < platform.cpus + platform.cpu_count; cpu++) {
    uint32_t distance = link_to(device, cpu).numa_distance;
    if (distance < least) least = distance, device->cpu = cpu;
  }
}

static bool may_use(hsa_agent_t agent, hsa_amd_memory_pool_t pool) {
  hsa_amd_memory_pool_access_t access;
  return TRY(hsa_amd_agent_memory_pool_get_info(agent, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, &access)) &&
         access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

static void choose_pools(struct device *device) {
  struct pools *pools = &device->pools;
  size_t recommended;
  NEED(hsa_amd_agent_iterate_memory_pools(device->agent, note_pool, pools));
  EXPECT(pools->coarse.handle && pools->group.handle);
  device->has_large_bar = may_use(device->cpu->agent, pools->coarse) && !device->is_apu;
  NEED(hsa_amd_memory_pool_get_info(pools->coarse, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE, &device->granule));
  TRY(hsa_amd_memory_pool_get_info(pools->coarse, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE, &recommended));

  hsa_amd_memory_pool_t candidates[] = {pools->extended, pools->coarse, pools->fine};
  bool is_capable = false;
  for (unsigned index = 0; index < LENGTH(candidates) && !is_capable; index++) {
    if (candidates[index].handle)
      TRY(hsa_amd_memory_pool_get_info(candidates[index], HSA_AMD_MEMORY_POOL_INFO_SIGNAL_CAPABLE, &is_capable));
    if (is_capable && device->has_large_bar) device->signal_pool = candidates[index];
  }
  device->needs_flush = true;
  TRY(hsa_agent_get_info(device->agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_PCIE_STORES_NEED_FLUSH,
                         &device->needs_flush));
  device->has_arguments_in_vram = device->has_large_bar && (device->is_mi300 || device->is_gfx12);
  device->has_ring_in_vram = device->has_arguments_in_vram && settings->wants_ring_in_vram;
}

static void open_device(struct device *device) {
  hsa_agent_t agent = device->agent;
  hsa_profile_t profile;
  uint32_t is_cooperative = 0;
  uint8_t memory[8] = {0}, packets[8] = {0};
  hsa_amd_hdp_flush_t flush;
  size_t group_bytes, vram_bytes;
  identify(device);
  NEED(hsa_agent_get_info(agent, HSA_AGENT_INFO_PROFILE, &profile));
  NEED(hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES, &is_cooperative));
  TRY(hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES, memory));
  choose_cpu(device);
  NEED(hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_HDP_FLUSH, &flush));
  TRY(hsa_agent_get_info(agent, (hsa_agent_info_t)HSA_AMD_AGENT_INFO_AQL_EXTENSIONS, packets));
  // Any extension would have HIP write packets that the firmware of these GPUs does not know.
  EXPECT(profile == HSA_PROFILE_BASE && !packets[0]);
  device->has_cooperative_queue = is_cooperative;
  device->is_apu = hsa_flag_isset64(memory, HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU);

  read_properties(device);
  hsa_amd_memory_pool_link_info_t link = link_to(device, device->cpu);
  device->has_atomics = link.atomic_support_32bit || link.atomic_support_64bit;
  choose_pools(device);
  for (hsa_agent_t *gpu = platform.gpus; gpu < platform.gpus + platform.device_count; gpu++)
    if (gpu->handle != agent.handle && may_use(*gpu, device->pools.coarse)) device->peers[device->peer_count++] = *gpu;
  NEED(hsa_amd_memory_pool_get_info(device->pools.group, HSA_AMD_MEMORY_POOL_INFO_SIZE, &group_bytes));
  NEED(hsa_amd_memory_copy_engine_status(device->cpu->agent, agent, &device->outward_engines));
  NEED(hsa_amd_memory_copy_engine_status(agent, device->cpu->agent, &device->inward_engines));
  NEED(hsa_amd_memory_pool_get_info(device->pools.coarse, HSA_AMD_MEMORY_POOL_INFO_SIZE, &vram_bytes));
  EXPECT(group_bytes && vram_bytes && device->outward_engines && device->inward_engines);
  read_limits(device);
  read_features(device);
  NEED(hsa_signal_create(1, 0, NULL, &device->prefetched));
}

static hsa_status_t on_system_event(const hsa_amd_event_t *event, void *unused) {
  EXPECT(event->event_type == HSA_AMD_SYSTEM_SHUTDOWN_EVENT);
  return HSA_STATUS_SUCCESS;
}

void start_up(void) {
  memset(&platform, 0, sizeof platform);
  NEED(hsa_init());
  TRY(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof platform.loader, &platform.loader));
  NEED(hsa_iterate_agents(note_agent, NULL));
  TRY(hsa_system_get_info(HSA_AMD_SYSTEM_INFO_HOST_ALLOC_DMA_BUF_SUPPORTED, &platform.has_host_handles));
  EXPECT(platform.device_count > 0);
  for (unsigned index = 0; index < platform.device_count; index++) {
    platform.devices[index].agent = platform.gpus[index];
    open_device(&platform.devices[index]);
  }
  TRY(hsa_amd_register_system_event_handler(on_system_event, NULL));
}

void shut_down(void) {
  for (struct device *device = platform.devices; device < platform.devices + platform.device_count; device++) {
    for (unsigned index = 0; index < device->queue_count; index++) NEED(hsa_queue_destroy(device->queues[index].hsa));
    if (device->builtins.executable.handle) unload_program(device->builtins);
    NEED(hsa_signal_destroy(device->prefetched));
  }
  NEED(hsa_shut_down());
}

bool can_reach(const struct device *user, const struct device *owner) {
  for (unsigned index = 0; index < owner->peer_count; index++)
    if (owner->peers[index].handle == user->agent.handle) return true;
  return false;
}

struct device *neighbour_of(struct device *device) {
  return platform.device_count > 1 ? &platform.devices[device == platform.devices] : NULL;
}
