// Following a model back through the proofs of its training, to the model that they began from.
#pragma once

#include "verifier/published.h"
#include "verifier/verdict.h"

// What a proof of training says that it leads from, and to.
typedef struct {
    const char *path;
    Digest model_id, new_model_id;
} TrainingIds;

typedef struct {
    size_t proof; // its place among those that were given
    const char *path;
    const PublicModel *before, *after;
    Verified verified; // for the caller to fill, by checking the proof against these two
} Link;

typedef struct Lineage {
    Link *links; // the earliest first
    size_t count;
    const PublicModel *origin;
} Lineage;

// Puts all the proofs and public models into one chain that ends at `model`, or rejects them. Each
// link's `after` is the next one's `before`, so their weights, base and state are the same.
Status lineage_order(Arena *arena, const PublicModel *model, const TrainingIds *proofs,
                     size_t proof_count, const PublicModel *models, size_t model_count,
                     Lineage *lineage);

// Of a lineage whose links are verified.
size_t lineage_steps(const Lineage *lineage);
const char *lineage_statement(Arena *arena, const Lineage *lineage);
