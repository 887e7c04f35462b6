// The vectors are spelt out, since a compiler finds none in a build with sanitizers, where hashing
// would then take most of a small proof's time.
#include "base/blake2s_lanes.h"

#include "kernels/arith/simd.h"

enum { WIDTH = 8 };
typedef uint32_t Words __attribute__((vector_size(4 * WIDTH), aligned(4), may_alias));

#define ROTATE(x, turn) ((x) >> (turn) | (x) << (32 - (turn)))
#define STATE(i) (*(Words *)&lanes->state[i][lane])
#define IV(i) ((Words){0} + iv.words[i])
#define WORD(i) (*(Words *)&lanes->block[i][lane])
#define FINISH(i) (STATE(i) ^= v[i] ^ v[8 + (i)])

VECTORISED static void compress_from(Blake2sLanes *lanes, int lane, uint64_t bytes, bool last) {
    const Digest iv = blake2s_iv();
    Words v[16] = {EACH_OF_8(STATE), EACH_OF_8(IV)};
    v[12] ^= (uint32_t)bytes;
    v[13] ^= (uint32_t)(bytes >> 32);
    v[14] ^= last ? UINT32_MAX : 0;
    BLAKE2S_ROUNDS(v, WORD, ROTATE);
    EACH_OF_8(FINISH);
}

void blake2s_compress_lanes(Blake2sLanes *lanes, uint64_t bytes, bool last) {
    for (int lane = 0; lane < BLAKE2S_LANES; lane += WIDTH)
        compress_from(lanes, lane, bytes, last);
}
