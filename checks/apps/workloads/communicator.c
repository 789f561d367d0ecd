// communicator RANKS: a process for each GPU. They make one RCCL communicator, and destroy it.

#include <rccl/rccl.h>

#include "shared.h"

static ncclUniqueId *id;

static void join(int rank, int ranks) {
    ncclComm_t communicator;
    HIP(hipSetDevice(rank));
    if (rank == 0) REQUIRE(ncclGetUniqueId(id) == ncclSuccess);
    pthread_barrier_wait(barrier);
    REQUIRE(ncclCommInitRank(&communicator, ranks, *id, rank) == ncclSuccess);
    pthread_barrier_wait(barrier);
    REQUIRE(ncclCommDestroy(communicator) == ncclSuccess);
}

int main(int argc, char **argv) {
    id = shared_memory(sizeof *id);
    run_job(argc, argv, join);
}
