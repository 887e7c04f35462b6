// Runs a circuit: computes this rank's share of the tensors that are asked for, and of those that
// they rest on, each once, and frees each after its last use. Only stored cells stay.
#pragma once

#include "executor/run.h"
#include "executor/shares.h"
#include "verifier/circuit/parts.h"

typedef struct {
    Values values;
    int uses; // still to come
    bool ready, stored;
} TensorState;

typedef struct {
    Cluster *cluster;
    const Circuit *circuit;
    const Fault *faults, *faults_end;

    TensorState *states;
    LIST(Tensor) agenda, held;
    int segments_begun;
    uint64_t *misfit_record;
    Status status; // of the loaders
} Executor;

void executor_open(Executor *executor, Cluster *cluster, const Circuit *circuit);
void executor_close(Executor *executor);

// Schedules the remainders of these segments, and their outputs if the format has forks. Until the
// next call the remainders stay on the device, as do public tensors once they are uploaded.
void executor_begin_segments(Executor *executor, int first, int last);
// Lets go of those.
void executor_end_segments(Executor *executor);

// Takes the named commitments' cells from `stored`, which may be NULL, where it has them. Refuses
// a public value past its width. Collective.
Status executor_take_statement(Executor *executor, const StoredCells *stored);
// The narrowest type that holds a stack's cells.
ValueType executor_stack_type(const Executor *executor, size_t stack);
// Schedules a stack's tensors into a table of zeros, which the caller owns.
void executor_fill(Executor *executor, size_t stack, StoredCells cells);
// The same for a table that has its cells already.
void executor_take(Executor *executor, size_t stack, StoredCells cells);
void executor_forget(Executor *executor, size_t stack);

// Puts committed tensors, or outputs, on the agenda.
void executor_schedule(Executor *executor, Tensor tensor);
// Those that are made in these segments.
void executor_schedule_outputs(Executor *executor, int first, int last);
void executor_schedule_notes(Executor *executor);
// Computes the agenda, and refuses a value past its width. Collective.
Status executor_run(Executor *executor);
// Fills a kept stack's counts, once the keys of their segment are there.
void executor_count_lookups(Executor *executor, const Segment *segment);

// Valid until the matching `executor_release`.
Values executor_acquire(Executor *executor, Tensor tensor);
void executor_release(Executor *executor, Tensor tensor);
// The whole tensor, as a dense array on every rank's host.
void executor_download(Executor *executor, Tensor tensor, int64_t *values);
