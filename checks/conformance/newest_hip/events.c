// Events, their times, and host callbacks.

#include "client.h"

struct mark record_event(struct stream *stream) {
  put_barrier(stream, NULL, 0, EVENT, NULL);
  return keep_last_mark(stream);
}

void wait_for_event(struct stream *stream, struct mark event) {
  put_barrier(stream, &event, 1, WAIT, NULL);
  stream->needs_system_scope = true;
}

// hipStreamWaitValue64, on memory from hipMallocSignalMemory.
struct mark close_gate(struct stream *stream) {
  struct mark gate = {0};
  EXPECT(stream->kept_count < MOST_KEPT);
  NEED(hsa_amd_signal_create(1, 0, NULL, HSA_AMD_SIGNAL_AMD_GPU_ONLY, &gate.signal));
  wait_for_event(stream, stream->kept[stream->kept_count++] = gate);
  return gate;
}

void open_gate(struct mark gate) {
  volatile hsa_signal_value_t *value;
  NEED(hsa_amd_signal_value_pointer(gate.signal, &value));
  usleep(HOLD_MICROSECONDS);
  __atomic_store_n(value, 0, __ATOMIC_RELEASE);
}

struct callback {
  struct stream *stream;
  void (*function)(void *);
  void *argument;
  struct mark mark;
  bool holds_stream;
};

static bool run_callback(hsa_signal_value_t value, void *data) {
  struct callback *callback = data;
  EXPECT(value == callback->holds_stream);
  callback->function(callback->argument);
  if (callback->holds_stream) hsa_signal_subtract_relaxed(callback->mark.signal, 1);
  callback->stream->running_handlers--;
  free(callback);
  return false;
}

// One that holds the stream adds one to its signal, even in VRAM, and takes that off when it has run.
void call_back(struct stream *stream, void (*function)(void *), void *argument, bool holds_stream) {
  EXPECT(stream->kept_count < MOST_KEPT);
  struct mark mark = stream->handler_count < HANDLER_MARKS ? stream->handler_marks[stream->handler_count++]
                                                           : (stream->kept[stream->kept_count++] = create_mark(true));
  struct callback *callback = malloc(sizeof *callback);
  *callback = (struct callback){stream, function, argument, mark, holds_stream};
  arm(stream->device, mark, 1, true);
  if (holds_stream) hsa_signal_add_relaxed(mark.signal, 1);
  stream->running_handlers++;
  NEED(hsa_amd_signal_async_handler(mark.signal, HSA_SIGNAL_CONDITION_LT, 1 + holds_stream, run_callback, callback));
  put_barrier(stream, NULL, 0, EVENT, &mark);
  if (holds_stream) wait_for_event(stream, mark);
}

// Two streams hand a buffer back and forth, through copies and kernels.
void orders_streams(struct device *device) {
  enum { SIZE = 32 * KIB, TURNS = 8 };
  struct stream *streams[] = {plain_stream(device), plain_stream(device)};
  struct buffer host = host_buffer(device, SIZE), vram = device_buffer(device, SIZE);
  uint32_t expected = *(uint32_t *)host.data = 77;
  struct mark gate = close_gate(streams[1]), event = record_event(streams[1]);
  for (uint32_t turn = 0; turn < TURNS; turn++) {
    struct stream *stream = streams[turn % 2];
    wait_for_event(stream, event);
    copy(stream, vram, host, SIZE);
    advance(stream, vram.data, 1, turn);
    copy(stream, host, vram, SIZE);
    event = record_event(stream);
    expected = ADVANCED(expected, turn);
  }
  // hipEventQuery.
  EXPECT(hsa_signal_load_relaxed(event.signal) == 1);
  open_gate(gate);
  await(event);
  EXPECT(*(uint32_t *)host.data == expected);
  release(host), release(vram);
  destroy_stream(streams[0]);
  destroy_stream(streams[1]);
}

static uint64_t now(void) {
  uint64_t ticks;
  NEED(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &ticks));
  return ticks;
}

// HIP reads a signal's ticks itself when it retires several in VRAM at once.
static uint64_t time_of(struct device *device, struct mark event, bool is_read_directly) {
  hsa_amd_profiling_dispatch_time_t time;
  const amd_signal_t *signal = (amd_signal_t *)event.signal.handle;
  if (is_read_directly) {
    NEED(hsa_amd_profiling_convert_tick_to_system_domain(device->agent, signal->end_ts, &time.end));
    NEED(hsa_amd_profiling_convert_tick_to_system_domain(device->agent, signal->start_ts, &time.start));
  } else {
    NEED(hsa_amd_profiling_get_dispatch_time(device->agent, event.signal, &time));
  }
  // HIP discards any other.
  EXPECT(time.start != 0 && time.start <= time.end);
  return time.end;
}

