// ChaCha20 with a 64-bit block counter and a 64-bit stream number, for random access by position.
#pragma once

#include "kernels/arith/scalar.h"

typedef struct {
    uint32_t words[8];
} Seed;

typedef struct {
    uint64_t words[8];
} RandomBlock;

SCALAR void chacha_quarter_round(uint32_t *x, int a, int b, int c, int d) {
    x[a] += x[b];
    x[d] = rotate_right32(x[d] ^ x[a], 16);
    x[c] += x[d];
    x[b] = rotate_right32(x[b] ^ x[c], 20);
    x[a] += x[b];
    x[d] = rotate_right32(x[d] ^ x[a], 24);
    x[c] += x[d];
    x[b] = rotate_right32(x[b] ^ x[c], 25);
}

SCALAR RandomBlock chacha_block(const Seed *seed, uint64_t stream, uint64_t position) {
    uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574}, x[16];
    UNROLL
    for (int i = 0; i < 8; i++)
        start[4 + i] = seed->words[i];
    start[12] = (uint32_t)position;
    start[13] = (uint32_t)(position >> 32);
    start[14] = (uint32_t)stream;
    start[15] = (uint32_t)(stream >> 32);
    UNROLL
    for (int i = 0; i < 16; i++)
        x[i] = start[i];
#ifndef __CUDACC__
    UNROLL // GCC vectorises a loop over blocks only if there is no loop inside it
#endif
        for (int round = 0; round < 10; round++) {
        UNROLL
        for (int i = 0; i < 4; i++)
            chacha_quarter_round(x, i, 4 + i, 8 + i, 12 + i);
        UNROLL
        for (int i = 0; i < 4; i++)
            chacha_quarter_round(x, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
    }
    RandomBlock block;
    UNROLL
    for (size_t i = 0; i < 16; i += 2)
        block.words[i / 2] = (uint64_t)(x[i + 1] + start[i + 1]) << 32 | (x[i] + start[i]);
    return block;
}
