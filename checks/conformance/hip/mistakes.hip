// Mistakes for `kfdsim --check`. `mistakes NAME` makes one, and `mistakes NAME right` runs its correct twin.
// The line of a faulty access ends in a comment that names it.

#include <hip/hip_cooperative_groups.h>
#include <unistd.h>

#include <map>
#include <string>

#include "check.h"

bool right;

__global__ void put(int *to, int count) {
  if (item() < count) to[item()] = 7;  // put
}

__global__ void add_one(int *to, const int *from) { to[item()] = from[item()] + 1; }  // add_one

__global__ void put_byte(char *to, int index) { to[index] = 1; }  // put_byte

void overrun() {
  Array<int> buffer(1000);
  put<<<1, 1024>>>(buffer.device, right ? 1000 : 1024);
}

void one_byte_overrun() {
  Array<char> buffer(1001);
  put_byte<<<1, 1>>>(buffer.device, right ? 1000 : 1001);
}

void underrun() {
  Array<char> before(4096), buffer(4096);
  put_byte<<<1, 1>>>(buffer.device, right ? 0 : -1);
}

void host_overrun() {
  char *buffers[8];
  for (char *&buffer : buffers) HIP(hipHostMalloc(&buffer, 4096));
  put_byte<<<1, 1>>>(buffers[5], right ? 4095 : 4096);
}

void use_after_free() {
  int *kept, *buffer;
  HIP(hipMalloc(&kept, 256));
  HIP(hipMalloc(&buffer, 256));
  if (!right) HIP(hipFree(buffer));
  put<<<1, 64>>>(buffer, 64);
}

struct alignas(16) Padded {
  int first, second;
};

__global__ void fill_fields(Padded *to) { to[item()].first = to[item()].second = 1; }

__global__ void copy_whole(int4 *to, const Padded *from) { to[item()] = ((const int4 *)from)[item()]; }

// Padding is no mistake.
void copy_padded() {
  Padded *padded;
  HIP(hipMalloc(&padded, 64 * sizeof *padded));
  fill_fields<<<1, 64>>>(padded);
  copy_whole<<<1, 64>>>(Array<int4>(64).device, padded);
}

void unwritten() {
  if (right) copy_padded();
  int *from, zeros[64] = {};
  Array<int> to(64);
  HIP(hipMalloc(&from, sizeof zeros));
  if (right) HIP(hipMemcpy(from, zeros, sizeof zeros, hipMemcpyHostToDevice));
  add_one<<<1, 64>>>(to.device, from);
}

__global__ void shifted(int *out, int shift) {
  __shared__ int words[64];
  words[threadIdx.x + shift] = 1;  // shifted
  __syncthreads();
  out[threadIdx.x] = words[63 - threadIdx.x];
}

void shared_overrun() { shifted<<<1, 64>>>(Array<int>(64).device, right ? 0 : 1); }

template <bool Waits> __global__ void reverse(int *out) {
  __shared__ int words[256];
  words[threadIdx.x] = threadIdx.x;
  if (Waits) __syncthreads();
  out[threadIdx.x] = words[255 - threadIdx.x];  // reverse
}

void shared_race() { (right ? reverse<true> : reverse<false>)<<<1, 256>>>(Array<int>(256).device); }

template <bool Waits> __global__ void reuse(int *out) {
  __shared__ int words[256];
  words[threadIdx.x] = threadIdx.x;
  __syncthreads();
  int other = words[255 - threadIdx.x];
  if (Waits) __syncthreads();
  words[threadIdx.x] = other * other;  // reuse
  __syncthreads();
  out[threadIdx.x] = words[threadIdx.x / 2];
}

void shared_reuse() { (right ? reuse<true> : reuse<false>)<<<1, 256>>>(Array<int>(256).device); }

__global__ void meet(int *out, unsigned count) {
  if (threadIdx.x < count) __syncthreads();  // meet
  out[threadIdx.x] = 1;
}

void barrier() { meet<<<1, 256>>>(Array<int>(256).device, right ? 256 : 64); }

__global__ void total(int *sum, bool is_atomic) {
  if (is_atomic) atomicAdd(sum, threadIdx.x);
  else sum[threadIdx.x / 1024] += threadIdx.x;  // total
}

void lost_update() { total<<<1, 32>>>(Array<int>(1).device, right); }

