// Compiles an OpenCL kernel at run time, and runs it on each kind of buffer.

#include "opencl.h"

enum { GROUP = 128, ITEMS = 8 * GROUP, BYTES = ITEMS * 4 };

static const char *source =
    "kernel void reverse_groups(global uint *data, local uint *shared) {"
    "  shared[get_local_id(0)] = data[get_global_id(0)];"
    "  barrier(CLK_LOCAL_MEM_FENCE);"
    "  data[get_global_id(0)] = 3 * shared[get_local_size(0) - 1 - get_local_id(0)];"
    "}";

static object kernel;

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
  kernel = clCreateKernel(start(source), "reverse_groups", NULL);
  run("device memory", 0, NULL);
  run("pinned memory", ALLOCATE_HOST_POINTER, NULL);
  run("the program's memory", USE_HOST_POINTER, aligned_alloc(4096, BYTES));
}
