// The compression of BLAKE2s on several messages, side by side in the CPU's vectors.
#pragma once

#include "kernels/arith/blake2s.h"

enum { BLAKE2S_LANES = 16 };

typedef struct {
    uint32_t state[8][BLAKE2S_LANES], block[16][BLAKE2S_LANES];
} Blake2sLanes;

// `blake2s_compress` in every lane.
void blake2s_compress_lanes(Blake2sLanes *lanes, uint64_t bytes, bool last);
