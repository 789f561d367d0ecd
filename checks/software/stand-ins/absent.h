#pragma once

#include <stdio.h>
#include <stdlib.h>

// Defines a function that only has to link. A call stops the program, so that no result can rest on one.
#define ABSENT(name)                                                      \
  void name(void) {                                                       \
    fputs(#name " was called, but its library is a stand-in\n", stderr); \
    abort();                                                              \
  }
