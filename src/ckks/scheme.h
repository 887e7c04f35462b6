// CKKS keys, encryption and decryption, on batches in device memory. Given the same random values,
// each step gives the same words as Microsoft SEAL.
#pragma once

#include "ckks/rns.h"

// Keys have a limb for every prime. One that is absent has no words.
typedef struct {
    RnsBatch secret;          // one item of one part
    RnsBatch public_key;      // one encryption of zero
    RnsBatch relinearisation; // an encryption for each prime but the special one
} CkksKeys;

// The keys last until the arena is freed.
CkksKeys ckks_generate_keys(Arena *arena, const CkksContext *context, const Seed *seed);

// Real slots, in device memory, as `Encoding` reads them. No slot times the scale passes 2^62.
typedef struct {
    const double *values;
    size_t poly_step, slot_step, filled;
    double scale;
} Slots;

// Encodes and encrypts `out.count` fresh ciphertexts, under the secret key if `keys` has it, and
// else under the public key. Their randomness depends on the seed and on their numbers, which count
// from `first`: no number may be used twice with one seed.
void ckks_encrypt(const CkksContext *context, RnsBatch out, const CkksKeys *keys, Slots slots,
                  const Seed *seed, size_t first);
// The public seed of that secret-key encryption's second part.
MaskSeed ckks_mask_seed(const Seed *seed, size_t number);
// Fills the last parts from their seeds, which are in host or device memory.
void ckks_expand_masks(const CkksContext *context, RnsBatch out, const MaskSeed *seeds);

// Adds a fresh encryption of zero under the public key, numbered as in `ckks_encrypt`. To anyone
// without the secret key, the sum is independent of what it was computed from.
void ckks_rerandomise(const CkksContext *context, RnsBatch ciphertexts, RnsBatch public_key,
                      const Seed *seed, size_t first);

// Writes [count, slots] real parts to device memory.
void ckks_decrypt_on_device(const CkksContext *context, double *values, RnsBatch ciphertexts,
                            RnsBatch secret, double scale);
// The same, to host memory.
void ckks_decrypt(const CkksContext *context, double *values, RnsBatch ciphertexts, RnsBatch secret,
                  double scale);

// The steps of the above, with their random values given. Integers are [count, degree]
// coefficients.

void ckks_encode(const CkksContext *context, int64_t *integers, Slots slots, size_t count);
// (noisy - a s, a), where `noisy` is the message plus the noise.
void ckks_encrypt_secret(const CkksContext *context, RnsBatch out, RnsBatch secret,
                         const MaskSeed *seeds, const int64_t *noisy);
// (key u + noise) / P + message. The noise is [2, count, degree].
void ckks_encrypt_public(const CkksContext *context, RnsBatch out, RnsBatch public_key,
                         const int64_t *message, const int64_t *u, const int64_t *noise);
// Turns encryptions of zero, one for each prime but the special one, into a relinearisation key.
void ckks_add_secret_square(const CkksContext *context, RnsBatch key, RnsBatch secret);
