// Reproducible Goldilocks words for tests.
#pragma once

#include "base/memory.h"
#include "base/splitmix.h"
#include "kernels/arith/goldilocks.h"

// Canonical, a quarter of them at the edges where carries happen; release with free().
static inline uint64_t *test_field_words(size_t count) {
    const uint64_t edges[4] = {0, GL_EPSILON, GL_P - 1, GL_P - GL_EPSILON};
    uint64_t *words = HOST_ALLOC(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        const uint64_t word = splitmix64(i);
        words[i] = word % 16 < 4 ? edges[word % 16] : gl_canonical(word);
    }
    return words;
}
