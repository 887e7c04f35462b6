// A statement as the prover and the verifier both see it: integer tensors, and relations on them.
//
// A tensor is public, committed, a hint, or virtual: a sum, view or product of earlier tensors.
// Virtual tensors cost no cells. A hint, and anything virtual built on one, is known to the prover
// alone and can enter no relation; it only says what to commit.
//
// Every other tensor has bounds, derived from checked widths, that lie within +-CIRCUIT_LIMIT, so
// an equation modulo p is an equation of integers. A tensor that would pass the limit is refused.
//
// Elements lie in row-major order, with every axis but the first padded to a power of two; rank q
// of P holds the positions that are q modulo P. So put the batch or token axis last, and the most
// irregular axis first. Padding never counts: every weight that the verifier puts on it is zero.
//
// The first mistake sticks to the circuit, later calls do nothing, and `circuit_finish` reports it.
#pragma once

#include "base/memory.h"
#include "base/status.h"
#include "kernels/arith/goldilocks.h"
#include "verifier/format.h"

#define CIRCUIT_LIMIT ((int64_t)(GL_P / 2))
enum { TENSOR_MAX_RANK = 8 };

typedef struct Circuit Circuit;

// Tensors are numbered from 1 in the order of their making.
typedef int32_t Tensor;
enum { NO_TENSOR = 0 };

typedef struct {
    int rank; // at least 1
    int64_t dims[TENSOR_MAX_RANK];
} Shape;

typedef struct {
    int64_t low, high; // inclusive
} Bounds;

// ---- The circuit as a whole ----

// A new segment starts at the first `circuit_allow_cut` after `segment_cells` cells of advice.
// The circuit belongs to the arena.
Circuit *circuit_new(Arena *arena, const Format *format, uint64_t segment_cells);
const Format *circuit_format(const Circuit *circuit);
void circuit_allow_cut(Circuit *circuit);

// Where the format has forks, a new one starts at the first edge after `fork_cells` cells, or at
// the first new segment after twice as many. Its size can be set until the first cells are made.
void circuit_set_fork_cells(Circuit *circuit, uint64_t fork_cells);
typedef enum {
    EDGE_NARROW, // little that was made before it is used after it
    // Nothing is. A fork that began at any other place ends here, so that samples which are larger
    // than a fork share none.
    EDGE_FRESH,
} Edge;
void circuit_allow_fork(Circuit *circuit, Edge edge);
// Starts a fork, unless this is strand 0. A strand uses no advice but its own, so its forks are the
// same whichever other strands the circuit has.
void circuit_begin_strand(Circuit *circuit, size_t strand);

// What the user has broken, if a value does not fit. Like all of a label, it shapes no proof.
typedef enum {
    RULE_WIDTH,
    RULE_STORED_WEIGHT,
    RULE_GRADIENT,
    RULE_WEIGHT_GRADIENT,
    RULE_NORM,
    RULE_UPDATED_WEIGHT,
    RULE_DIVISOR,
    RULE_ROOT,
    RULE_MASK,
    RULE_UNMASKED,
    RULE_VOCABULARY,
    RULE_FIRST_CHOICE,
    RULE_DRAWN,
    RULE_TARGETS,
} Rule;
// Consecutive tokens of one sample, among those that lie on a sample axis.
typedef struct {
    size_t column, count; // on that axis
    size_t place;         // of the first, in its sample
    size_t sample;
    const char *name; // of the sample, for messages
} TokenRun;
// Names what is being lowered, for messages about the tensors made from here on. A value that does
// not fit is reported with its coordinate on `sample_axis` (-1 is the last axis) as sample
// (first_sample + coordinate) % sample_count, or without a sample if `sample_count` is 0.
typedef struct {
    const char *name; // copied
    int sample_axis;
    uint64_t first_sample, sample_count;
    const TokenRun *runs; // if the samples are tokens; they outlive the circuit
    size_t run_count;
    size_t step; // of training, from 1; otherwise 0
    Rule rule;
} Label;
void circuit_label(Circuit *circuit, Label label);
// Keeps the label, but for its axis. With ONE_SAMPLE, whole tensors belong to its first sample.
enum { ONE_SAMPLE = TENSOR_MAX_RANK };
void circuit_label_axis(Circuit *circuit, int sample_axis);
// Keeps the label, but for its rule. Gives the rule that it had.
Rule circuit_label_rule(Circuit *circuit, Rule rule);
// Records a mistake under the current label, unless there is one already, and gives NO_TENSOR.
Tensor circuit_refuse(Circuit *circuit, const char *reason);
bool circuit_refused(const Circuit *circuit);
// Lays out the commitments. STATUS_BAD_INPUT if anything was refused.
Status circuit_finish(Circuit *circuit);

