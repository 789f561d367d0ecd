#pragma once

#include <hip/hip_runtime_api.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)
#define HIP(call) REQUIRE((call) == hipSuccess)

enum { KIB = 1 << 10, MIB = 1 << 20 };

// Runs each rank in a process of its own. HIP must not have started, since a child cannot use its parent's GPUs.
static inline void in_processes(int ranks, void (*run)(int rank, int ranks)) {
    for (int rank = 0; rank < ranks; rank++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child > 0) continue;
        // If one fails, the others would wait for it for ever.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run(rank, ranks);
        exit(0);
    }
    for (int status; ranks > 0; ranks--) REQUIRE(wait(&status) > 0 && status == 0);
}
