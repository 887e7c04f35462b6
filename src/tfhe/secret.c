#include "tfhe/secret.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/cpu/chacha.h"
#include "kernels/cpu/fft.h"
#include "tfhe/bootstrap.h"

static void wipe(void *secret) {
    explicit_bzero(secret, sizeof(TfheSecret));
}

TfheSecret *tfhe_secret_alloc(Arena *arena, const TfheParams *params) {
    TfheSecret *secret = ARENA_ALLOC(arena, TfheSecret, 1);
    arena_defer(arena, wipe, secret);
    secret->params = params;
    return secret;
}

static void draw_bits(uint64_t *bits, size_t count, const Seed *seed, const char *purpose) {
    const Seed own = seed_derive(seed, purpose, "", 0);
    chacha_fill(bits, count, &own, 0);
    for (size_t i = 0; i < count; i++)
        bits[i] &= 1;
}

TfheSecret *tfhe_secret_generate(Arena *arena, const TfheParams *params, const Seed *seed) {
    TfheSecret *secret = tfhe_secret_alloc(arena, params);
    draw_bits(secret->lwe_key, params->shape.lwe_dimension, seed, "tfhe lwe key");
    draw_bits(secret->glwe_key, tfhe_big_words(&params->shape) - 1, seed, "tfhe glwe key");
    return secret;
}

// The Gaussian is Box and Muller's, rounded to the nearest word.
static uint64_t noise_from_words(TfheNoise noise, uint64_t first, uint64_t second) {
    if (noise.deviation > 0) {
        const double radius = sqrt(-2 * log((double)((first >> 11) + 1) * 0x1p-53));
        const double normal = radius * cos(2 * M_PI * torus_to_real(second));
        return (uint64_t)llrint(normal * noise.deviation * 0x1p64);
    }
    const uint64_t bits = first & (pow2(noise.bound_log + 2) - 1);
    return (bits >> 1) + (bits & 1) - pow2(noise.bound_log);
}

static void draw_noise(uint64_t *to, size_t count, TfheNoise noise, const Seed *seed, size_t row) {
    uint64_t *words = HOST_ALLOC(uint64_t, 2 * count);
    chacha_fill(words, 2 * count, seed, row);
    for (size_t i = 0; i < count; i++)
        to[i] = noise_from_words(noise, words[2 * i], words[2 * i + 1]);
    explicit_bzero(words, 2 * count * sizeof *words);
    free(words);
}

static uint64_t inner_product(const uint64_t *key, size_t dimension, const uint64_t *mask) {
    uint64_t sum = 0;
    for (size_t i = 0; i < dimension; i++)
        sum += mask[i] * key[i];
    return sum;
}

uint64_t tfhe_phase(const uint64_t *key, size_t dimension, const uint64_t *ciphertext) {
    return ciphertext[dimension] - inner_product(key, dimension, ciphertext);
}

void tfhe_encrypt(const TfheSecret *secret, const Seed *seed, uint64_t *ciphertexts,
                  const uint64_t *plaintexts, size_t first, size_t count) {
    const size_t dimension = tfhe_big_words(&secret->params->shape) - 1;
    const Seed masks = seed_derive(seed, "tfhe ciphertext masks", "", 0);
    const Seed noise = seed_derive(seed, "tfhe ciphertext noise", "", 0);
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        uint64_t *mask = ciphertexts + i * (dimension + 1), *body = mask + dimension;
        chacha_fill(mask, dimension, &masks, first + i);
        draw_noise(body, 1, secret->params->glwe_noise, &noise, first + i);
        *body += inner_product(secret->glwe_key, dimension, mask) + plaintexts[i];
    }
}

static void make_keyswitch_key(const TfheSecret *secret, uint64_t *bodies, const SeededRows *rows,
                               const Seed *noise) {
    const Gadget gadget = secret->params->shape.keyswitch;
#pragma omp parallel for
    for (size_t row = 0; row < rows->count; row++) {
        uint64_t mask[TFHE_MOST_LWE_BITS];
        chacha_fill(mask, rows->mask_words, &rows->seed, row);
        draw_noise(bodies + row, 1, secret->params->lwe_noise, noise, row);
        bodies[row] += inner_product(secret->lwe_key, rows->mask_words, mask) +
                       secret->glwe_key[row / gadget.levels] *
                           gadget_weight(gadget, (unsigned)(row % gadget.levels));
    }
}

// The GLWE key's spectra, divided by N/2, for exact products with it.
typedef struct {
    unsigned lg_points, polynomials;
    Complex *twiddles, *spectra;
} KeySpectra;

// A limb's products stay under 2^22 * kN <= 2^36, so the FFT's error is far below 1/2.
enum { LIMB_BITS = 22 };

