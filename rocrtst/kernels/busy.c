// A kernel that runs long enough to be sampled, on the GPUs that can be.
//
// build-kernels: hsaco gfx90a gfx942 gfx950 gfx12-generic

#include "kernel.h"

// Odd work-items sit the loop out. The result shows any register that a sample has changed.
KERNEL void churn(GLOBAL uint32_t *out, uint32_t rounds) {
  uint32_t id = global_id(), value = id;
  if (id % 2 == 0)
    for (uint32_t round = 0; round < rounds; round++) value = (value ^ value >> 7) * 1664525 + round;
  out[id] = value;
}