Shape circuit_shape(const Circuit *circuit, Tensor tensor);
Bounds circuit_bounds(const Circuit *circuit, Tensor tensor);
// Cells committed so far, padding included.
uint64_t circuit_cells(const Circuit *circuit);

// ---- Commitments ----

// Cells go to the proof's own advice, or to a commitment that the statement names. The layout of a
// named one follows from the shapes of its tensors and their order alone, so that it serves in
// every circuit that declares the same list.
typedef int CommitmentId;
enum { ADVICE = -1, CIRCUIT_MAX_COMMITMENTS = 8 };

typedef struct {
    // The proofs through which it stays hiding; 0 for a commitment that hides nothing.
    uint32_t openings;
    // Its digits' ranges were checked by another proof, which the verifier must check too.
    bool ranges_proved;
    const Format *format; // its own, which sets its code; NULL means the circuit's
} CommitmentSpec;

// Numbered from 0.
CommitmentId circuit_commitment(Circuit *circuit, CommitmentSpec spec);
const Format *circuit_commitment_format(const Circuit *circuit, CommitmentId id);

// ---- Tensors that come from outside. Host arrays are dense and row-major. ----

// `values` must outlive the circuit. They are checked against `bounds`, and enter the transcript.
Tensor circuit_public(Circuit *circuit, Shape shape, Bounds bounds, const int64_t *values);
// Makes `tensor` public: the prover fills `values` on every rank, and the verifier reads them.
void circuit_output(Circuit *circuit, Tensor tensor, int64_t *values);
// Has the prover copy any tensor to `values`, for itself. That shapes no proof.
void circuit_note(Circuit *circuit, Tensor tensor, int64_t *values);
// A hint, which the prover loads when it needs it, a range of elements at a time. The ranks share
// that work. The verifier never calls `load`.
typedef Status (*TensorLoader)(const void *context, size_t first, size_t count, int64_t *values);
Tensor circuit_private(Circuit *circuit, Shape shape, TensorLoader load, const void *context);
// The same for values that are kept as int16, which then take a quarter of the time to load.
typedef Status (*NarrowLoader)(const void *context, size_t first, size_t count, int16_t *values);
Tensor circuit_private_narrow(Circuit *circuit, Shape shape, NarrowLoader load,
                              const void *context);

// ---- Virtual tensors ----

Tensor circuit_constant(Circuit *circuit, Shape shape, int64_t value);

typedef struct {
    Tensor tensor;
    int64_t coefficient;
} Term;
// constant + the sum of the terms, which all have one shape.
Tensor circuit_linear(Circuit *circuit, const Term *terms, size_t count, int64_t constant);
// The same values, under tighter bounds. Nothing checks them: the caller's relations must imply
// them, as when each element is proved to be one of two tensors'.
Tensor circuit_implied_bounds(Circuit *circuit, Tensor tensor, Bounds bounds);

// The sum of tensors of one shape, of which at most one is not zero at each element, as when they
// are views of pieces that lie side by side. So its bounds are the widest of theirs.
Tensor circuit_join(Circuit *circuit, const Tensor *tensors, size_t count);

