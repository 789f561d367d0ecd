// What the test kernels share.
#pragma once

#include <stdint.h>

#define KERNEL __attribute__((amdgpu_kernel))
#define GLOBAL __attribute__((address_space(1)))
#define GROUP __attribute__((address_space(3)))
#define CONSTANT __attribute__((address_space(4)))

// The start of a dispatch packet. Sizes are read from it, so that kernels need no hidden arguments.
struct packet {
  uint32_t header;
  uint16_t group[4];
  uint32_t grid[3];
};

static inline const CONSTANT struct packet *packet(void) { return __builtin_amdgcn_dispatch_ptr(); }

static inline uint32_t global_id(void) {
  return __builtin_amdgcn_workgroup_id_x() * packet()->group[0] + __builtin_amdgcn_workitem_id_x();
}

static inline void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
