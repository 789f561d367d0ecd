// Computes y = a * x + y on the first GPU, and checks the result.
//
//   axpy FOLDER
//
// FOLDER holds the kernel for each GPU family, as rocrtst/kernels does.

#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 100000, A = 7 };

struct arguments {
  uint32_t *y, *x;
  uint32_t a, count;
};

static const char *folder;
static hsa_agent_t cpu, gpu;

#define CHECK(call) check(call, #call)
static void check(hsa_status_t status, const char *call) {
  if (status == HSA_STATUS_SUCCESS || status == HSA_STATUS_INFO_BREAK) return;
  const char *text = "failed";
  hsa_status_string(status, &text);
  fprintf(stderr, "%s: %s (%#x)\n", call, text, status);
  exit(1);
}

static void require(bool condition, const char *problem) {
  if (condition) return;
  fprintf(stderr, "axpy: %s\n", problem);
  exit(1);
}

static hsa_status_t find_agents(hsa_agent_t agent, void *unused) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
  if (type == HSA_DEVICE_TYPE_CPU && !cpu.handle) cpu = agent;
  if (type == HSA_DEVICE_TYPE_GPU && !gpu.handle) gpu = agent;
  return HSA_STATUS_SUCCESS;
}

struct pool_search {
  uint32_t flag;
  hsa_amd_memory_pool_t found;
};

static hsa_status_t find_pool(hsa_amd_memory_pool_t pool, void *data) {
  struct pool_search *search = data;
  uint32_t flags;
  CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (!(flags & search->flag)) return HSA_STATUS_SUCCESS;
  search->found = pool;
  return HSA_STATUS_INFO_BREAK;
}

// Memory that the GPU can use, from the first pool of `owner` that has `flag`.
static void *allocate(hsa_agent_t owner, uint32_t flag, size_t size) {
  struct pool_search search = {.flag = flag};
  void *address;
  CHECK(hsa_amd_agent_iterate_memory_pools(owner, find_pool, &search));
  CHECK(hsa_amd_memory_pool_allocate(search.found, size, 0, &address));
  CHECK(hsa_amd_agents_allow_access(1, &gpu, NULL, address));
  return address;
}

// An ISA's name is like amdgcn-amd-amdhsa--gfx942:xnack-, and its object basic.gfx942.hsaco.
static hsa_status_t open_code_object(hsa_isa_t isa, void *file) {
  char name[256] = "", path[PATH_MAX];
  CHECK(hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name));
  snprintf(path, sizeof path, "%s/basic.%s.hsaco", folder, strtok(strstr(name, "--") + 2, ":"));
  *(int *)file = open(path, O_RDONLY);
  return *(int *)file < 0 ? HSA_STATUS_SUCCESS : HSA_STATUS_INFO_BREAK;
}

static uint64_t load_kernel(hsa_executable_t executable, hsa_code_object_reader_t reader) {
  hsa_executable_symbol_t symbol;
  uint64_t kernel;
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, NULL, NULL));
  CHECK(hsa_executable_freeze(executable, NULL));
  CHECK(hsa_executable_get_symbol_by_name(executable, "axpy.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel));
  return kernel;
}

static void run(uint64_t kernel, struct arguments *arguments) {
  hsa_queue_t *queue;
  hsa_signal_t done;
  CHECK(hsa_queue_create(gpu, 64, HSA_QUEUE_TYPE_SINGLE, NULL, NULL, 0, 0, &queue));
  CHECK(hsa_signal_create(1, 0, NULL, &done));

  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  hsa_kernel_dispatch_packet_t *slot = (hsa_kernel_dispatch_packet_t *)queue->base_address + index;
  *slot = (hsa_kernel_dispatch_packet_t){
      .header = HSA_PACKET_TYPE_INVALID,
      .setup = 1,
      .workgroup_size_x = 256, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = COUNT, .grid_size_y = 1, .grid_size_z = 1,
      .kernel_object = kernel,
      .kernarg_address = arguments,
      .completion_signal = done,
  };
  // The GPU may start as soon as it sees a valid header, so that is written last.
  uint16_t header = HSA_PACKET_TYPE_KERNEL_DISPATCH |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                    HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
  __atomic_store_n(&slot->header, header, __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
  while (hsa_signal_wait_scacquire(done, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED)) {
  }

  CHECK(hsa_signal_destroy(done));
  CHECK(hsa_queue_destroy(queue));
}

int main(int argc, char **argv) {
  require(argc == 2, "expected one argument, the folder of kernels");
  folder = argv[1];
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(find_agents, NULL));
  require(gpu.handle, "the runtime finds no GPU");

  int file = -1;
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  CHECK(hsa_agent_iterate_isas(gpu, open_code_object, &file));
  require(file >= 0, "the folder has no kernel for this GPU");
  CHECK(hsa_code_object_reader_create_from_file(file, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));

  static uint32_t host[COUNT];
  for (uint32_t i = 0; i < COUNT; i++) host[i] = i * i;
  uint32_t *x = allocate(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, sizeof host);
  uint32_t *y = allocate(gpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED, sizeof host);
  CHECK(hsa_memory_copy(x, host, sizeof host));
  CHECK(hsa_amd_memory_fill(y, 5, COUNT));

  struct arguments *arguments = allocate(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT, sizeof *arguments);
  *arguments = (struct arguments){y, x, A, COUNT};
  run(load_kernel(executable, reader), arguments);

  CHECK(hsa_memory_copy(host, y, sizeof host));
  for (uint32_t i = 0; i < COUNT; i++) require(host[i] == A * i * i + 5, "the GPU's result is wrong");
  char name[64];
  CHECK(hsa_agent_get_info(gpu, HSA_AGENT_INFO_NAME, name));
  printf("y = %d * x + y on %s: all %d results are correct.\n", A, name, COUNT);

  CHECK(hsa_amd_memory_pool_free(arguments));
  CHECK(hsa_amd_memory_pool_free(x));
  CHECK(hsa_amd_memory_pool_free(y));
  CHECK(hsa_executable_destroy(executable));
  CHECK(hsa_code_object_reader_destroy(reader));
  close(file);
  CHECK(hsa_shut_down());
}
