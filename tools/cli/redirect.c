// An auditor for the dynamic loader, which answers every request for an HSA runtime with the file
// that ROCR_RUN_LIBRARY names. Preloading would miss a copy that is opened by its path.
//
// It is in every process that `rocr run` starts, in a namespace of its own, so it uses no C library.

#define _GNU_SOURCE
#include <link.h>
#include <stddef.h>

static const char *ours;
static int loaded;

// What follows `prefix` in `text`, if that starts with it.
static const char *after(const char *text, const char *prefix) {
  for (; *prefix; prefix++, text++)
    if (*text != *prefix) return NULL;
  return text;
}

__attribute__((constructor)) static void read_environment(int count, char **arguments, char **variables) {
  for (; *variables && !ours; variables++) ours = after(*variables, "ROCR_RUN_LIBRARY=");
}

// `la_objsearch` is the same in every version, and on Arm the loader refuses any but its own.
unsigned la_version(unsigned version) { return ours ? version : 0; }

char *la_objsearch(const char *path, uintptr_t *cookie, unsigned stage) {
  const char *name = path;
  for (const char *at = path; *at; at++)
    if (*at == '/') name = at + 1;
  // Python wheels put a hash before the extension.
  const char *rest = after(name, "libhsa-runtime64");
  if (!rest || (*rest != '.' && *rest != '-')) return (char *)path;
  // The loader must know the library by each name that asks for it. After the first, it records
  // only those that it has searched for, so the answer waits for the first place searched.
  if (loaded && name == path && stage == LA_SER_ORIG) return (char *)path;
  loaded = 1;
  return (char *)ours;
}
