// Sums, views, products and hints: the tensors that cost no cells, and their bounds.
#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

// The verifier walks every combination of the view's axes that drive one source axis.
enum {
    LG_MAX_VIEW_FACTOR = 28,
    LG_MAX_VIEW_STEP = 31,
};

// Anything past the limit stays past it.
static int64_t saturate(int128 value) {
    return value > INT64_MAX ? INT64_MAX : value < INT64_MIN ? INT64_MIN : (int64_t)value;
}

static Bounds bounds_product(Bounds a, Bounds b) {
    Bounds product = {INT64_MAX, INT64_MIN};
    for (int corner = 0; corner < 4; corner++) {
        const int64_t value =
            saturate((int128)(corner & 1 ? a.high : a.low) * (corner & 2 ? b.high : b.low));
        product.low = value < product.low ? value : product.low;
        product.high = value > product.high ? value : product.high;
    }
    return product;
}

// A tensor on `inputs`, as deep as the deepest of them, and a hint if any is.
static TensorInfo derived(const Circuit *circuit, TensorKind kind, const Tensor *inputs,
                          int count) {
    TensorInfo info = {.kind = kind, .input_count = count};
    for (int i = 0; i < count; i++) {
        const TensorInfo *input = tensor_info(circuit, inputs[i]);
        info.inputs[i] = inputs[i];
        info.shape = input->shape;
        info.is_hint |= input->is_hint;
        info.depth = input->depth > info.depth ? input->depth : info.depth;
        info.paths += tensor_is_virtual(input) ? input->paths : 1;
        info.nesting = input->nesting >= info.nesting ? input->nesting + 1 : info.nesting;
    }
    return info;
}

static bool same_shapes(Circuit *circuit, const TensorInfo *info) {
    for (int i = 0; i < info->input_count; i++)
        if (!shape_equal(&info->shape, &tensor_info(circuit, info->inputs[i])->shape))
            circuit_refuse(circuit, "the shapes of the operands differ");
    return !circuit->refusal;
}

Tensor circuit_constant(Circuit *circuit, Shape shape, int64_t value) {
    return circuit_add(circuit, (TensorInfo){.kind = TENSOR_LINEAR,
                                             .shape = shape,
                                             .bounds = {value, value},
                                             .as.linear.constant = value});
}

static Tensor short_sum(Circuit *circuit, const Term *terms, int count, int64_t constant) {
    if (count == 1 && terms[0].coefficient == 1 && constant == 0)
        return terms[0].tensor;
    Tensor inputs[LINEAR_MAX_TERMS] = {0};
    int64_t *coefficients = ARENA_ALLOC(circuit->arena, int64_t, (size_t)count);
    int128 low = constant, high = constant;
    bool past_limit = false;
    for (int i = 0; i < count; i++) {
        inputs[i] = terms[i].tensor;
        coefficients[i] = terms[i].coefficient;
        const Bounds term = bounds_product(circuit_bounds(circuit, inputs[i]),
                                           (Bounds){coefficients[i], coefficients[i]});
        past_limit |= term.low < -CIRCUIT_LIMIT || term.high > CIRCUIT_LIMIT;
        low += term.low;
        high += term.high;
    }
    TensorInfo info = derived(circuit, TENSOR_LINEAR, inputs, count);
    info.bounds = (Bounds){saturate(low), past_limit ? INT64_MAX : saturate(high)};
    info.as.linear.coefficients = coefficients;
    info.as.linear.constant = constant;
    return same_shapes(circuit, &info) ? circuit_add(circuit, info) : NO_TENSOR;
}

Tensor circuit_linear(Circuit *circuit, const Term *terms, size_t count, int64_t constant) {
    Term held[LINEAR_MAX_TERMS];
    int held_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (held_count == LINEAR_MAX_TERMS) {
            held[0] = (Term){short_sum(circuit, held, held_count, 0), 1};
            held_count = 1;
        }
        held[held_count++] = terms[i];
    }
    return short_sum(circuit, held, held_count, constant);
}

