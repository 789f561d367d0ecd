// A library that poses as a tool, as one of AMD's tool libraries or as a sanitizer, and calls back into the case.

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

// The case sets these before it starts the runtime.
bool (*on_load)(void *context, void *tables, uint64_t version, uint64_t failures, const char **failed);
void (*on_unload)(void *context);
void *context;

#if defined(REGISTER)

int rocprofiler_register_library_api_table(const char *name, uint32_t (*get_version)(void), uint32_t version,
                                           void **tables, uint64_t count, uint64_t *identifier) {
  return count == 1 && get_version() == version && on_load(context, tables[0], version, 1, &name) ? 0 : 1;
}

const char *rocprofiler_register_error_string(int status) { return "the shim declines"; }

#elif defined(FREE_HOOK)

// As a sanitizer does, runs code of its own in `free`: here, when the caller lies in a range.
void (*on_free)(void);
char *callers[2];
void __libc_free(void *block);

void free(void *block) {
  char *caller = __builtin_return_address(0);
  __libc_free(block);
  if (on_free && caller >= callers[0] && caller < callers[1]) on_free();
}

#elif defined(CONSTRUCTOR)

// Nothing can be set in a library before its constructor runs, so the environment has the address.
__attribute__((constructor)) static void construct(void) {
  ((void (*)(void))strtoull(getenv("SHIM_CONSTRUCTOR"), NULL, 16))();
}

#elif defined(AQLPROFILE)

uint32_t hsa_ven_amd_aqlprofile_version_major(void) { return 2; }
uint32_t hsa_ven_amd_aqlprofile_version_minor(void) { return 77; }

#else

#ifdef RESIDENT
uint32_t HSA_AMD_TOOL_PRIORITY;
#endif

bool OnLoad(void *tables, uint64_t version, uint64_t failures, const char **failed) {
  return on_load(context, tables, version, failures, failed);
}

void OnUnload(void) { on_unload(context); }

#endif
