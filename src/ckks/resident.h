// CKKS on ciphertexts that stay on one device, for a service that answers many queries.
#pragma once

#include "ckks/plan.h"

// What ties keys and ciphertexts to one another.
typedef struct {
    const CkksContext *context;
    const char *name;        // for messages
    Fingerprint fingerprint; // empty if it is not known
    bool seeded;             // and so not secret
} CkksOrigin;

typedef struct {
    CkksOrigin origin;
    CkksKeys keys;
} ResidentKey;

typedef struct {
    CkksOrigin origin;
    CkksLayout layout; // without seeds
    RnsBatch batch;
} Resident;

// Results stay on the device until the arena is freed. One that would not fit there is refused,
// and leaves the device usable.

// `context` has the file's parameters.
Status resident_load(Arena *arena, const CkksContext *context, const Ciphertexts *file,
                     Resident *out);
Status resident_save(Arena *arena, const Resident *ciphertexts, const char *path);
// From words in host memory, which are checked, as is all that `out` says of them already.
Status resident_receive(Arena *arena, const ResidentKey *key, const uint64_t *words, size_t count,
                        Resident *out);

// Clear vectors are [count, dim], in host memory.
typedef struct {
    const double *values;
    size_t count, dim;
} HostVectors;

Status resident_encrypt(Arena *arena, const ResidentKey *key, HostVectors vectors,
                        CkksContent content, unsigned scale_bits, Resident *out);

typedef struct {
    HostVectors clear;
    const Resident *encrypted; // or else
    const ResidentKey *key;    // public; may be NULL
    bool hide;
} ResidentQueries;

Status resident_score(Arena *arena, const Resident *gallery, const ResidentQueries *queries,
                      Resident *out);

// To host arrays of `count` elements each. With `top`, either may be NULL.
Status resident_decrypt(Arena *arena, const ResidentKey *key, const Resident *ciphertexts,
                        size_t top, double *values, int64_t *indices, size_t count);
