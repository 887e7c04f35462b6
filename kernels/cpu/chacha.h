// ChaCha20 on the host, several blocks at a time.
#pragma once

#include "kernels/arith/chacha.h"

// The first `count` words of a stream: those of `chacha_block` at positions 0, 1 and so on.
void chacha_fill(uint64_t *words, size_t count, const Seed *seed, uint64_t stream);
