// The vectors are spelt out, since a compiler finds none in a build with sanitizers, where hashing
// would then take most of a small proof's time.
#include "base/blake2s_lanes.h"

#include "kernels/arith/simd.h"

enum { WIDTH = 8 };
typedef uint32_t Words __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));

#define ROTATE(x, turn) ((x) >> (turn) | (x) << (32 - (turn)))
#define STATE(i) (*(Words *)&lanes->state[i][lane])
#define WORD(i) (*(Words *)&lanes->block[i][lane])

VECTORISED static void compress_from(Blake2sLanes *lanes, int lane, uint64_t bytes, bool last) {
    BLAKE2S_COMPRESS(Words, STATE, WORD, ROTATE, bytes, last);
}

void blake2s_compress_lanes(Blake2sLanes *lanes, uint64_t bytes, bool last) {
    for (int lane = 0; lane < BLAKE2S_LANES; lane += WIDTH)
        compress_from(lanes, lane, bytes, last);
}
