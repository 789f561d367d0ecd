// The code object that `runtime.hip` loads as a module.

#include <hip/hip_runtime.h>

__device__ unsigned offset = 1000;

extern "C" __global__ void add_offset(unsigned *data) { data[threadIdx.x] += offset + threadIdx.x; }
