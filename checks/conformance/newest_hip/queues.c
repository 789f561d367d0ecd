// Hardware queues, which streams share, and how packets get into them.

#include <sched.h>

#include "client.h"

enum { PACKETS = 16384, LEAST_PACKETS = 64 };

static void on_queue_error(hsa_status_t status, hsa_queue_t *queue, void *device) {
  fail(__FILE__, __LINE__, "a queue", status);
}

// Returns the number of bits. From gfx10 each of HIP's stands for two compute units.
static uint32_t expand_mask(struct device *device, uint32_t mask, uint64_t *expanded) {
  bool is_paired = device->name[3] == '1';
  *expanded = is_paired ? 0 : mask;
  for (unsigned bit = 0; is_paired && bit < 32; bit++) *expanded |= (mask >> bit & 1ull) * 3 << 2 * bit;
  return is_paired ? 64 : 32;
}

static struct queue create_queue(struct device *device, struct stream_options options) {
  uint32_t most_packets;
  uint64_t mask, metadata_ring = 0, doorbell = 0;
  uint8_t version;
  NEED(hsa_agent_get_info(device->agent, HSA_AGENT_INFO_QUEUE_MAX_SIZE, &most_packets));
  hsa_amd_queue_create_desc_t request = {
      .version = HSA_AMD_QUEUE_CREATE_DESC_VERSION,
      .flags = device->has_ring_in_vram ? HSA_AMD_QUEUE_CREATE_DEVICE_MEM_RING_BUF : 0,
      .engine_type = HSA_AMD_QUEUE_ENGINE_COMPUTE,
      .queue_size_bytes = LEAST(most_packets, PACKETS) * sizeof(union packet),
      .priority = options.priority,
      .callback = on_queue_error,
      .callback_data = device,
      .engine.compute.type = options.is_cooperative ? HSA_QUEUE_TYPE_COOPERATIVE : HSA_QUEUE_TYPE_MULTI,
      .engine.compute.private_segment_size = HSA_AMD_PRIVATE_SEGMENT_SIZE_DEFAULT,
  };
  if (options.cu_mask) {
    request.engine.compute.cu_mask_count = expand_mask(device, options.cu_mask, &mask);
    request.engine.compute.cu_mask = (uint32_t *)&mask;
  }
  // HIP has no other way to a queue, and tries only smaller rings.
  while (!TRY(hsa_amd_queue_create(device->agent, &request, 1)))
    EXPECT((request.queue_size_bytes /= 2) >= LEAST_PACKETS * sizeof(union packet));
  hsa_queue_t *queue = request.queue;
  TRY(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  TRY(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MAJOR, &version));
  TRY(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_DISPATCH_PKT_VERSION_MINOR, &version));
  // HIP ignores the status, and writes to any address that it gets.
  hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_PREFETCH_METADATA_RING_BUFFER, &metadata_ring);
  EXPECT(metadata_ring == 0);
  if (settings->writes_doorbell) TRY(hsa_amd_queue_get_info(queue, HSA_AMD_QUEUE_INFO_DOORBELL_ID, &doorbell));
  return (struct queue){queue, (volatile uint64_t *)doorbell, options.priority, .users = 1};
}

static uint64_t load_of(const struct queue *queue) {
  uint64_t written = hsa_queue_load_write_index_relaxed(queue->hsa);
  return queue->users ? 16 * (written - hsa_queue_load_read_index_relaxed(queue->hsa)) + queue->users : 0;
}

struct queue *acquire_queue(struct device *device, struct stream_options options) {
  struct queue *chosen = NULL;
  if (options.cu_mask || options.is_cooperative) {
    *(chosen = malloc(sizeof *chosen)) = create_queue(device, options);
    return chosen;
  }
  unsigned alike = 0;
  for (struct queue *queue = device->queues; queue < device->queues + device->queue_count; queue++)
    if (queue->priority == options.priority && (!alike++ || load_of(queue) < load_of(chosen))) chosen = queue;
  if (alike == QUEUES_OF_A_PRIORITY) {
    chosen->users++;
  } else {
    *(chosen = &device->queues[device->queue_count++]) = create_queue(device, options);
    chosen->is_pooled = true;
  }
  return chosen;
}

