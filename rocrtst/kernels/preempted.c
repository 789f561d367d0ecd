// A kernel that keeps its state wherever a wave can, and lasts as long as the host likes.
//
// build-kernels: hsaco gfx9-generic gfx908 gfx90a gfx942 gfx950
// build-kernels: hsaco gfx10-1-generic gfx10-3-generic gfx11-generic gfx12-generic

#include "kernel.h"

#define GROUP_SIZE 256
#define ROUNDS 4
#define KEPT 16

// Passes `value` through an accumulation register, where there are any.
#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define HOLD(value) __asm__ volatile("" : "+a"(value))
#else
#define HOLD(value) __asm__ volatile("" : "+v"(value))
#endif

static GROUP uint32_t values[GROUP_SIZE] __attribute__((loader_uninitialized));
static GROUP uint32_t turn __attribute__((loader_uninitialized));

// The waves pass barriers all the while, and fall out of step if one is lost or passed twice.
static void wait_for_turn(GLOBAL uint32_t *current, uint32_t wanted) {
  uint32_t seen;
  do {
    if (__builtin_amdgcn_workitem_id_x() == 0) turn = __atomic_load_n(current, __ATOMIC_RELAXED);
    barrier();
    seen = turn;
    barrier();
  } while (seen < wanted);
}

// A group's rounds wait for ever later turns, up to `last_turn`. `control` has the turn, and then
// the count of rounds done.
KERNEL void relay(GLOBAL uint32_t *out, GLOBAL uint32_t *control, uint32_t last_turn) {
  uint32_t item = __builtin_amdgcn_workitem_id_x(), value = global_id(), held = ~value;
  volatile uint32_t kept[KEPT];
  for (uint32_t index = 0; index < KEPT; index++) kept[index] = value * index;
#pragma nounroll
  for (uint32_t round = 0; round < ROUNDS; round++) {
    uint32_t wanted = __builtin_amdgcn_workgroup_id_x() + round;
    values[item] = value;
    HOLD(held);
    wait_for_turn(control, wanted < last_turn ? wanted : last_turn);
    HOLD(held);
    value = value * 1664525 + values[(item + 67) % GROUP_SIZE] + kept[(item + round) % KEPT] + held;
    barrier();
    if (item == 0) __atomic_fetch_add(&control[1], 1, __ATOMIC_RELAXED);
  }
  out[global_id()] = value;
}
