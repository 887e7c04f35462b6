// Checking a proof file against a public model. Needs neither ranks nor a device.
#pragma once

#include "model/files.h"

enum { DEFAULT_MIN_BITS = 128 };

typedef struct {
    const char *proof, *model;
    // The rest may be NULL, but a training proof needs `new_model`.
    const char *new_model;
    const char *input;  // an array that must be the proof's input
    const char *data;   // a commitment that must be the one to the proof's private data
    const char *expect; // an id, in hexadecimal, that the model must have, or be a renewal of
    double min_bits;
} VerifyRequest;

// What was proved.
typedef struct {
    Claim claim;
    Digest model_id, new_model_id, data_id; // as far as the claim binds them
    double security_bits;                   // the least of all the proofs checked
    bool hiding;
    bool seeded; // the proof or the model says that its randomness was not secret
    size_t proof_bytes;
} Verified;

// STATUS_REJECTED if the proof, or any proof that it rests on, does not hold; STATUS_BAD_INPUT if
// a file is not one of the right kind. The result belongs to the arena.
Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified);

// For a claim whose public values and roots are known. Lowers `security_bits` to the proof's.
Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits);
// Shows that the generations from `first` to the latest hold one set of weights, all in range.
Status generations_verify(const PublicModel *model, size_t first, double min_bits,
                          double *security_bits);
