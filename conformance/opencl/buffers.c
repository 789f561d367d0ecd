// Compiles an OpenCL kernel at run time, and runs it on each kind of buffer.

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

enum { GROUP = 128, ITEMS = 8 * GROUP, BYTES = ITEMS * 4 };

static const char *source =
    "kernel void reverse_groups(global uint *data, local uint *shared) {"
    "  shared[get_local_id(0)] = data[get_global_id(0)];"
    "  barrier(CLK_LOCAL_MEM_FENCE);"
    "  data[get_global_id(0)] = 3 * shared[get_local_size(0) - 1 - get_local_id(0)];"
    "}";

static object context, queue, kernel;

static void run(const char *name, uint64_t flags, void *host) {
  uint32_t input[ITEMS];
  uint64_t started, ended;
  object buffer = clCreateBuffer(context, flags, BYTES, host, NULL), event;
  for (uint32_t i = 0; i < ITEMS; i++) input[i] = i;
  EXPECT(clEnqueueWriteBuffer(queue, buffer, 1, 0, BYTES, input, 0, NULL, NULL) == 0);
  EXPECT(clSetKernelArg(kernel, 0, sizeof buffer, &buffer) == 0 && clSetKernelArg(kernel, 1, GROUP * 4, NULL) == 0);
  EXPECT(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ITEMS}, &(size_t){GROUP}, 0, NULL, &event) == 0);
  uint32_t *output = clEnqueueMapBuffer(queue, buffer, 1, MAP_READ, 0, BYTES, 0, NULL, NULL, NULL);
  for (uint32_t i = 0; i < ITEMS; i++) EXPECT(output && output[i] == 3 * (i ^ (GROUP - 1)));
  EXPECT(clGetEventProfilingInfo(event, STARTED, 8, &started, NULL) == 0);
  EXPECT(clGetEventProfilingInfo(event, ENDED, 8, &ended, NULL) == 0 && started < ended);
  printf("ok %s\n", name);
}

int main(void) {
  object platform, device;
  EXPECT(clGetPlatformIDs(1, &platform, NULL) == 0 && clGetDeviceIDs(platform, GPU, 1, &device, NULL) == 0);
  context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  queue = clCreateCommandQueue(context, device, PROFILING, NULL);
  object program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  EXPECT(clBuildProgram(program, 1, &device, "", NULL, NULL) == 0);
  kernel = clCreateKernel(program, "reverse_groups", NULL);
  run("device memory", 0, NULL);
  run("pinned memory", ALLOCATE_HOST_POINTER, NULL);
  run("the program's memory", USE_HOST_POINTER, aligned_alloc(4096, BYTES));
}
