// Does one thing through the HSA interface and checks the result, marking the trace around it.
//
//   probe CODE-FOLDER SCENARIO

#define _GNU_SOURCE
#include "harness.h"

enum { BYTES = 64 << 10, WORDS = BYTES / 4 };

static void run_kernel(hsa_queue_t *queue, hsa_executable_t executable, const char *kernel, const char *section) {
  uint32_t *data = count_up(allocate(cpu.fine, ITEMS * 4), ITEMS);
  hsa_kernel_dispatch_packet_t packet = prepare(executable, kernel, data, 7);
  mark(section);
  submit(queue, &packet);
  await(packet.completion_signal);
  mark("");
  expect_multiples(data, ITEMS, 7);
}

static void copy(void *to, struct agent *receiver, const void *from, struct agent *sender, size_t size, const char *section) {
  hsa_signal_t done = pending_signal();
  mark(section);
  CHECK(hsa_amd_memory_async_copy(to, receiver->handle, from, sender->handle, size, 0, NULL, done));
  await(done);
  mark("");
}

static uint32_t *upload(size_t size) {
  uint32_t *device = allocate(gpu->coarse, size);
  copy(device, gpu, count_up(allocate(cpu.fine, size), size / 4), &cpu, size, "");
  return device;
}

static uint32_t *download(const uint32_t *device, size_t size) {
  uint32_t *host = allocate(cpu.fine, size);
  copy(host, &cpu, device, gpu, size, "");
  return host;
}

static void queue(void) {
  mark("create");
  hsa_queue_t *queue = make_queue();
  pass_barrier(queue);
  mark("priority");
  CHECK(hsa_amd_queue_set_priority(queue, HSA_AMD_QUEUE_PRIORITY_HIGH));
  pass_barrier(queue);
  mark("mask");
  CHECK(hsa_amd_queue_cu_set_mask(queue, 32, &(uint32_t){0xff}));
  pass_barrier(queue);
  mark("");
}

static void load(void) {
  mark("load");
  hsa_executable_t executable = load_kernels();
  mark("");
  run_kernel(make_queue(), executable, "scale", "");
}

static void dispatch(void) {
  hsa_queue_t *queue = make_queue();
  hsa_executable_t executable = load_kernels();
  run_kernel(queue, executable, "scale", "host memory");

  uint32_t *device = upload(ITEMS * 4);
  hsa_kernel_dispatch_packet_t packet = prepare(executable, "scale", device, 3);
  hsa_amd_profiling_dispatch_time_t time;
  uint64_t before, after, frequency;
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
  CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &before));
  mark("device memory");
  submit(queue, &packet);
  await(packet.completion_signal);
  mark("");
  CHECK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &after));
  CHECK(hsa_amd_profiling_get_dispatch_time(gpu->handle, packet.completion_signal, &time));
  // The clocks' origins are minutes apart, so a second's tolerance still shows a missing conversion.
  EXPECT(before - frequency <= time.start && time.start <= time.end && time.end <= after + frequency);
  expect_multiples(download(device, ITEMS * 4), ITEMS, 3);
}

static void copies(void) {
  uint32_t *host = count_up(allocate(cpu.fine, BYTES), WORDS), *back = allocate(cpu.coarse, BYTES);
  uint32_t *device = allocate(gpu->coarse, BYTES), *other = allocate(gpu->coarse, BYTES);
  copy(device, gpu, host, &cpu, BYTES, "to device");
  copy(other, gpu, device, gpu, BYTES, "within device");
  copy(back, &cpu, other, gpu, BYTES, "to host");
  expect_multiples(back, WORDS, 1);

  uint32_t *own = aligned_alloc(4096, BYTES);
  void *locked;
  CHECK(hsa_amd_memory_lock(own, BYTES, &gpu->handle, 1, &locked));
  copy(locked, &cpu, device, gpu, BYTES, "to locked memory");
  CHECK(hsa_amd_memory_unlock(own));
  expect_multiples(own, WORDS, 1);

  hsa_signal_t gate = pending_signal(), done = pending_signal();
  CHECK(hsa_amd_profiling_async_copy_enable(true));
  mark("timed, after a signal");
  CHECK(hsa_amd_memory_async_copy(device, gpu->handle, host, cpu.handle, BYTES, 1, &gate, done));
  EXPECT(hsa_signal_load_relaxed(done) == 1);
  hsa_signal_store_screlease(gate, 0);
  await(done);
  mark("");
}

static void rectangle(void) {
  enum { PITCH = 256, ROWS = 16, SLICE = PITCH * ROWS };
  uint32_t *host = allocate(cpu.fine, BYTES);
  hsa_pitched_ptr_t from = {upload(BYTES), PITCH, SLICE}, to = {host, 2 * PITCH, 2 * SLICE};
  hsa_dim3_t origin = {0, 0, 0}, offset = {8, 2, 1}, range = {64, 4, 2};
  hsa_signal_t done = pending_signal();
  mark("rectangle");
  CHECK(hsa_amd_memory_async_copy_rect(&to, &origin, &from, &offset, &range, gpu->handle, hsaDeviceToHost, 0, NULL, done));
  await(done);
  mark("");
  for (uint32_t z = 0; z < range.z; z++)
    for (uint32_t y = 0; y < range.y; y++)
      for (uint32_t x = 0; x < range.x; x += 4)
        EXPECT(host[(z * to.slice + y * to.pitch + x) / 4] == ((z + 1) * SLICE + (y + 2) * PITCH + x + 8) / 4 + 1);
}

