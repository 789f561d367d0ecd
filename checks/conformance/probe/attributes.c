// Prints the status, the width and the bytes of every attribute of every object.
//
//   attributes CODE-FOLDER

#define _GNU_SOURCE
#pragma GCC diagnostic ignored "-Wunused-function"
#include "harness.h"

#include <hsa/hsa_ven_amd_loader.h>
#include <stdbool.h>

typedef hsa_status_t (*getter)(uint64_t object, int attribute, void *value);

// Lists end with -1. `ranges` has pairs of a first and a last attribute, which reach past the defined ones.
// The values of `unstable` attributes are handles, addresses or readings, so only their width is printed.
struct kind {
  const char *name;
  getter get;
  int ranges[10], unstable[12];
};

static hsa_ven_amd_loader_1_03_pfn_t loader;

#define GETTER(name, call) \
  static hsa_status_t name(uint64_t object, int attribute, void *value) { return call; }

GETTER(get_system, hsa_system_get_info(attribute, value))
GETTER(get_agent, hsa_agent_get_info((hsa_agent_t){object}, attribute, value))
GETTER(get_cache, hsa_cache_get_info((hsa_cache_t){object}, attribute, value))
GETTER(get_region, hsa_region_get_info((hsa_region_t){object}, attribute, value))
GETTER(get_pool, hsa_amd_memory_pool_get_info((hsa_amd_memory_pool_t){object}, attribute, value))
GETTER(get_cpu_access, hsa_amd_agent_memory_pool_get_info(cpu.handle, (hsa_amd_memory_pool_t){object}, attribute, value))
GETTER(get_gpu_access, hsa_amd_agent_memory_pool_get_info(gpu->handle, (hsa_amd_memory_pool_t){object}, attribute, value))
GETTER(get_isa, hsa_isa_get_info_alt((hsa_isa_t){object}, attribute, value))
GETTER(get_old_isa, hsa_isa_get_info((hsa_isa_t){object}, attribute, 0, value))
GETTER(get_wavefront, hsa_wavefront_get_info((hsa_wavefront_t){object}, attribute, value))
GETTER(get_queue, hsa_amd_queue_get_info((hsa_queue_t *)object, attribute, value))
GETTER(get_executable, hsa_executable_get_info((hsa_executable_t){object}, attribute, value))
GETTER(get_loaded, loader.hsa_ven_amd_loader_loaded_code_object_get_info((hsa_loaded_code_object_t){object}, attribute, value))
GETTER(get_symbol, hsa_executable_symbol_get_info((hsa_executable_symbol_t){object}, attribute, value))

static const struct kind
    SYSTEM = {"system", get_system, {0, 9, 0x200, 0x210, -1}, {HSA_SYSTEM_INFO_TIMESTAMP, HSA_AMD_SYSTEM_INFO_BUILD_VERSION, -1}},
    AGENT = {"agent", get_agent, {0, 26, 0x3000, 0x300d, 0xa000, 0xa018, 0xa100, 0xa120, -1},
             {HSA_AGENT_INFO_ISA, HSA_AMD_AGENT_INFO_HDP_FLUSH, HSA_AMD_AGENT_INFO_MEMORY_AVAIL, HSA_AMD_AGENT_INFO_NEAREST_CPU,
              HSA_AMD_AGENT_INFO_CLOCK_COUNTERS, -1}},
    CACHE = {"cache", get_cache, {0, 4, -1}, {-1}},
    REGION = {"region", get_region, {0, 9, 0xa000, 0xa004, -1}, {-1}},
    POOL = {"pool", get_pool, {0, 20, -1}, {-1}},
    CPU_ACCESS = {"pool from the CPU", get_cpu_access, {0, 3, -1}, {-1}},
    GPU_ACCESS = {"pool from the GPU", get_gpu_access, {0, 3, -1}, {-1}},
    ISA = {"isa", get_isa, {0, 18, -1}, {-1}},
    OLD_ISA = {"isa by index", get_old_isa, {0, 18, -1}, {-1}},
    WAVEFRONT = {"wavefront", get_wavefront, {0, 1, -1}, {-1}},
    QUEUE = {"queue", get_queue, {0, 2, -1}, {HSA_AMD_QUEUE_INFO_AGENT, HSA_AMD_QUEUE_INFO_DOORBELL_ID, -1}},
    EXECUTABLE = {"executable", get_executable, {0, 4, -1}, {-1}},
    // Its handles, addresses, and the URI with its length, which holds a process id or a path.
    LOADED = {"loaded object", get_loaded, {0, 14, -1}, {1, 3, 5, 7, 8, 9, 11, 12, -1}},
    SYMBOL = {"symbol", get_symbol, {0, 24, -1}, {HSA_EXECUTABLE_SYMBOL_INFO_AGENT, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT,
                                                  HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, -1}};

