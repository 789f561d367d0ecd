// hipMemcpy and hipMemcpy2D: by kernel or engine, staged or pinned, and between GPUs.

#include "client.h"

// The sizes up to which HIP copies by kernel, or stages pageable memory.
enum { MOST_BY_KERNEL = 16 * KIB, MOST_BY_KERNEL_TO_PEER = MIB, MOST_STAGED = 64 * KIB };

hsa_agent_t agent_of(struct stream *stream, struct buffer buffer) {
  return buffer.owner ? buffer.owner->agent : stream->device->cpu->agent;
}

// The source agent's engines copy, so between GPUs HIP names its own there, whichever way the data goes.
struct route route_of(struct stream *stream, struct buffer to, struct buffer from) {
  if (!to.owner || !from.owner || to.owner == from.owner)
    return (struct route){agent_of(stream, to), agent_of(stream, from)};
  struct device *peer = to.owner == stream->device ? from.owner : to.owner;
  return (struct route){peer->agent, stream->device->agent, peer};
}

static uint32_t first_of(uint32_t mask) { return mask & -mask; }

// A stream keeps its engine, in both directions, for as long as that is among those that it may use.
static uint32_t choose_engine(struct stream *stream, struct route route, bool is_outward) {
  struct device *device = stream->device;
  uint32_t usable = is_outward ? device->outward_engines : device->inward_engines, idle = 0, preferred = 0,
           unclaimed = 0;
  if (!route.peer && stream->engine & usable) return stream->engine;
  hsa_status_t status = hsa_amd_memory_copy_engine_status(route.to, route.from, &idle);
  // That is the answer while every engine is busy.
  if (status != HSA_STATUS_ERROR_OUT_OF_RESOURCES && is_accepted(status, "hsa_amd_memory_copy_engine_status()"))
    TRY(hsa_amd_memory_get_preferred_copy_engine(route.to, route.from, &preferred));
  if (route.peer) usable = (device->peer_engines[route.peer - platform.devices] |= idle) ?: usable;
  for (unsigned engine = 0; engine < 32; engine++) unclaimed |= (uint32_t)!device->engine_users[engine] << engine;

  uint32_t chosen = (route.peer ? usable & preferred : 0) ?: (usable & unclaimed & preferred) ?: usable & unclaimed;
  if (!chosen) {
    chosen = (usable & idle & preferred) ?: (usable & idle) ?: (usable & preferred) ?: usable;
    for (unsigned skip = device->engine_turn++ % __builtin_popcount(chosen); skip; skip--) chosen -= first_of(chosen);
  }
  if (stream->engine) device->engine_users[__builtin_ctz(stream->engine)]--;
  device->engine_users[__builtin_ctz(chosen)]++;
  return stream->engine = first_of(chosen);
}

void copy_by_kernel(struct stream *stream, void *to, const void *from, size_t size) {
  stream->needs_system_scope = true;
  struct { void *to; const void *from; uint32_t size; } arguments = {to, from, size};
  LAUNCH(stream, "copy_bytes", LEAST(size, 4 * GROUP), arguments);
}

static bool copy_by_engine(struct stream *stream, struct buffer to, struct buffer from, size_t size) {
  struct route route = route_of(stream, to, from);
  struct waits waits = leave_queue(stream);
  struct mark earlier = stream->last, done = next_mark(stream, 1, false);
  hsa_amd_sdma_engine_id_t engine = choose_engine(stream, route, !to.owner);
  if (TRY(hsa_amd_memory_async_copy_on_engine(to.data, route.to, from.data, route.from, size, waits.count,
                                              list_of(&waits), done.signal, engine, route.peer)))
    return true;
  withdraw(stream, done, earlier);
  return false;
}

void copy(struct stream *stream, struct buffer to, struct buffer from, size_t size) {
  bool is_for_kernel =
      to.owner == from.owner || size <= (to.owner && from.owner ? MOST_BY_KERNEL_TO_PEER : MOST_BY_KERNEL);
  if (is_for_kernel || !copy_by_engine(stream, to, from, size)) copy_by_kernel(stream, to.data, from.data, size);
}

