// One token of the vocabulary for each place, as a one-hot vector. That vector is the outer product
// of two short ones, for the high and the low part of the token's number, so it costs about twice
// the root of the vocabulary's size and not that size.
#pragma once

#include "verifier/lowering/operator.h"

// Values over the vocabulary have it on the last axis. In the split form these two take its place.
enum { HIGH_AXIS = LAST_AXIS - 1, LOW_AXIS = LAST_AXIS };

typedef struct {
    Value high, low;
} TokenParts;

// Zero past the vocabulary.
Value vocabulary_split(Circuit *circuit, Value x);
// 0, 1, 2, ... along the axis.
Value value_positions(Lowering *lowering, int axis, int64_t count);

// Bits in that layout, exactly one of which is set along the axis. An honest prover takes its place
// from the hint, and `place` gets where it is.
Value one_hot_bits(Lowering *lowering, Value hint, Layout layout, int axis, Value *place);

// Vectors that are 1 at the parts of each token, or with `below` at all that are lower.
TokenParts one_hot_public(Lowering *lowering, const int64_t *tokens, size_t count, bool below);
// Commits to some token of the vocabulary for each place, which an honest prover takes from the
// hint. Gives its number in `token`.
TokenParts one_hot_commit(Lowering *lowering, Value hint, Value *token);
// The element of a split value at each place's token.
Value one_hot_pick(Circuit *circuit, Value split, const TokenParts *hot);
// The split value that is 1 at every token that is lower than the place's own.
Value one_hot_step(Lowering *lowering, const int64_t *tokens, size_t count);
