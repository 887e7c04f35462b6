// TFHE's batched operations. Pointers are to device memory, and ciphertexts lie one after another.
#pragma once

#include "kernels/arith/chacha.h"
#include "kernels/arith/complex.h"
#include "kernels/arith/torus.h"
#include "kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

// An evaluation key, ready for one back end. The order within each array is the back end's own.
typedef struct {
    TfheShape shape;     // keyswitch digits fit 7 bits; bootstrap digits past the first, 30 in all
    Complex *twiddles;   // N/2
    Complex *roots;      // the 2N powers of exp(i pi / N)
    uint64_t *keyswitch; // tfhe_keyswitch_rows x tfhe_small_words
    Complex *bootstrap;  // tfhe_bootstrap_rows x (k + 1) spectra, in turns, divided by N/2
} TfheKey;

// Ciphertexts without their masks: that of row r is ChaCha20's stream r under the seed.
typedef struct {
    Seed seed;
    const uint64_t *bodies; // [count][body_words]
    size_t first, count;
    size_t mask_words, body_words;
} SeededRows;

// out[s][o] = bias[o] + the sum of weights[o][i] in[s][i], on ciphertexts of `words` words.
typedef struct {
    const int64_t *weights;
    const uint64_t *bias;
    size_t inputs, outputs, words;
} TfheLinear;

// A matrix whose rows are a few stencils, each laid down at many places, as a convolution's are.
// For each tap t of its stencil, output o has weights[t] times input origin[o] + offsets[t].
typedef struct {
    const uint32_t *stencil, *origin; // of each output
    const uint32_t *starts;           // stencil s has the taps from starts[s] up to starts[s + 1]
    const uint32_t *offsets;
    const int64_t *weights;
    size_t inputs, outputs;
} TfheStencils;

// out[s] = bias + term in[s], on ciphertexts of `words` words. With no bias, it adds to out[s].
typedef struct {
    TfheStencils term;
    const uint64_t *bias, *in;
    uint64_t *out;
    size_t words;
    size_t count; // from `tfhe_convolution_items`
} TfheConvolution;

typedef struct TfheKernels {
    // Writes each row's mask and then its body.
    void (*expand)(Device *, uint64_t *rows, const SeededRows *);
    void (*load_constants)(Device *, const TfheKey *);
    // Both take whole ciphertexts in TFHE-rs's order: `count` rows of the key, from `first`.
    void (*load_keyswitch)(Device *, const TfheKey *, const uint64_t *rows, size_t first,
                           size_t count);
    void (*load_bootstrap)(Device *, const TfheKey *, const uint64_t *rows, size_t first,
                           size_t count);

    // The samples that fill the device once. Batches run best in multiples of it.
    size_t (*wave)(Device *, const TfheShape *);
    // Enough for either operation below on `count` samples, or on any fewer.
    size_t (*scratch_bytes)(Device *, const TfheShape *, size_t count);
    // From the big key to the small one. Exact, so the same words on every back end.
    void (*keyswitch)(Device *, const TfheKey *, uint64_t *small, const uint64_t *big, size_t count,
                      void *scratch);
    // Modulus switch, blind rotation and sample extraction. Floating point, so back ends agree in
    // what the result decrypts to and not in its words.
    void (*rotate)(Device *, const TfheKey *, uint64_t *big, const uint64_t *small,
                   const TfheTables *, size_t count, void *scratch);

    void (*linear)(Device *, const TfheLinear *, uint64_t *out, const uint64_t *in, size_t count);
    void (*convolve)(Device *, const TfheConvolution *);
} TfheKernels;

// The words of a ciphertext that neighbouring items of a convolution take: a warp's worth.
SCALAR size_t tfhe_run_words(size_t words) {
    return words < 32 ? words : 32;
}

SCALAR size_t tfhe_convolution_items(size_t ciphertexts, size_t words) {
    return ciphertexts * round_up(words, tfhe_run_words(words));
}

// Words 8 * block onwards of a row's mask, up to eight of them.
SCALAR void tfhe_expand_block(uint64_t *mask, size_t words, const Seed *seed, size_t row,
                              size_t block) {
    const RandomBlock random = chacha_block(seed, row, block);
    UNROLL
    for (size_t i = 0; i < 8; i++)
        if (8 * block + i < words)
            mask[8 * block + i] = random.words[i];
}

#ifdef __cplusplus
}
#endif
