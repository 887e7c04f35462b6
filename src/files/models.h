// Reading models, public models and data commitments; docs/spec/formats.md describes the files.
// What is read belongs to the file's arena. Writing is in proving/write.h.
#pragma once

#include "files/store.h"
#include "files/touched.h"
#include "verifier/published.h"

#define MODEL_FORMAT "tessera-model"
#define PUBLIC_MODEL_FORMAT "tessera-public-model"
#define DATA_FORMAT "tessera-data-commitment"
#define KEY_FORMAT "tessera-commitment-key"
#define PROOF_FORMAT "tessera-proof"
#define OUTPUTS_FORMAT "tessera-outputs"
// The latest version of each. A file is written with the earliest version that can hold it.
enum {
    MODEL_VERSION = 2,
    PUBLIC_MODEL_VERSION = 2,
    DATA_VERSION = 2,
    KEY_VERSION = 2,
    PROOF_VERSION = 2,
    OUTPUTS_VERSION = 1,
};

Status digest_read(const StoreFile *file, const char *dataset, Digest *digest);
// The attribute `proof_format` of a proof or a commitment, which is 1 if it is absent.
Status format_read(const StoreFile *file, const char *object, const Format **format);
// A commitment's `root`, `openings` and format, in a group.
Status binding_read(const StoreFile *file, const char *group, Binding *binding);
Status size_read(const StoreFile *file, const char *object, const char *name, int64_t min,
                 int64_t max, size_t *value);

typedef struct {
    StoreFile file;
    const char *text; // the graph as it was written, with its names
    size_t text_bytes;
    Graph graph;
    Digest digest;        // of the graph
    bool narrow;          // every weight is stored as int16
    StoreFile base;       // has the frozen weights: the same file, unless it names another
    FileState base_state; // when that was opened
} Model;

// All but the weights, which the file need not have.
Status model_read_graph(const StoreFile *file, Model *model);
// Checks the weights' shapes; their values are read when they are needed.
Status model_read(const StoreFile *file, Model *model);
Status model_open(Arena *arena, const char *path, Model *model);
Secrets model_weights(const Model *model);
// Part of a node's tensor, from a group such as "weights".
Status tensor_read(const StoreFile *file, const char *group, const Node *node, Element as,
                   Range range, void *values);

// The group /base, of a public model or of a key, if the model's graph has a frozen base.
Status public_base_read(const StoreFile *file, PublicModel *model);
// Checks no proof.
Status public_model_read(const StoreFile *file, PublicModel *model);
// The file may come from anyone, and must hold nothing else.
Status public_model_open(Arena *arena, const char *path, PublicModel *model);
// The group /data, of a proof or of a published commitment; and the whole of the latter.
Status data_commitment_read(const StoreFile *file, DataCommitment *data);
Status published_data_read(const StoreFile *file, DataCommitment *data);
// The file may come from anyone, and must hold nothing else.
Status data_commitment_open(Arena *arena, const char *path, DataCommitment *data);
