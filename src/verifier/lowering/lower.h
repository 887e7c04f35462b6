// The parts of lowering a claim, for the files that share the work.
#pragma once

#include "verifier/claim.h"
#include "verifier/lowering/operator.h"

// The samples of one pass: (first + i) mod total, for i < count.
typedef struct {
    size_t first, count, total;
} Batch;

// Samples that no strand may part, and the rows that they put through the graph: samples, or
// tokens.
typedef struct {
    size_t samples, rows;
} Bundle;

// ---- lower.c ----

// Names the node in messages, and lets a new segment start. `batch` may be NULL.
void lower_begin(Lowering *lowering, const char *what, const Node *node, const Batch *batch);
// By node: the one computed node before it that it or a later node uses; NULL if there are several.
const Node **lower_find_edges(Arena *arena, const Graph *graph);
// Commits the claim's private samples of an input, or of the targets.
Value lower_private(Lowering *lowering, const Claim *claim, const Node *node);
// One node, before which a fork may start if it is the edge of a layer.
void lower_node(Lowering *lowering, const Node *node, const Batch *batch);
// Every node that is not a source.
void lower_forward(Lowering *lowering, const Batch *batch);
Value lower_batch(Lowering *lowering, Value data, const Batch *batch);

// A weight, or a tensor of an optimiser's state, in the commitment that holds it.
Value lower_stored(Lowering *lowering, Secrets secrets, const Node *node, CommitmentId from);

// ---- slices.c ----

// As `lower_forward`, for an inference, but a node that is larger than a segment goes in slices. An
// output may then be published already, and has no parts. In generation it has only the places that
// choose a token.
void lower_forward_in_slices(Lowering *lowering, const Claim *claim, const Batch *batch);

// ---- sequence.c ----

// The samples from `first` on that share sheets.
Bundle sequence_group(const Claim *claim, size_t first);
// One strand of an inference on a graph with tokens. `data` is [samples, tokens], or NULL if the
// inputs are public.
void lower_sequences(Lowering *lowering, const Claim *claim, const Value *data, Range samples);

// ---- weights.c ----

// Commits the digits of a weight, whose values are the hint's, in the layout of the model's
// commitment.
Value weight_commit(Circuit *circuit, const Node *weight, Value hint, CommitmentId into);
// The same of a value, to which they must be equal.
Value weight_copy(Circuit *circuit, const Node *weight, Value value, CommitmentId into);
// Whether `weight_commit` takes the digits in the layout that it returns.
bool weight_is_stored_plainly(const Format *format, const Node *weight);

// ---- train.c ----

Status learning_rate_check(double rate);
Status training_check(Arena *arena, const Claim *claim);
// By node: whether a gradient reaches it from the output, on its way to a trainable weight.
const bool *training_nodes(Arena *arena, const Graph *graph);
// The targets as a tensor of the graph's.
Node training_targets(const Graph *graph);
// `lowering` has the weights; the data is [samples, ...].
void lower_training(Lowering *lowering, const Claim *claim, Value inputs, Value targets);

// ---- loss.c ----

// The number of the axis that holds all of the node's two or more elements, or -1.
int loss_class_axis(const Node *node);
// Replaces the targets by their digits. None may be negative, and along the axis they must sum to
// 1, within the room that their rounding needs. Gives that sum.
Value loss_require_distribution(Circuit *circuit, Value *targets, int axis);
Status loss_check(Loss loss, const Node *output);
// Of the sum over samples, and for the mean squared error, halved. `table` is kept between calls.
Value loss_gradient(Lowering *lowering, Loss loss, const Node *output, Value targets,
                    const int64_t **table);
// What turns that gradient into the mean's, times the learning rate.
double loss_rate(const Claim *claim);