static void shader(void) {
  enum { LARGE = 1 << 20 };
  uint32_t *device = upload(LARGE), *other = allocate(gpu->coarse, LARGE);
  copy(other, gpu, device, gpu, LARGE, "copy");
  expect_multiples(download(other, LARGE), LARGE / 4, 1);
  mark("fill");
  CHECK(hsa_amd_memory_fill(other, 0x5a5a1234, WORDS));
  mark("");
  uint32_t *filled = download(other, BYTES + 4);
  for (size_t i = 0; i < WORDS; i++) EXPECT(filled[i] == 0x5a5a1234);
  EXPECT(filled[WORDS] == WORDS + 1);
}

static void peer(void) {
  EXPECT(gpu_count > 1);
  uint32_t *near = upload(BYTES), *far = allocate(gpus[1].coarse, BYTES);
  CHECK(hsa_amd_agents_allow_access(2, (hsa_agent_t[]){gpus[0].handle, gpus[1].handle}, NULL, far));
  copy(far, &gpus[1], near, gpu, BYTES, "to peer");
  gpu = &gpus[1];
  expect_multiples(download(far, BYTES), WORDS, 1);
}

static void scratch(void) {
  hsa_queue_t *queue = make_queue();
  hsa_executable_t executable = load_kernels();
  run_kernel(queue, executable, "small_array", "first request");
  run_kernel(queue, executable, "small_array", "kept");
  run_kernel(queue, executable, "large_array", "large");
  run_kernel(queue, executable, "small_array", "small again");
}

static void reclaim(void) {
  hsa_queue_t *queue = make_queue();
  hsa_executable_t executable = load_kernels();
  run_kernel(queue, executable, "small_array", "");
  printf("lowering the limit: %#x\n", hsa_amd_agent_set_async_scratch_limit(gpu->handle, 1 << 20));
  run_kernel(queue, executable, "small_array", "after reclaim");
}

static void restart(void) {
  for (int round = 0; round < 3; round++) {
    run_kernel(make_queue(), load_kernels(), "scale", round == 2 ? "third start" : "");
    stop_runtime();
    start_runtime();
  }
}

static void every_gpu(void) {
  for (gpu = gpus; gpu < gpus + gpu_count; gpu++) run_kernel(make_queue(), load_kernels(), "scale", "");
  printf("%d GPUs ran the kernel\n", gpu_count);
}

static void virtual_memory(void) {
  enum { SIZE = 2 << 20 };
  void *range;
  hsa_amd_vmem_alloc_handle_t handle;
  hsa_amd_memory_access_desc_t access = {HSA_ACCESS_PERMISSION_RW, gpu->handle};
  CHECK(hsa_amd_vmem_address_reserve_align(&range, SIZE, 0, SIZE, 0));
  CHECK(hsa_amd_vmem_handle_create(gpu->coarse, SIZE, MEMORY_TYPE_PINNED, 0, &handle));
  CHECK(hsa_amd_vmem_map(range, SIZE, 0, handle, 0));
  CHECK(hsa_amd_vmem_set_access(range, SIZE, &access, 1));
  copy(range, gpu, count_up(allocate(cpu.fine, BYTES), WORDS), &cpu, BYTES, "to mapped memory");
  expect_multiples(download(range, BYTES), WORDS, 1);
  CHECK(hsa_amd_vmem_unmap(range, SIZE));
  CHECK(hsa_amd_vmem_handle_release(handle));
  CHECK(hsa_amd_vmem_address_free(range, SIZE));
}

struct loan {
  hsa_amd_ipc_memory_t memory;
  hsa_amd_ipc_signal_t signal;
};

// The other process of `ipc`. The handles come on standard input.
static void borrow(void) {
  struct loan loan;
  void *memory;
  hsa_signal_t done;
  EXPECT(fread(&loan, sizeof loan, 1, stdin) == 1);
  CHECK(hsa_amd_ipc_memory_attach(&loan.memory, BYTES, 1, &gpu->handle, &memory));
  CHECK(hsa_amd_ipc_signal_attach(&loan.signal, &done));
  uint32_t *host = count_up(allocate(cpu.fine, BYTES), WORDS);
  mark("to borrowed memory");
  CHECK(hsa_amd_memory_async_copy(memory, gpu->handle, host, cpu.handle, BYTES, 0, NULL, done));
  await(done);
  mark("");
  CHECK(hsa_signal_destroy(done));
  CHECK(hsa_amd_ipc_memory_detach(memory));
}

