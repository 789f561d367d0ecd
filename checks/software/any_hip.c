// Runs a kernel, copies, a stream and events on any release of HIP, which it loads by name.
//
//   any_hip LIBRARY CODE-OBJECT
//
// The code object is of checks/conformance/hip/module.hip.

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static void *hip;

static void *function(const char *name) {
  void *found = dlsym(hip, name);
  if (!found) {
    fprintf(stderr, "%s\n", dlerror());
    exit(1);
  }
  return found;
}

// The releases' headers differ, so `types` gives the parameters.
#define CALL(name, types, ...)                                 \
  do {                                                         \
    int error = ((int(*) types)function(#name))(__VA_ARGS__);  \
    if (error) {                                               \
      fprintf(stderr, #name " fails with error %d\n", error);  \
      exit(1);                                                 \
    }                                                          \
  } while (0)

enum { TO_DEVICE = 1, TO_HOST = 2, THREADS = 256, LAUNCHES = 100, WORDS = 1 << 20, FILL = 0x01010101 };

int main(int count, char **arguments) {
  if (count != 3 || !(hip = dlopen(arguments[1], RTLD_NOW))) {
    fprintf(stderr, "%s\n", count != 3 ? "usage: any_hip LIBRARY CODE-OBJECT" : dlerror());
    return 2;
  }
  int version;
  void *module, *kernel, *stream, *event, *device, *parameters[] = {&device};
  CALL(hipRuntimeGetVersion, (int *), &version);
  CALL(hipModuleLoad, (void **, char *), &module, arguments[2]);
  CALL(hipModuleGetFunction, (void **, void *, char *), &kernel, module, "add_offset");
  CALL(hipStreamCreate, (void **), &stream);
  CALL(hipEventCreate, (void **), &event);

  static unsigned words[WORDS];
  for (unsigned index = 0; index < WORDS; index++) words[index] = 3 * index;
  CALL(hipMalloc, (void **, size_t), &device, sizeof words);
  CALL(hipMemcpy, (void *, void *, size_t, int), device, words, sizeof words, TO_DEVICE);
  CALL(hipMemsetAsync, (void *, int, size_t, void *), device, 1, THREADS * sizeof *words, stream);
  for (int launch = 0; launch < LAUNCHES; launch++)
    CALL(hipModuleLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void **, void **), kernel, 1, 1, 1,
         THREADS, 1, 1, 0, stream, parameters, NULL);
  CALL(hipEventRecord, (void *, void *), event, stream);
  CALL(hipEventSynchronize, (void *), event);

  static unsigned results[WORDS];
  CALL(hipMemcpy, (void *, void *, size_t, int), results, device, sizeof results, TO_HOST);
  for (unsigned index = 0; index < WORDS; index++) {
    unsigned expected = index < THREADS ? FILL + LAUNCHES * (1000 + index) : words[index];
    if (results[index] != expected) {
      fprintf(stderr, "word %u is %u, not %u\n", index, results[index], expected);
      return 1;
    }
  }
  CALL(hipFree, (void *), device);
  printf("HIP %d.%d is right\n", version / 10000000, version / 100000 % 100);
}
