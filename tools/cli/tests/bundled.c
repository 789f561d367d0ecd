// With -DRUNTIME, a bundled runtime that refuses to start. Without, a program that reaches its
// runtime by linking and then by each name in its arguments, and prints how many copies start.

#ifdef RUNTIME

int hsa_init(void) { return 0x1000; }

#else

#include <dlfcn.h>
#include <stdio.h>

int hsa_init(void);

int main(int count, char **names) {
  int started = hsa_init() == 0;
  for (int i = 1; i < count; i++) {
    int (*init)(void) = dlsym(dlopen(names[i], RTLD_NOW | RTLD_DEEPBIND), "hsa_init");
    started += init() == 0;
  }
  printf("%d\n", started);
  return 7;
}

#endif
