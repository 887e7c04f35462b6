// The verifier's entry: it takes a proof's bytes and arrays, and gives a verdict.
//
// It runs in two steps, because the shapes of the public arrays follow from the header:
//
//     statement_begin;  fill in the claim's input and output values;  statement_verify
//
// Both give STATUS_REJECTED for what is false, STATUS_BAD_INPUT for a wrong expectation, and
// STATUS_FAILED if memory runs out. Neither ends the process.
#pragma once

#include "verifier/published.h"
#include "verifier/verdict.h"

enum { DEFAULT_MIN_BITS = 128 };

// What a proof says of itself, all of which its bytes then have to bear out. Counts that do not
// apply are 0.
typedef struct {
    const Format *format;
    ClaimKind kind; // inference or training
    Digest model_id, new_model_id;
    size_t segment_cells, fork_cells, samples, batch;
    size_t prompt, generated;
    Requests requests; // in place of those two
    uint64_t within;
    Digest nonce;
    size_t steps;
    double learning_rate;
    Loss loss;
    Tuning tuning;
    DataCommitment data; // present if the inputs are private
    bool seeded;         // its masks came from --seed
} ProofHeader;

// The ids of editions whose proofs have been checked, which a lineage would check many times.
typedef struct KnownEdition {
    Digest id;
    double security_bits;
    struct KnownEdition *next;
} KnownEdition;
typedef struct {
    Arena *arena;
    KnownEdition *first;
} KnownEditions;

// What the reader holds and requires. All but the model may be NULL, but training needs
// `new_model`.
typedef struct {
    const PublicModel *model, *new_model;
    const DataCommitment *data;
    // Ids, in hexadecimal, that the two models must have, or be renewals of.
    const char *model_id, *new_model_id;
    double min_bits;
    uint64_t within; // the most slack to accept in greedy answers, in millionths
    KnownEditions *known;
} Expected;

// Makes `verified->claim`, which belongs to the arena. Nothing is proved yet.
Status statement_begin(Arena *arena, const ProofHeader *header, const Expected *expected,
                       Verified *verified);
// Checks the proof, and every proof in the public models.
Status statement_verify(const Expected *expected, const uint8_t *proof, size_t proof_bytes,
                        Verified *verified);

// The parts of that. Each lowers `security_bits` to what its proofs give.
Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits);
// Rejects a model that has not this id, in hexadecimal, and renews none that has. NULL takes any.
Status model_check_expected(Arena *arena, const PublicModel *model, const char *id);
// Shows that all of a model's editions hold one set of weights, all in range; its base's too.
Status editions_verify(const PublicModel *model, double min_bits, double *security_bits);
