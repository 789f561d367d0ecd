// A stream: work on a queue and on copy engines, kept in order by signals.

#include <sched.h>

#include "client.h"

// A signal is reused only after these later ones, whose work may have waited for it.
enum { ARENA_BYTES = 4 * MIB, FOLLOWERS = 8, BARRIER_WAITS = 5 };

static void create_arena(struct device *device, struct arena *arena, unsigned chunks, bool is_for_arguments) {
  *arena = (struct arena){private_memory(device, ARENA_BYTES, is_for_arguments), .chunks = chunks};
  if (is_for_arguments && device->has_arguments_in_vram)
    for (size_t offset = 0; offset < ARENA_BYTES; offset += 64 * KIB) *(volatile char *)(arena->base + offset) = 0;
  create_marks(device, arena->passed, chunks, 0, false);
}

static void destroy_arena(struct arena *arena) {
  for (unsigned chunk = 0; chunk < arena->chunks; chunk++) await(arena->passed[chunk]);
  destroy_marks(arena->passed, arena->chunks);
  release((struct buffer){arena->base});
}

void *take(struct stream *stream, struct arena *arena, size_t size) {
  size_t chunk_bytes = ARENA_BYTES / arena->chunks;
  if (arena->used + size > chunk_bytes) {
    arm(stream->device, arena->passed[arena->chunk], 1, true);
    put_barrier(stream, NULL, 0, FENCE, &arena->passed[arena->chunk]);
    arena->chunk = (arena->chunk + 1) % arena->chunks, arena->used = 0;
    await(arena->passed[arena->chunk]);
  }
  void *place = arena->base + arena->chunk * chunk_bytes + arena->used;
  arena->used += ROUND_UP(size, 128);
  return place;
}

struct stream *create_stream(struct device *device, struct stream_options options) {
  struct stream *stream = calloc(1, sizeof *stream);
  stream->device = device;
  stream->queue = acquire_queue(device, options);
  create_arena(device, &stream->arguments, MOST_CHUNKS, true);
  if (!device->builtins.executable.handle) device->builtins = load_program(device, false);
  create_marks(device, stream->marks, STREAM_MARKS, 0, !settings->waits_actively);
  create_marks(device, stream->handler_marks, HANDLER_MARKS, 0, true);
  create_arena(device, &stream->staging, 4, false);
  stream->last = stream->marks[0];
  return stream;
}

struct stream *plain_stream(struct device *device) {
  return create_stream(device, (struct stream_options){HSA_AMD_QUEUE_PRIORITY_NORMAL});
}

void destroy_stream(struct stream *stream) {
  synchronize(stream);
  while (stream->running_handlers) sched_yield();
  if (stream->engine) stream->device->engine_users[__builtin_ctz(stream->engine)]--;
  release_queue(stream->queue);
  destroy_arena(&stream->arguments);
  destroy_arena(&stream->staging);
  destroy_marks(stream->marks, STREAM_MARKS);
  destroy_marks(stream->handler_marks, HANDLER_MARKS);
  destroy_marks(stream->kept, stream->kept_count);
  free(stream);
}

struct mark next_mark(struct stream *stream, hsa_signal_value_t value, bool is_for_ring) {
  stream->turn = (stream->turn + 1) % STREAM_MARKS;
  for (unsigned later = 0; later <= FOLLOWERS; later++) await(stream->marks[(stream->turn + later) % STREAM_MARKS]);
  arm(stream->device, stream->last = stream->marks[stream->turn], value, is_for_ring);
  return stream->last;
}

// Takes the signal of the last `next_mark` out of use, since others may wait for it at any time.
struct mark keep_last_mark(struct stream *stream) {
  EXPECT(stream->kept_count < MOST_KEPT);
  stream->marks[stream->turn] = create_mark(!settings->waits_actively);
  return stream->kept[stream->kept_count++] = stream->last;
}

// Reading VRAM costs more than a needless wait.
void add_wait(struct waits *waits, struct mark mark) {
  EXPECT(waits->count < MOST_WAITS);
  if (mark.is_in_vram || hsa_signal_load_relaxed(mark.signal) > 0) waits->signals[waits->count++] = mark.signal;
}

const hsa_signal_t *list_of(const struct waits *waits) { return waits->count ? waits->signals : NULL; }

union packet barrier_packet(struct device *device, struct waits waits, hsa_fence_scope_t scope, bool may_compare) {
  union packet packet = {0};
  EXPECT(waits.count <= BARRIER_WAITS);
  if (may_compare && device->has_barrier_value && waits.count <= 1) {
    packet.comparison.header.header = header(HSA_PACKET_TYPE_VENDOR_SPECIFIC, scope, scope);
    packet.comparison.header.AmdFormat = HSA_AMD_PACKET_TYPE_BARRIER_VALUE;
    if (waits.count) {
      packet.comparison.signal = waits.signals[0];
      packet.comparison.cond = HSA_SIGNAL_CONDITION_LT;
      packet.comparison.value = 1, packet.comparison.mask = INT64_MAX;
    }
  } else {
    packet.barrier.header = header(HSA_PACKET_TYPE_BARRIER_AND, scope, scope);
    memcpy(packet.barrier.dep_signal, waits.signals, waits.count * sizeof *waits.signals);
  }
  return packet;
}

static void send_barrier(struct stream *stream, struct waits waits, hsa_fence_scope_t scope, hsa_signal_t completion,
                         bool may_compare) {
  union packet packet = barrier_packet(stream->device, waits, scope, may_compare);
  packet.barrier.completion_signal = completion;
  publish(stream->queue, &packet, 1);
}

static struct waits waits_of_queue(struct stream *stream) {
  struct waits waits = {0};
  if (stream->is_on_engine) add_wait(&waits, stream->last);
  stream->is_on_engine = false;
  return waits;
}

// Makes the next packet wait for the engines.
void join_queue(struct stream *stream) {
  struct waits waits = waits_of_queue(stream);
  if (waits.count) send_barrier(stream, waits, HSA_FENCE_SCOPE_NONE, (hsa_signal_t){0}, false);
}

// Completes `given`, or else the stream's next signal, after the stream's work and `others`.
void put_barrier(struct stream *stream, const struct mark *others, unsigned count, enum barrier_kind kind,
                 const struct mark *given) {
  struct waits waits = waits_of_queue(stream);
  for (unsigned index = 0; index < count; index++) add_wait(&waits, others[index]);
  struct mark completion = given ? *given : next_mark(stream, 1, true);
  send_barrier(stream, waits, kind == WAIT ? HSA_FENCE_SCOPE_NONE : HSA_FENCE_SCOPE_SYSTEM, completion.signal,
               kind != FENCE);
  if (kind != WAIT && !given) stream->has_unfenced_work = false;
}

// Makes the last signal stand for all the stream's work, seen from anywhere.
void fence(struct stream *stream) {
  if (stream->has_unfenced_work) put_barrier(stream, NULL, 0, FENCE, NULL);
}

// Gives what the next work outside the queue must wait for.
struct waits leave_queue(struct stream *stream) {
  struct waits waits = {0};
  fence(stream);
  add_wait(&waits, stream->last);
  stream->is_on_engine = stream->needs_system_scope = true;
  return waits;
}

// Forgets such work if it was refused. `earlier` was the stream's last signal before it.
void withdraw(struct stream *stream, struct mark refused, struct mark earlier) {
  arm(stream->device, refused, 0, false);
  stream->last = earlier;
}

void synchronize(struct stream *stream) {
  fence(stream);
  await(stream->last);
}
