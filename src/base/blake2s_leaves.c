#include "base/blake2s_leaves.h"

#include "base/blake2s_lanes.h"
#include "kernels/arith/simd.h"
#include "kernels/arith/tree_hash.h"

enum { LANES = BLAKE2S_LANES };

static void take_word(Blake2sLanes *lanes, size_t lane, size_t i, const uint64_t *from) {
    uint64_t word; // copied, because the words of inner nodes were stored as digests
    memcpy(&word, from, sizeof word);
    lanes->block[2 * i][lane] = (uint32_t)word;
    lanes->block[2 * i + 1][lane] = (uint32_t)(word >> 32);
}

VECTORISED static void blake2s_lanes(Digest *digests, const Leaves *leaves, LeafPart part,
                                     size_t first) {
    Blake2sLanes lanes;
    const Digest initial = blake2s_initial();
    for (size_t i = 0; i < 8; i++)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes.state[i][lane] = (part.before ? digests[first + lane] : initial).words[i];
    for (size_t done = 0; done < leaves->width;) {
        const size_t taken = min_size(leaves->width - done, BLAKE2S_BLOCK_WORDS);
        if (taken < BLAKE2S_BLOCK_WORDS)
            memset(lanes.block, 0, sizeof lanes.block);
        const uint64_t *words =
            leaves->words + first * leaves->leaf_stride + done * leaves->word_stride;
        if (leaves->word_stride == 1) // a cache line at a time, either way
            for (size_t lane = 0; lane < LANES; lane++)
                for (size_t i = 0; i < taken; i++)
                    take_word(&lanes, lane, i, words + lane * leaves->leaf_stride + i);
        else
            for (size_t i = 0; i < taken; i++)
                for (size_t lane = 0; lane < LANES; lane++)
                    take_word(&lanes, lane, i,
                              words + lane * leaves->leaf_stride + i * leaves->word_stride);
        done += taken;
        blake2s_compress_lanes(&lanes, 8 * (part.before + done),
                               !part.more && done == leaves->width);
    }
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t i = 0; i < 8; i++)
            digests[first + lane].words[i] = lanes.state[i][lane];
}

void blake2s_leaf_parts(Digest *digests, Leaves leaves, LeafPart part) {
    const size_t whole = leaves.width ? leaves.count - leaves.count % LANES : 0;
#pragma omp parallel for if (whole > LANES && whole * leaves.width > PARALLEL_WORDS)
    for (size_t first = 0; first < whole; first += LANES)
        blake2s_lanes(digests, &leaves, part, first);
    for (size_t j = whole; j < leaves.count; j++)
        digests[j] = blake2s_leaf_part(part.before ? digests[j] : blake2s_initial(), part,
                                       leaves.words + j * leaves.leaf_stride, leaves.width,
                                       leaves.word_stride);
}

void blake2s_leaves(Digest *digests, Leaves leaves) {
    blake2s_leaf_parts(digests, leaves, (LeafPart){0});
}