Tensor circuit_implied_bounds(Circuit *circuit, Tensor tensor, Bounds bounds) {
    static const int64_t one = 1;
    TensorInfo info = derived(circuit, TENSOR_LINEAR, &tensor, 1);
    info.bounds = bounds;
    info.as.linear.coefficients = &one;
    return circuit_add(circuit, info);
}

Tensor circuit_join(Circuit *circuit, const Tensor *tensors, size_t count) {
    if (count == 1)
        return tensors[0];
    Term *terms = ARENA_ALLOC(circuit->arena, Term, count);
    Bounds widest = {0, 0};
    for (size_t i = 0; i < count; i++) {
        const Bounds bounds = circuit_bounds(circuit, tensors[i]);
        widest.low = bounds.low < widest.low ? bounds.low : widest.low;
        widest.high = bounds.high > widest.high ? bounds.high : widest.high;
        terms[i] = (Term){tensors[i], 1};
    }
    const Tensor sum = circuit_linear(circuit, terms, count, 0);
    if (sum && !tensor_info(circuit, sum)->is_hint)
        circuit->tensors.items[sum].bounds = widest;
    return sum;
}

static bool is_small_step(int64_t step) {
    return step >= -(int64_t)pow2(LG_MAX_VIEW_STEP) && step <= (int64_t)pow2(LG_MAX_VIEW_STEP);
}

// Whether the view can be zero for want of an element on this source axis.
static bool view_can_miss(Circuit *circuit, const View *view, int source_axis, int64_t size) {
    int128 least = view->source[source_axis].offset, greatest = least;
    uint64_t combinations = 1;
    bool usable = is_small_step(view->source[source_axis].offset);
    for (int axis = 0; axis < view->shape.rank; axis++) {
        if (view->axes[axis].source_axis != source_axis)
            continue;
        const int128 reach = (int128)view->axes[axis].stride * (view->shape.dims[axis] - 1);
        *(reach < 0 ? &least : &greatest) += reach;
        combinations *= (uint64_t)view->shape.dims[axis];
        usable &= is_small_step(view->axes[axis].stride);
    }
    if (!usable || combinations > pow2(LG_MAX_VIEW_FACTOR))
        circuit_refuse(circuit, "a view of one axis is too large");
    return view->source[source_axis].index || least < 0 || greatest >= size;
}

Tensor circuit_view(Circuit *circuit, Tensor source, const View *view) {
    if (!circuit_admits_shape(circuit, &view->shape))
        return NO_TENSOR;
    TensorInfo info = derived(circuit, TENSOR_VIEW, &source, 1);
    const Shape from = info.shape;
    for (int axis = 0; axis < view->shape.rank; axis++)
        if (view->axes[axis].source_axis < BROADCAST || view->axes[axis].source_axis >= from.rank)
            return circuit_refuse(circuit, "a view names an axis that its source lacks");
    View *copy = arena_copy(circuit->arena, view, sizeof *view);
    info.bounds = circuit_bounds(circuit, source);
    for (int axis = 0; axis < from.rank; axis++) {
        if (view_can_miss(circuit, view, axis, from.dims[axis]))
            info.bounds = bounds_product(info.bounds, (Bounds){0, 1});
        circuit->index_entries += view->source[axis].index_count;
        if (circuit->index_entries > pow2(LG_MAX_INDEX_ENTRIES))
            return circuit_refuse(circuit, "the views' indices have over 2^26 entries together");
        if (view->source[axis].index)
            copy->source[axis].index = arena_copy(circuit->arena, view->source[axis].index,
                                                  view->source[axis].index_count * sizeof(int32_t));
    }
    info.shape = view->shape;
    info.as.view = copy;
    return circuit_add(circuit, info);
}