static char owner[80] = "";

static void print_attribute(const struct kind *kind, uint64_t object, int attribute) {
  // A byte was written if it no longer has its filler in either of two tries.
  _Alignas(16) uint8_t first[512], second[512];
  size_t width = sizeof first;
  bool stable = true;
  memset(first, 0xa5, sizeof first);
  memset(second, 0x5a, sizeof second);
  hsa_status_t status = kind->get(object, attribute, first);
  kind->get(object, attribute, second);
  while (width > 0 && first[width - 1] == 0xa5 && second[width - 1] == 0x5a) width--;
  // The byte after a link's three flags is padding.
  if ((kind == &CPU_ACCESS || kind == &GPU_ACCESS) && attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO)
    first[offsetof(hsa_amd_memory_pool_link_info_t, link_type) - 1] = 0;
  for (const int *unstable = kind->unstable; *unstable >= 0; unstable++) stable &= *unstable != attribute;
  printf("%s%s %#x: status %#x", owner, kind->name, attribute, status);
  if (status == HSA_STATUS_SUCCESS) printf(", %zu bytes ", width);
  for (size_t i = 0; status == HSA_STATUS_SUCCESS && stable && i < width; i++) printf("%02x", first[i]);
  putchar('\n');
}

static hsa_status_t sweep(const struct kind *kind, uint64_t object) {
  for (const int *range = kind->ranges; *range >= 0; range += 2)
    for (int attribute = range[0]; attribute <= range[1]; attribute++) print_attribute(kind, object, attribute);
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t visit_cache(hsa_cache_t cache, void *unused) { return sweep(&CACHE, cache.handle); }
static hsa_status_t visit_region(hsa_region_t region, void *unused) { return sweep(&REGION, region.handle); }
static hsa_status_t visit_wavefront(hsa_wavefront_t wavefront, void *unused) { return sweep(&WAVEFRONT, wavefront.handle); }

static hsa_status_t visit_pool(hsa_amd_memory_pool_t pool, void *unused) {
  sweep(&POOL, pool.handle);
  sweep(&CPU_ACCESS, pool.handle);
  return sweep(&GPU_ACCESS, pool.handle);
}

static hsa_status_t visit_isa(hsa_isa_t isa, void *unused) {
  sweep(&ISA, isa.handle);
  sweep(&OLD_ISA, isa.handle);
  return hsa_isa_iterate_wavefronts(isa, visit_wavefront, NULL);
}

static hsa_status_t visit_loaded(hsa_executable_t executable, hsa_loaded_code_object_t object, void *unused) {
  return sweep(&LOADED, object.handle);
}

// The objects that a client makes on the current GPU.
static void sweep_work(void) {
  sweep(&QUEUE, (uint64_t)make_queue());
  hsa_executable_t executable = load_kernels();
  sweep(&EXECUTABLE, executable.handle);
  CHECK(loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects(executable, visit_loaded, NULL));
  for (const char *const *name = (const char *[]){"small_array.kd", "table", NULL}; *name != NULL; name++) {
    hsa_executable_symbol_t symbol;
    CHECK(hsa_executable_get_symbol_by_name(executable, *name, &gpu->handle, &symbol));
    sweep(&SYMBOL, symbol.handle);
  }
}

static hsa_status_t visit_agent(hsa_agent_t agent, void *unused) {
  char name[64];
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_NAME, name));
  snprintf(owner, sizeof owner, "%s: ", agent.handle == cpu.handle.handle ? "CPU" : name);
  sweep(&AGENT, agent.handle);
  for (struct agent *each = gpus; each < gpus + gpu_count; each++)
    if (each->handle.handle == agent.handle) gpu = each, sweep_work(), gpu = gpus;
  CHECK(hsa_agent_iterate_caches(agent, visit_cache, NULL));
  CHECK(hsa_agent_iterate_regions(agent, visit_region, NULL));
  CHECK(hsa_amd_agent_iterate_memory_pools(agent, visit_pool, NULL));
  return hsa_agent_iterate_isas(agent, visit_isa, NULL);
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  code_folder = arguments[1];
  setlinebuf(stdout);
  start_runtime();
  sweep(&SYSTEM, 0);
  CHECK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
  CHECK(hsa_iterate_agents(visit_agent, NULL));
  stop_runtime();
}
