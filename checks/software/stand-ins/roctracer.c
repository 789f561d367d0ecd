// What CuPy links to in roctracer, for its profiler alone.

#include "absent.h"

ABSENT(roctracer_start)
ABSENT(roctracer_stop)
