// The runtime's services: copies, host memory, streams, events, modules and peers.
//
//   runtime MODULE

#include "check.h"

#include <pthread.h>

constexpr unsigned ITEMS = 4096, BYTES = ITEMS * sizeof(unsigned);
static const char *module_path;

__global__ void step(unsigned *data, unsigned addend) { data[item()] = data[item()] * 3 + addend; }

static void launch(unsigned *data, unsigned addend, hipStream_t stream = nullptr) {
  step<<<ITEMS / 256, 256, 0, stream>>>(data, addend);
}

static void expect_all(const unsigned *data, unsigned value) {
  for (unsigned i = 0; i < ITEMS; i++) EXPECT(data[i] == value);
}

// HIP chooses among staging, pinning, SDMA and shaders by the size.
void copies() {
  for (size_t size : {1, 63, 4097, 100003, 1500001, 40 << 20}) {
    Array<uint8_t> first(size + 8), second(size + 8);
    for (size_t i = 0; i < size; i++) first.host[i] = i * 7 + (i >> 11);
    size_t moved = size < 1 << 21 ? size : 1 << 21;
    HIP(hipMemcpy(first.device + 3, first.host, size, hipMemcpyHostToDevice));
    HIP(hipMemcpy(second.device + 1, first.device + 3 + size - moved, moved, hipMemcpyDeviceToDevice));
    second.download();
    EXPECT(second.host[0] == 0 && second.host[moved + 1] == 0);
    EXPECT(memcmp(second.host + 1, first.host + size - moved, moved) == 0);
  }
}

void fills() {
  Array<uint8_t> bytes(10000);
  HIP(hipMemset(bytes.device + 5, 0xab, 4001));
  HIP(hipMemsetD16(bytes.device + 5000, 0x1212, 501));
  HIP(hipMemsetD32(bytes.device + 8000, 0x34343434, 333));
  bytes.download();
  for (unsigned i = 0; i < 10000; i++) EXPECT(bytes.host[i] == (i - 5 < 4001 ? 0xab : i - 5000 < 1002 ? 0x12 : i - 8000 < 1332 ? 0x34 : 0));
}

void pitched_copies() {
  constexpr size_t WIDTH = 100, HEIGHT = 37;
  uint8_t *device, *pinned, pageable[HEIGHT][WIDTH];
  size_t pitch;
  HIP(hipMallocPitch((void **)&device, &pitch, WIDTH + 20, HEIGHT));
  HIP(hipHostMalloc(&pinned, 128 * HEIGHT));
  for (size_t i = 0; i < 128 * HEIGHT; i++) pinned[i] = noise(i);
  HIP(hipMemcpy2D(device, pitch, pinned, 128, WIDTH, HEIGHT, hipMemcpyHostToDevice));
  HIP(hipMemset2D(device + 8, pitch, 0, 4, HEIGHT));
  HIP(hipMemcpy2D(pageable, WIDTH, device, pitch, WIDTH, HEIGHT, hipMemcpyDeviceToHost));
  for (size_t y = 0; y < HEIGHT; y++)
    for (size_t x = 0; x < WIDTH; x++) EXPECT(pageable[y][x] == (x - 8 < 4 ? 0 : pinned[y * 128 + x]));
  HIP(hipFree(device));
  HIP(hipHostFree(pinned));
}

void pinned_memory() {
  const unsigned kinds[] = {hipHostMallocDefault, hipHostMallocCoherent, hipHostMallocNonCoherent};
  for (unsigned flags : kinds) {
    unsigned *pinned;
    HIP(hipHostMalloc(&pinned, BYTES, flags));
    memset(pinned, 0, BYTES);
    launch(pinned, 9);
    HIP(hipDeviceSynchronize());
    expect_all(pinned, 9);
    HIP(hipHostFree(pinned));
  }
}

void registered_memory() {
  unsigned *block = (unsigned *)calloc(ITEMS + 5, sizeof(unsigned)), *own = block + 5, *mapped;
  hipPointerAttribute_t attributes;
  HIP(hipHostRegister(own, BYTES, hipHostRegisterMapped));
  HIP(hipHostGetDevicePointer((void **)&mapped, own, 0));
  HIP(hipPointerGetAttributes(&attributes, own));
  EXPECT(attributes.type == hipMemoryTypeHost);
  launch(mapped, 4);
  HIP(hipDeviceSynchronize());
  HIP(hipHostUnregister(own));
  expect_all(own, 4);
  free(block);
}

