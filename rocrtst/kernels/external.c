// A kernel whose variable the host must define before the object is loaded.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx942 gfx950
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#include "kernel.h"

extern __attribute__((visibility("default"))) GLOBAL uint32_t supplied;

KERNEL void read_supplied(GLOBAL uint32_t *out) { *out = supplied; }
