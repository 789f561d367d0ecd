// What the areas of the client share. main.c says what the client is.
#pragma once

#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_loader.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define ROUND_UP(value, step) (((value) + (step) - 1) / (step) * (step))

enum { KIB = 1 << 10, MIB = 1 << 20, PAGE = 4 * KIB, GROUP = 64, MOST_AGENTS = 64 };

// main.c

#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition, 0))
// A call without which HIP, or the call that was made to it, fails.
#define NEED(call)                                                               \
  do {                                                                           \
    hsa_status_t status_ = (call);                                               \
    if (status_ != HSA_STATUS_SUCCESS) fail(__FILE__, __LINE__, #call, status_); \
  } while (0)
// A call whose refusal HIP works around.
#define TRY(call) is_accepted(call, #call)

_Noreturn void fail(const char *file, int line, const char *what, int status);
bool is_accepted(hsa_status_t status, const char *call);
// Marks the running case as skipped if `condition` holds, and returns it.
bool lacks(bool condition, const char *what);

// What a user of HIP can choose.
struct settings {
  const char *name;
  bool waits_actively, wants_ring_in_vram, writes_doorbell;
};

extern const struct settings *settings;
extern const char *code_folder;

// devices.c

struct pools {
  hsa_amd_memory_pool_t coarse, fine, extended, kernarg, group;
};

struct cpu {
  hsa_agent_t agent;
  struct pools pools;
};

struct program {
  hsa_executable_t executable;
  hsa_code_object_reader_t reader;
  void *code;
};

struct kernel {
  uint64_t object;
  uint32_t private_bytes, group_bytes;
};

struct queue {
  hsa_queue_t *hsa;
  volatile uint64_t *doorbell;
  hsa_amd_queue_priority_t priority;
  bool is_pooled;
  unsigned users;
};

enum { QUEUES_OF_A_PRIORITY = 4 };

struct device {
  hsa_agent_t agent;
  char name[64];
  struct cpu *cpu;
  struct pools pools;
  hsa_amd_memory_pool_t signal_pool;
  size_t granule;
  // What HIP concludes from the ISA's name and the attributes.
  bool is_mi300, is_gfx12, is_apu, has_barrier_value, has_large_bar, has_atomics, has_images, has_cooperative_queue;
  bool needs_flush, has_ring_in_vram, has_arguments_in_vram;
  // The GPUs that can reach its memory.
  hsa_agent_t peers[MOST_AGENTS];
  unsigned peer_count;
  uint32_t inward_engines, outward_engines, peer_engines[MOST_AGENTS];
  unsigned engine_users[32], engine_turn;
  struct queue queues[3 * QUEUES_OF_A_PRIORITY];
  unsigned queue_count;
  hsa_signal_t prefetched;
  struct program builtins;
};

struct platform {
  struct cpu cpus[MOST_AGENTS];
  struct device devices[MOST_AGENTS];
  hsa_agent_t gpus[MOST_AGENTS];
  unsigned cpu_count, device_count;
  bool has_svm, has_xnack, has_dmabuf, has_virtual_memory, has_host_handles;
  hsa_ven_amd_loader_1_03_pfn_t loader;
};

extern struct platform platform;

void start_up(void);
void shut_down(void);
struct device *neighbour_of(struct device *device);
bool can_reach(const struct device *user, const struct device *owner);

// properties.c

void read_properties(struct device *device);
void read_limits(struct device *device);
void read_features(struct device *device);

// memory.c

// Memory that GPUs can use. Host memory has no owner.
struct buffer {
  void *data;
  struct device *owner;
};

struct buffer device_buffer(struct device *device, size_t size);
struct buffer host_buffer(struct device *device, size_t size);
struct buffer buffer_at(struct buffer buffer, size_t offset);
void release(struct buffer buffer);
void *private_memory(struct device *device, size_t size, bool is_for_arguments);
hsa_amd_pointer_info_t describe(const void *address);

// No two seeds or places give the same run of bytes.
void *fill_pattern(void *data, size_t size, uint32_t seed);
bool has_pattern(const void *data, size_t size, uint32_t seed);

// signals.c

// A signal, and what decides how it is read and written.
struct mark {
  hsa_signal_t signal;
  bool is_in_vram;
};

void create_marks(struct device *device, struct mark *marks, unsigned count, hsa_signal_value_t value, bool interrupts);
struct mark create_mark(bool interrupts);
void arm(struct device *device, struct mark mark, hsa_signal_value_t value, bool is_for_ring);
void await(struct mark mark);
void destroy_marks(const struct mark *marks, unsigned count);

// queues.c

union packet {
  uint32_t words[16];
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t comparison;
};

struct stream_options {
  hsa_amd_queue_priority_t priority;
  // One bit for each compute unit, or pair of them from gfx10. Zero is all.
  uint32_t cu_mask;
  bool is_cooperative;
};

struct queue *acquire_queue(struct device *device, struct stream_options options);
void release_queue(struct queue *queue);
uint16_t header(hsa_packet_type_t type, hsa_fence_scope_t acquire, hsa_fence_scope_t release);
void publish(struct queue *queue, const union packet *packets, size_t count);

// streams.c

enum { STREAM_MARKS = 64, HANDLER_MARKS = 5, MOST_CHUNKS = 16, MOST_WAITS = 16, MOST_KEPT = 256 };

// Memory that is handed out in turn, and whose chunks are reused once the stream has passed them.
struct arena {
  char *base;
  size_t used;
  unsigned chunk, chunks;
  struct mark passed[MOST_CHUNKS];
};

struct waits {
  hsa_signal_t signals[MOST_WAITS];
  unsigned count;
};

// A wait has no fence. The other two flush to the system, and an event's may be a barrier-value packet.
enum barrier_kind { WAIT, EVENT, FENCE };

struct stream {
  struct device *device;
  struct queue *queue;
  struct arena arguments, staging;
  struct mark marks[STREAM_MARKS], handler_marks[HANDLER_MARKS], last;
  // Those of events and callbacks, which are not reused.
  struct mark kept[MOST_KEPT];
  unsigned turn, kept_count, handler_count;
  _Atomic unsigned running_handlers;
  uint32_t engine;
  bool is_on_engine, has_unfenced_work, needs_system_scope;
};

struct stream *create_stream(struct device *device, struct stream_options options);
struct stream *plain_stream(struct device *device);
void destroy_stream(struct stream *stream);
void *take(struct stream *stream, struct arena *arena, size_t size);
struct mark next_mark(struct stream *stream, hsa_signal_value_t value, bool is_for_ring);
struct mark keep_last_mark(struct stream *stream);
void add_wait(struct waits *waits, struct mark mark);
const hsa_signal_t *list_of(const struct waits *waits);
union packet barrier_packet(struct device *device, struct waits waits, hsa_fence_scope_t scope, bool may_compare);
void join_queue(struct stream *stream);
void put_barrier(struct stream *stream, const struct mark *others, unsigned count, enum barrier_kind kind,
                 const struct mark *given);
void fence(struct stream *stream);
struct waits leave_queue(struct stream *stream);
void withdraw(struct stream *stream, struct mark refused, struct mark earlier);
void synchronize(struct stream *stream);

// launches.c

// Each call of `advance` changes the words in a way that shows the order of the calls.
struct advance_arguments {
  void *words;
  uint32_t step, count;
};

#define ADVANCED(word, step) (3 * (word) + (step))
#define LAUNCH(stream, name, items, ...) \
  launch(stream, builtin((stream)->device, name), items, &(__VA_ARGS__), sizeof(__VA_ARGS__))

struct program load_program(struct device *device, bool is_in_file);
void unload_program(struct program program);
struct kernel builtin(struct device *device, const char *name);
void store_arguments(struct device *device, void *place, const void *arguments, size_t size);
union packet dispatch_packet(struct device *device, struct kernel kernel, uint32_t items, void *arguments);
void launch(struct stream *stream, struct kernel kernel, uint32_t items, const void *arguments, size_t size);
void advance(struct stream *stream, void *words, uint32_t count, uint32_t step);

// copies.c

// The agents that a copy names.
struct route {
  hsa_agent_t to, from;
  struct device *peer;
};

struct pitched {
  struct buffer buffer;
  size_t pitch;
};

struct route route_of(struct stream *stream, struct buffer to, struct buffer from);
hsa_agent_t agent_of(struct stream *stream, struct buffer buffer);
void copy_by_kernel(struct stream *stream, void *to, const void *from, size_t size);
void copy(struct stream *stream, struct buffer to, struct buffer from, size_t size);
void copy_rectangle(struct stream *stream, struct pitched to, struct pitched from, hsa_dim3_t extent);
struct buffer pin(struct device *device, void *data, size_t size);
void unpin(void *data);
void upload(struct stream *stream, struct buffer to, const void *from, size_t size);
void download(struct stream *stream, void *to, struct buffer from, size_t size);
bool holds_pattern(struct stream *stream, struct buffer buffer, size_t size, uint32_t seed);
struct buffer patterned_buffer(struct stream *stream, size_t size, uint32_t seed);

// events.c

// How long work that ought to wait is given to start too early.
enum { HOLD_MICROSECONDS = 10 * 1000 };

struct mark record_event(struct stream *stream);
void wait_for_event(struct stream *stream, struct mark event);
void call_back(struct stream *stream, void (*function)(void *), void *argument, bool holds_stream);

// Stops a stream until it is opened, so that work which does not wait its turn shows.
struct mark close_gate(struct stream *stream);
void open_gate(struct mark gate);

// The cases, by area.

typedef void test(struct device *device);

test reports_the_device;
test allocates_each_kind;
test shares_queues, masks_compute_units;
test launches_in_order, loads_a_module, grows_scratch, launches_cooperatively;
test copies_pinned, copies_pageable, copies_registered, copies_on_many_streams, copies_rectangles, copies_between_gpus;
test copies_batches, copies_batches_with_words, copies_batches_between_gpus, copies_batches_of_rectangles;
test orders_streams, times_work, calls_back, shares_an_event;
test replays_a_graph, replays_a_long_graph;
test samples_arrays, reads_pitched_memory, samples_mipmaps;
test maps_handles, shares_handles;
test manages_memory;