// `work` holds two spectra.
static void add_key_product(uint64_t *body, const KeySpectra *key, const uint64_t *mask,
                            Complex *work) {
    const size_t points = pow2(key->lg_points), low_bits = pow2(LIMB_BITS) - 1;
    Complex *sum = work + points;
    for (unsigned shift = 0; shift < 64; shift += LIMB_BITS) {
        memset(sum, 0, points * sizeof *sum);
        for (size_t i = 0; i < key->polynomials; i++) {
            const uint64_t *low = mask + 2 * i * points, *high = low + points;
            for (size_t c = 0; c < points; c++)
                work[c] = complex_of((int)(low[c] >> shift & low_bits),
                                     (int)(high[c] >> shift & low_bits));
            fft_forward(work, key->twiddles, key->lg_points);
            fft_add_products(sum, work, key->spectra + i * points, points);
        }
        fft_inverse(sum, key->twiddles, key->lg_points);
        for (size_t c = 0; c < points; c++) {
            body[c] += (uint64_t)(int64_t)round_to_even(sum[c].re) << shift;
            body[c + points] += (uint64_t)(int64_t)round_to_even(sum[c].im) << shift;
        }
    }
}

// A classic GGSW holds a key bit. GGSW j of a group holds 1 if the group's bits spell j.
static uint64_t ggsw_message(const TfheSecret *secret, size_t ggsw) {
    const unsigned group = secret->params->shape.group;
    if (group == 1)
        return secret->lwe_key[ggsw];
    uint64_t spelled = 1;
    for (unsigned t = 0; t < group; t++)
        spelled &= ~(secret->lwe_key[(ggsw >> group) * group + t] ^ ggsw >> (group - 1 - t));
    return spelled;
}

static void add_ggsw_plaintext(uint64_t *body, const TfheSecret *secret, size_t row) {
    const TfheShape *shape = &secret->params->shape;
    const size_t degree = pow2(shape->lg_degree), polynomial = row % (shape->glwe_dimension + 1);
    const unsigned level = (unsigned)(row % tfhe_ggsw_rows(shape)) / (shape->glwe_dimension + 1);
    const uint64_t term =
        ggsw_message(secret, row / tfhe_ggsw_rows(shape)) * gadget_weight(shape->bootstrap, level);
    if (polynomial == shape->glwe_dimension)
        body[0] += term;
    else
        for (size_t c = 0; c < degree; c++)
            body[c] -= term * secret->glwe_key[polynomial * degree + c];
}

static KeySpectra transform_key(const TfheSecret *secret) {
    const TfheShape *shape = &secret->params->shape;
    const size_t points = pow2(shape->lg_degree - 1);
    const KeySpectra key = {shape->lg_degree - 1, shape->glwe_dimension,
                            HOST_ALLOC(Complex, points),
                            HOST_ALLOC(Complex, shape->glwe_dimension * points)};
    fft_fill_twiddles(key.twiddles, key.lg_points);
    for (size_t i = 0; i < key.polynomials; i++) {
        const uint64_t *low = secret->glwe_key + 2 * i * points, *high = low + points;
        for (size_t c = 0; c < points; c++)
            key.spectra[i * points + c] =
                complex_of((int)low[c] / (double)points, (int)high[c] / (double)points);
        fft_forward(key.spectra + i * points, key.twiddles, key.lg_points);
    }
    return key;
}

static void wipe_and_free(Complex *spectra, size_t points) {
    explicit_bzero(spectra, points * sizeof *spectra);
    free(spectra);
}

static void make_bootstrap_key(const TfheSecret *secret, uint64_t *bodies, const SeededRows *rows,
                               const Seed *noise) {
    const KeySpectra key = transform_key(secret);
    const size_t degree = rows->body_words;
#pragma omp parallel
    {
        uint64_t *mask = HOST_ALLOC(uint64_t, rows->mask_words);
        Complex *work = HOST_ALLOC(Complex, degree);
#pragma omp for
        for (size_t row = 0; row < rows->count; row++) {
            chacha_fill(mask, rows->mask_words, &rows->seed, row);
            draw_noise(bodies + row * degree, degree, secret->params->glwe_noise, noise, row);
            add_key_product(bodies + row * degree, &key, mask, work);
            add_ggsw_plaintext(bodies + row * degree, secret, row);
        }
        wipe_and_free(work, degree);
        free(mask);
    }
    wipe_and_free(key.spectra, rows->mask_words / 2);
    free(key.twiddles);
}

TfheSeededKey tfhe_seeded_key_generate(Arena *arena, const TfheSecret *secret, const Seed *seed) {
    TfheSeededKey key = {.mask_seed = seed_derive(seed, "tfhe public seed", "", 0)};
    for (uint32_t part = 0; part < TFHE_KEY_PARTS; part++) {
        const SeededRows rows = tfhe_key_rows(&secret->params->shape, &key.mask_seed, part);
        const Seed noise = seed_derive(seed, "tfhe key noise", &part, sizeof part);
        key.bodies[part] = ARENA_ALLOC(arena, uint64_t, rows.count * rows.body_words);
        (part == TFHE_KEYSWITCH_KEY ? make_keyswitch_key
                                    : make_bootstrap_key)(secret, key.bodies[part], &rows, &noise);
    }
    return key;
}
