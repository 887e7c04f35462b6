// Checking a proof file against a public model. Needs neither ranks nor a device.
#pragma once

#include "model/files.h"
#include "model/verdict.h"

enum { DEFAULT_MIN_BITS = 128 };

typedef struct {
    const char *proof, *model;
    // The rest may be NULL, but a training proof needs `new_model`.
    const char *new_model;
    const char *input, *outputs; // arrays that must be the proof's
    const char *data;            // a commitment that must be the one to the proof's private data
    // Ids, in hexadecimal, that the model and the new model must have, or be renewals of.
    const char *expect, *expect_new;
    double min_bits;
} VerifyRequest;

// STATUS_REJECTED if the proof, or any proof that it rests on, does not hold; STATUS_BAD_INPUT if
// a file is not one of the right kind. The result belongs to the arena.
Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified);

// For a claim whose public values and roots are known. Lowers `security_bits` to the proof's.
Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits);
// Shows that all its generations hold one set of weights, all in range.
Status generations_verify(const PublicModel *model, double min_bits, double *security_bits);
