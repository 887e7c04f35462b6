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
} Edition;

typedef struct {
    const char *path;
    const Graph *graph;
    Digest digest;
    Edition *editions; // with room for one more
    size_t count;
    bool seeded;
    bool exposed; // its owner says that the weights can be had from another file
} PublicModel;

// Only if all its editions do, and it has neither mark: they hold the same weights.
bool public_model_hides(const PublicModel *model);

// What an edition's proof proves.
Claim edition_claim(const PublicModel *model, size_t edition);
// Covers the edition, all before it, and the graph.
Digest edition_id(const PublicModel *model, size_t edition);
// `count` if no edition has the id.
size_t edition_find(const PublicModel *model, Digest id);

// Private samples, quantised for one graph.
typedef struct {
    Binding binding;
    Digest graph;
    size_t samples;
    bool labelled;
    size_t prompt; // its length, if the samples are prompts; else 0
    bool seeded;   // its randomness came from --seed
} DataCommitment;

DataCommitment data_commitment_of(const Claim *claim, Digest graph);
bool data_commitment_hides(const DataCommitment *data);
Digest data_commitment_id(const DataCommitment *data);