static void ipc(void) {
  struct loan loan;
  hsa_signal_t done;
  uint32_t *device = allocate(gpu->coarse, BYTES);
  CHECK(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_IPC, &done));
  CHECK(hsa_amd_ipc_memory_create(device, BYTES, &loan.memory));
  CHECK(hsa_amd_ipc_signal_create(done, &loan.signal));
  FILE *borrower = popen("exec /proc/$PPID/exe . borrow", "w");
  EXPECT(fwrite(&loan, sizeof loan, 1, borrower) == 1 && pclose(borrower) == 0);
  EXPECT(hsa_signal_load_scacquire(done) == 0);
  expect_multiples(download(device, BYTES), WORDS, 1);
}

// Prints where each socket's pool put a block, for the test to look up in the trace.
static void sockets(void) {
  printf("%p\n", allocate(cpu.fine, 8 << 20));
  printf("%p\n", allocate(last_cpu.fine, 8 << 20));
}

// The test gives the GPU too little memory for this grid's scratch at full occupancy.
static void tight_scratch(void) {
  enum { MANY = 1 << 17 };
  uint32_t *data = count_up(allocate(cpu.fine, MANY * 4), MANY);
  hsa_kernel_dispatch_packet_t packet = prepare(load_kernels(), "large_array", data, 7);
  packet.grid_size_x = MANY;
  mark("tight");
  submit(make_queue(), &packet);
  await(packet.completion_signal);
  mark("");
  expect_multiples(data, MANY, 7);
}

static void expect_error(const char *name, hsa_kernel_dispatch_packet_t packet) {
  hsa_queue_t *queue = make_queue();
  queue_error = HSA_STATUS_SUCCESS;
  mark(name);
  submit(queue, &packet);
  while (queue_error == HSA_STATUS_SUCCESS) usleep(1000);
  mark("");
  printf("%s: %#x\n", name, queue_error);
  EXPECT(hsa_signal_load_relaxed(packet.completion_signal) == 1);
}

static void bad_packets(void) {
  hsa_kernel_dispatch_packet_t good = prepare(load_kernels(), "scale", allocate(cpu.fine, ITEMS * 4), 1), bad;
  bad = good, bad.setup = 4, expect_error("dimensions", bad);
  bad = good, bad.group_segment_size = UINT32_MAX, expect_error("group memory", bad);
  bad = good, bad.kernel_object = 0, expect_error("kernel object", bad);
  bad = good, bad.header = 0xffff, expect_error("header", bad);
  bad = good, bad.workgroup_size_x = 0xffff, expect_error("workgroup size", bad);
}

static void traps(void) {
  hsa_executable_t executable = load_kernels();
  run_kernel(make_queue(), executable, "debug_trap", "debug_trap");
  const char *kernels[] = {"abort_wave", "illegal_instruction", "wild_store"};
  for (int i = 0; i < 3; i++) {
    hsa_kernel_dispatch_packet_t packet = prepare(executable, kernels[i], NULL, 1);
    packet.grid_size_x = packet.workgroup_size_x = 1;
    expect_error(kernels[i], packet);
  }
}

static hsa_status_t report_fault(const hsa_amd_event_t *event, void *address) {
  EXPECT(event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT && event->memory_fault.agent.handle == gpu->handle.handle);
  EXPECT(event->memory_fault.virtual_address == (uint64_t)address);
  printf("fault reasons: %#x\n", event->memory_fault.fault_reason_mask);
  fflush(stdout);
  _exit(0);
}

static void fault(void) {
  uint32_t *unregistered = aligned_alloc(4096, 4096);
  hsa_kernel_dispatch_packet_t packet = prepare(load_kernels(), "scale", unregistered, 1);
  CHECK(hsa_amd_register_system_event_handler(report_fault, unregistered));
  submit(make_queue(), &packet);
  await(packet.completion_signal);
  EXPECT(!"the kernel faults");
}

#define SCENARIO(name) {#name, name}

int main(int count, char **arguments) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(queue),   SCENARIO(load),      SCENARIO(dispatch),    SCENARIO(copies),  SCENARIO(rectangle),
                   SCENARIO(shader),  SCENARIO(peer),      SCENARIO(scratch),     SCENARIO(reclaim), SCENARIO(restart),
                   SCENARIO(every_gpu), SCENARIO(bad_packets), SCENARIO(traps),   SCENARIO(fault),
                   SCENARIO(sockets), SCENARIO(tight_scratch), SCENARIO(virtual_memory), SCENARIO(ipc), SCENARIO(borrow)};
  for (size_t i = 0; count == 3 && i < sizeof scenarios / sizeof scenarios[0]; i++) {
    if (strcmp(arguments[2], scenarios[i].name) != 0) continue;
    code_folder = arguments[1];
    start_runtime();
    scenarios[i].run();
    stop_runtime();
    return 0;
  }
  fprintf(stderr, "usage: probe CODE-FOLDER SCENARIO\n");
  return 2;
}
