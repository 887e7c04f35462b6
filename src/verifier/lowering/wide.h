// Exact integers of up to WIDE_MAX_BITS bits, as sums of shifted tensors of one shape.
//
// Sums and products commit nothing until the derived bounds near the field's size. Then operands
// are split into digits and partial sums are joined by carries, so that no equation ever wraps.
#pragma once

#include "verifier/circuit/circuit.h"

enum { WIDE_MAX_BITS = 120, WIDE_MAX_PARTS = 40 };

typedef struct {
    Tensor tensor;
    int16_t shift; // the part is +-tensor * 2^shift
    bool negated;
} Part;

typedef struct {
    Part parts[WIDE_MAX_PARTS];
    int count; // at least 1
    int depth; // of products that rest on products
} Wide;

Wide wide_of(Tensor tensor);
Wide wide_constant(Circuit *circuit, Shape shape, int64_t value);
Shape wide_shape(const Circuit *circuit, const Wide *x);
// The fewest bits, with the sign, that the bounds fit.
int wide_width(const Circuit *circuit, const Wide *x);
// Whether the bounds leave one value, which fits a tensor.
bool wide_is_constant(const Circuit *circuit, const Wide *x, int64_t *value);
bool wide_is_nonnegative(const Circuit *circuit, const Wide *x);

// ---- Arithmetic ----

Wide wide_negate(Wide x);
Wide wide_shift(Circuit *circuit, Wide x, int left);
Wide wide_add(Circuit *circuit, Wide a, Wide b);
// x + value * 2^shift.
Wide wide_add_constant(Circuit *circuit, Wide x, int64_t value, int shift);
Wide wide_view(Circuit *circuit, Wide x, const View *view);
// The same elements under a shape whose axes each merge a run of axes. Commits a copy.
Wide wide_merge_axes(Circuit *circuit, Wide x, Shape shape);
// A contraction over `summed` elements, or with `how` NULL the product element by element.
Wide wide_multiply(Circuit *circuit, Wide a, Wide b, const Contraction *how, int64_t summed);
// One tensor, for a value whose width is at most 62.
Tensor wide_tensor(Circuit *circuit, Wide x);
Wide wide_single(Circuit *circuit, Wide x);
// Tightens the bounds of `x`, each element of which the caller has proved to be that of `a` or `b`.
Wide wide_one_of(Circuit *circuit, Wide x, const Wide *a, const Wide *b);

// ---- Digits ----

// A run of bits, which may be empty. It is committed as digits, lowest first.
typedef struct {
    int bits;
    CommitmentId into; // or DISCARDED
    int digit_bits;    // the most in a digit; 0 leaves that to the format and the tensor's size
} BitRun;
// Advice that serves only to show that the run exists. Its piece must not be used.
enum { DISCARDED = ADVICE - 1 };

typedef enum { UNSIGNED, SIGNED } Signedness;

// Cuts `x` into `pieces`, one for each run, lowest first, and requires that they add up to it.
// So `x` must fit the runs' bits together. All pieces are unsigned, but for a SIGNED last one.
void wide_cut(Circuit *circuit, Wide x, const BitRun *runs, int count, Signedness top,
              Wide *pieces);
// Commits `hint >> shift`, which must fit the run. Nothing ties the result to the hint.
Wide wide_commit_hint(Circuit *circuit, Tensor hint, int shift, BitRun run, Signedness signedness);
void wide_require_zero(Circuit *circuit, Wide x);
