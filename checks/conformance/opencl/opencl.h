// What the OpenCL programs share.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define EXPECT(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition), exit(1)))

// The part of the OpenCL interface that is used here, so that no headers need installing.
typedef struct object *object;
enum { GPU = 4, USE_HOST_POINTER = 8, ALLOCATE_HOST_POINTER = 16, PROFILING = 2, MAP_READ = 1, STARTED = 0x1282, ENDED = 0x1283 };
int clGetPlatformIDs(unsigned, object *, unsigned *);
int clGetDeviceIDs(object, uint64_t, unsigned, object *, unsigned *);
object clCreateContext(void *, unsigned, object *, void *, void *, int *);
object clCreateCommandQueue(object, object, uint64_t, int *);
object clCreateProgramWithSource(object, unsigned, const char **, size_t *, int *);
int clBuildProgram(object, unsigned, object *, const char *, void *, void *);
object clCreateKernel(object, const char *, int *);
object clCreateBuffer(object, uint64_t, size_t, void *, int *);
int clSetKernelArg(object, unsigned, size_t, const void *);
int clEnqueueWriteBuffer(object, object, unsigned, size_t, size_t, const void *, unsigned, object *, object *);
int clEnqueueNDRangeKernel(object, object, unsigned, size_t *, size_t *, size_t *, unsigned, object *, object *);
void *clEnqueueMapBuffer(object, object, unsigned, uint64_t, size_t, size_t, unsigned, object *, object *, int *);
int clGetEventProfilingInfo(object, unsigned, size_t, void *, size_t *);
struct format { uint32_t order, type; };
struct shape { uint32_t geometry; size_t width, height, depth, layers, row_pitch, slice_pitch; uint32_t levels, samples; object buffer; };
object clCreateImage(object, uint64_t, const struct format *, const struct shape *, void *, int *);
int clEnqueueWriteImage(object, object, unsigned, const size_t *, const size_t *, size_t, size_t, const void *, unsigned, object *, object *);
int clEnqueueReadImage(object, object, unsigned, const size_t *, const size_t *, size_t, size_t, void *, unsigned, object *, object *);
int clEnqueueCopyImage(object, object, object, const size_t *, const size_t *, const size_t *, unsigned, object *, object *);
int clEnqueueFillImage(object, object, const void *, const size_t *, const size_t *, unsigned, object *, object *);

static object context, queue;

// Makes the context and the queue on the first GPU, and compiles a program for it.
static object start(const char *source) {
  object platform, device;
  EXPECT(clGetPlatformIDs(1, &platform, NULL) == 0 && clGetDeviceIDs(platform, GPU, 1, &device, NULL) == 0);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, PROFILING, NULL);
  object program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  EXPECT(clBuildProgram(program, 1, &device, "", NULL, NULL) == 0);
  return program;
}
