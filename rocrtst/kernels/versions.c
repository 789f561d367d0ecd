// One kernel in code object versions 4, 5 and 6.
//
// build-kernels: flags -mcode-object-version=4
// build-kernels: hsaco gfx90a
// build-kernels: flags -mcode-object-version=5
// build-kernels: hsaco gfx942
// build-kernels: flags -mcode-object-version=6
// build-kernels: hsaco gfx1100

#include "kernel.h"

KERNEL void count(GLOBAL uint32_t *out) { out[global_id()] = global_id() + 1; }
