// Completion signals. Where VRAM can hold them, HIP makes them in batches, and writes their values itself.

#include "client.h"

// In ticks of the system's clock.
enum { SPIN = 100 * 1000, PATIENCE = 4 * 1000 * 1000 };

static uint64_t attributes(bool interrupts) { return interrupts ? 0 : HSA_AMD_SIGNAL_AMD_GPU_ONLY; }

static bool create_batch(struct device *device, struct mark *marks, unsigned count, hsa_signal_value_t value,
                         bool interrupts) {
  hsa_signal_value_t values[count];
  hsa_signal_t signals[count];
  hsa_amd_signal_batch_t batch;
  for (unsigned index = 0; index < count; index++) values[index] = value;
  bool is_in_vram = device->signal_pool.handle;
  hsa_amd_memory_pool_t pool = is_in_vram ? device->signal_pool : device->cpu->pools.kernarg;
  if (!TRY(hsa_amd_signal_batch_create(count, values, 0, NULL, attributes(interrupts), pool, &batch, signals)))
    return false;
  // The signals outlive their batch.
  NEED(hsa_amd_signal_batch_destroy(batch));
  for (unsigned index = 0; index < count; index++) {
    marks[index] = (struct mark){signals[index], is_in_vram};
    EXPECT(hsa_signal_load_relaxed(signals[index]) == value);
  }
  return true;
}

static struct mark create_one(hsa_signal_value_t value, bool interrupts) {
  struct mark mark = {0};
  NEED(hsa_amd_signal_create(value, 0, NULL, attributes(interrupts), &mark.signal));
  return mark;
}

// Only a graph's signals start above zero, and only they come in batches even on the host.
void create_marks(struct device *device, struct mark *marks, unsigned count, hsa_signal_value_t value,
                  bool interrupts) {
  if ((device->signal_pool.handle || value) && create_batch(device, marks, count, value, interrupts)) return;
  for (unsigned index = 0; index < count; index++) marks[index] = create_one(value, interrupts);
}

struct mark create_mark(bool interrupts) { return create_one(0, interrupts); }

void arm(struct device *device, struct mark mark, hsa_signal_value_t value, bool is_for_ring) {
  if (!device->signal_pool.handle) return hsa_signal_silent_store_relaxed(mark.signal, value);
  volatile int64_t *word = &((amd_signal_t *)mark.signal.handle)->value;
  *word = value;
  atomic_thread_fence(memory_order_seq_cst);
  // A read pushes the store through, as a later store to a ring in the same BAR would.
  if (mark.is_in_vram && device->needs_flush && !(is_for_ring && device->has_ring_in_vram)) EXPECT(*word == value);
}

static hsa_signal_value_t wait_for(struct mark mark, uint64_t ticks, hsa_wait_state_t state) {
  return hsa_signal_wait_scacquire(mark.signal, HSA_SIGNAL_CONDITION_LT, 1, ticks, state);
}

void await(struct mark mark) {
  hsa_signal_value_t value = mark.is_in_vram ? 1 : hsa_signal_load_relaxed(mark.signal);
  if (value > 0 && !settings->waits_actively) value = wait_for(mark, SPIN, HSA_WAIT_STATE_ACTIVE);
  while (value > 0)
    value = wait_for(mark, PATIENCE, settings->waits_actively ? HSA_WAIT_STATE_ACTIVE : HSA_WAIT_STATE_BLOCKED);
  // HIP would wait for ever for a signal that had gone past zero.
  EXPECT(value == 0);
}

void destroy_marks(const struct mark *marks, unsigned count) {
  for (unsigned index = 0; index < count; index++) {
    EXPECT(hsa_signal_load_relaxed(marks[index].signal) == 0);
    NEED(hsa_signal_destroy(marks[index].signal));
  }
}
