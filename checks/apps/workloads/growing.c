// An allocator that grows and shrinks two ranges of addresses by whole pieces. PyTorch's expandable
// segments have these two sizes of piece.

#include "common.h"

enum { MOST_PIECES = 48, STEPS = 100 };

struct segment {
    size_t piece;
    char *start;
    int pieces;
    hipMemGenericAllocationHandle_t handles[MOST_PIECES];
};

static const hipMemLocation GPU = {hipMemLocationTypeDevice, 0};

static void resize(struct segment *segment, int pieces) {
    const hipMemAllocationProp properties = {.type = hipMemAllocationTypePinned, .location = GPU};
    const hipMemAccessDesc access = {GPU, hipMemAccessFlagsProtReadWrite};
    size_t piece = segment->piece;
    for (int i = segment->pieces; i < pieces; i++) {
        HIP(hipMemCreate(&segment->handles[i], piece, &properties, 0));
        HIP(hipMemMap(segment->start + i * piece, piece, 0, segment->handles[i], 0));
    }
    if (pieces > segment->pieces) {
        char *grown = segment->start + segment->pieces * piece;
        HIP(hipMemSetAccess(grown, (pieces - segment->pieces) * piece, &access, 1));
        HIP(hipMemsetAsync(grown, 1, 4 * KIB, NULL));
    }
    HIP(hipStreamSynchronize(NULL));
    for (int i = pieces; i < segment->pieces; i++) {
        HIP(hipMemUnmap(segment->start + i * piece, piece));
        HIP(hipMemRelease(segment->handles[i]));
    }
    segment->pieces = pieces;
}

int main(void) {
    struct segment segments[] = {{.piece = 2 * MIB}, {.piece = 20 * MIB}};
    for (int i = 0; i < 2; i++) HIP(hipMemAddressReserve((void **)&segments[i].start, MOST_PIECES * segments[i].piece, 0, NULL, 0));
    srand(1);
    for (int step = 0; step < STEPS; step++) resize(&segments[step % 2], rand() % (MOST_PIECES + 1));
    for (int i = 0; i < 2; i++) {
        resize(&segments[i], 0);
        HIP(hipMemAddressFree(segments[i].start, MOST_PIECES * segments[i].piece));
    }
}
