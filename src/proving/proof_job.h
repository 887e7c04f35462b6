// What `prove` and `train` share: one proof, from its files to its bytes. Every call is collective.
#pragma once

#include "files/samples.h"
#include "output/checkpoint.h"
#include "proving/key.h"

typedef struct {
    Arena *arena;
    const Run *run;
    const ProveRequest *request;
    Model model;
    CommitmentKey key, data_key; // the second only for published data
    Samples samples;
    Claim claim;
    bool hides[ROLES];
    Teams teams; // once the job has begun
    Openers *openers;
    Seed fresh; // every secret of this proof derives from it
    Output *output;
    BudgetSlot *slots[4]; // of the model, the data, the base and the state
    Checkpoint checkpoint;
    Bytes earlier; // the part of the proof that was saved
    Bytes *proof;
    double seconds;
} ProofJob;

// Opens the model, its key and the samples. `training` is NULL for an inference. The job belongs to
// the arena.
Status proof_job_open(Arena *arena, const Run *run, const ProveRequest *request,
                      const TrainRequest *training, ProofJob **job);
// Checks memory and creates the result. Then either resumes, with the saved seed, or draws a seed
// and takes a slot of each budget.
Status proof_job_begin(ProofJob *job);
// Proves the claim, and writes it to the result, which is left to commit.
Status proof_job_run(ProofJob *job);
// Gives the files their names, and removes the checkpoint.
Status proof_job_finish(const ProofJob *job, Output *const *outputs, size_t count,
                        ProveResult *result);
// For a proof that can never be finished: gives back its memory and its slots, and removes its
// checkpoint.
void proof_job_abandon(ProofJob *job);
