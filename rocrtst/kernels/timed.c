// A kernel that takes a set time, for the benchmark.
//
// build-kernels: hsaco gfx942

#include "kernel.h"

// The clock ticks 100 times in a microsecond.
KERNEL void last_for(uint32_t microseconds) {
  unsigned long end = __builtin_readsteadycounter() + 100ul * microseconds;
  while (__builtin_readsteadycounter() < end) {}
}
