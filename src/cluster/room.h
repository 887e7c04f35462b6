// The part of a GPU's memory that the work cannot have.
#pragma once

#include "kernels/arith/scalar.h"

// NCCL allocates buffers for a peer and channel when a message first needs them, so they cannot be
// measured at the start. Its users report over 3 GiB for an all-to-all among eight H100s; smaller
// cards have fewer channels.
static inline size_t room_for_nccl(size_t gpu_bytes) {
    return min_size((size_t)4 << 30, gpu_bytes / 8);
}

// What is left of a card's nominal size. The driver and CUDA's context take about a hundredth.
static inline size_t room_for_work(size_t gpu_bytes, size_t ranks) {
    return gpu_bytes - gpu_bytes / 64 - (ranks > 1 ? room_for_nccl(gpu_bytes) : 0);
}