Tensor circuit_contract(Circuit *circuit, Tensor a, Tensor b, Contraction how) {
    const Shape shapes[2] = {circuit_shape(circuit, a), circuit_shape(circuit, b)};
    const int shared_axes = how.batch_axes + how.summed_axes;
    if (how.batch_axes < 0 || how.summed_axes < 0 || shared_axes > shapes[0].rank ||
        shared_axes > shapes[1].rank ||
        shapes[0].rank + shapes[1].rank - shared_axes - how.summed_axes > TENSOR_MAX_RANK)
        return circuit_refuse(circuit, "a contraction has too few or too many axes");
    TensorInfo info = derived(circuit, TENSOR_PRODUCT, (Tensor[]){a, b}, 2);
    info.shape.rank = how.batch_axes;
    Shape batches[2] = {0}, sums[2] = {0};
    for (int side = 0; side < 2; side++) {
        const OperandRuns runs = operand_runs(&shapes[side], how, side);
        shape_append(&batches[side], &shapes[side], runs.batch);
        shape_append(&sums[side], &shapes[side], runs.summed);
        shape_append(&info.shape, &shapes[side], runs.free);
    }
    if (!shape_equal(&batches[0], &batches[1]) || !shape_equal(&sums[0], &sums[1]))
        return circuit_refuse(circuit, "the shapes of the operands differ");
    if (info.shape.rank == 0)
        info.shape = (Shape){1, {1}};
    const int64_t terms = (int64_t)shape_elements(&sums[0]);
    info.bounds =
        bounds_product(bounds_product(circuit_bounds(circuit, a), circuit_bounds(circuit, b)),
                       (Bounds){terms, terms});
    info.depth++;
    info.as.contraction = how;
    return circuit_add(circuit, info);
}

Tensor circuit_product(Circuit *circuit, Tensor a, Tensor b) {
    const TensorInfo operands = derived(circuit, TENSOR_PRODUCT, (Tensor[]){a, b}, 2);
    return same_shapes(circuit, &operands)
               ? circuit_contract(circuit, a, b, (Contraction){.batch_axes = operands.shape.rank})
               : NO_TENSOR;
}

Tensor circuit_hint(Circuit *circuit, HintKind kind, Tensor a, Tensor b) {
    TensorInfo info =
        derived(circuit, TENSOR_PAIR_HINT, (Tensor[]){a, kind == HINT_ROOT ? a : b}, 2);
    info.is_hint = true;
    info.as.hint = kind;
    return same_shapes(circuit, &info) ? circuit_add(circuit, info) : NO_TENSOR;
}

Tensor circuit_hint_maximum(Circuit *circuit, Tensor source, int axis, bool position) {
    TensorInfo info = derived(circuit, TENSOR_MAXIMUM_HINT, &source, 1);
    if (axis < 0 || axis >= info.shape.rank)
        return circuit_refuse(circuit, "a maximum names an axis that its source lacks");
    info.shape.dims[axis] = 1;
    info.is_hint = true;
    info.as.maximum.axis = axis;
    info.as.maximum.position = position;
    return circuit_add(circuit, info);
}

Tensor circuit_hint_cutoff(Circuit *circuit, Tensor keys, Tensor amounts, Tensor goals) {
    const TensorInfo rows = derived(circuit, TENSOR_CUTOFF_HINT, (Tensor[]){keys, amounts}, 2);
    TensorInfo info = derived(circuit, TENSOR_CUTOFF_HINT, (Tensor[]){keys, amounts, goals}, 3);
    if (rows.shape.rank > 2 || info.shape.rank != 1 || circuit_bounds(circuit, keys).low < 0 ||
        info.shape.dims[0] != (rows.shape.rank == 2 ? rows.shape.dims[0] : 1))
        return circuit_refuse(circuit, "a cutoff needs rows of unsigned keys, and a goal for each");
    info.is_hint = true;
    return same_shapes(circuit, &rows) ? circuit_add(circuit, info) : NO_TENSOR;
}

Tensor circuit_hint_reshape(Circuit *circuit, Tensor source, Shape shape) {
    TensorInfo info = derived(circuit, TENSOR_RESHAPE_HINT, &source, 1);
    if (!circuit_admits_shape(circuit, &shape) ||
        shape_elements(&shape) != shape_elements(&info.shape))
        return circuit_refuse(circuit, "a new shape has another number of elements");
    info.shape = shape;
    info.is_hint = true;
    return circuit_add(circuit, info);
}

Rows circuit_claimed_rows(const Circuit *circuit, const TensorInfo *view) {
    const TensorInfo *source = tensor_info(circuit, view->inputs[0]);
    return tensor_is_committed(source) ? view_source_rows(view->as.view, &source->shape)
                                       : (Rows){0, source->shape.dims[0]};
}
