// BLAKE2s-256 (RFC 7693), unkeyed.
#pragma once

#include <string.h>

#include "kernels/arith/scalar.h"

// 32 bytes; also the chaining value between compressions.
typedef struct {
    uint32_t words[8];
} Digest;

enum { BLAKE2S_BLOCK_BYTES = 64 };

SCALAR Digest blake2s_iv(void) {
    const Digest iv = {{0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c,
                        0x1f83d9ab, 0x5be0cd19}};
    return iv;
}

SCALAR Digest blake2s_initial(void) {
    Digest state = blake2s_iv();
    state.words[0] ^= 0x01010020; // depth 1, fan-out 1, no key, 32 bytes out
    return state;
}

// The rounds on the 16 words `v`, which may be vectors of lanes. `word(i)` is word i of the
// message, and a round's `order` names one of those in each hexadecimal digit. As macros, these
// index `v` by constants alone, which keeps it in registers under sanitizers too.
#define BLAKE2S_HALF_MIX(a, b, c, d, message, rotate, first_turn, second_turn)                     \
    ((a) += (b) + (message), (d) = rotate((d) ^ (a), first_turn), (c) += (d),                      \
     (b) = rotate((b) ^ (c), second_turn))
#define BLAKE2S_MIX(v, a, b, c, d, pair, word, rotate)                                             \
    (BLAKE2S_HALF_MIX((v)[a], (v)[b], (v)[c], (v)[d], word((pair) >> 4 & 15), rotate, 16, 12),     \
     BLAKE2S_HALF_MIX((v)[a], (v)[b], (v)[c], (v)[d], word((pair)&15), rotate, 8, 7))
#define BLAKE2S_ROUND(v, order, word, rotate)                                                      \
    (BLAKE2S_MIX(v, 0, 4, 8, 12, (order) >> 56, word, rotate),                                     \
     BLAKE2S_MIX(v, 1, 5, 9, 13, (order) >> 48, word, rotate),                                     \
     BLAKE2S_MIX(v, 2, 6, 10, 14, (order) >> 40, word, rotate),                                    \
     BLAKE2S_MIX(v, 3, 7, 11, 15, (order) >> 32, word, rotate),                                    \
     BLAKE2S_MIX(v, 0, 5, 10, 15, (order) >> 24, word, rotate),                                    \
     BLAKE2S_MIX(v, 1, 6, 11, 12, (order) >> 16, word, rotate),                                    \
     BLAKE2S_MIX(v, 2, 7, 8, 13, (order) >> 8, word, rotate),                                      \
     BLAKE2S_MIX(v, 3, 4, 9, 14, order, word, rotate))
#define BLAKE2S_ROUNDS(v, word, rotate)                                                            \
    (BLAKE2S_ROUND(v, 0x0123456789abcdefULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0xea489fd61c02b753ULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0xb8c052fdae367194ULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0x7931dcbe265a40f8ULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0x905724afe1bc683dULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0x2c6a0b834d75fe19ULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0xc51fed4a0763928bULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0xdb7ec13950f4862aULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0x6fe9b308c2d714a5ULL, word, rotate),                                        \
     BLAKE2S_ROUND(v, 0xa2847615fb9e3cd0ULL, word, rotate))
#define BLAKE2S_EIGHT(f, a) f(a, 0), f(a, 1), f(a, 2), f(a, 3), f(a, 4), f(a, 5), f(a, 6), f(a, 7)
#define BLAKE2S_STATE(state, i) state(i)
#define BLAKE2S_IV(Word, i) ((Word){0} + iv.words[i])
#define BLAKE2S_FINISH(state, i) (state(i) ^= v[i] ^ v[8 + (i)])

// A compression in words of type `Word`, where `state(i)` is word i of the chaining value. `bytes`
// counts the message up to the end of this block, without its zero padding.
#define BLAKE2S_COMPRESS(Word, state, word, rotate, bytes, last)                                   \
    do {                                                                                           \
        const Digest iv = blake2s_iv();                                                            \
        Word v[16] = {BLAKE2S_EIGHT(BLAKE2S_STATE, state), BLAKE2S_EIGHT(BLAKE2S_IV, Word)};       \
        v[12] ^= (uint32_t)(bytes);                                                                \
        v[13] ^= (uint32_t)((bytes) >> 32);                                                        \
        v[14] ^= (last) ? UINT32_MAX : 0;                                                          \
        BLAKE2S_ROUNDS(v, word, rotate);                                                           \
        BLAKE2S_EIGHT(BLAKE2S_FINISH, state);                                                      \
    } while (0)

SCALAR void blake2s_compress(Digest *state, const uint32_t block[16], uint64_t bytes, bool last) {
#define STATE(i) state->words[i]
#define WORD(i) block[i]
    BLAKE2S_COMPRESS(uint32_t, STATE, WORD, rotate_right32, bytes, last);
#undef STATE
#undef WORD
}

// A running hash. It is a plain value: copy it to fork the message.
typedef struct {
    Digest state;
    uint32_t block[16];
    uint64_t bytes;
} Blake2s;

SCALAR Blake2s blake2s_begin(void) {
    const Blake2s hash = {blake2s_initial(), {0}, 0};
    return hash;
}

SCALAR void blake2s_update(Blake2s *hash, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const size_t held = hash->bytes % BLAKE2S_BLOCK_BYTES;
        if (held == 0 && hash->bytes) { // only now is the full block known not to be the last
            blake2s_compress(&hash->state, hash->block, hash->bytes, false);
            memset(hash->block, 0, sizeof hash->block);
        }
        const size_t taken = min_size(bytes - done, BLAKE2S_BLOCK_BYTES - held);
        memcpy((uint8_t *)hash->block + held, (const uint8_t *)data + done, taken);
        hash->bytes += taken;
        done += taken;
    }
}

SCALAR Digest blake2s_end(const Blake2s *hash) {
    Digest digest = hash->state;
    blake2s_compress(&digest, hash->block, hash->bytes, true);
    return digest;
}

SCALAR Digest blake2s(const void *data, size_t bytes) {
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, data, bytes);
    return blake2s_end(&hash);
}
