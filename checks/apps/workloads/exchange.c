// exchange RANKS: processes that take the GPUs in turn. Each offers buffers by IPC and reads from everyone's, as
// the workers of a tensor-parallel model do.

#include "shared.h"

static const size_t SIZES[] = {64 * KIB, 8 * MIB, 64 * MIB};
enum { BUFFERS = sizeof SIZES / sizeof *SIZES, READ = 64 * KIB };

static hipIpcMemHandle_t (*handles)[BUFFERS];

static void exchange(int rank, int ranks) {
    void *own[BUFFERS], *theirs[MOST_RANKS][BUFFERS], *gathered;
    int gpus;
    HIP(hipGetDeviceCount(&gpus));
    HIP(hipSetDevice(rank % gpus));
    HIP(hipMalloc(&gathered, READ));
    for (int i = 0; i < BUFFERS; i++) {
        HIP(hipMalloc(&own[i], SIZES[i]));
        HIP(hipMemset(own[i], rank, READ));
        HIP(hipIpcGetMemHandle(&handles[rank][i], own[i]));
    }
    HIP(hipDeviceSynchronize());
    pthread_barrier_wait(barrier);
    for (int peer = 0; peer < ranks; peer++)
        for (int i = 0; i < BUFFERS && peer != rank; i++) {
            HIP(hipIpcOpenMemHandle(&theirs[peer][i], handles[peer][i], hipIpcMemLazyEnablePeerAccess));
            HIP(hipMemcpy(gathered, theirs[peer][i], READ, hipMemcpyDeviceToDevice));
        }
    HIP(hipDeviceSynchronize());
    for (int peer = 0; peer < ranks; peer++)
        for (int i = 0; i < BUFFERS && peer != rank; i++) HIP(hipIpcCloseMemHandle(theirs[peer][i]));
    pthread_barrier_wait(barrier);
    for (int i = 0; i < BUFFERS; i++) HIP(hipFree(own[i]));
}

int main(int argc, char **argv) {
    handles = shared_memory(MOST_RANKS * sizeof *handles);
    run_job(argc, argv, exchange);
}
