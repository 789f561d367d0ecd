// What the probe's scenarios share: one GPU, its pools, a queue and the kernels.

#include <dlfcn.h>
#include <fcntl.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))
#define CHECK(call)                                                          \
  do {                                                                       \
    hsa_status_t status_ = (call);                                           \
    if (status_ != HSA_STATUS_SUCCESS) fail(__FILE__, __LINE__, #call, status_); \
  } while (0)

enum { GROUP = 256, ITEMS = 512, MAX_GPUS = 64 };

struct agent {
  hsa_agent_t handle;
  hsa_amd_memory_pool_t coarse, fine, kernarg;
};

struct arguments {
  uint32_t *data;
  uint32_t factor;
};

static struct agent cpu, last_cpu, gpus[MAX_GPUS], *gpu = gpus;
static hsa_queue_t *queues[MAX_GPUS];
static int gpu_count, queue_count;
static const char *code_folder;
static _Atomic hsa_status_t queue_error;

static void fail(const char *file, int line, const char *what, int status) {
  fprintf(stderr, "%s:%d: %s failed (%#x)\n", file, line, what, status);
  _exit(1);
}

// Starts a section of the trace. Only named sections are compared.
static void mark(const char *section) {
  void (*trace_mark)(const char *) = dlsym(RTLD_DEFAULT, "kfdsim_trace_mark");
  EXPECT(trace_mark != NULL);
  trace_mark(section);
}

static hsa_status_t note_pool(hsa_amd_memory_pool_t pool, void *data) {
  struct agent *agent = data;
  hsa_amd_segment_t segment;
  uint32_t flags;
  CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT, &segment));
  if (segment != HSA_AMD_SEGMENT_GLOBAL) return HSA_STATUS_SUCCESS;
  CHECK(hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags));
  if (flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT) agent->kernarg = pool;
  if (flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED) agent->fine = pool;
  if (flags == HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED) agent->coarse = pool;
  return HSA_STATUS_SUCCESS;
}

static hsa_status_t note_agent(hsa_agent_t handle, void *unused) {
  hsa_device_type_t type;
  CHECK(hsa_agent_get_info(handle, HSA_AGENT_INFO_DEVICE, &type));
  struct agent *agent = type != HSA_DEVICE_TYPE_CPU ? &gpus[gpu_count++] : cpu.handle.handle ? &last_cpu : &cpu;
  *agent = (struct agent){.handle = handle};
  return hsa_amd_agent_iterate_memory_pools(handle, note_pool, agent);
}

static void start_runtime(void) {
  cpu.handle.handle = gpu_count = 0;
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents(note_agent, NULL));
  EXPECT(gpu_count > 0);
}

static void stop_runtime(void) {
  while (queue_count > 0) CHECK(hsa_queue_destroy(queues[--queue_count]));
  CHECK(hsa_shut_down());
}

// Memory that the current GPU can reach.
static void *allocate(hsa_amd_memory_pool_t pool, size_t size) {
  void *memory;
  CHECK(hsa_amd_memory_pool_allocate(pool, size, 0, &memory));
  CHECK(hsa_amd_agents_allow_access(1, &gpu->handle, NULL, memory));
  return memory;
}

static uint32_t *count_up(uint32_t *data, size_t items) {
  for (size_t i = 0; i < items; i++) data[i] = i + 1;
  return data;
}

static void expect_multiples(const uint32_t *data, size_t items, uint32_t factor) {
  for (size_t i = 0; i < items; i++) EXPECT(data[i] == (uint32_t)(i + 1) * factor);
}

static hsa_signal_t pending_signal(void) {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(1, 0, NULL, &signal));
  return signal;
}

static void await(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {}
}

static void note_queue_error(hsa_status_t status, hsa_queue_t *queue, void *unused) { queue_error = status; }

static hsa_queue_t *make_queue(void) {
  hsa_queue_t *queue;
  CHECK(hsa_queue_create(gpu->handle, 64, HSA_QUEUE_TYPE_MULTI, note_queue_error, NULL, UINT32_MAX, UINT32_MAX, &queue));
  return queues[queue_count++] = queue;
}

static uint16_t header(hsa_packet_type_t type) {
  return type | 1 << HSA_PACKET_HEADER_BARRIER | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

static void submit(hsa_queue_t *queue, const void *packet) {
  uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
  uint32_t *slot = (uint32_t *)queue->base_address + index % queue->size * 16;
  uint32_t words[16];
  memcpy(words, packet, sizeof words);
  memcpy(slot + 1, words + 1, sizeof words - sizeof words[0]);
  __atomic_store_n(slot, words[0], __ATOMIC_RELEASE);
  hsa_signal_store_screlease(queue->doorbell_signal, index);
}

static void pass_barrier(hsa_queue_t *queue) {
  hsa_barrier_and_packet_t packet = {.header = header(HSA_PACKET_TYPE_BARRIER_AND), .completion_signal = pending_signal()};
  submit(queue, &packet);
  await(packet.completion_signal);
}

static hsa_executable_t load_kernels(void) {
  char name[64], path[4096];
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  CHECK(hsa_agent_get_info(gpu->handle, HSA_AGENT_INFO_NAME, name));
  snprintf(path, sizeof path, "%s/%s.hsaco", code_folder, name);
  int file = open(path, O_RDONLY);
  EXPECT(file >= 0);
  CHECK(hsa_code_object_reader_create_from_file(file, &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu->handle, reader, NULL, NULL));
  CHECK(hsa_executable_freeze(executable, NULL));
  CHECK(hsa_code_object_reader_destroy(reader));
  close(file);
  return executable;
}

// A packet that runs a kernel over ITEMS words.
static hsa_kernel_dispatch_packet_t prepare(hsa_executable_t executable, const char *kernel, uint32_t *data, uint32_t factor) {
  struct arguments *arguments = allocate(cpu.kernarg, 4096);
  *arguments = (struct arguments){data, factor};
  hsa_kernel_dispatch_packet_t packet = {
      .header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH), .setup = 1,
      .workgroup_size_x = GROUP, .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = ITEMS, .grid_size_y = 1, .grid_size_z = 1,
      .kernarg_address = arguments, .completion_signal = pending_signal()};
  char name[64];
  hsa_executable_symbol_t symbol;
  snprintf(name, sizeof name, "%s.kd", kernel);
  CHECK(hsa_executable_get_symbol_by_name(executable, name, &gpu->handle, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &packet.kernel_object));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE, &packet.private_segment_size));
  return packet;
}