__global__ void smooth(int *to, const int *from) { to[item()] = from[item()] + from[item() + 1] + 1; }  // smooth

void in_place() {
  Array<int> first(257), second(257);
  smooth<<<8, 32>>>((right ? second : first).device, first.device);
}

// The last workgroup to count itself adds up the others' results.
template <bool Fences> __global__ void gather(int *parts, unsigned *count, int *sum) {
  parts[blockIdx.x + threadIdx.x] = blockIdx.x;
  if (Fences) __threadfence();
  if (atomicAdd(count, 1) != gridDim.x - 1) return;
  if (Fences) __threadfence();
  int total = 0;
  for (unsigned index = 0; index < gridDim.x; index++) total += parts[index + threadIdx.x];  // gather
  *sum = total;
}

void missing_fence() {
  Array<int> parts(300), sum(1);
  (right ? gather<true> : gather<false>)<<<300, 1>>>(parts.device, Array<unsigned>(1).device, sum.device);
}

__global__ void locked(int *lock, int *count, bool locks) {
  if (locks) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
  }
  count[threadIdx.x] += 1;  // locked
  if (locks) __hip_atomic_store(lock, 0, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
}

void missing_lock() { locked<<<200, 1>>>(Array<int>(1).device, Array<int>(1).device, right); }

__global__ void exchange(int *words, int *out, bool waits) {
  words[item()] = item() + 1;
  if (waits) cooperative_groups::this_grid().sync();
  out[item()] = words[255 - item()];  // exchange
}

void missing_grid_barrier() {
  Array<int> words(256), out(256);
  void *arguments[] = {&words.device, &out.device, &right};
  HIP(hipLaunchCooperativeKernel(exchange, 4, 64, arguments, 0, nullptr));
}

struct Streams {
  hipStream_t first, second;

  Streams() {
    HIP(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
    // Left to itself, HIP would give the first stream's queue to the fifth.
    for (int count = 0; count < 4; count++) HIP(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
    HIP(hipDeviceSynchronize());
  }

  // The first stream's work has finished either way, which orders nothing.
  void order_if_right() {
    hipEvent_t event;
    HIP(hipEventCreateWithFlags(&event, hipEventDisableTiming));
    if (right) {
      HIP(hipEventRecord(event, first));
      HIP(hipStreamWaitEvent(second, event, 0));
    }
    usleep(100000);
  }
};

void stream_race() {
  Array<int> made(64), used(64);
  Streams streams;
  put<<<1, 64, 0, streams.first>>>(made.device, 64);
  streams.order_if_right();
  add_one<<<1, 64, 0, streams.second>>>(used.device, made.device);
}

void copy_race() {
  const size_t count = 1 << 20;
  Array<int> made(count), used(64);
  int *pinned;
  HIP(hipHostMalloc(&pinned, made.bytes));
  Streams streams;
  HIP(hipMemcpyAsync(made.device, pinned, made.bytes, hipMemcpyHostToDevice, streams.first));
  streams.order_if_right();
  add_one<<<1, 64, 0, streams.second>>>(used.device, made.device);
}

void fault() { put<<<1, 64>>>(right ? Array<int>(64).device : (int *)0x1000, 64); }

__global__ void wait_for(int *flag) {
  while (atomicAdd(flag, 0) == 0) {}
}

void hang() {
  Array<int> flag(1);
  if (right) put<<<1, 1>>>(flag.device, 1);
  wait_for<<<1, 1>>>(flag.device);
}

int main(int count, char **words) {
#define CASE(name) {#name, name}
  const std::map<std::string, void (*)()> cases = {
      CASE(overrun),      CASE(one_byte_overrun), CASE(underrun),      CASE(host_overrun), CASE(use_after_free),
      CASE(unwritten),    CASE(shared_overrun),   CASE(shared_race),   CASE(shared_reuse), CASE(barrier),
      CASE(lost_update),  CASE(in_place),         CASE(missing_fence), CASE(missing_lock), CASE(missing_grid_barrier),
      CASE(stream_race),  CASE(copy_race),        CASE(fault),         CASE(hang),
  };
  right = std::string(words[count - 1]) == "right";
  for (int index = 1; index < count - right; index++) {
    cases.at(words[index])();
    HIP(hipDeviceSynchronize());
  }
}
