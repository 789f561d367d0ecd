// The kernels that most cases, the demo and the benchmark run. One object serves each GPU family.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx942 gfx950
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#include "kernel.h"

KERNEL void empty(void) {}

// y = a * x + y, for `count` elements.
KERNEL void axpy(GLOBAL uint32_t *y, GLOBAL const uint32_t *x, uint32_t a, uint32_t count) {
  uint32_t i = global_id();
  if (i < count) y[i] += a * x[i];
}

// Each work-item stores its coordinates, ten bits for each axis, at its place in the grid.
KERNEL void coordinates(GLOBAL uint32_t *out) {
  uint32_t x = global_id();
  uint32_t y = __builtin_amdgcn_workgroup_id_y() * packet()->group[1] + __builtin_amdgcn_workitem_id_y();
  uint32_t z = __builtin_amdgcn_workgroup_id_z() * packet()->group[2] + __builtin_amdgcn_workitem_id_z();
  out[(z * packet()->grid[1] + y) * packet()->grid[0] + x] = x | y << 10 | z << 20;
}

// Adds up `in` through 1 KiB of group memory. Workgroups must have 256 work-items.
KERNEL void sum(GLOBAL uint32_t *total, GLOBAL const uint32_t *in) {
  static GROUP uint32_t partial[256] __attribute__((loader_uninitialized));
  uint32_t lane = __builtin_amdgcn_workitem_id_x();
  partial[lane] = in[global_id()];
  for (uint32_t half = 128; half != 0; half /= 2) {
    barrier();
    if (lane < half) partial[lane] += partial[lane + half];
  }
  if (lane == 0) __atomic_fetch_add(total, partial[0], __ATOMIC_RELAXED);
}

// Fills `words` words of scratch memory, and reads a few back at places that depend on `step`.
#define SCRATCH_KERNEL(name, words)                                            \
  KERNEL void name(GLOBAL uint32_t *out, uint32_t step) {                      \
    volatile uint32_t local[words];                                            \
    uint32_t id = global_id(), total = 0;                                      \
    for (uint32_t i = 0; i < 16; i++) local[i * step % words] = id * 16 + i;   \
    for (uint32_t i = 0; i < 16; i++) total += (i + 1) * local[i * step % words]; \
    out[id] = total;                                                           \
  }
SCRATCH_KERNEL(scratch_256, 64)
SCRATCH_KERNEL(scratch_4k, 1024)
SCRATCH_KERNEL(scratch_64k, 16384)

KERNEL void abort_wave(void) { __builtin_trap(); }

// Marks `reached` after a breakpoint, which only a debugger stops at.
KERNEL void breakpoint(GLOBAL uint32_t *reached) {
  __builtin_debugtrap();
  *(volatile GLOBAL uint32_t *)reached = 1;
}

KERNEL void illegal_instruction(void) { __asm__ volatile(".long 0xffffffff"); }

GLOBAL uint32_t counter = 100;
GLOBAL uint32_t zeroed[1000];
// Needs a relocation.
GLOBAL uint32_t *GLOBAL counter_address = &counter;

// Adds `amount` to `counter`, and reports it and the last element of `zeroed`.
KERNEL void bump(GLOBAL uint32_t *out, uint32_t amount) {
  out[0] = *counter_address += amount;
  out[1] = zeroed[999];
}
