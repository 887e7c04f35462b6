// ChaCha20 on the host, several blocks at a time.
#pragma once

#include "kernels/arith/chacha.h"

// The blocks at positions first + (i << lg_step).
enum { CHACHA_LANES = 8 };
void chacha_blocks(RandomBlock blocks[CHACHA_LANES], const Seed *seed, uint64_t stream,
                   uint64_t first, unsigned lg_step);
// The first `count` words of a stream: those of `chacha_block` at positions 0, 1 and so on.
void chacha_fill(uint64_t *words, size_t count, const Seed *seed, uint64_t stream);
