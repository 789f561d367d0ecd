// Stands in for the newest HIP, of which only the source is at hand. It makes the HSA calls that HIP
// makes, in HIP's order and with HIP's arguments, and checks what comes of them.
//
//   newest-hip CODE-FOLDER [FUNCTION...]
//
// Where HIP works around a refusal, so does this. But that would hide a fault of the runtime's, so the
// run then fails at its end, unless the function that refused is one of those named.

#include "client.h"

#define CASE(area, name) {area ": " #name, name}

static const struct {
  const char *name;
  test *run;
} CASES[] = {
    CASE("start-up", reports_the_device),
    CASE("start-up", allocates_each_kind),
    CASE("streams", shares_queues),
    CASE("streams", masks_compute_units),
    CASE("launches", launches_in_order),
    CASE("launches", loads_a_module),
    CASE("launches", grows_scratch),
    CASE("launches", launches_cooperatively),
    CASE("copies", copies_pinned),
    CASE("copies", copies_pageable),
    CASE("copies", copies_registered),
    CASE("copies", copies_on_many_streams),
    CASE("copies", copies_rectangles),
    CASE("copies", copies_between_gpus),
    CASE("copies", copies_batches),
    CASE("copies", copies_batches_with_words),
    CASE("copies", copies_batches_between_gpus),
    CASE("copies", copies_batches_of_rectangles),
    CASE("events", orders_streams),
    CASE("events", times_work),
    CASE("events", calls_back),
    CASE("events", shares_an_event),
    CASE("graphs", replays_a_graph),
    CASE("graphs", replays_a_long_graph),
    CASE("images", samples_arrays),
    CASE("images", reads_pitched_memory),
    CASE("images", samples_mipmaps),
    CASE("virtual memory", maps_handles),
    CASE("virtual memory", shares_handles),
    CASE("virtual memory", manages_memory),
};

// The second is hipDeviceScheduleBlockingSync, DEBUG_CLR_AQL_DEV_QUEUE=0 and DEBUG_CLR_DIRECT_DOORBELL=1.
static const struct settings SETTINGS[] = {
    {"spinning", .waits_actively = true, .wants_ring_in_vram = true},
    {"sleeping", .writes_doorbell = true},
};

const struct settings *settings;
const char *code_folder;
static char **may_refuse;
static const char *lack;
static _Atomic unsigned surprises;

void fail(const char *file, int line, const char *what, int status) {
  fprintf(stderr, "%s:%d: %s failed (%#x)\n", file, line, what, status);
  _exit(1);
}

bool is_accepted(hsa_status_t status, const char *call) {
  if (status == HSA_STATUS_SUCCESS) return true;
  size_t length = strcspn(call, "(");
  char **name = may_refuse;
  while (*name && (strlen(*name) != length || strncmp(*name, call, length))) name++;
  surprises += !*name;
  printf("refused %s (%#x)\n", call, status);
  return false;
}

bool lacks(bool condition, const char *what) {
  if (condition) lack = what;
  return condition;
}

int main(int count, char **arguments) {
  if (count < 2) {
    fprintf(stderr, "usage: newest-hip CODE-FOLDER [FUNCTION...]\n");
    return 2;
  }
  code_folder = arguments[1], may_refuse = arguments + 2;
  setlinebuf(stdout);
  for (unsigned round = 0; round < LENGTH(SETTINGS); round++) {
    settings = &SETTINGS[round];
    start_up();
    struct device *device = &platform.devices[round % platform.device_count];
    for (unsigned index = 0; index < LENGTH(CASES); index++) {
      lack = NULL;
      CASES[index].run(device);
      if (lack)
        printf("skipped %s, for want of %s\n", CASES[index].name, lack);
      else
        printf("ok %s, %s on %s\n", CASES[index].name, settings->name, device->name);
    }
    shut_down();
  }
  EXPECT(surprises == 0);
}