// The view relation. Each axis of the view drives at most one axis of the source, whose coordinate
// is `offset` plus the sum of stride x coordinate over the axes that drive it, then sent through
// `index` if there is one. Outside the source, or the index, the view is zero.
// One axis cannot drive two: to merge axes, split the other operand or commit the merged tensor.
enum { BROADCAST = -1 };
typedef struct {
    Shape shape;
    struct {
        int source_axis; // or BROADCAST
        int64_t stride;
    } axes[TENSOR_MAX_RANK];
    struct {
        int64_t offset;
        const int32_t *index; // copied
        size_t index_count;
    } source[TENSOR_MAX_RANK];
} View;
Tensor circuit_view(Circuit *circuit, Tensor source, const View *view);

// The contract relation: [batch, m, k] x [batch, k, n] -> [batch, m, n], where each letter is a
// run of axes, possibly empty. An empty result has the shape [1].
// The prover runs one sumcheck for each level of products that rest on products, and pays for a
// product once for each use of it.
typedef struct {
    int batch_axes, summed_axes;
    bool a_transposed; // a is [batch, k, m]
    bool b_transposed; // b is [batch, n, k]
} Contraction;
Tensor circuit_contract(Circuit *circuit, Tensor a, Tensor b, Contraction how);
// Element by element.
Tensor circuit_product(Circuit *circuit, Tensor a, Tensor b);

// ---- Hints ----

typedef enum {
    HINT_QUOTIENT, // floor(a / b), or 0 if b <= 0
    HINT_ROOT,     // floor(sqrt(a)), or 0 if a < 0; takes no b
    HINT_LESS,     // 1 if a < b, else 0
    HINT_GREATER,  // the greater of a and b
} HintKind;
Tensor circuit_hint(Circuit *circuit, HintKind kind, Tensor a, Tensor b);
// The maximum along `axis`, or with `position` where it first stands. The axis stays, with size 1.
Tensor circuit_hint_maximum(Circuit *circuit, Tensor source, int axis, bool position);
// For each row of [rows, length], with its elements in the order of their keys and then of their
// positions: the position at which their amounts first add up to the row's goal.
Tensor circuit_hint_cutoff(Circuit *circuit, Tensor keys, Tensor amounts, Tensor goals);
// The elements of `source` in the same order under another shape.
Tensor circuit_hint_reshape(Circuit *circuit, Tensor source, Shape shape);

// ---- Committed tensors and relations ----

typedef enum {
    DIGIT_INNER,        // `bits` bits, in [0, 2^bits); higher bits are left to other digits
    DIGIT_TOP_UNSIGNED, // all that is left, which must lie in [0, 2^bits)
    DIGIT_TOP_SIGNED,   // all that is left, which must lie in [-2^(bits-1), 2^(bits-1))
} DigitKind;
// The range relation: commits a digit of `source >> shift`, checked at exactly `bits` bits.
// Nothing ties it to `source`; that takes a `circuit_require_zero`. An honest prover refuses a top
// digit that does not fit, naming the label and the sample.
Tensor circuit_digit(Circuit *circuit, CommitmentId into, Tensor source, unsigned shift,
                     unsigned bits, DigitKind kind);

// The range relation on a virtual tensor, which costs a lookup and no cell. `rest` must be what
// `circuit_digit` would commit of `source` at shift 0; the prover takes its values from there, and
// so need not compute a product in `rest` again.
void circuit_require_range(Circuit *circuit, Tensor rest, Tensor source, unsigned bits,
                           DigitKind kind);

// Commits a copy of a tensor whose bounds fit int32_t, under a shape whose axes each merge a run of
// the source's, and requires the two to be equal. It needs no range check.
Tensor circuit_pin(Circuit *circuit, Tensor source, Shape shape);

// The lookup relation: commits table[key], and requires 0 <= key < rows. `table` is [rows] or
// [rows, width], public or not, with bounds that fit int32_t. The result has the key's shape, after
// a first axis of `width` if the table has one.
//
// Where the format says so, this stands in for the range check of a digit, if the key is that digit
// plus a constant and every row's key lies within the digit's range.
Tensor circuit_lookup(Circuit *circuit, Tensor table, Tensor key);

// The identity relation.
void circuit_require_zero(Circuit *circuit, Tensor tensor);
void circuit_require_equal(Circuit *circuit, Tensor a, Tensor b);