static void *page_of(void *data) { return data - (uintptr_t)data % PAGE; }

struct buffer pin(struct device *device, void *data, size_t size) {
  size_t lead = data - page_of(data);
  void *pages;
  // HIP would stage the copy instead.
  NEED(hsa_amd_memory_lock_to_pool(page_of(data), ROUND_UP(lead + size, PAGE), &device->agent, 1,
                                   device->cpu->pools.coarse, 0, &pages));
  return (struct buffer){pages + lead};
}

void unpin(void *data) { NEED(hsa_amd_memory_unlock(page_of(data))); }

// From pageable memory, which the caller may change afterwards.
void upload(struct stream *stream, struct buffer to, const void *from, size_t size) {
  if (size <= MOST_STAGED)
    return copy(stream, to, (struct buffer){memcpy(take(stream, &stream->staging, size), from, size)}, size);
  copy(stream, to, pin(stream->device, (void *)from, size), size);
  synchronize(stream);
  unpin((void *)from);
}

void download(struct stream *stream, void *to, struct buffer from, size_t size) {
  bool is_staged = size <= MOST_STAGED;
  struct buffer landing =
      is_staged ? (struct buffer){take(stream, &stream->staging, size)} : pin(stream->device, to, size);
  // The stream's GPU does the copy, whoever owns the memory.
  if (from.owner) from.owner = stream->device;
  // An engine is slow to wait, so HIP does.
  synchronize(stream);
  copy(stream, landing, from, size);
  synchronize(stream);
  is_staged ? (void)memcpy(to, landing.data, size) : unpin(to);
}

bool holds_pattern(struct stream *stream, struct buffer buffer, size_t size, uint32_t seed) {
  void *found = calloc(1, size);
  download(stream, found, buffer, size);
  bool is_right = has_pattern(found, size, seed);
  free(found);
  return is_right;
}

struct buffer patterned_buffer(struct stream *stream, size_t size, uint32_t seed) {
  struct buffer buffer = device_buffer(stream->device, size);
  void *pattern = fill_pattern(malloc(size), size, seed);
  upload(stream, buffer, pattern, size);
  free(pattern);
  return buffer;
}

// Engines and kernels take turns, and nothing may start before the gate opens.
void copies_pinned(struct device *device) {
  enum { SIZE = 300 * KIB, WORDS = 100, ROUNDS = 10 };
  struct stream *stream = plain_stream(device);
  struct buffer host = host_buffer(device, SIZE), vram = device_buffer(device, SIZE);
  uint32_t *expected = fill_pattern(malloc(SIZE), SIZE, 4);
  struct mark gate = close_gate(stream);
  for (uint32_t step = 0; step < ROUNDS; step++) {
    copy(stream, vram, host, SIZE);
    advance(stream, vram.data, WORDS, step);
    copy(stream, host, vram, SIZE);
    for (unsigned index = 0; index < WORDS; index++) expected[index] = ADVANCED(expected[index], step);
  }
  fill_pattern(host.data, SIZE, 4);
  open_gate(gate);
  synchronize(stream);
  EXPECT(!memcmp(host.data, expected, SIZE));
  free(expected), release(host), release(vram);
  destroy_stream(stream);
}

