// The secret that opens a published commitment, and the count of its openings.
//
// Every proof reveals some columns of the commitment, and its masks cover only so many. So each
// proof first takes a numbered slot, by creating a file in the directory KEY.spent. Creation is
// atomic on cluster file systems, where locks are not, and a job that dies has spent its slot.
#pragma once

#include "kernels/arith/chacha.h"
#include "model/files.h"
#include "store/output.h"

enum {
    DEFAULT_BUDGET = 1000,
    // Beyond its budget, a model's commitment hides the training proof that made it, its range or
    // renewal proof, and two attempts to renew it.
    RENEWAL_SLOTS = 2,
    RESERVED_OPENINGS = 2 + RENEWAL_SLOTS,
};

typedef struct {
    const char *path;
    Binding binding;
    Digest id, graph; // of the model or the data; of the graph
    Seed seed;
    size_t budget; // 0 if it hides nothing, and then serves any number of proofs
    bool seeded;   // it, or a key that it was renewed or trained from, was made with --seed
    bool exposed;  // a commitment that it renews hid nothing
} Key;

// Whether what it commits to is still secret.
bool key_hides(const Key *key);

Status key_read(const StoreFile *file, Key *key);
// Refuses --seed with a key that was made without it.
Status key_open(Arena *arena, const Run *run, const char *path, Key *key);
void key_write(Output *output, const Key *key);
size_t key_slots_spent(const Key *key);

// Collective. Takes a slot, which is given back when the arena is freed unless `slot_keep` was
// called: until then, nothing of the proof has left the job.
typedef struct Slot Slot;
Status slot_take(Arena *arena, Cluster *cluster, const Key *key, bool to_renew, Slot **slot);
void slot_keep(Slot *slot);
