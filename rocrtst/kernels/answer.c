// A kernel with no variables, and a literal that a case can find in the object and change.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx942 gfx950
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#include "kernel.h"

KERNEL void answer(GLOBAL uint32_t *out) { *out = 0x600dc0de; }
