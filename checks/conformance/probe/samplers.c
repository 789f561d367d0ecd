// Has libraries with each layout of the sampler descriptor make samplers, alone and side by side.

#define _GNU_SOURCE
#pragma GCC diagnostic ignored "-Wunused-function"
#include "harness.h"

#include <hsa/hsa_ext_image.h>

static const struct caller {
  const char *file;
  int has_mipmap_filter;
} CALLERS[] = {{"./old.so", 0}, {"./new.so", 1}, {"./old-dlsym.so", 0}, {"./new-dlsym.so", 1}, {"./our-headers.so", 0}};
enum { COUNT = sizeof CALLERS / sizeof *CALLERS };

static hsa_status_t make(void *library, const char *way, int has_mipmap_filter) {
  hsa_status_t (*create)(hsa_agent_t, hsa_ext_sampler_t *) = dlsym(library, way);
  hsa_ext_sampler_t sampler;
  hsa_status_t status = create(gpu->handle, &sampler);
  if (status != HSA_STATUS_SUCCESS) return status;
  // The edge in x, the border in y and a mirror in z; then a linear filter between levels, or none.
  const uint32_t *words = (uint32_t *)sampler.handle;
  EXPECT(words[0] == (2 | 6 << 3 | 1 << 6));
  EXPECT(words[2] == (has_mipmap_filter ? 2 << 26 : 0));
  return hsa_ext_sampler_destroy(gpu->handle, sampler);
}

static void *load(const char *file) {
  void *library = dlopen(file, RTLD_NOW);
  EXPECT(library != NULL);
  return library;
}

static void known_callers(void *library, int has_mipmap_filter) {
  CHECK(make(library, "from_the_stack", has_mipmap_filter));
  CHECK(make(library, "by_the_table", has_mipmap_filter));
  CHECK(make(library, "constant_in_a_tail_call", has_mipmap_filter));
}

int main(void) {
  start_runtime();
  const char *tool = getenv("HSA_TOOLS_LIB"), *told = getenv("ROCR_SAMPLER_V2_MIPMAP_FILTER");
  if (told) {
    known_callers(load("./new-unnamed.so"), 1);
    puts("ok told");
    return 0;
  }
  // Each is unloaded, so the next is likely to take its address.
  for (const struct caller *caller = CALLERS; caller < CALLERS + COUNT; caller++) {
    void *library = load(caller->file);
    known_callers(library, caller->has_mipmap_filter);
    if (!tool) CHECK(make(library, "heap_in_a_tail_call", caller->has_mipmap_filter));
    EXPECT(dlclose(library) == 0);
  }
  puts("ok alone");
  void *libraries[COUNT];
  for (int i = 0; i < COUNT; i++) libraries[i] = load(CALLERS[i].file);
  for (int i = 0; i < COUNT; i++) {
    known_callers(libraries[i], CALLERS[i].has_mipmap_filter);
    // Nothing says whose this one is, so it must be refused.
    EXPECT((int)make(libraries[i], "heap_in_a_tail_call", 0) == HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED);
  }
  puts("ok together");
  if (tool) EXPECT(*(int *)dlsym(load(tool), "traced_calls") == 7 * COUNT);
  stop_runtime();
}
