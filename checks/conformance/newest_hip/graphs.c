// Graphs. HIP writes their packets once, and at each launch copies them to the rings with fresh signals.

#include "client.h"

enum { SIGNAL_BATCH = 256, FIRST_BURST = 8, MOST_BURST = 256, ARGUMENT_BYTES = 128 };

// The nodes that run one after another on one stream.
struct segment {
  union packet *packets;
  size_t count;
  void *arguments;
};

// Takes turns among the first `steps` arguments.
static struct segment capture(struct device *device, uint32_t *word, uint32_t first_step, uint32_t steps,
                              size_t count) {
  struct segment segment = {calloc(count, sizeof(union packet)), count,
                            private_memory(device, steps * ARGUMENT_BYTES, true)};
  struct kernel kernel = builtin(device, "advance");
  for (uint32_t step = 0; step < steps; step++)
    store_arguments(device, segment.arguments + step * ARGUMENT_BYTES,
                    &(struct advance_arguments){word, first_step + step, 1}, sizeof(struct advance_arguments));
  for (size_t index = 0; index < count; index++)
    segment.packets[index] = dispatch_packet(device, kernel, 1, segment.arguments + index % steps * ARGUMENT_BYTES);
  return segment;
}

static uint32_t after(uint32_t word, uint32_t first_step, uint32_t steps, size_t count) {
  for (size_t index = 0; index < count; index++) word = ADVANCED(word, first_step + index % steps);
  return word;
}

static void forget(struct segment segment) {
  free(segment.packets);
  release((struct buffer){segment.arguments});
}

// In bursts that start small, so that the GPU can begin. Its last kernel completes `done` itself.
static void replay(struct stream *stream, struct segment segment, const struct mark *awaited, const struct mark *done) {
  join_queue(stream);
  if (awaited) {
    union packet barrier =
        barrier_packet(stream->device, (struct waits){{awaited->signal}, 1}, HSA_FENCE_SCOPE_NONE, true);
    publish(stream->queue, &barrier, 1);
  }
  segment.packets[segment.count - 1].dispatch.completion_signal = done ? done->signal : (hsa_signal_t){0};
  for (size_t sent = 0, burst = FIRST_BURST; sent < segment.count; sent += burst, burst = LEAST(2 * burst, MOST_BURST))
    publish(stream->queue, segment.packets + sent, LEAST(burst, segment.count - sent));
  stream->has_unfenced_work = true;
}

static void count_launch(void *launches) { ++*(unsigned *)launches; }

// A chain that crosses to a side stream and back, with a branch beside the crossing.
void replays_a_graph(struct device *device) {
  enum { LAUNCHES = 4, NODES = 30 };
  struct stream *stream = plain_stream(device), *side = plain_stream(device);
  struct buffer buffer = host_buffer(device, 2 * sizeof(uint32_t));
  uint32_t *words = memset(buffer.data, 0, 2 * sizeof(uint32_t)), chain = 0, branch = 0;
  struct segment root = capture(device, words, 100, NODES, NODES), crossing = capture(device, words, 200, NODES, NODES);
  struct segment beside = capture(device, words + 1, 300, 1, 1), join = capture(device, words, 400, NODES, NODES);
  // They rest at one, and never interrupt.
  struct mark marks[SIGNAL_BATCH], *forked = &marks[SIGNAL_BATCH - 2], *crossed = forked + 1;
  unsigned ended = 0;
  create_marks(device, marks, SIGNAL_BATCH, 1, false);
  for (unsigned launch = 0; launch < LAUNCHES; launch++) {
    struct mark gate = close_gate(stream);
    replay(stream, root, NULL, forked);
    replay(side, crossing, forked, crossed);
    replay(stream, beside, NULL, NULL);
    replay(stream, join, crossed, NULL);
    call_back(stream, count_launch, &ended, false);
    open_gate(gate);
    synchronize(stream);
    for (uint32_t first = 100; first <= 400; first *= 2) chain = after(chain, first, NODES, NODES);
    EXPECT(words[0] == chain && words[1] == (branch = ADVANCED(branch, 300)));
    EXPECT(hsa_signal_load_relaxed(forked->signal) == 0 && hsa_signal_load_relaxed(crossed->signal) == 0);
    arm(device, *forked, 1, true);
    arm(device, *crossed, 1, true);
  }
  destroy_stream(side);
  destroy_stream(stream);
  EXPECT(ended == LAUNCHES);
  for (unsigned index = 0; index < SIGNAL_BATCH; index++) hsa_signal_silent_store_relaxed(marks[index].signal, 0);
  destroy_marks(marks, SIGNAL_BATCH);
  forget(root), forget(crossing), forget(beside), forget(join), release(buffer);
}

// One with more nodes than the ring has places.
void replays_a_long_graph(struct device *device) {
  enum { STEPS = 7 };
  struct stream *stream = plain_stream(device);
  struct buffer buffer = host_buffer(device, sizeof(uint32_t));
  *(uint32_t *)buffer.data = 1;
  struct segment segment = capture(device, buffer.data, 1, STEPS, stream->queue->hsa->size + MOST_BURST);
  replay(stream, segment, NULL, NULL);
  destroy_stream(stream);
  EXPECT(*(uint32_t *)buffer.data == after(1, 1, STEPS, segment.count));
  forget(segment), release(buffer);
}
