// hipMemcpyBatchAsync and hipMemcpy3DBatchAsync. HIP gives each operation a signal of its own.

#include "client.h"

enum { MOST_ENTRIES = 4, PIECE = 20 * KIB };

// An operation, and the lists that it points to. They last only for the call.
struct operation {
  hsa_amd_memory_copy_op_type_t type;
  hsa_agent_t source;
  void *from[MOST_ENTRIES], *to[MOST_ENTRIES];
  hsa_agent_t agents[MOST_ENTRIES];
  size_t sizes[MOST_ENTRIES];
  unsigned count;
  // For its wait and its write.
  hsa_amd_memory_copy_op_t extras;
};

static void add_entry(struct stream *stream, struct operation *operation, struct buffer to, struct buffer from,
                      size_t size) {
  struct route route = route_of(stream, to, from);
  unsigned index = operation->count++;
  operation->source = route.from, operation->agents[index] = route.to;
  operation->to[index] = to.data, operation->from[index] = from.data, operation->sizes[index] = size;
}

// Only a lone plain copy goes without lists.
static hsa_amd_memory_copy_op_t encode(struct operation *operation) {
  hsa_amd_memory_copy_op_t op = operation->extras;
  op.version = HSA_AMD_MEMORY_COPY_OP_VERSION, op.type = operation->type, op.src_agent = operation->source;
  op.src = operation->from[0], op.dst = operation->to[0], op.dst_agent = operation->agents[0],
  op.size = operation->sizes[0];
  if (op.type == HSA_AMD_MEMORY_COPY_OP_LINEAR && operation->count == 1) return op;
  op.num_entries = operation->count, op.dst_list = operation->to, op.dst_agent_list = operation->agents;
  if (op.type != HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST)
    op.src_list = operation->from, op.size_list = operation->sizes;
  return op;
}

static bool is_plain(const struct operation *operation) {
  return operation->type != HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP && !operation->extras.wait.function &&
         !operation->extras.signal.operation;
}

static bool submit_ops(struct stream *stream, hsa_amd_memory_copy_op_t *ops, unsigned count) {
  struct mark marks[count];
  struct waits waits = leave_queue(stream);
  struct mark earlier = stream->last;
  for (unsigned index = 0; index < count; index++)
    ops[index].completion_signal = (marks[index] = next_mark(stream, 1, false)).signal;
  if (TRY(hsa_amd_memory_async_batch_copy(ops, count, waits.count, list_of(&waits)))) {
    if (count > 1) put_barrier(stream, marks, count - 1, WAIT, NULL);
    return true;
  }
  for (unsigned index = 0; index < count; index++) withdraw(stream, marks[index], earlier);
  return false;
}

// The operations of one direction. If they are refused, kernels do them if all are plain, and otherwise HIP's call
// fails.
static bool submit_batch(struct stream *stream, struct operation *operations, unsigned count) {
  hsa_amd_memory_copy_op_t ops[count];
  bool are_plain = true;
  for (unsigned index = 0; index < count; index++) {
    ops[index] = encode(&operations[index]);
    are_plain &= is_plain(&operations[index]);
  }
  if (submit_ops(stream, ops, count)) {
    memset(operations, 0xFF, count * sizeof *operations);
    return true;
  }
  for (struct operation *it = operations; are_plain && it < operations + count; it++)
    for (unsigned entry = 0; entry < it->count; entry++)
      copy_by_kernel(stream, it->to[entry], it->from[entry], it->sizes[entry]);
  return are_plain;
}

// Pieces of pageable memory go in, two trade places, and all come out. A handler unpins them.
void copies_batches(struct device *device) {
  enum { SIZE = MOST_ENTRIES * PIECE };
  struct stream *stream = plain_stream(device);
  struct buffer vram = device_buffer(device, SIZE), out = host_buffer(device, SIZE);
  char *pageable = calloc(1, SIZE);
  struct buffer in = pin(device, pageable, SIZE);
  struct operation inward = {0}, swap = {HSA_AMD_MEMORY_COPY_OP_LINEAR_SWAP}, outward = {0};
  struct mark gate = close_gate(stream);
  for (unsigned piece = 0; piece < MOST_ENTRIES; piece++)
    add_entry(stream, &inward, buffer_at(vram, (MOST_ENTRIES - 1 - piece) * PIECE), buffer_at(in, piece * PIECE),
              PIECE);
  submit_batch(stream, &inward, 1);
  call_back(stream, unpin, pageable, false);
  add_entry(stream, &swap, vram, buffer_at(vram, PIECE), PIECE);
  bool has_swapped = device->is_mi300 && submit_batch(stream, &swap, 1);
  add_entry(stream, &outward, out, vram, SIZE);
  submit_batch(stream, &outward, 1);
  for (unsigned piece = 0; piece < MOST_ENTRIES; piece++)
    fill_pattern(pageable + piece * PIECE, PIECE, MOST_ENTRIES - 1 - piece);
  open_gate(gate);
  destroy_stream(stream);
  for (unsigned piece = 0; piece < MOST_ENTRIES; piece++)
    EXPECT(has_pattern(out.data + piece * PIECE, PIECE, piece ^ (has_swapped && piece < 2)));
  free(pageable), release(vram), release(out);
}

