// Checking a proof file against a public model. Needs neither ranks nor a device.
#pragma once

#include "files/models.h"
#include "files/proved_requests.h"

typedef struct {
    const char *proof, *model;
    // The rest may be NULL, but a training proof needs `new_model`.
    const char *new_model;
    const char *input, *outputs; // arrays that must be the proof's
    const char *data;            // a commitment that must be the one to the proof's private data
    // Ids, in hexadecimal, that the model and the new model must have, or be renewals of.
    const char *expect, *expect_new;
    double min_bits;
    RequestSource requests; // lines that must each be in a proof
    double within;          // the most slack to accept in greedy answers
    // Proofs of training and public models, in any order, that must lead to the model. `expect` is
    // then the id of the model that they start from.
    const char *const *lineage;
    size_t lineage_count;
} VerifyRequest;

// STATUS_REJECTED if the proof, or any proof that it rests on, does not hold; STATUS_BAD_INPUT if
// a file is not one of the right kind. The result belongs to the arena.
Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified);
// One link of a lineage.
Status verify_training_file(const StoreFile *file, const Expected *expected, Verified *verified);
// The same for several proofs of inference, in place of `request->proof`. All must hold. The model
// is read and checked once.
Status verify_several(Arena *arena, const VerifyRequest *request, const char *const *proofs,
                      size_t count, Verified *verified);
