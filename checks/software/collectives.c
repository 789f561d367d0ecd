// All-reduce and broadcast through RCCL across every GPU, checked against the host's arithmetic.
//
//   collectives one-process    one process drives all the GPUs
//   collectives per-gpu COUNT  each of COUNT GPUs has a process

#include <rccl/rccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_RANKS = 8 };

// RCCL changes protocol with the size of the message.
static const size_t COUNTS[] = {1, 1000, 65537, 1 << 20};

#define REQUIRE(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
            exit(1); \
        } \
    } while (0)
#define HIP(call) REQUIRE((call) == hipSuccess)
#define RCCL(call) REQUIRE((call) == ncclSuccess)

// A rank's number is also its GPU's.
struct rank {
    int number;
    ncclComm_t communicator;
    hipStream_t stream;
    float *sent, *received;
};

enum collective { ALL_REDUCE, BROADCAST };

// Whole numbers, so that sums are exact in any order.
static float contribution(int rank, size_t index) { return (float)((index * (2 * rank + 3) + rank + 1) % 8191); }

static float expected(enum collective collective, int world, size_t index) {
    if (collective == BROADCAST) return contribution(world - 1, index);
    float sum = 0;
    for (int rank = 0; rank < world; rank++) sum += contribution(rank, index);
    return sum;
}

static void check(enum collective collective, struct rank *first, struct rank *end, int world, size_t count) {
    size_t bytes = count * sizeof(float);
    float *host = malloc(bytes);
    REQUIRE(host);
    for (struct rank *rank = first; rank < end; rank++) {
        for (size_t i = 0; i < count; i++) host[i] = contribution(rank->number, i);
        HIP(hipSetDevice(rank->number));
        HIP(hipMalloc((void **)&rank->sent, bytes));
        HIP(hipMalloc((void **)&rank->received, bytes));
        HIP(hipMemcpy(rank->sent, host, bytes, hipMemcpyHostToDevice));
        HIP(hipMemsetAsync(rank->received, 0xff, bytes, rank->stream));
    }

    RCCL(ncclGroupStart());
    for (struct rank *rank = first; rank < end; rank++) {
        if (collective == ALL_REDUCE)
            RCCL(ncclAllReduce(rank->sent, rank->received, count, ncclFloat, ncclSum, rank->communicator, rank->stream));
        else
            RCCL(ncclBroadcast(rank->sent, rank->received, count, ncclFloat, world - 1, rank->communicator, rank->stream));
    }
    RCCL(ncclGroupEnd());

    for (struct rank *rank = first; rank < end; rank++) {
        HIP(hipSetDevice(rank->number));
        HIP(hipStreamSynchronize(rank->stream));
        HIP(hipMemcpy(host, rank->received, bytes, hipMemcpyDeviceToHost));
        for (size_t i = 0; i < count; i++) REQUIRE(host[i] == expected(collective, world, i));
        printf("%s of %zu floats is right on rank %d\n", collective == ALL_REDUCE ? "all-reduce" : "broadcast", count, rank->number);
        HIP(hipFree(rank->sent));
        HIP(hipFree(rank->received));
    }
    free(host);
}

// Acts as `count` ranks, numbered from `first`.
static void take_part(ncclUniqueId id, int first, int count, int world) {
    struct rank ranks[MAX_RANKS];
    REQUIRE(world >= 2 && world <= MAX_RANKS);
    RCCL(ncclGroupStart());
    for (int i = 0; i < count; i++) {
        ranks[i].number = first + i;
        HIP(hipSetDevice(first + i));
        HIP(hipStreamCreate(&ranks[i].stream));
        RCCL(ncclCommInitRank(&ranks[i].communicator, world, id, first + i));
    }
    RCCL(ncclGroupEnd());
    for (size_t size = 0; size < sizeof COUNTS / sizeof *COUNTS; size++) {
        check(ALL_REDUCE, ranks, ranks + count, world, COUNTS[size]);
        check(BROADCAST, ranks, ranks + count, world, COUNTS[size]);
    }
    for (int i = 0; i < count; i++) {
        RCCL(ncclCommDestroy(ranks[i].communicator));
        HIP(hipStreamDestroy(ranks[i].stream));
    }
}

// Forks before HIP starts, since a child cannot use its parent's GPUs. Rank 0 pipes the id to the others.
static void process_per_gpu(int world) {
    int ids[2];
    ncclUniqueId id;
    REQUIRE(world >= 2 && pipe(ids) == 0);
    for (int rank = 1; rank < world; rank++) {
        pid_t child = fork();
        REQUIRE(child >= 0);
        if (child > 0) continue;
        close(ids[1]);
        REQUIRE(read(ids[0], &id, sizeof id) == sizeof id);
        take_part(id, rank, 1, world);
        exit(0);
    }
    RCCL(ncclGetUniqueId(&id));
    for (int rank = 1; rank < world; rank++) REQUIRE(write(ids[1], &id, sizeof id) == sizeof id);
    take_part(id, 0, 1, world);
    for (int rank = 1, status; rank < world; rank++) REQUIRE(wait(&status) > 0 && status == 0);
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    if (argc == 2 && !strcmp(argv[1], "one-process")) {
        int world;
        ncclUniqueId id;
        HIP(hipGetDeviceCount(&world));
        RCCL(ncclGetUniqueId(&id));
        take_part(id, 0, world, world);
    } else if (argc == 3 && !strcmp(argv[1], "per-gpu")) {
        process_per_gpu(atoi(argv[2]));
    } else {
        fputs("usage: collectives one-process | per-gpu COUNT\n", stderr);
        return 2;
    }
}
