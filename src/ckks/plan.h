// What encrypting and scoring will give, and whether that can be trusted.
//
// A score must lie between two bounds. Above the modulus it wraps around, and under the noise it
// is lost. Both depend on the vectors' norms, so both are checked before any work is done.
#pragma once

#include "ckks/evaluate.h"
#include "ckks/files.h"
#include "ckks/vectors.h"

// The standard deviation of a slot's error after encryption, under the secret or the public key.
double ckks_fresh_error(const CkksParameters *parameters, bool secret, double scale);

typedef struct {
    const char *name; // for messages
    size_t count, dim;
    Norms norms;
} ClearVectors;

// `scale_bits` is 0 for the default. A refusal names a vector, and leaves out its norm.
Status ckks_plan_encryption(const CkksParameters *parameters, const CkksKeys *keys,
                            const ClearVectors *vectors, CkksContent content, unsigned scale_bits,
                            CkksLayout *layout);

typedef struct {
    const char *gallery_name;
    const CkksLayout *gallery;
    ClearVectors queries;        // only the name, if they are encrypted
    const CkksLayout *encrypted; // the queries, or NULL
    const CkksKeys *keys;        // those at hand
    bool hide_queries;
} SearchInputs;

// Refuses ciphertexts that are not of that content.
Status ckks_require_content(const char *name, const CkksLayout *layout, CkksContent content);
Status ckks_plan_search(const CkksParameters *parameters, const SearchInputs *inputs,
                        ScorePlan *plan, CkksLayout *scores);
