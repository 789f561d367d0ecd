// What the debugger knows of the program that it debugs.
#pragma once

#include <stdint.h>

#ifdef __HIP__
#define ANYWHERE __host__ __device__
#else
#define ANYWHERE
#endif

enum {
  GROUPS_X = 3,
  GROUPS_Y = 2,
  GROUP_SIZE = 128,
  // The debugger adds this to each work-item's value, in a register.
  GIFT = 1000,
  // The exit status once the runtime has reported a kernel's abort or fault.
  ERROR_REPORTED = 3,
};

// Where a work-item keeps a value.
enum place { IN_REGISTER, IN_SCRATCH, IN_LDS, IN_VRAM, PLACES };

ANYWHERE static inline uint32_t value_of(uint32_t item, enum place place) {
  return (item * PLACES + place + 1) * 2654435761u;
}

ANYWHERE static inline uint32_t item_of(uint32_t group_x, uint32_t group_y, uint32_t index) {
  return (group_y * GROUPS_X + group_x) * GROUP_SIZE + index;
}