// One copy waits for a word of memory, and writes another.
void copies_batches_with_words(struct device *device) {
  struct stream *stream = plain_stream(device);
  struct buffer in = host_buffer(device, 2 * PIECE), vram = device_buffer(device, 2 * PIECE),
                flags = host_buffer(device, 16);
  _Atomic uint64_t *words = flags.data;
  words[0] = 0xF02;
  words[1] = 0;
  struct operation operations[2] = {[1].extras = {
      .wait = {HSA_AMD_MEMORY_COPY_WAIT_GE, HSA_FENCE_SCOPE_SYSTEM, .addr = words, .value = 3, .mask = 0xFF},
      .signal = {HSA_AMD_MEMORY_COPY_SIGNAL_WRITE, HSA_FENCE_SCOPE_SYSTEM, .addr = words + 1, .data = 1ull << 40 | 9}}};
  for (unsigned index = 0; index < 2; index++)
    add_entry(stream, &operations[index], buffer_at(vram, index * PIECE), buffer_at(in, index * PIECE), PIECE);
  fill_pattern(in.data, PIECE, 20);
  if (!lacks(!submit_batch(stream, operations, 2), "an engine")) {
    usleep(HOLD_MICROSECONDS);
    EXPECT(words[1] == 0);
    fill_pattern(in.data + PIECE, PIECE, 21);
    words[0] = 3;
    EXPECT(holds_pattern(stream, vram, PIECE, 20) && holds_pattern(stream, buffer_at(vram, PIECE), PIECE, 21));
    EXPECT(words[1] == (1ull << 40 | 9));
  }
  release(in), release(vram), release(flags);
  destroy_stream(stream);
}

// Copies with one source become a broadcast. Beside it go one that pushes and one that pulls.
void copies_batches_between_gpus(struct device *device) {
  struct device *other = neighbour_of(device);
  if (lacks(!other || !can_reach(device, other), "a GPU within reach")) return;
  struct stream *stream = plain_stream(device), *others = plain_stream(other);
  struct buffer ours = patterned_buffer(stream, PIECE, 22), theirs = patterned_buffer(others, PIECE, 23);
  struct buffer pushed = device_buffer(other, 4 * PIECE), pulled = device_buffer(device, PIECE);
  struct operation operations[2] = {{HSA_AMD_MEMORY_COPY_OP_LINEAR_BROADCAST}};
  for (unsigned piece = 0; piece < 4; piece++)
    add_entry(stream, &operations[piece == 3], buffer_at(pushed, piece * PIECE), ours, PIECE);
  add_entry(stream, &operations[1], pulled, theirs, PIECE);
  wait_for_event(stream, record_event(others));
  submit_batch(stream, operations, 2);
  EXPECT(holds_pattern(stream, pulled, PIECE, 23));
  for (unsigned piece = 0; piece < 4; piece++)
    EXPECT(holds_pattern(others, buffer_at(pushed, piece * PIECE), PIECE, 22));
  release(ours), release(theirs), release(pushed), release(pulled);
  destroy_stream(others);
  destroy_stream(stream);
}

// Rectangles go in one call whatever their direction, as one operation for each source.
void copies_batches_of_rectangles(struct device *device) {
  enum {
    WIDTH = 101,
    ROWS = 5,
    SLICES = 2,
    NARROW = 120,
    WIDE = 256,
    SIZE = WIDE * ROWS * SLICES,
    INWARD = 2,
    ALL = 3
  };
  struct stream *stream = plain_stream(device);
  struct buffer from[ALL], to[ALL];
  hsa_amd_memory_copy_rect_ptr_t sources[ALL], targets[ALL];
  hsa_agent_t agents[ALL];
  hsa_dim3_t extents[ALL];
  hsa_amd_memory_copy_op_t ops[2] = {0};
  for (unsigned index = 0; index < ALL; index++) {
    bool is_inward = index < INWARD;
    from[index] = is_inward ? host_buffer(device, SIZE) : patterned_buffer(stream, SIZE, 24 + index);
    to[index] = is_inward ? patterned_buffer(stream, SIZE, 30) : host_buffer(device, SIZE);
    fill_pattern((is_inward ? from : to)[index].data, SIZE, is_inward ? 24 + index : 30);
    struct route route = route_of(stream, to[index], from[index]);
    sources[index] = (hsa_amd_memory_copy_rect_ptr_t){{from[index].data, NARROW, NARROW * ROWS}};
    targets[index] = (hsa_amd_memory_copy_rect_ptr_t){{to[index].data, WIDE, WIDE * ROWS}};
    agents[index] = route.to, extents[index] = (hsa_dim3_t){WIDTH - index, ROWS, SLICES};
    hsa_amd_memory_copy_op_t *op = &ops[!is_inward];
    if (op->num_entries++) continue;
    op->version = HSA_AMD_MEMORY_COPY_OP_VERSION, op->type = HSA_AMD_MEMORY_COPY_OP_RECT, op->src_agent = route.from;
    op->rect_src = &sources[index], op->rect_dst = &targets[index];
    op->dst_agent_list = &agents[index], op->range_list = &extents[index];
  }
  if (!device->has_atomics || !submit_ops(stream, ops, LENGTH(ops)))
    for (unsigned index = 0; index < ALL; index++)
      copy_rectangle(stream, (struct pitched){to[index], WIDE}, (struct pitched){from[index], NARROW}, extents[index]);
  synchronize(stream);
  for (unsigned index = 0; index < ALL; index++) {
    char given[SIZE], expected[SIZE], found[SIZE];
    fill_pattern(given, SIZE, 24 + index), fill_pattern(expected, SIZE, 30);
    for (unsigned row = 0; row < ROWS * SLICES; row++)
      memcpy(expected + row * WIDE, given + row * NARROW, extents[index].x);
    if (to[index].owner) download(stream, found, to[index], SIZE);
    EXPECT(!memcmp(to[index].owner ? found : to[index].data, expected, SIZE));
    release(from[index]), release(to[index]);
  }
  destroy_stream(stream);
}
