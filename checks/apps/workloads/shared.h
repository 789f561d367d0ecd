// What the processes of one job share.

#pragma once

#include <pthread.h>
#include <sys/mman.h>

#include "common.h"

enum { MOST_RANKS = 8 };

static pthread_barrier_t *barrier;

static inline void *shared_memory(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

// Runs as many ranks as the program's argument says. They can meet at `barrier`.
static inline void run_job(int argc, char **argv, void (*run)(int rank, int ranks)) {
    int ranks = argc == 2 ? atoi(argv[1]) : 0;
    REQUIRE(ranks >= 2 && ranks <= MOST_RANKS);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    barrier = shared_memory(sizeof *barrier);
    pthread_barrier_init(barrier, &attributes, ranks);
    in_processes(ranks, run);
}