void managed_memory() {
  unsigned *managed;
  HIP(hipMallocManaged(&managed, BYTES));
  memset(managed, 0, BYTES);
  launch(managed, 6);
  HIP(hipDeviceSynchronize());
  expect_all(managed, 6);
  HIP(hipFree(managed));
}

void memory_accounting() {
  size_t before, during, total;
  void *block, *impossible;
  HIP(hipMemGetInfo(&before, &total));
  HIP(hipMalloc(&block, 1ull << 30));
  HIP(hipMemGetInfo(&during, &total));
  EXPECT(before <= total && before - during >= 1ull << 30);
  EXPECT(hipMalloc(&impossible, total) == hipErrorOutOfMemory && hipGetLastError() == hipErrorOutOfMemory);
  HIP(hipFree(block));
}

// The steps do not commute, so the result shows their order.
void streams_and_events() {
  Array<unsigned> data(ITEMS);
  hipStream_t streams[6];
  hipEvent_t done;
  unsigned expected = 0;
  HIP(hipDeviceSynchronize());
  HIP(hipEventCreateWithFlags(&done, hipEventDisableTiming));
  for (unsigned i = 0; i < 6; i++) HIP(hipStreamCreateWithPriority(&streams[i], hipStreamNonBlocking, (int)i % 3 - 1));
  for (unsigned i = 0; i < 18; i++) {
    HIP(hipStreamWaitEvent(streams[i % 6], done));
    launch(data.device, i, streams[i % 6]);
    HIP(hipEventRecord(done, streams[i % 6]));
    expected = expected * 3 + i;
  }
  HIP(hipEventSynchronize(done));
  expect_all(data.download(), expected);
  for (hipStream_t stream : streams) HIP(hipStreamDestroy(stream));
  HIP(hipEventDestroy(done));
}

void stream_callbacks() {
  Array<unsigned> data(ITEMS);
  unsigned *pinned;
  hipStream_t stream;
  HIP(hipHostMalloc(&pinned, BYTES));
  HIP(hipStreamCreate(&stream));
  launch(data.device, 5, stream);
  HIP(hipMemcpyAsync(pinned, data.device, BYTES, hipMemcpyDeviceToHost, stream));
  auto double_all = [](hipStream_t, hipError_t, void *words) {
    for (unsigned i = 0; i < ITEMS; i++) ((unsigned *)words)[i] *= 2;
  };
  HIP(hipStreamAddCallback(stream, double_all, pinned, 0));
  HIP(hipMemcpyAsync(data.device, pinned, BYTES, hipMemcpyHostToDevice, stream));
  launch(data.device, 1, stream);
  HIP(hipStreamSynchronize(stream));
  expect_all(data.download(), 31);
  HIP(hipStreamDestroy(stream));
  HIP(hipHostFree(pinned));
}

__global__ void pause(uint64_t ticks) {
  for (uint64_t start = wall_clock64(); wall_clock64() - start < ticks;) __builtin_amdgcn_s_sleep(10);
}

void event_timing() {
  hipEvent_t start, end;
  int kilohertz;
  float milliseconds;
  HIP(hipDeviceGetAttribute(&kilohertz, hipDeviceAttributeWallClockRate, 0));
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&end));
  HIP(hipEventRecord(start));
  pause<<<1, 1>>>(20ull * kilohertz);
  HIP(hipEventRecord(end));
  HIP(hipEventSynchronize(end));
  HIP(hipEventElapsedTime(&milliseconds, start, end));
  EXPECT(milliseconds > 15 && milliseconds < 60000);
}

__global__ void await_flag(unsigned *flag) {
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) __builtin_amdgcn_s_sleep(10);
}

void concurrent_kernels() {
  Array<unsigned> flag(ITEMS);
  hipStream_t waiter, setter;
  HIP(hipDeviceSynchronize());
  // Streams of different priorities never share a hardware queue.
  HIP(hipStreamCreateWithPriority(&waiter, hipStreamNonBlocking, 1));
  HIP(hipStreamCreateWithPriority(&setter, hipStreamNonBlocking, -1));
  await_flag<<<1, 1, 0, waiter>>>(flag.device);
  EXPECT(hipStreamQuery(waiter) == hipErrorNotReady);
  launch(flag.device, 1, setter);
  HIP(hipStreamDestroy(waiter));
  HIP(hipStreamDestroy(setter));
  HIP(hipDeviceSynchronize());
  expect_all(flag.download(), 1);
}

