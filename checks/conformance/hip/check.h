// What the HIP programs share. Each prints one line per case, and stops at the first wrong result.

#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define EXPECT(condition) ((condition) ? (void)0 : fail(__LINE__, #condition, "is false"))
#define HIP(call)                                                                \
  do {                                                                           \
    hipError_t error_ = (call);                                                  \
    if (error_ != hipSuccess) fail(__LINE__, #call, hipGetErrorName(error_));    \
  } while (0)
#define RUN(function) (function(), printf("ok " #function "\n"))
#define BOTH __host__ __device__

[[noreturn]] inline void fail(int line, const char *what, const char *how) {
  fflush(stdout);
  fprintf(stderr, "line %d: %s: %s\n", line, what, how);
  _Exit(1);
}

// A well-mixed value for each index, the same on host and device.
BOTH inline uint64_t noise(uint64_t index) {
  index = (index + 1) * 0x9e3779b97f4a7c15;
  index = (index ^ index >> 31) * 0xd6e8feb86659fd93;
  return index ^ index >> 29;
}

__device__ inline unsigned item() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A zeroed array on the device, with a copy on the host.
template <class T> struct Array {
  T *device, *host;
  size_t bytes;

  explicit Array(size_t count) : host((T *)calloc(count, sizeof(T))), bytes(count * sizeof(T)) {
    HIP(hipMalloc(&device, bytes));
    HIP(hipMemset(device, 0, bytes));
  }
  Array(const Array &) = delete;
  ~Array() {
    HIP(hipFree(device));
    free(host);
  }
  void upload() { HIP(hipMemcpy(device, host, bytes, hipMemcpyHostToDevice)); }
  T *download() {
    HIP(hipGetLastError());
    HIP(hipMemcpy(host, device, bytes, hipMemcpyDeviceToHost));
    return host;
  }
};

// Not a multiple of any wave or group size, so the last wave is partly idle.
constexpr unsigned CASES = 1000;

template <auto function, class T> __global__ void evaluate(T *results) {
  if (item() < CASES) results[item()] = function(noise(2 * item()), noise(2 * item() + 1));
}

// Runs a function of two random words on the device and on the host. A tolerance is relative.
template <auto function> void agree(const char *name, double tolerance = 0) {
  using T = decltype(function(0, 0));
  Array<T> results(CASES);
  evaluate<function><<<(CASES + 127) / 128, 128>>>(results.device);
  results.download();
  for (unsigned i = 0; i < CASES; i++) {
    T expected = function(noise(2 * i), noise(2 * i + 1)), got = results.host[i];
    double error = __builtin_fabs((double)got - (double)expected);
    if (memcmp(&got, &expected, sizeof(T)) == 0) continue;
    if (tolerance > 0 && error <= tolerance * __builtin_fabs((double)expected)) continue;
    fprintf(stderr, "case %u: the device has %.17g and the host %.17g\n", i, (double)got, (double)expected);
    fail(__LINE__, name, "differs");
  }
  printf("ok %s\n", name);
}

#define AGREE(function, ...) agree<function>(#function, ##__VA_ARGS__)
