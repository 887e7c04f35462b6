// The parts of a softmax that `exponentials` and `attention` share. Its numerators are a table of
// each element's distance under its row's maximum.
//
// The distances' digits show that the committed maximum is an upper bound. That it is attained
// costs no cell per element: the table's entries are shifted left and its first is made odd, so the
// low bits of a row's sum count the distances that are zero, and that count must be positive.
#pragma once

#include "verifier/lowering/operator.h"

// The low bits that hold that count, for rows of up to `size` elements.
int softmax_count_bits(int64_t size);
// For `infer`: refuses a table that leaves no room for them.
Status softmax_check_table(const Node *table, int count_bits);

typedef struct {
    const int64_t *values; // outlives the circuit
    size_t rows, keys;     // the keys past its rows give 0
    int count_bits;
} SoftmaxTable;
// Layers that share a table share its tensor, and so the verifier's work on it.
Tensor softmax_table(Lowering *lowering, SoftmaxTable table);

// A hint of the maximum along the axis, where the mask is 1. `x` is one tensor of the mask's
// layout, and `mask` may be NULL.
Value softmax_top_hint(Circuit *circuit, Value x, const Value *mask, int axis);
// Commits the hint less its low `shift` bits, and gives it with those bits set, so that a distance
// is a difference's high part. The elements have `width` bits.
Value softmax_commit_ceiling_hint(Circuit *circuit, Value top_hint, int width, int shift);
// (ceiling - x) >> shift, which must fit the run and not be negative; `masked` where the mask is 0.
Value softmax_distance(Circuit *circuit, Value ceiling, Value x, const Value *mask, int64_t masked,
                       int shift, BitRun run);
// Of a row's sum of numerators.
void softmax_require_attained(Circuit *circuit, Value sum, int count_bits);
