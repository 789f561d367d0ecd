// Memory that is placed or shared by hand, and kernels that synchronise across their grid.

#include "check.h"

#include <hip/hip_cooperative_groups.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr unsigned ITEMS = 1024, BYTES = ITEMS * sizeof(unsigned);

__global__ void add(unsigned *data, unsigned addend) { data[item()] += addend; }

static void launch(void *data, unsigned addend, hipStream_t stream = nullptr) {
  add<<<ITEMS / 256, 256, 0, stream>>>((unsigned *)data, addend);
  HIP(hipStreamSynchronize(stream));
}

static void expect_all(const void *data, unsigned value) {
  unsigned host[ITEMS];
  HIP(hipMemcpy(host, data, BYTES, hipMemcpyDefault));
  for (unsigned found : host) EXPECT(found == value);
}

__managed__ unsigned managed_array[ITEMS];

void managed_variable() {
  for (unsigned &word : managed_array) word = 5;
  launch(managed_array, 2);
  for (unsigned word : managed_array) EXPECT(word == 7);
}

void managed_advice() {
  void *managed;
  int read_mostly, location;
  HIP(hipMallocManaged(&managed, BYTES));
  memset(managed, 0, BYTES);
  HIP(hipMemAdvise(managed, BYTES, hipMemAdviseSetReadMostly, 0));
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  HIP(hipMemPrefetchAsync(managed, BYTES, 1, stream));
  HIP(hipStreamSynchronize(stream));
  HIP(hipStreamDestroy(stream));
  launch(managed, 3);
  HIP(hipMemRangeGetAttribute(&read_mostly, sizeof(int), hipMemRangeAttributeReadMostly, managed, BYTES));
  HIP(hipMemRangeGetAttribute(&location, sizeof(int), hipMemRangeAttributeLastPrefetchLocation, managed, BYTES));
  EXPECT(read_mostly == 1 && location == 1);
  expect_all(managed, 3);
  HIP(hipFree(managed));
}

// One allocation appears at two addresses, the second through an exported descriptor and on both GPUs.
// Linux accepts a mapping on a GPU that cannot reach the memory, and then invalidates it.
void virtual_memory() {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = hipMemHandleTypePosixFileDescriptor;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemAccessDesc access[2] = {{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite},
                                {{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite}};
  hipMemGenericAllocationHandle_t handles[2];
  constexpr size_t SIZE = 2 << 20;
  char *range;
  int descriptor, has_peer;
  HIP(hipDeviceCanAccessPeer(&has_peer, 1, 0));
  HIP(hipMemAddressReserve((void **)&range, 2 * SIZE, 0, nullptr, 0));
  HIP(hipMemCreate(&handles[0], SIZE, &properties, 0));
  HIP(hipMemExportToShareableHandle(&descriptor, handles[0], hipMemHandleTypePosixFileDescriptor, 0));
  HIP(hipMemImportFromShareableHandle(&handles[1], (void *)(uintptr_t)descriptor, hipMemHandleTypePosixFileDescriptor));
  close(descriptor);
  for (int i = 0; i < 2; i++) {
    HIP(hipMemMap(range + i * SIZE, SIZE, 0, handles[i], 0));
    HIP(hipMemSetAccess(range + i * SIZE, SIZE, access, i && has_peer ? 2 : 1));
  }
  HIP(hipMemset(range, 0, BYTES));
  launch(range, 10);
  HIP(hipSetDevice(has_peer ? 1 : 0));
  launch(range + SIZE, 1);
  HIP(hipSetDevice(0));
  expect_all(range, 11);
  for (int i = 0; i < 2; i++) {
    HIP(hipMemUnmap(range + i * SIZE, SIZE));
    HIP(hipMemRelease(handles[i]));
  }
  HIP(hipMemAddressFree(range, 2 * SIZE));
}

void stream_ordered_memory() {
  hipStream_t stream;
  hipMemPool_t pool;
  HIP(hipStreamCreate(&stream));
  for (unsigned round = 1; round <= 3; round++) {
    void *block;
    HIP(hipMallocAsync(&block, BYTES << 4 * round, stream));
    HIP(hipMemsetAsync(block, 0, BYTES, stream));
    launch(block, round, stream);
    expect_all(block, round);
    HIP(hipFreeAsync(block, stream));
  }
  HIP(hipStreamSynchronize(stream));
  HIP(hipDeviceGetDefaultMemPool(&pool, 0));
  HIP(hipMemPoolTrimTo(pool, 0));
  HIP(hipStreamDestroy(stream));
}

__global__ void reverse_across_grid(unsigned *data) {
  cooperative_groups::grid_group grid = cooperative_groups::this_grid();
  data[item()] = item();
  grid.sync();
  unsigned opposite = data[ITEMS - 1 - item()];
  grid.sync();
  data[item()] += opposite;
}

void cooperative_launch() {
  Array<unsigned> data(ITEMS);
  void *arguments[] = {&data.device};
  HIP(hipLaunchCooperativeKernel(reverse_across_grid, ITEMS / 128, 128, arguments, 0, nullptr));
  HIP(hipDeviceSynchronize());
  expect_all(data.device, ITEMS - 1);
}

// The other process of `between_processes`. The handle comes on standard input.
static int borrow() {
  hipIpcMemHandle_t handle;
  void *borrowed;
  EXPECT(fread(&handle, sizeof handle, 1, stdin) == 1);
  HIP(hipIpcOpenMemHandle(&borrowed, handle, hipIpcMemLazyEnablePeerAccess));
  expect_all(borrowed, 20);
  launch(borrowed, 3);
  HIP(hipIpcCloseMemHandle(borrowed));
  return 0;
}

static const char *own_path;

void between_processes() {
  // The second of two small arrays is likely to lie inside a larger block.
  Array<unsigned> neighbour(ITEMS), data(ITEMS);
  hipIpcMemHandle_t handle;
  int channel[2], status;
  launch(data.device, 20);
  HIP(hipIpcGetMemHandle(&handle, data.device));
  EXPECT(pipe(channel) == 0 && write(channel[1], &handle, sizeof handle) == sizeof handle);
  pid_t child = fork();
  if (child == 0) {
    dup2(channel[0], STDIN_FILENO);
    execl(own_path, own_path, "borrow", nullptr);
    _exit(127);
  }
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
  expect_all(data.device, 23);
  expect_all(neighbour.device, 0);
}

static bool has(hipDeviceAttribute_t feature) {
  int value;
  HIP(hipDeviceGetAttribute(&value, feature, 0));
  return value;
}

#define RUN_IF(condition, lack, function) \
  (void)((condition) ? RUN(function) : printf("skipped " #function ", for want of " lack "\n"))

int main(int count, char **arguments) {
  own_path = arguments[0];
  if (count > 1) return borrow();
  // HIP tells of no lack of dma-bufs, so the caller does.
  bool has_dmabufs = !getenv("WITHOUT_DMABUF"), has_svm = has(hipDeviceAttributeManagedMemory);
  RUN_IF(has_svm, "shared virtual memory", managed_variable);
  RUN_IF(has_svm, "shared virtual memory", managed_advice);
  RUN_IF(has_dmabufs, "dma-buf export", virtual_memory);
  RUN_IF(has_dmabufs, "dma-buf export", stream_ordered_memory);
  RUN_IF(has(hipDeviceAttributeCooperativeLaunch), "cooperative launches", cooperative_launch);
  RUN_IF(has_dmabufs, "dma-buf export", between_processes);
}
