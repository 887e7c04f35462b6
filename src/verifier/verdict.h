// What a proof that holds has shown, in words that claim no more than was checked.
#pragma once

#include "verifier/claim.h"
#include "verifier/graph/influence.h"

enum { MAX_CAVEATS = 16 }; // of one proof

// What quantising cost the samples. Any others that round to the same integers would match too.
typedef struct {
    double error; // the largest in size
    double share; // the largest, over inputs, of its error divided by its largest value
} InputRounding;

typedef struct {
    Claim claim;
    Digest model_id, new_model_id, data_id; // as far as the claim binds them
    double security_bits;                   // the least of all the proofs checked
    bool wastes_queries;                    // one of them does, which that figure leaves out
    bool hides[ROLES];                      // for the commitments that the claim binds
    size_t proof_bytes;
    Influence influence;
    bool compared_inputs;
    InputRounding rounding; // if it did
    Digest state_id, new_state_id;
    size_t dropped_steps; // of the model's optimiser's state, if training did not go on from it
    const struct Lineage *lineage; // NULL unless one was given
    size_t compared_requests;      // that are the reader's own lines
} Verified;

// Whether every commitment of the claim hides.
bool all_hide(const Claim *claim, const bool hides[ROLES]);

// Training ties three commitments together. Open weights and open samples give the trained weights,
// and open trained weights give the model's: all that did not train, and the rest to within a few
// steps.
void hides_after_training(bool hides[ROLES]);

// One sentence.
const char *verdict_statement(Arena *arena, const Claim *claim);

// What a reader might take to be proved, and is not: a sentence each, and then NULL.
const char **verdict_caveats(Arena *arena, const Verified *verified);

// ---- training_verdict.c ----

const char *training_statement(Arena *arena, const Claim *claim);
// Which weights the training could change.
const char *verdict_changes(Arena *arena, const Verified *verified);
// As `verdict_caveats`, but for the optimiser's state, of which the second speaks, or is NULL.
// `is_made` if another proof has shown where that state came from.
const char **training_caveats(Arena *arena, const Verified *verified);
const char *state_caveat(Arena *arena, const Verified *verified, bool is_made);