// On each side of each threshold, from odd addresses, and then often enough to reuse staging memory and signals.
void copies_pageable(struct device *device) {
  static const size_t SIZES[] = {1, MOST_BY_KERNEL, MOST_BY_KERNEL + 1, MOST_STAGED, MOST_STAGED + 1, 3 * MIB + 5};
  enum { PIECES = 80, SIZE = PIECES * MOST_STAGED };
  struct stream *stream = plain_stream(device);
  struct buffer vram = device_buffer(device, SIZE);
  char *pageable = malloc(SIZE);
  for (unsigned index = 0; index < LENGTH(SIZES); index++) {
    upload(stream, buffer_at(vram, index), fill_pattern(pageable + 3, SIZES[index], index), SIZES[index]);
    EXPECT(holds_pattern(stream, buffer_at(vram, index), SIZES[index], index));
  }
  fill_pattern(pageable, SIZE, 9);
  for (size_t offset = 0; offset < SIZE; offset += MOST_STAGED)
    upload(stream, buffer_at(vram, offset), pageable + offset, MOST_STAGED);
  EXPECT(holds_pattern(stream, vram, SIZE, 9));
  free(pageable), release(vram);
  destroy_stream(stream);
}

// hipHostRegister, which does not round to pages.
void copies_registered(struct device *device) {
  enum { SIZE = 100 * KIB };
  struct stream *stream = plain_stream(device);
  struct buffer vram = patterned_buffer(stream, SIZE, 10), registered = {0};
  char *block = calloc(1, SIZE + 40), *data = block + 40;
  NEED(hsa_amd_memory_lock_to_pool(data, SIZE, &device->agent, 1, device->cpu->pools.fine, 0, &registered.data));
  // HIP would take any other type for another client's allocation.
  EXPECT(describe(data).type == HSA_EXT_POINTER_TYPE_LOCKED || describe(data).type == HSA_EXT_POINTER_TYPE_UNKNOWN);
  copy(stream, registered, vram, SIZE - KIB);
  copy(stream, buffer_at(registered, SIZE - KIB), buffer_at(vram, SIZE - KIB), KIB);
  destroy_stream(stream);
  NEED(hsa_amd_memory_unlock(data));
  EXPECT(has_pattern(data, SIZE, 10));
  free(block), release(vram);
}

// Every engine that the runtime offers gets a stream, and then two streams share one.
void copies_on_many_streams(struct device *device) {
  enum { SIZE = 40 * KIB };
  unsigned count = __builtin_popcount(device->inward_engines) + 1;
  struct stream *streams[count];
  struct buffer in = host_buffer(device, count * SIZE), vram = device_buffer(device, count * SIZE),
                out = host_buffer(device, count * SIZE);
  uint32_t used = 0;
  fill_pattern(in.data, count * SIZE, 11);
  for (unsigned index = 0; index < count; index++) {
    streams[index] = plain_stream(device);
    copy(streams[index], buffer_at(vram, index * SIZE), buffer_at(in, index * SIZE), SIZE);
    used |= streams[index]->engine;
  }
  for (unsigned index = 0; index < count; index++)
    copy(streams[index], buffer_at(out, index * SIZE), buffer_at(vram, index * SIZE), SIZE);
  for (unsigned index = 0; index < count; index++) destroy_stream(streams[index]);
  EXPECT(used == device->inward_engines && has_pattern(out.data, count * SIZE, 11));
  release(in), release(vram), release(out);
}

static hsa_pitched_ptr_t pitched_pointer(struct pitched side, hsa_dim3_t extent) {
  return (hsa_pitched_ptr_t){side.buffer.data, side.pitch, side.pitch * extent.y};
}

// Rows whose pitch an engine cannot take go one by one, and share a signal.
static bool copy_rectangle_by_engine(struct stream *stream, struct pitched to, struct pitched from, hsa_dim3_t extent) {
  hsa_pitched_ptr_t target = pitched_pointer(to, extent), source = pitched_pointer(from, extent);
  hsa_dim3_t origin = {0};
  struct route route = route_of(stream, to.buffer, from.buffer);
  bool is_whole = (to.pitch | from.pitch) % 4 == 0;
  uint32_t rows = extent.y * extent.z;
  struct waits waits = leave_queue(stream);
  struct mark earlier = stream->last, done = next_mark(stream, is_whole ? 1 : rows, false);
  if (!is_whole) {
    for (uint32_t row = 0; row < rows; row++)
      NEED(hsa_amd_memory_async_copy(target.base + row * to.pitch, route.to, source.base + row * from.pitch, route.from,
                                     extent.x, waits.count, list_of(&waits), done.signal));
    return true;
  }
  hsa_amd_copy_direction_t direction = to.buffer.owner ? hsaHostToDevice : hsaDeviceToHost;
  if (TRY(hsa_amd_memory_async_copy_rect(&target, &origin, &source, &origin, &extent, stream->device->agent, direction,
                                         waits.count, list_of(&waits), done.signal)))
    return true;
  withdraw(stream, done, earlier);
  return false;
}

