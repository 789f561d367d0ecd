// 64 threads that each serve requests on a stream: copy in, compute, copy out, and a host callback.

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "common.h"

enum { THREADS = 64, REQUESTS = 12 };

static atomic_int answered;

static void answer(void *) { answered++; }

static void *serve(void *number) {
    unsigned seed = (size_t)number;
    hipStream_t stream;
    HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    char *host, *device;
    HIP(hipHostMalloc((void **)&host, 128 * KIB, 0));
    HIP(hipMalloc((void **)&device, 128 * KIB));
    for (int request = 0; request < REQUESTS; request++) {
        size_t size = KIB << rand_r(&seed) % 8;
        hipEvent_t done;
        HIP(hipEventCreateWithFlags(&done, hipEventBlockingSync | hipEventDisableTiming));
        memset(host, request, size);
        HIP(hipMemcpyAsync(device, host, size, hipMemcpyHostToDevice, stream));
        for (int kernel = 0; kernel < 4; kernel++) HIP(hipMemsetAsync(device, kernel, size, stream));
        HIP(hipMemcpyAsync(host, device, size, hipMemcpyDeviceToHost, stream));
        HIP(hipLaunchHostFunc(stream, answer, NULL));
        HIP(hipEventRecord(done, stream));
        HIP(hipEventSynchronize(done));
        HIP(hipEventDestroy(done));
    }
    HIP(hipFree(device));
    HIP(hipHostFree(host));
    HIP(hipStreamDestroy(stream));
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    // With more threads than cores, spinning would starve the others.
    HIP(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
    // HIP's first use of a device is not safe from several threads at once.
    HIP(hipDeviceSynchronize());
    for (size_t i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, serve, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    REQUIRE(answered == THREADS * REQUESTS);
}
