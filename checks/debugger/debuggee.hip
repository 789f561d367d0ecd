// The program that debugger.c debugs. Its results are right only if the debugger has done its part.
//
//   debuggee launched    ends with a kernel that aborts
//   debuggee attached    starts with a kernel that waits for the debugger, and says so on its output
//   debuggee faulting    only runs a kernel that writes to no memory

#include <signal.h>
#include <unistd.h>

#include "../conformance/hip/check.h"
#include "debuggee.h"

constexpr unsigned ITEMS = GROUPS_X * GROUPS_Y * GROUP_SIZE;

extern "C" {

__device__ volatile uint32_t released;

__global__ void linger(volatile uint32_t *started) {
  *started = 1;
  while (!released) __builtin_amdgcn_s_sleep(1);
}

// The breakpoint is here, where the calling convention has the arguments in v0 to v6.
__device__ __attribute__((noinline, used)) uint32_t inspect(uint32_t value, volatile uint32_t *scratch,
                                                            volatile uint32_t *lds, volatile uint32_t *vram) {
  return value ^ *scratch ^ *lds ^ *vram;
}

__global__ void compute(uint32_t *results) {
  __shared__ uint32_t lds[GROUP_SIZE];
  uint32_t item = item_of(blockIdx.x, blockIdx.y, threadIdx.x), scratch = value_of(item, IN_SCRATCH);
  lds[threadIdx.x] = value_of(item, IN_LDS);
  results[item] = value_of(item, IN_VRAM);
  __syncthreads();
  uint32_t result = inspect(value_of(item, IN_REGISTER), &scratch, &lds[threadIdx.x], &results[item]);
  // Some waves wait here while others are stopped.
  __syncthreads();
  results[item] = result;
}

__global__ void call_debugger() { __builtin_debugtrap(); }

__global__ void stray(uint32_t *nowhere) { *nowhere = 1; }

__global__ void give_up() { __builtin_trap(); }
}

static void await_debugger() {
  uint32_t *started;
  HIP(hipHostMalloc(&started, sizeof *started, hipHostMallocCoherent));
  *started = 0;
  linger<<<1, 1>>>(started);
  while (!*(volatile uint32_t *)started) usleep(1000);
  EXPECT(write(STDOUT_FILENO, "", 1) == 1);
}

int main(int count, char **arguments) {
  EXPECT(count == 2);
  if (strcmp(arguments[1], "faulting") == 0) {
    stray<<<1, 1>>>((uint32_t *)0x12345000);
    EXPECT(hipDeviceSynchronize() == hipErrorIllegalAddress);
    _Exit(ERROR_REPORTED);
  }
  bool is_attached = strcmp(arguments[1], "attached") == 0;
  Array<uint32_t> results(ITEMS);
  if (is_attached) await_debugger();
  compute<<<dim3(GROUPS_X, GROUPS_Y), GROUP_SIZE>>>(results.device);
  results.download();
  for (uint32_t item = 0; item < ITEMS; item++) {
    uint32_t kept = value_of(item, IN_SCRATCH) ^ value_of(item, IN_LDS) ^ value_of(item, IN_VRAM);
    EXPECT(results.host[item] == ((value_of(item, IN_REGISTER) + GIFT) ^ kept));
  }
  for (int call = 0; call < 2; call++) {
    call_debugger<<<1, 1>>>();
    HIP(hipDeviceSynchronize());
    // A debugger that leaves lets the wave go before it is gone. This signal only waits for it.
    raise(SIGCHLD);
  }
  if (is_attached) return 0;
  give_up<<<1, 1>>>();
  EXPECT(hipDeviceSynchronize() == hipErrorLaunchFailure);
  _Exit(ERROR_REPORTED);
}
