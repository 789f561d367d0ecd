// Code objects and kernel launches.

#define _GNU_SOURCE
#include <sys/mman.h>

#include "client.h"

// A fat binary lies within a file, and HIP closes that before the load.
static hsa_code_object_reader_t read_from_file(const void *code, size_t size) {
  hsa_code_object_reader_t reader;
  int file = memfd_create("fat binary", 0), offset = 3 * PAGE;
  EXPECT(pwrite(file, code, size, offset) == (ssize_t)size);
  NEED(platform.loader.hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(file, offset, size,
                                                                                               &reader));
  close(file);
  return reader;
}

struct program load_program(struct device *device, bool is_in_file) {
  struct program program = {.code = malloc(MIB)};
  char *path;
  EXPECT(asprintf(&path, "%s/newest-hip.%s.hsaco", code_folder, device->name) > 0);
  FILE *file = fopen(path, "rb");
  if (!file) fail(__FILE__, __LINE__, path, 0);
  size_t size = fread(program.code, 1, MIB, file);
  fclose(file), free(path);
  NEED(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, NULL, &program.executable));
  if (is_in_file)
    program.reader = read_from_file(program.code, size);
  else
    NEED(hsa_code_object_reader_create_from_memory(program.code, size, &program.reader));
  NEED(hsa_executable_load_agent_code_object(program.executable, device->agent, program.reader, NULL, NULL));
  NEED(hsa_executable_freeze(program.executable, NULL));
  return program;
}

void unload_program(struct program program) {
  NEED(hsa_executable_destroy(program.executable));
  NEED(hsa_code_object_reader_destroy(program.reader));
  free(program.code);
}

static struct kernel find_kernel(struct device *device, struct program program, const char *name) {
  char symbol_name[64];
  hsa_executable_symbol_t symbol;
  struct kernel kernel;
  bool has_dynamic_stack;
  const uint32_t *descriptor;
  snprintf(symbol_name, sizeof symbol_name, "%s.kd", name);
  NEED(hsa_executable_get_symbol_by_name(program.executable, symbol_name, &device->agent, &symbol));
  NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &kernel.object));
  NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK, &has_dynamic_stack));
  EXPECT(!has_dynamic_stack);
  // HIP has these sizes from the object's metadata. They also start the descriptor.
  NEED(platform.loader.hsa_ven_amd_loader_query_host_address((void *)kernel.object, (const void **)&descriptor));
  kernel.group_bytes = descriptor[0], kernel.private_bytes = descriptor[1];
  return kernel;
}

struct kernel builtin(struct device *device, const char *name) { return find_kernel(device, device->builtins, name); }

void store_arguments(struct device *device, void *place, const void *arguments, size_t size) {
  memcpy(place, arguments, size);
  if (!device->has_arguments_in_vram || !device->needs_flush || device->has_ring_in_vram) return;
  atomic_thread_fence(memory_order_seq_cst);
  EXPECT(((volatile char *)place)[size - 1] == ((const char *)arguments)[size - 1]);
}

union packet dispatch_packet(struct device *device, struct kernel kernel, uint32_t items, void *arguments) {
  hsa_fence_scope_t acquire = device->is_gfx12 ? HSA_FENCE_SCOPE_SYSTEM : HSA_FENCE_SCOPE_AGENT;
  return (union packet){.dispatch = {
      .header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH, acquire, HSA_FENCE_SCOPE_AGENT), .setup = 3,
      .workgroup_size_x = LEAST(items, GROUP), .workgroup_size_y = 1, .workgroup_size_z = 1,
      .grid_size_x = items, .grid_size_y = 1, .grid_size_z = 1,
      .private_segment_size = kernel.private_bytes, .group_segment_size = kernel.group_bytes,
      .kernel_object = kernel.object, .kernarg_address = arguments}};
}

// It has no completion signal: a later barrier stands for it.
void launch(struct stream *stream, struct kernel kernel, uint32_t items, const void *arguments, size_t size) {
  void *place = take(stream, &stream->arguments, size);
  store_arguments(stream->device, place, arguments, size);
  union packet packet = dispatch_packet(stream->device, kernel, items, place);
  if (stream->needs_system_scope)
    packet.dispatch.header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH, HSA_FENCE_SCOPE_SYSTEM, HSA_FENCE_SCOPE_SYSTEM);
  join_queue(stream);
  publish(stream->queue, &packet, 1);
  stream->has_unfenced_work = true, stream->needs_system_scope = false;
}

