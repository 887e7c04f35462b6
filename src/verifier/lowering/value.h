// A graph's tensor inside a circuit: a wide integer, its scale, and where its axes lie.
//
// Axes have fixed numbers: the sample axis, a few spare ones for operators, then the graph's,
// aligned at the last so that broadcasting needs no thought. The circuit's tensor holds those that
// are longer than 1, in an order of its own. So a transposition is free, and a view is made only
// when a relation needs its operands in another order.
#pragma once

#include "verifier/graph/graph.h"
#include "verifier/lowering/wide.h"

enum {
    SAMPLE_AXIS = 0,
    SPARE_AXIS = 1, // the first of them
    SPARE_AXES = 4,
    AXES = SPARE_AXIS + SPARE_AXES + NODE_MAX_RANK,
    LAST_AXIS = AXES - 1,
};

typedef unsigned AxisSet;
#define AXIS_BIT(axis) ((AxisSet)1 << (axis))

// The number of the node's own `axis`.
static inline int axis_of(const Node *node, int64_t axis) {
    return AXES - node->rank + (int)axis;
}

typedef struct {
    int64_t dims[AXES];
    int order[AXES], count; // of the axes in the tensor, outermost first
} Layout;

// One element.
Layout layout_scalar(void);
// Sets an axis's size. If the tensor lacked the axis, it becomes the innermost.
void layout_resize(Layout *layout, int axis, int64_t size);
// Row-major, samples first, as in users' files.
Layout layout_dense(const Node *node, size_t samples);
Shape layout_shape(const Layout *layout);
int64_t layout_elements(const Layout *layout);

typedef struct {
    Wide wide;
    Layout layout;
    int scale;
} Value;

static inline Value value_with(Value like, Wide wide) {
    like.wide = wide;
    return like;
}

// ---- Moving elements ----

// As circuit.h's View, but with the axes' fixed numbers.
typedef struct {
    Layout layout;
    struct {
        int source; // or BROADCAST
        int64_t stride;
    } axes[AXES];
    struct {
        int64_t offset;
        const int32_t *index;
        size_t index_count;
    } sources[AXES];
} Remap;

// Each axis of `to` drives the same axis of `from`, or is broadcast if that has size 1.
Remap remap_between(const Layout *from, const Layout *to);
// Makes `axis` run over `size` coordinates from `offset`, with zeros outside the source.
void remap_slice(Remap *remap, int axis, int64_t offset, int64_t stride, int64_t size);
Value value_remap(Circuit *circuit, Value x, const Remap *remap);
// Reorders and broadcasts.
Value value_arrange(Circuit *circuit, Value x, const Layout *layout);
Value value_slice(Circuit *circuit, Value x, int axis, int64_t offset, int64_t size);
// Those coordinates of the axis, end to end.
Value value_take_ranges(Circuit *circuit, Value x, int axis, const Range *ranges, size_t count);
// Pieces of one scale, and of one size on every other axis, end to end, in the first one's layout.
// More than this many are joined in stages.
enum { JOIN_MAX_PIECES = 16 };
Value value_join(Circuit *circuit, const Value *pieces, int count, int axis);

// As `circuit_hint_maximum`, of a single tensor. A hint can be moved, but takes no arithmetic.
Value value_hint_maximum(Circuit *circuit, Value x, int axis, bool position);
static inline Tensor hint_tensor(Value hint) {
    return hint.wide.parts[0].tensor;
}

// A number for each axis.
typedef struct {
    int of[AXES];
} AxisMap;
AxisMap axis_map_identity(void);

// Renumbers the axes. Those that get one number merge, the lower outermost, which commits a copy.
Value value_merge(Circuit *circuit, Value x, AxisMap into);
// The reverse: axis a, of size dims[a], comes out of axis from.of[a].
Value value_split(Circuit *circuit, Value x, AxisMap from, const int64_t dims[AXES]);
Value value_swap(Value x, int axis, int other);

// ---- Exact arithmetic, with broadcasting ----

Value value_constant(Circuit *circuit, const Layout *layout, int64_t value);
// As `circuit_public`, at scale 0.
Value value_public(Circuit *circuit, Layout layout, Bounds bounds, const int64_t *values);
// To a scale that is no smaller.
Value value_upscale(Circuit *circuit, Value x, int scale);
// Gives both one layout, that of the larger.
void value_pair(Circuit *circuit, Value *a, Value *b);
Value value_add(Circuit *circuit, Value a, Value b);
Value value_negate(Value x);
Value value_subtract(Circuit *circuit, Value a, Value b);
// x + value, at the scale of x.
Value value_offset(Circuit *circuit, Value x, int64_t value);
Value value_multiply(Circuit *circuit, Value a, Value b);
// The product, summed over some axes. Those of `a` alone come to lie before those of `b` alone.
Value value_contract(Circuit *circuit, Value a, Value b, AxisSet summed);
Value value_sum(Circuit *circuit, Value x, AxisSet axes);
// Sums over the axes on which `like` has size 1.
Value value_sum_like(Circuit *circuit, Value x, const Layout *like);

// ---- Rounding and ranges; docs/spec/operators.md has the rules ----

// Makes a refusal of a tensor with this layout name the right sample.
void label_samples(Circuit *circuit, const Layout *layout);
// As `wide_cut` and `wide_commit_hint`. A piece has the scale of its lowest bit; a hint's has scale
// 0.
enum { CUT_MAX_RUNS = 4 };
void value_cut(Circuit *circuit, Value x, const BitRun *runs, int count, Signedness top,
               Value *pieces);
Value value_commit_hint(Circuit *circuit, const Layout *layout, Tensor hint, int shift, BitRun run,
                        Signedness signedness);
// The digits of `x`, which must fit `bits`.
Value value_digits(Circuit *circuit, Value x, int bits, Signedness signedness);
// Requires only that: the digits serve nothing else.
void value_require_range(Circuit *circuit, Value x, int bits, Signedness signedness);
// As `value_digits`, unless the bounds show that it fits.
Value value_fit(Circuit *circuit, Value x, int bits, Signedness signedness);
// round(x) to `scale`, which must fit `bits`; with ANY_WIDTH, whatever the bounds allow.
enum { ANY_WIDTH = 0 };
Value value_round(Circuit *circuit, Value x, int scale, int bits);
// -1 where `x` is negative, else 0. If `below` is not NULL, it gets what -x is in those places.
Value value_sign(Circuit *circuit, Value x, Value *below);
void value_require_equal(Circuit *circuit, Value a, Value b);
