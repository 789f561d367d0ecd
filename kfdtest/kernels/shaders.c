// The kernels that kfdtest launches by PM4 and by AQL. They need no scratch, and no packet to read.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx9-4-generic
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#include "../../rocrtst/kernels/kernel.h"

#define GROUP_SIZE 64

static inline uint32_t item(void) {
  return __builtin_amdgcn_workgroup_id_x() * GROUP_SIZE + __builtin_amdgcn_workitem_id_x();
}

KERNEL void copy(GLOBAL uint32_t *to, GLOBAL const uint32_t *from) { to[item()] = from[item()]; }

// Adds one for each work-item.
KERNEL void tally(GLOBAL uint32_t *total) { __atomic_fetch_add(total, 1, __ATOMIC_RELAXED); }

// Runs until `*stop` is set. Each work-item counts its rounds in registers, and shows the count in
// `rounds`. It ends by replacing that with its own number, which lost state would spoil.
KERNEL void spin(GLOBAL uint32_t *rounds, GLOBAL uint32_t *stop) {
  uint32_t count = 0, shadow = item();
  do {
    __atomic_store_n(&rounds[item()], ++count, __ATOMIC_RELEASE);
    shadow += 3;
    __asm__ volatile("" : "+v"(shadow));
    __builtin_amdgcn_s_sleep(1);
  } while (!__atomic_load_n(stop, __ATOMIC_ACQUIRE));
  rounds[item()] = shadow - 3 * count;
}
