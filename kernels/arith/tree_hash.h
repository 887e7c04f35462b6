// The digest of one leaf and of one inner node, under either hash.
#pragma once

#include "kernels/arith/digest.h"
#include "kernels/arith/poseidon.h"

enum { BLAKE2S_BLOCK_WORDS = BLAKE2S_BLOCK_BYTES / 8 };

SCALAR uint64_t digest_word(const Digest *digest, size_t i) {
    return (uint64_t)digest->words[2 * i + 1] << 32 | digest->words[2 * i];
}

// Goes on with the hash of a leaf, of which `state` has had `place.before` words.
SCALAR Digest blake2s_leaf_part(Digest state, LeafPart place, const uint64_t *words, size_t width,
                                size_t stride) {
    size_t done = 0;
    do {
        uint32_t block[16];
        UNROLL
        for (size_t i = 0; i < BLAKE2S_BLOCK_WORDS; i++) {
            const uint64_t word = done + i < width ? words[(done + i) * stride] : 0;
            block[2 * i] = (uint32_t)word;
            block[2 * i + 1] = (uint32_t)(word >> 32);
        }
        done = min_size(width, done + BLAKE2S_BLOCK_WORDS);
        blake2s_compress(&state, block, 8 * (place.before + done), !place.more && done == width);
    } while (done < width);
    return state;
}

SCALAR Digest blake2s_leaf(const uint64_t *words, size_t width, size_t stride) {
    const LeafPart whole = {0, false};
    return blake2s_leaf_part(blake2s_initial(), whole, words, width, stride);
}

SCALAR Digest blake2s_node(const Digest children[2]) {
    uint32_t block[16];
    UNROLL
    for (int i = 0; i < 16; i++)
        block[i] = children[i / 8].words[i % 8];
    Digest state = blake2s_initial();
    blake2s_compress(&state, block, BLAKE2S_BLOCK_BYTES, true);
    return state;
}

SCALAR Digest poseidon_digest(const uint64_t *state) {
    Digest digest;
    UNROLL
    for (int i = 0; i < 8; i++)
        digest.words[i] = (uint32_t)(gl_canonical(state[i / 2]) >> 32 * (i % 2));
    return digest;
}

// Plonky2's sponge overwrites and does not pad, and a leaf that fits in a digest is not hashed.
KERNEL_SCALAR Digest poseidon_leaf(const uint64_t *words, size_t width, size_t stride) {
    uint64_t state[POSEIDON_WIDTH] = {0};
    for (size_t done = 0; done < width; done += POSEIDON_RATE) {
        UNROLL
        for (size_t i = 0; i < POSEIDON_RATE; i++)
            if (done + i < width)
                state[i] = words[(done + i) * stride];
        if (width > POSEIDON_DIGEST_WORDS)
            poseidon_permute(state);
    }
    return poseidon_digest(state);
}

KERNEL_SCALAR Digest poseidon_node(const Digest children[2]) {
    uint64_t state[POSEIDON_WIDTH] = {0};
    UNROLL
    for (size_t i = 0; i < POSEIDON_RATE; i++)
        state[i] = digest_word(&children[i / POSEIDON_DIGEST_WORDS], i % POSEIDON_DIGEST_WORDS);
    poseidon_permute(state);
    return poseidon_digest(state);
}

KERNEL_SCALAR Digest hash_leaf(HashKind hash, const Leaves *leaves, size_t j) {
    const uint64_t *words = leaves->words + j * leaves->leaf_stride;
    return hash == HASH_BLAKE2S ? blake2s_leaf(words, leaves->width, leaves->word_stride)
                                : poseidon_leaf(words, leaves->width, leaves->word_stride);
}

KERNEL_SCALAR Digest hash_node(HashKind hash, const Digest children[2]) {
    return hash == HASH_BLAKE2S ? blake2s_node(children) : poseidon_node(children);
}
