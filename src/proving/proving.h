// Commit, prove, train, infer and plan, from files to files. This layer alone owns the rules that
// keep secrets: which seed serves what, when a budget's slot is spent, and what a checkpoint binds.
//
// Each call is collective over `run->cluster`. Results belong to the arena. In a request, paths
// that may be NULL and counts that may be 0 have the defaults of the command line.
#pragma once

#include "files/proved_requests.h"
#include "files/samples.h"
#include "output/output.h"
#include "prover/claim.h"
#include "proving/projection.h"

enum {
    DEFAULT_BUDGET = 1000,
    // Beyond its budget, a model's commitment hides the training proof that made it, its range or
    // renewal proof, and two renewals of it, the second from a backup.
    RENEWAL_SLOTS = 2,
    RESERVED_OPENINGS = 2 + RENEWAL_SLOTS,
    MAX_BUDGET = CLAIM_MAX_OPENINGS - RESERVED_OPENINGS,
};

// Sets the claim's sizes of segment and fork, with the defaults for those that are 0.
void choose_sizes(Claim *claim, uint64_t segment_cells, uint64_t fork_cells);
// A range proof commits to none of its cells, so it starts from twice as many.
uint64_t default_range_segment_cells(const Format *format, const Graph *graph);

// How a new commitment is to hide. {0} takes the default.
typedef struct {
    size_t proofs;
    bool no_hiding;
} BudgetChoice;

// The number of proofs, which is 0 for a commitment that hides nothing.
size_t budget_chosen(BudgetChoice choice, size_t by_default);
// A commitment that is still to be made.
Binding binding_for_budget(const Format *format, size_t budget);
// The same for private samples that one proof commits to itself.
Binding binding_for_one_proof(const Format *format);

typedef struct {
    const char *model;
    const char *public_file, *key; // beside the model by default, and for data beside each other
    const char *data, *labels;     // with `data`, these arrays are committed, and not the weights
    const Format *format;
    BudgetChoice budget;
    uint64_t segment_cells;
    bool renew, force;
    size_t generate; // if it is not 0, `data` holds prompts
} CommitRequest;

typedef struct {
    const char *public_file, *key_file;
    size_t budget;
    bool hides;
    PublicModel model; // or else
    DataCommitment data;
} CommitResult;

Status proving_commit(Arena *arena, const Run *run, const CommitRequest *request,
                      CommitResult *result);

typedef struct {
    const char *model, *input, *output;
    const char *key;        // beside the model by default
    const char *data;       // a published commitment to the samples
    const char *labels;     // for training, or if `data` has any
    const char *checkpoint; // a directory
    const Format *format;
    uint64_t segment_cells, fork_cells;
    bool private_input; // which `data` and training imply
    size_t generate;
    RequestSource requests; // in place of `input`
    double within;
    Arrays arrays;                        // in place of `input`
    const struct ResidentModel *resident; // in place of `model` and `key`
} ProveRequest;

typedef struct {
    Claim claim;
    bool hides[ROLES];
    Digest new_model_id;  // after training
    const double *losses; // likewise, by step
    size_t proof_bytes;
    double seconds;
    size_t budget, proofs_left; // of the model's key
} ProveResult;

Status proving_prove(Arena *arena, const Run *run, const ProveRequest *request,
                     ProveResult *result);

// {0} is plain SGD, or the optimiser whose state the model has.
typedef struct {
    const OptimiserKind *kind;
    const double *momentum, *beta2, *epsilon;
    double weight_decay, clip;
    int lg_loss_scale;
    bool shuffled, restart;
    uint64_t shuffle_seed;
    size_t start;
} TuningRequest;

// Whether a trained model's file copies its frozen base, or names the file that has it.
typedef enum { BASE_AUTO, BASE_COPY, BASE_REFER } BaseChoice;

typedef struct {
    ProveRequest proof;
    const char *new_model; // its public file and its key go beside it
    size_t batch, steps;
    double learning_rate;
    Loss loss;
    TuningRequest tuning;
    BaseChoice base;
    BudgetChoice budget; // by default, the model's
    bool force, loss_is_given;
} TrainRequest;

// If a value overflows after the first step, it fails, but first proves the steps before that one.
// Their files have ".stepN" in their names.
Status proving_train(Arena *arena, const Run *run, const TrainRequest *request,
                     ProveResult *result);

typedef struct {
    const char *model, *input, *output;
    size_t generate;
} InferRequest;

// On any number of ranks. Gives the count of samples.
Status proving_infer(Arena *arena, const Run *run, const InferRequest *request, size_t *count);

typedef struct {
    const char *model;
    const Format *format;
    int ranks;
    size_t batch, steps; // with steps, it plans training
    double learning_rate;
    Loss loss;
    TuningRequest tuning;
    BudgetChoice budget;
    uint64_t segment_cells, fork_cells;
    bool private_input;
    size_t tokens, generate; // the length of a prompt, and of what follows it
    const char *times;       // a result that has the times of forks, to project from
    RequestSource requests;  // in place of those and the batch
    double within;
} PlanRequest;

typedef struct {
    size_t samples;
    bool hides;
    unsigned format;
    Forecast proof, commit;
    Projection projection;
} Plan;

// What an 80 GB card has free.
#define PLANNED_CAPACITY ((size_t)76 << 30)

// Runs nothing, and is not collective.
Status proving_plan(Arena *arena, const PlanRequest *request, Plan *plan);
