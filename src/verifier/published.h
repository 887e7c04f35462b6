// What an owner publishes before any proof, a public model or a commitment to data, and its id.
#pragma once

#include "verifier/claim.h"

enum { MAX_EDITIONS = 1024 };
#define MAX_PROOF_BYTES ((size_t)1 << 33)

bool digest_equal(Digest a, Digest b);
const char *digest_text(Arena *arena, Digest digest);

// One commitment to a model's weights. The first carries a range proof. Each later one is a
// renewal, whose proof shows that it is in range and holds the weights of the one before.
typedef struct {
    Binding binding;
    uint64_t segment_cells;
    const uint8_t *proof;
    size_t proof_bytes;
    Digest id;
    size_t base_edition; // if the model has a frozen base
} Edition;

// An optimiser's, as the training that made a model left it.
typedef struct {
    Binding binding; // not present if the model has none
    Progress progress;
} OptimiserState;

Digest state_id(const OptimiserState *state);

typedef struct PublicModel {
    const char *path;
    const Graph *graph;
    Digest digest;
    Edition *editions; // with room for one more
    size_t count;
    bool seeded;
    bool exposed; // its owner says that the weights can be had from another file
    // A frozen base has editions of its own, as if it were a model, and every model that is trained
    // from it shows them too.
    struct PublicModel *base;
    OptimiserState state;
} PublicModel;

// With no editions, but room for `room`. NULL if the graph has no frozen base.
PublicModel *public_base_begin(Arena *arena, const PublicModel *model, size_t room);
// The edition of the base that one of the model's names; NULL if there is no base.
const Edition *edition_base(const PublicModel *model, size_t edition);

// Only if it has neither mark, and all its editions do, which hold the same weights, and its state,
// which tells of them. A base is apart.
bool public_model_hides(const PublicModel *model);

// What an edition's proof proves.
Claim edition_claim(const PublicModel *model, size_t edition);
// Covers the edition, all before it, the graph, the base and the state.
Digest edition_id(const PublicModel *model, size_t edition);
// `count` if no edition has the id.
size_t edition_find(const PublicModel *model, Digest id);

// Private samples, quantised for one graph.
typedef struct {
    Binding binding;
    Digest graph;
    size_t samples;
    bool labelled;
    size_t prompt;     // its length, if the samples are prompts; else 0
    bool seeded;       // its randomness came from --seed
    const Line *lines; // by sample, if a language model is to learn from them
} DataCommitment;

DataCommitment data_commitment_of(const Claim *claim, Digest graph);
bool data_commitment_hides(const DataCommitment *data);
Digest data_commitment_id(const DataCommitment *data);
