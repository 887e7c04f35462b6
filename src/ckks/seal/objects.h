// The bodies of Microsoft SEAL's CKKS objects. Batches here are in host memory, and contexts are on
// the CPU back end. Messages leave it to the caller to name the file.
#pragma once

#include "ckks/rns.h"

typedef enum {
    SEAL_SECRET_KEY,
    SEAL_PUBLIC_KEY,
    SEAL_RELINEARISATION_KEY,
    SEAL_CIPHERTEXT,
} SealKind;

typedef struct {
    SealKind kind;
    RnsBatch batch;
    double scale; // 1 for keys
    // A ciphertext whose second part is left out, and follows from a BLAKE2Xb seed.
    bool seeded;
    MaskSeed seed;
} SealObject;

enum { SEAL_MAX_PARAMETERS_BYTES = 17 + 24 * 257 };

bool seal_is_parameters(const Bytes *body);
// The parameters have yet to be checked.
Status seal_parse_parameters(const Bytes *body, CkksParameters *parameters);

// Of the largest body that `seal_parse` takes.
size_t seal_max_bytes(const CkksParameters *parameters);
// Checks every count and residue. The words belong to the arena, and a seeded ciphertext's have
// room for its second part. Other seeds, those of keys and SHAKE-256 ones, are expanded.
Status seal_parse(Arena *arena, const CkksContext *context, const Bytes *body, SealObject *object);

// These append a body for SEAL 4.minor.
void seal_format_parameters(Bytes *body, unsigned minor, const CkksParameters *parameters);
void seal_format(Bytes *body, unsigned minor, const CkksParameters *parameters,
                 const SealObject *object);

// SEAL's name for the level that has the first `limbs` primes.
typedef struct {
    uint64_t words[4];
} SealLevelId;
SealLevelId seal_level_id(const CkksParameters *parameters, unsigned limbs);

enum { SEAL_SCHEME_CKKS = 2, SEAL_SEED_BLAKE2XB = 1, SEAL_SEED_SHAKE256 = 2 };
