// The secret that opens a published commitment, and the count of its openings.
//
// Every proof reveals some columns of the commitment, and its masks cover only so many. So each
// proof first takes a numbered slot, by creating a file in the directory KEY.spent. Creation is
// atomic on cluster file systems, where locks are not, and a job that dies has spent its slot.
#pragma once

#include "files/models.h"
#include "kernels/arith/chacha.h"
#include "output/output.h"
#include "proving/proving.h"

typedef struct CommitmentKey {
    const char *path; // beside which its proofs are counted
    Binding binding;
    Digest id, graph; // of the model or the data; of the graph
    Seed seed;
    size_t budget; // 0 if it hides nothing, and then serves any number of proofs
    bool seeded;   // it, or a key that it was renewed or trained from, was made with --seed
    bool exposed;  // its values can be had from another file
    bool checksummed;
    CommitmentTop top; // of the commitment's tree; a key of format 1 has none in its file
    // Within a model's key, or NULL. A tuned model's base has the path of the key that it came
    // from.
    struct CommitmentKey *base, *state;
    Progress progress; // of the state
} CommitmentKey;

// Whether what it commits to is still secret.
bool key_hides(const CommitmentKey *key);

Status key_read(const StoreFile *file, CommitmentKey *key);
// Refuses --seed with a key that was made without it.
Status key_open(Arena *arena, const Run *run, const char *path, CommitmentKey *key);
// Collective. Takes the top from the commitment that the key opens, and is needed before it is
// written.
void key_keep_top(Arena *arena, CommitmentKey *key, const Commitment *commitment);
// Collective. `shown` is the public model that it is the key of, or NULL for data.
void key_write(Output *output, const CommitmentKey *key, const PublicModel *shown);
// Has `openers` open the key's commitment in that role, and say `mismatch` if its values changed.
void key_lend(const CommitmentKey *key, Role role, const char *mismatch, Openers *openers);
// Collective. Keeps the top that a key of format 1 lacks in the file KEY.top, for later proofs.
// That only saves time, so a failure is a warning.
void key_cache_top(const Run *run, const CommitmentKey *key, const Commitment *commitment);
// NAME.h5 or NAME.pub.h5 gives NAME.KIND.h5.
const char *sibling_path(Arena *arena, const char *path, const char *kind);
// Opens the key at `path`, or with NULL the one beside the model. Checks that it is the model's,
// and prepares `openers` to open the model's commitment.
Status key_open_for_model(Arena *arena, const Run *run, const Model *model, const char *path,
                          CommitmentKey *key, Openers *openers);

// ---- The keys within a model's; a group is "/base", "/state", or "" for the key itself ----

Status key_read_whole(const StoreFile *file, const char *group, CommitmentKey *key);
void key_write_group(Output *output, const char *group, const CommitmentKey *key);
Status key_read_parts(const StoreFile *file, CommitmentKey *key);
void key_write_parts(Output *output, const CommitmentKey *key, const PublicModel *shown);
// Gives `shown` its base, of which the key has a copy for the models that are trained from it.
Status key_read_base_editions(Arena *arena, const CommitmentKey *key, PublicModel *shown);
// The model's key or its base's, whichever has a budget that ends first.
const CommitmentKey *key_nearest_its_end(const CommitmentKey *key);
// Of that one; `budget` is 0 if neither has any.
size_t key_proofs_left(const CommitmentKey *key, size_t *budget);

// ---- Files and slots ----

enum { KEY_FILE, PUBLIC_FILE };
typedef struct {
    const char *public_path, *public_format;
    bool replace_key;
    const FileState *renewed; // in a renewal, both files as they were before they were read
} KeyFiles;
// Collective. Creates a key's file and its public file, both marked as seeded if the key is.
Status key_create_files(Arena *arena, const Run *run, const CommitmentKey *key, KeyFiles files,
                        Output *outputs[2]);

size_t key_slots_spent(const CommitmentKey *key);
// Collective. Notes, beside the count, that what the key commits to is about to be given away.
Status key_mark_exposed(Cluster *cluster, const CommitmentKey *key);
bool key_has_exposed_mark(const CommitmentKey *key);

// Collective. Takes a slot, which is given back when the arena is freed unless `slot_keep` was
// called: until then, nothing of the proof has left the job.
typedef struct BudgetSlot BudgetSlot;
Status slot_take(Arena *arena, Cluster *cluster, const CommitmentKey *key, BudgetSlot **slot);
void slot_keep(BudgetSlot *slot);
// At once, unless it was kept. Both take NULL.
void slot_give_back(BudgetSlot *slot);
// Collective. A renewal is seen by nobody until its files have their names, so its slot is a file
// to commit with them, and an attempt that fails costs nothing. NULL if the key counts nothing.
Status slot_for_renewal(Arena *arena, const Run *run, const CommitmentKey *key, Output **slot);
