// Reading models, public models and data commitments; docs/formats.md describes the files.
// What is read belongs to the file's arena. Writing is in prover/write.h.
#pragma once

#include "model/claim.h"
#include "store/store.h"

#define MODEL_FORMAT "tessera-model"
#define PUBLIC_MODEL_FORMAT "tessera-public-model"
#define DATA_FORMAT "tessera-data-commitment"
#define KEY_FORMAT "tessera-commitment-key"
#define PROOF_FORMAT "tessera-proof"
#define OUTPUTS_FORMAT "tessera-outputs"
enum { MODEL_FILES_VERSION = 1, MAX_GENERATIONS = 1024, MAX_PROOF_BYTES = 1 << 30 };
#define MAX_SEGMENT_CELLS ((int64_t)1 << 30)

Status digest_read(const StoreFile *file, const char *dataset, Digest *digest);
bool digest_equal(Digest a, Digest b);
const char *digest_text(Arena *arena, Digest digest);
// A commitment's `root` and `openings`, in a group.
Status binding_read(const StoreFile *file, const char *group, Binding *binding);
Status size_read(const StoreFile *file, const char *object, const char *name, int64_t min,
                 int64_t max, size_t *value);

typedef struct {
    StoreFile file;
    const char *text; // the graph as it was written, with its names
    size_t text_bytes;
    Graph graph;
    Digest digest; // of the graph
} Model;

// Checks the weights' shapes; their values are read when they are needed.
Status model_read(const StoreFile *file, Model *model);
Status model_open(Arena *arena, const char *path, Model *model);
Secrets model_weights(const Model *model);

// One commitment to a model's weights. The first carries a range proof. Each later one is a
// renewal, whose proof shows that it is in range and holds the weights of the one before.
typedef struct {
    Binding binding;
    uint64_t segment_cells;
    const uint8_t *proof;
    size_t proof_bytes;
    Digest id;
} Generation;

typedef struct {
    const char *path;
    const Graph *graph;
    Digest digest;
    Generation *generations; // with room for one more
    size_t count;
    bool seeded;
} PublicModel;

// Checks no proof.
Status public_model_read(const StoreFile *file, PublicModel *model);
// The file may come from anyone, and must hold nothing else.
Status public_model_open(Arena *arena, const char *path, PublicModel *model);
// Only if all its generations do, and none was made with --seed: they hold the same weights.
bool public_model_hides(const PublicModel *model);

// What a generation's proof proves.
Claim generation_claim(const PublicModel *model, size_t generation);
// Covers the generation, all before it, and the graph.
Digest generation_id(const PublicModel *model, size_t generation);
// `count` if no generation has the id.
size_t generation_find(const PublicModel *model, Digest id);

// Private samples, quantised for one graph.
typedef struct {
    Binding binding;
    Digest graph;
    size_t samples;
    bool labelled;
    size_t prompt; // its length, if the samples are prompts, which lie in other cells; else 0
    bool seeded;   // its randomness came from --seed
} DataCommitment;

Status data_commitment_read(const StoreFile *file, DataCommitment *data);
// The file may come from anyone, and must hold nothing else.
Status data_commitment_open(Arena *arena, const char *path, DataCommitment *data);
DataCommitment data_commitment_of(const Claim *claim, Digest graph);
bool data_commitment_hides(const DataCommitment *data);
Digest data_commitment_id(const DataCommitment *data);