void graphs() {
  Array<unsigned> data(ITEMS);
  hipStream_t stream;
  hipGraph_t graph;
  hipGraphExec_t runnable;
  HIP(hipStreamCreate(&stream));
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch(data.device, 1, stream);
  launch(data.device, 2, stream);
  HIP(hipStreamEndCapture(stream, &graph));
  HIP(hipGraphInstantiate(&runnable, graph, nullptr, nullptr, 0));
  for (int round = 0; round < 2; round++) HIP(hipGraphLaunch(runnable, stream));
  HIP(hipStreamSynchronize(stream));
  expect_all(data.download(), 50);
  HIP(hipGraphExecDestroy(runnable));
  HIP(hipGraphDestroy(graph));
  HIP(hipStreamDestroy(stream));
}

void host_threads() {
  // HIP frees a thread's stream as the thread ends, even if another's copy is about to wait for it.
  static pthread_barrier_t all_done;
  pthread_barrier_init(&all_done, nullptr, 4);
  auto work = [](void *) -> void * {
    {
      Array<unsigned> data(ITEMS);
      for (int round = 0; round < 3; round++) launch(data.device, 1, hipStreamPerThread);
      HIP(hipStreamSynchronize(hipStreamPerThread));
      expect_all(data.download(), 13);
    }
    pthread_barrier_wait(&all_done);
    return nullptr;
  };
  pthread_t threads[4];
  for (pthread_t &thread : threads) EXPECT(pthread_create(&thread, nullptr, work, nullptr) == 0);
  for (pthread_t thread : threads) pthread_join(thread, nullptr);
}

// Reloading puts code where other code has run, which needs an instruction-cache invalidation.
void modules() {
  for (unsigned round = 1; round <= 3; round++) {
    Array<unsigned> data(64);
    hipModule_t module;
    hipFunction_t function;
    hipDeviceptr_t offset;
    size_t size;
    void *arguments[] = {&data.device};
    HIP(hipModuleLoad(&module, module_path));
    HIP(hipModuleGetFunction(&function, module, "add_offset"));
    HIP(hipModuleGetGlobal(&offset, &size, module, "offset"));
    if (round > 1) HIP(hipMemcpyHtoD(offset, &round, size));
    HIP(hipModuleLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    data.download();
    for (unsigned i = 0; i < 64; i++) EXPECT(data.host[i] == i + (round > 1 ? round : 1000));
    HIP(hipModuleUnload(module));
  }
}

// Passes a buffer from each GPU to the next, which changes it by a copy and then in place.
void peers() {
  int count, reachable;
  HIP(hipGetDeviceCount(&count));
  for (int next = 1; next < count; next++) {
    HIP(hipSetDevice(next - 1));
    Array<unsigned> near(ITEMS);
    launch(near.device, 2);
    HIP(hipDeviceSynchronize());
    HIP(hipSetDevice(next));
    Array<unsigned> far(ITEMS);
    HIP(hipMemcpyPeer(far.device, next, near.device, next - 1, BYTES));
    launch(far.device, 1);
    expect_all(far.download(), 7);
    HIP(hipDeviceCanAccessPeer(&reachable, next, next - 1));
    if (reachable) {
      HIP(hipDeviceEnablePeerAccess(next - 1, 0));
      launch(near.device, 4);
      HIP(hipDeviceSynchronize());
      expect_all(near.download(), 10);
    }
    printf("GPU %d %s GPU %d\n", next, reachable ? "reaches" : "copies from", next - 1);
  }
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  module_path = arguments[1];
  RUN(copies);
  RUN(fills);
  RUN(pitched_copies);
  RUN(pinned_memory);
  RUN(registered_memory);
  RUN(managed_memory);
  RUN(memory_accounting);
  RUN(streams_and_events);
  RUN(stream_callbacks);
  RUN(event_timing);
  RUN(concurrent_kernels);
  RUN(graphs);
  RUN(host_threads);
  RUN(modules);
  RUN(peers);
}