void advance(struct stream *stream, void *words, uint32_t count, uint32_t step) {
  LAUNCH(stream, "advance", count, (struct advance_arguments){words, step, count});
}

struct out_and_number {
  void *out;
  uint32_t number;
};

// Enough of them to fill a chunk of arguments.
void launches_in_order(struct device *device) {
  enum { LAUNCHES = 2100, WORDS = 8 };
  struct stream *stream = plain_stream(device);
  uint32_t expected[WORDS], found[WORDS];
  struct buffer words = device_buffer(device, sizeof found);
  upload(stream, words, fill_pattern(expected, sizeof expected, 3), sizeof expected);
  for (uint32_t step = 0; step < LAUNCHES; step++) {
    advance(stream, words.data, WORDS, step);
    for (unsigned index = 0; index < WORDS; index++) expected[index] = ADVANCED(expected[index], step);
  }
  download(stream, found, words, sizeof found);
  EXPECT(!memcmp(found, expected, sizeof found) && stream->arguments.chunk == 1);
  release(words);
  destroy_stream(stream);
}

// With hipMemcpyToSymbol and hipMemcpyFromSymbol.
void loads_a_module(struct device *device) {
  struct stream *stream = plain_stream(device);
  struct program module = load_program(device, true);
  struct buffer out = host_buffer(device, 8), variable = {.owner = device};
  hsa_executable_symbol_t symbol;
  hsa_symbol_kind_t kind;
  size_t size = 0;
  NEED(hsa_executable_get_symbol_by_name(module.executable, "counter", &device->agent, &symbol));
  NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE, &kind));
  NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, &size));
  NEED(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, &variable.data));
  uint32_t value = 7000;
  EXPECT(kind == HSA_SYMBOL_KIND_VARIABLE && size == sizeof value);
  upload(stream, variable, &value, size);
  struct out_and_number arguments = {out.data, 23};
  launch(stream, find_kernel(device, module, "bump"), 1, &arguments, sizeof arguments);
  download(stream, &value, variable, size);
  EXPECT(value == 7023 && *(uint32_t *)out.data == 7023);
  release(out);
  unload_program(module);
  destroy_stream(stream);
}

// The runtime reads the packet that lacks scratch back from the ring, which may be in VRAM.
void grows_scratch(struct device *device) {
  enum { ITEMS = 2 * GROUP };
  struct stream *stream = plain_stream(device);
  struct buffer out = host_buffer(device, 2 * ITEMS * sizeof(uint32_t));
  uint32_t *totals = out.data;
  LAUNCH(stream, "scratch_256", ITEMS, (struct out_and_number){totals, 3});
  LAUNCH(stream, "scratch_4k", ITEMS, (struct out_and_number){totals + ITEMS, 61});
  synchronize(stream);
  for (uint32_t item = 0; item < ITEMS; item++) {
    uint32_t expected = 0;
    for (uint32_t word = 0; word < 16; word++) expected += (word + 1) * (item * 16 + word);
    EXPECT(totals[item] == expected && totals[ITEMS + item] == expected);
  }
  release(out);
  destroy_stream(stream);
}

// Such a launch goes to the GPU's one cooperative queue, between its neighbours in the stream.
void launches_cooperatively(struct device *device) {
  if (lacks(!device->has_cooperative_queue, "a cooperative queue")) return;
  struct stream *stream = plain_stream(device);
  struct buffer buffer = host_buffer(device, sizeof(uint32_t));
  uint32_t *word = buffer.data;
  *word = 5;
  struct mark gate = close_gate(stream);
  advance(stream, word, 1, 1);
  struct stream *cooperative =
      create_stream(device, (struct stream_options){HSA_AMD_QUEUE_PRIORITY_NORMAL, .is_cooperative = true});
  wait_for_event(cooperative, record_event(stream));
  advance(cooperative, word, 1, 2);
  wait_for_event(stream, record_event(cooperative));
  advance(stream, word, 1, 4);
  open_gate(gate);
  synchronize(stream);
  EXPECT(*word == ADVANCED(ADVANCED(ADVANCED(5, 1), 2), 4));
  release(buffer);
  destroy_stream(cooperative);
  destroy_stream(stream);
}