// Between the host and a GPU.
void copy_rectangle(struct stream *stream, struct pitched to, struct pitched from, hsa_dim3_t extent) {
  if (stream->device->has_atomics && copy_rectangle_by_engine(stream, to, from, extent)) return;
  for (uint32_t row = 0; row < extent.y * extent.z; row++)
    copy_by_kernel(stream, to.buffer.data + row * to.pitch, from.buffer.data + row * from.pitch, extent.x);
}

void copies_rectangles(struct device *device) {
  enum { WIDTH = 101, ROWS = 7, SLICES = 3, SIZE = 512 * ROWS * SLICES };
  static const size_t HOST_PITCHES[] = {120, 103};
  struct stream *stream = plain_stream(device);
  struct buffer in = host_buffer(device, SIZE), out = host_buffer(device, SIZE);
  struct pitched vram = {device_buffer(device, SIZE), 512};
  for (const size_t *pitch = HOST_PITCHES; pitch < HOST_PITCHES + LENGTH(HOST_PITCHES); pitch++) {
    struct mark gate = close_gate(stream);
    copy_rectangle(stream, vram, (struct pitched){in, *pitch}, (hsa_dim3_t){WIDTH, ROWS, SLICES});
    copy_rectangle(stream, (struct pitched){out, *pitch}, vram, (hsa_dim3_t){WIDTH, ROWS, SLICES});
    uint8_t *given = fill_pattern(in.data, SIZE, *pitch), *found = memset(out.data, 0, SIZE);
    open_gate(gate);
    synchronize(stream);
    for (size_t place = 0; place < SIZE; place++)
      EXPECT(found[place] == (place % *pitch < WIDTH && place / *pitch < ROWS * SLICES ? given[place] : 0));
  }
  release(in), release(out), release(vram.buffer);
  destroy_stream(stream);
}

// hipMemcpyPeer there and back, by engine and by kernel. GPUs that cannot reach each other meet on the host.
void copies_between_gpus(struct device *device) {
  enum { SMALL = 5 * KIB, SIZE = MOST_BY_KERNEL_TO_PEER + 2 * SMALL };
  struct device *other = neighbour_of(device);
  if (lacks(!other, "a second GPU")) return;
  struct stream *stream = plain_stream(device), *others = plain_stream(other);
  struct buffer first = patterned_buffer(stream, SIZE, 12), theirs = device_buffer(other, SIZE),
                back = device_buffer(device, SIZE);
  if (can_reach(device, other) && can_reach(other, device)) {
    copy(stream, theirs, first, SMALL);
    copy(stream, buffer_at(theirs, SMALL), buffer_at(first, SMALL), SIZE - SMALL);
    copy(stream, back, theirs, SIZE);
  } else {
    struct buffer stage = host_buffer(device, SIZE);
    copy(stream, stage, first, SIZE), synchronize(stream);
    copy(others, theirs, stage, SIZE), synchronize(others);
    copy(stream, back, stage, SIZE), synchronize(stream);
    release(stage);
  }
  // The other GPU waits on this one's signal, which may be in its VRAM.
  wait_for_event(others, record_event(stream));
  EXPECT(holds_pattern(others, theirs, SIZE, 12) && holds_pattern(stream, back, SIZE, 12));
  release(first), release(theirs), release(back);
  destroy_stream(others);
  destroy_stream(stream);
}
