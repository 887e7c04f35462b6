#include "kernels/cpu/chacha.h"

#include <string.h>

#include "kernels/arith/simd.h"

enum { BLOCK_WORDS = sizeof(RandomBlock) / sizeof(uint64_t) };

VECTORISED static void blocks_side_by_side(uint64_t lanes[BLOCK_WORDS][CHACHA_LANES], Seed seed,
                                           uint64_t stream, uint64_t first, unsigned lg_step) {
    for (size_t lane = 0; lane < CHACHA_LANES; lane++) {
        const RandomBlock block = chacha_block(&seed, stream, first + (lane << lg_step));
        UNROLL
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            lanes[i][lane] = block.words[i];
    }
}

void chacha_blocks(RandomBlock blocks[CHACHA_LANES], const Seed *seed, uint64_t stream,
                   uint64_t first, unsigned lg_step) {
    uint64_t lanes[BLOCK_WORDS][CHACHA_LANES];
    blocks_side_by_side(lanes, *seed, stream, first, lg_step);
    for (size_t lane = 0; lane < CHACHA_LANES; lane++)
        for (size_t i = 0; i < BLOCK_WORDS; i++)
            blocks[lane].words[i] = lanes[i][lane];
}

void chacha_fill(uint64_t *words, size_t count, const Seed *seed, uint64_t stream) {
    RandomBlock blocks[CHACHA_LANES];
    for (size_t done = 0; done < count; done += CHACHA_LANES * BLOCK_WORDS) {
        chacha_blocks(blocks, seed, stream, done / BLOCK_WORDS, 0);
        memcpy(words + done, blocks, min_size(sizeof blocks, (count - done) * sizeof *words));
    }
}
