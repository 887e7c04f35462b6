// What a proof that holds has shown, in words that claim no more than was checked.
#pragma once

#include "verifier/claim.h"
#include "verifier/graph/influence.h"

// What quantising cost the samples. Any others that round to the same integers would match too.
typedef struct {
    double error; // the largest in size
    double share; // the largest, over inputs, of its error divided by its largest value
} InputRounding;

typedef struct {
    Claim claim;
    Digest model_id, new_model_id, data_id; // as far as the claim binds them
    double security_bits;                   // the least of all the proofs checked
    bool hides[ROLES];                      // for the commitments that the claim binds
    size_t proof_bytes;
    Influence influence;
    bool compared_inputs;
    InputRounding rounding; // if it did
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
