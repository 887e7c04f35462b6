#include "kernels/cpu/chacha.h"

#include "kernels/cpu/simd.h"

enum { LANES = 8, BLOCK_WORDS = sizeof(RandomBlock) / sizeof(uint64_t) };

VECTORISED static void blocks_side_by_side(uint64_t lanes[BLOCK_WORDS][LANES], Seed seed,
                                           uint64_t stream, uint64_t first) {
    for (size_t lane = 0; lane < LANES; lane++) {
        const RandomBlock block = chacha_block(&seed, stream, first + lane);
        UNROLL
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            lanes[i][lane] = block.words[i];
    }
}

void chacha_fill(uint64_t *words, size_t count, const Seed *seed, uint64_t stream) {
    uint64_t lanes[BLOCK_WORDS][LANES];
    for (size_t done = 0; done < count; done += LANES * BLOCK_WORDS) {
        blocks_side_by_side(lanes, *seed, stream, done / BLOCK_WORDS);
        for (size_t i = 0; i < min_size(LANES * BLOCK_WORDS, count - done); i++)
            words[done + i] = lanes[i % BLOCK_WORDS][i / BLOCK_WORDS];
    }
}