void release_queue(struct queue *queue) {
  queue->users--;
  if (queue->is_pooled) return;
  NEED(hsa_queue_destroy(queue->hsa));
  free(queue);
}

uint16_t header(hsa_packet_type_t type, hsa_fence_scope_t acquire, hsa_fence_scope_t release) {
  return type | 1 << HSA_PACKET_HEADER_BARRIER | acquire << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
         release << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
}

// HIP never lets the write index get a whole ring ahead.
static uint64_t reserve(hsa_queue_t *queue, size_t count) {
  for (;; sched_yield()) {
    uint64_t read = hsa_queue_load_read_index_scacquire(queue), first = hsa_queue_load_write_index_relaxed(queue);
    if (first + count - read < queue->size && hsa_queue_cas_write_index_screlease(queue, first, first + count) == first)
      return first;
  }
}

void publish(struct queue *queue, const union packet *packets, size_t count) {
  union packet *ring = queue->hsa->base_address;
  uint64_t first = reserve(queue->hsa, count), last = first + count - 1, wrap = queue->hsa->size - 1;
  for (size_t index = 0; index < count; index++) {
    union packet body = packets[index];
    body.words[0] = HSA_PACKET_TYPE_INVALID;
    ring[(first + index) & wrap] = body;
  }
  atomic_thread_fence(memory_order_seq_cst);
  for (size_t index = count; index-- > 0;)
    __atomic_store_n(&ring[(first + index) & wrap].words[0], packets[index].words[0], __ATOMIC_RELEASE);
  if (!queue->doorbell) return hsa_signal_store_screlease(queue->hsa->doorbell_signal, last);
  atomic_thread_fence(memory_order_seq_cst);
  *queue->doorbell = last;
}

// More streams than queues, of every priority.
void shares_queues(struct device *device) {
  enum { STREAMS = 8, ROUNDS = 5 };
  static const hsa_amd_queue_priority_t OTHERS[] = {HSA_AMD_QUEUE_PRIORITY_LOW, HSA_AMD_QUEUE_PRIORITY_HIGH};
  struct stream *streams[STREAMS];
  struct buffer buffer = host_buffer(device, STREAMS * sizeof(uint32_t));
  uint32_t *words = buffer.data, expected[STREAMS];
  for (unsigned index = 0; index < STREAMS; index++) {
    streams[index] =
        index < LENGTH(OTHERS) ? create_stream(device, (struct stream_options){OTHERS[index]}) : plain_stream(device);
    words[index] = expected[index] = index;
  }
  EXPECT(device->queue_count == LENGTH(OTHERS) + QUEUES_OF_A_PRIORITY);
  // HIP keeps its queues in a map by id.
  for (unsigned index = 1; index < device->queue_count; index++)
    EXPECT(device->queues[index - 1].hsa->id < device->queues[index].hsa->id);
  for (unsigned step = 0; step < ROUNDS * STREAMS; step++) {
    advance(streams[step % STREAMS], &words[step % STREAMS], 1, step);
    expected[step % STREAMS] = ADVANCED(expected[step % STREAMS], step);
  }
  for (unsigned index = 0; index < STREAMS; index++) destroy_stream(streams[index]);
  EXPECT(!memcmp(words, expected, sizeof expected));
  release(buffer);
}

// hipExtStreamCreateWithCUMask.
void masks_compute_units(struct device *device) {
  struct stream_options options = {HSA_AMD_QUEUE_PRIORITY_NORMAL, .cu_mask = 0xF7};
  struct stream *stream = create_stream(device, options);
  uint64_t expected, found = 0;
  NEED(hsa_amd_queue_cu_get_mask(stream->queue->hsa, expand_mask(device, options.cu_mask, &expected),
                                 (uint32_t *)&found));
  EXPECT(found == expected);
  struct buffer buffer = patterned_buffer(stream, KIB, 2);
  EXPECT(holds_pattern(stream, buffer, KIB, 2));
  release(buffer);
  destroy_stream(stream);
}