// A gate holds the stream between each two times, so that they are further apart than the clocks disagree.
void times_work(struct device *device) {
  enum { SIZE = 256 * KIB };
  struct stream *stream = plain_stream(device);
  struct buffer host = host_buffer(device, SIZE), vram = device_buffer(device, SIZE);
  uint64_t frequency, before = now();
  NEED(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &frequency));
  struct mark gates[3] = {close_gate(stream)}, first = record_event(stream);
  gates[1] = close_gate(stream);
  // The switch is off again long before the copy runs.
  NEED(hsa_amd_profiling_async_copy_enable(true));
  copy(stream, vram, host, SIZE);
  NEED(hsa_amd_profiling_async_copy_enable(false));
  struct mark copied = stream->last;
  gates[2] = close_gate(stream);
  struct mark second = record_event(stream), ends[] = {first, copied, second};
  for (unsigned index = 0; index < LENGTH(gates); index++) open_gate(gates[index]), await(ends[index]);
  usleep(HOLD_MICROSECONDS);
  uint64_t after = now(), gap = frequency * HOLD_MICROSECONDS / 2000000;

  hsa_amd_profiling_async_copy_time_t copy_time;
  NEED(hsa_amd_profiling_get_async_copy_time(copied.signal, &copy_time));
  uint64_t start = time_of(device, first, false), end = time_of(device, second, second.is_in_vram);
  EXPECT(before + gap < start && start + gap < copy_time.start && copy_time.start <= copy_time.end);
  EXPECT(copy_time.end + gap < end && end + gap < after);
  release(host), release(vram);
  destroy_stream(stream);
}

static void advance_on_host(void *word) {
  usleep(HOLD_MICROSECONDS / 10);
  *(uint32_t *)word = ADVANCED(*(uint32_t *)word, 1000);
}

// hipLaunchHostFunc, between kernels and copies, more often than a stream has signals for.
void calls_back(struct device *device) {
  enum { SIZE = 32 * KIB };
  struct stream *stream = plain_stream(device);
  struct buffer host = host_buffer(device, SIZE), vram = device_buffer(device, SIZE);
  uint32_t expected = *(uint32_t *)host.data = 3;
  for (uint32_t step = 0; step < 2 * HANDLER_MARKS; step++) {
    call_back(stream, advance_on_host, host.data, true);
    if (step % 2) copy(stream, vram, host, SIZE);
    advance(stream, step % 2 ? vram.data : host.data, 1, step);
    if (step % 2) copy(stream, host, vram, SIZE);
    expected = ADVANCED(ADVANCED(expected, 1000), step);
  }
  destroy_stream(stream);
  EXPECT(*(uint32_t *)host.data == expected);
  release(host), release(vram);
}

// hipIpcGetEventHandle and hipIpcOpenEventHandle, though within one process.
void shares_an_event(struct device *device) {
  if (lacks(!platform.has_dmabuf, "dma-buf")) return;
  struct stream *recorder = plain_stream(device), *waiter = plain_stream(device);
  struct buffer buffer = host_buffer(device, sizeof(uint32_t));
  struct mark made = {0}, opened = {0};
  hsa_amd_ipc_signal_t handle;
  void *unused;
  NEED(hsa_amd_signal_create(0, 0, NULL, HSA_AMD_SIGNAL_IPC, &made.signal));
  NEED(hsa_amd_ipc_signal_create(made.signal, &handle));
  NEED(hsa_amd_ipc_signal_attach(&handle, &opened.signal));
  // HIP tries to lock a page from the signal on. It ignores the outcome, and never unlocks it.
  hsa_amd_memory_lock_to_pool((void *)opened.signal.handle, PAGE, &device->agent, 1, device->cpu->pools.coarse, 0,
                              &unused);

  *(uint32_t *)buffer.data = 8;
  struct mark gate = close_gate(recorder);
  advance(recorder, buffer.data, 1, 1);
  hsa_signal_store_screlease(made.signal, 1);
  put_barrier(recorder, NULL, 0, EVENT, &made);
  put_barrier(waiter, &opened, 1, FENCE, NULL);
  advance(waiter, buffer.data, 1, 2);
  open_gate(gate);
  destroy_stream(waiter);
  destroy_stream(recorder);
  EXPECT(*(uint32_t *)buffer.data == ADVANCED(ADVANCED(8, 1), 2));
  destroy_marks(&opened, 1);
  destroy_marks(&made, 1);
  release(buffer);
}
