// The backward rules that format 1 lacks. The others are in their operators' files.
#include "verifier/lowering/gradient_rules.h"

#include "verifier/lowering/one_hot.h"
#include <string.h>

enum { INNER = SPARE_AXIS, ROW = LAST_AXIS - 1, FIRST_GRAPH_AXIS = AXES - NODE_MAX_RANK };
enum { MULTIPLIER_BITS = 16, SCATTER_MAX_ENTRIES = 1 << 22 };

// ---- Tools ----

static AxisSet short_axes(const Layout *layout) {
    AxisSet axes = 0;
    for (int axis = 0; axis < AXES; axis++)
        axes |= layout->dims[axis] == 1 ? AXIS_BIT(axis) : 0;
    return axes;
}

// a b, summed over the axes that the value of `node` lacks.
static Value product_for(const Pass *pass, const Node *node, Value a, Value b) {
    return value_contract(pass->lowering->circuit, a, b,
                          short_axes(&pass->lowering->values[node->index].layout));
}

Value value_scaled(Circuit *circuit, Value x, int64_t units, int scale) {
    Value factor = value_constant(circuit, &x.layout, units);
    factor.scale = scale;
    return value_multiply(circuit, x, factor);
}

Value value_over(Circuit *circuit, Value x, size_t count) {
    const unsigned scale = lg_ceil(count) + MULTIPLIER_BITS - 1;
    return value_scaled(circuit, x, (int64_t)((pow2(scale) + count / 2) / count), (int)scale);
}

Value value_gather(Circuit *circuit, Value x, int axis, const int32_t *index, size_t count) {
    bool is_run = index[0] >= 0;
    for (size_t i = 1; i < count; i++)
        is_run &= index[i] == index[i - 1] + 1;
    if (is_run)
        return value_slice(circuit, x, axis, index[0], (int64_t)count);
    Remap remap = remap_between(&x.layout, &x.layout);
    remap_slice(&remap, axis, 0, 1, (int64_t)count);
    remap.sources[axis].index = index;
    remap.sources[axis].index_count = count;
    return value_remap(circuit, x, &remap);
}

// Row `index[i]` of the result is the sum of the rows i of `x`. A view takes each row from one
// place, so rows that are hit n times take n views.
static Value value_scatter(Lowering *lowering, Value x, int axis, const int64_t *index,
                           int64_t size) {
    const int64_t count = x.layout.dims[axis];
    Arena *own = arena_child(lowering->arena);
    bool *placed = ARENA_ALLOC(own, bool, (size_t)count);
    Value sum = {0};
    for (int64_t left = count, entries = size; left > 0; entries += size + count) {
        if (entries > SCATTER_MAX_ENTRIES) {
            circuit_refuse(lowering->circuit, "a gradient cannot gather so many repeated rows");
            sum = x;
            break;
        }
        int32_t *source = ARENA_ALLOC(own, int32_t, (size_t)size);
        for (int64_t row = 0; row < size; row++)
            source[row] = -1;
        for (int64_t i = 0; i < count; i++)
            if (!placed[i] && source[index[i]] < 0) {
                source[index[i]] = (int32_t)i;
                placed[i] = true;
                left--;
            }
        const Value view = value_gather(lowering->circuit, x, axis, source, (size_t)size);
        sum = sum.wide.count ? value_add(lowering->circuit, sum, view) : view;
    }
    arena_free(own);
    return sum;
}

Value value_one_hot(Lowering *lowering, Value key, int axis, int64_t size) {
    Layout layout = layout_scalar();
    layout_resize(&layout, axis, size);
    for (int i = 0; i < key.layout.count; i++)
        layout_resize(&layout, key.layout.order[i], key.layout.dims[key.layout.order[i]]);
    key = (Value){wide_single(lowering->circuit, key.wide), key.layout, 0};
    Value place;
    const Value bits = one_hot_bits(lowering, key, layout, axis, &place);
    value_require_equal(lowering->circuit, place, key);
    return bits;
}

// The entries T[i] = T[0] exp(-s i) sum to T[0] (1/s + 1/2 + s/12 + ...), which gives s.
TableStep table_step(const Node *table) {
    uint128 sum = 0;
    for (int64_t i = 0; i < table->dims[0]; i++)
        sum += (uint64_t)table->values[i];
    const uint128 twice_first = 2 * (uint128)table->values[0], divisor = 2 * sum - twice_first / 2;
    int scale = 0;
    while ((twice_first << scale) / divisor < pow2(TABLE_STEP_BITS - 1))
        scale++;
    return (TableStep){(int64_t)((twice_first << scale) / divisor), scale};
}

// 1 / x, in the node's inner format.
static Value reciprocal(Circuit *circuit, const Node *node, Value x) {
    const int64_t *format = node->attributes.gradient.at;
    return value_divide(circuit, value_constant(circuit, &x.layout, 1), x, (int)format[INNER_SCALE],
                        (int)format[INNER_BITS]);
}

// ---- Moving elements ----

static Value back_expand(Pass *pass, const Node *node, int operand, Value gradient) {
    (void)pass, (void)node, (void)operand;
    return gradient;
}

static Value back_take(Pass *pass, const Node *node, int operand, Value gradient) {
    const int64_t axis = node->attributes.axis;
    return value_scatter(pass->lowering, gradient, axis_of(node, axis), node->operands[1]->values,
                         node->operands[operand]->dims[axis]);
}

static Value back_concat(Pass *pass, const Node *node, int operand, Value gradient) {
    const int64_t axis = node->attributes.axis;
    return value_slice(pass->lowering->circuit, gradient, axis_of(node, axis),
                       operand ? node->operands[0]->dims[axis] : 0,
                       node->operands[operand]->dims[axis]);
}

static Value back_place(Pass *pass, const Node *node, int operand, Value gradient) {
    const Lowering *lowering = pass->lowering;
    const Node *table = node->operands[operand];
    int64_t *places = ARENA_ALLOC(lowering->arena, int64_t, lowering->token_count);
    for (const TokenRun *run = lowering->runs; run < lowering->runs + lowering->run_count; run++)
        for (size_t i = 0; i < run->count; i++)
            places[run->column + i] = (int64_t)i;
    return value_swap(value_scatter(pass->lowering, gradient, SAMPLE_AXIS, places, table->dims[0]),
                      SAMPLE_AXIS, axis_of(table, 0));
}

// ---- Products and quotients ----

static Value back_mul(Pass *pass, const Node *node, int operand, Value gradient) {
    return product_for(pass, node->operands[operand], gradient,
                       operand_value(pass->lowering, node, 1 - operand));
}

// g b^T for a, and a^T g for b. The axis that the operand does not share with g is summed.
static Value back_matmul(Pass *pass, const Node *node, int operand, Value gradient) {
    const int shared = operand ? ROW : LAST_AXIS;
    Value other = value_swap(operand_value(pass->lowering, node, 1 - operand), shared, INNER);
    other = value_swap(other, ROW, LAST_AXIS);
    return product_for(pass, node->operands[operand], other, value_swap(gradient, shared, INNER));
}

// y = a / b gives g / b, and -g y / b.
static void through_div(Pass *pass, const Node *node, Value gradient) {
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const Node *a = node->operands[0], *b = node->operands[1];
    const Value inverse = reciprocal(circuit, node, lowering->values[b->index]);
    if (pass_reaches(pass, a))
        pass_give(pass, a, product_for(pass, a, gradient, inverse));
    if (!pass_reaches(pass, b))
        return;
    const Value sum = product_for(pass, b, gradient, lowering->values[node->index]);
    pass_give(pass, b, value_negate(value_multiply(circuit, sum, inverse)));
}

// y = sqrt(x) gives g / 2y.
static Value back_sqrt(Pass *pass, const Node *node, int operand, Value gradient) {
    (void)operand;
    Circuit *circuit = pass->lowering->circuit;
    Value inverse = reciprocal(circuit, node, pass->lowering->values[node->index]);
    inverse.scale++;
    return value_multiply(circuit, gradient, inverse);
}

// The bits before the first maximum fall from 1 to 0 at that place.
static Value back_max(Pass *pass, const Node *node, int operand, Value gradient) {
    (void)operand;
    Circuit *circuit = pass->lowering->circuit;
    const int axis = axis_of(node, node->attributes.axis);
    const Value less_one = value_offset(circuit, pass->lowering->masks[node->index], -1);
    const Value earlier = value_slice(circuit, less_one, axis, -1, less_one.layout.dims[axis]);
    return value_multiply(circuit, gradient, value_subtract(circuit, earlier, less_one));
}

// ---- Tables ----

static Value back_lookup(Pass *pass, const Node *node, int operand, Value gradient) {
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const Node *table = node->operands[0];
    Value key = lookup_key(lowering, node);
    if (operand == 1)
        return value_multiply(circuit, gradient, value_lookup(lowering, node->operands[2], key));
    for (int axis = FIRST_GRAPH_AXIS; table->rank == 2 && axis < LAST_AXIS; axis++)
        key = value_swap(key, axis, axis + 1);
    const AxisSet kept = AXIS_BIT(INNER) | (table->rank == 2 ? AXIS_BIT(LAST_AXIS) : 0);
    const Value rows = value_one_hot(lowering, key, INNER, table->dims[0]);
    return value_swap(value_contract(circuit, rows, gradient, ~kept), INNER, axis_of(table, 0));
}

// The row's maximum counts as a constant, since the softmax that follows does not depend on it.
static Value back_exponentials(Pass *pass, const Node *node, int operand, Value gradient) {
    Circuit *circuit = pass->lowering->circuit;
    const TableStep step = table_step(node->operands[1]);
    const int rows_per_unit = node->operands[operand]->scale - (int)node->attributes.shift;
    return value_scaled(circuit,
                        value_multiply(circuit, gradient, pass->lowering->values[node->index]),
                        step.units, step.scale - rows_per_unit);
}

// ---- Norms ----

static const Node *operand_of(const Node *node, const Operator *op, int operand) {
    return node && node->op == op ? node->operands[operand] : NULL;
}

static const Node *unrounded(const Node *node) {
    return node->op == &rescale_operator ? node->operands[0] : node;
}

// Whether `copy` is `x`, but for rounding it, or the two terms of a difference, once more.
static bool is_copy(const Node *copy, const Node *x) {
    return copy == x || unrounded(copy) == x ||
           (copy->op == &sub_operator && x->op == &sub_operator &&
            unrounded(copy->operands[0]) == x->operands[0] &&
            unrounded(copy->operands[1]) == x->operands[1]);
}

static bool is_number(const Node *node) {
    return node && node->op == &constant_operator && node_elements(node) == 1 && node->least > 0 &&
           node->least <= INT32_MAX;
}

// node = rescale(x inverse), where inverse = gain / sqrt(sum(x x) + a constant).
typedef struct {
    const Node *x, *inverse, *gain, *sum;
    const Node *input; // x; or in a layer norm, what x is with its mean still in it
} Norm;

// The y of x = y - sum(y) / count, over the axes of the norm's own sum; otherwise x.
static const Node *uncentred(const Node *x, const Node *squares) {
    const Node *y = operand_of(x, &sub_operator, 0), *mean = operand_of(x, &sub_operator, 1);
    const Node *sum = operand_of(mean, &div_operator, 0),
               *count = operand_of(mean, &div_operator, 1);
    const bool is_centred =
        y && operand_of(sum, &sum_operator, 0) == y && is_number(count) && count->scale == 0 &&
        (size_t)count->least * node_elements(sum) == node_elements(y) && y->rank == x->rank &&
        memcmp(sum->dims, squares->dims, (size_t)x->rank * sizeof *x->dims) == 0;
    return is_centred ? y : x;
}

static bool find_norm(const Node *node, Norm *norm) {
    const Node *product = node->operands[0];
    norm->x = operand_of(product, &mul_operator, 0);
    norm->inverse = operand_of(product, &mul_operator, 1);
    norm->gain = operand_of(norm->inverse, &div_operator, 0);
    const Node *total = operand_of(operand_of(norm->inverse, &div_operator, 1), &sqrt_operator, 0);
    const Node *epsilon = operand_of(total, &add_operator, 1);
    norm->sum = operand_of(total, &add_operator, 0);
    const Node *squares = operand_of(norm->sum, &sum_operator, 0);
    const Node *copy = operand_of(squares, &mul_operator, 0);
    const bool is_norm = copy && copy == squares->operands[1] && is_copy(copy, norm->x) &&
                         is_number(norm->gain) && epsilon->op == &constant_operator &&
                         node_elements(total) == node_elements(norm->sum) &&
                         total->rank == norm->x->rank && node->rank == norm->x->rank;
    norm->input = is_norm ? uncentred(norm->x, norm->sum) : NULL;
    return is_norm;
}

// With n = x inverse, the gradient is inverse (g - n sum(g n) / gain^2). A layer norm takes
// the mean of g off too.
static void through_norm(Pass *pass, const Node *node, Value gradient) {
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const int64_t *format = node->attributes.gradient.at;
    Norm norm;
    find_norm(node, &norm);
    const Value n = lowering->values[node->index];
    const Value inverse = value_round(circuit, lowering->values[norm.inverse->index],
                                      (int)format[INNER_SCALE], (int)format[INNER_BITS]);

    const uint128 square = (uint128)norm.gain->least * (uint128)norm.gain->least;
    const int lg_square = (int)lg_ceil((uint64_t)square);
    const int64_t units = (int64_t)(((uint128)1 << (lg_square + MULTIPLIER_BITS - 1)) / square);
    const int lg_divisor = lg_square - 2 * norm.gain->scale; // about that of gain^2
    const int bits = (int)format[GRADIENT_BITS] + 2;         // as |sum(g n)| <= max |g| gain^2
    Value mean = product_for(pass, norm.sum, gradient, n);
    mean = value_round(circuit, mean, gradient.scale - lg_divisor, bits);
    mean = value_scaled(circuit, mean, units, lg_divisor + MULTIPLIER_BITS - 1);
    mean = value_round(circuit, mean, gradient.scale, bits);
    mean = value_round(circuit, value_multiply(circuit, mean, inverse),
                       gradient.scale + inverse.scale - n.scale, ANY_WIDTH);
    Value share = value_multiply(circuit, gradient, inverse);
    share = value_subtract(circuit, share, value_multiply(circuit, n, mean));
    if (norm.input != norm.x) {
        const Value sum =
            value_sum_like(circuit, gradient, &lowering->values[norm.sum->index].layout);
        const size_t count = node_elements(norm.input) / node_elements(norm.sum);
        mean = value_round(circuit, value_over(circuit, sum, count), gradient.scale, bits);
        share = value_subtract(circuit, share, value_multiply(circuit, mean, inverse));
    }
    pass_give(pass, norm.input, share);
}

// ---- Choosing the rule ----

static const struct {
    const Operator *op;
    Value (*share)(Pass *, const Node *, int operand, Value gradient);
} SHARES[] = {
    {&expand_operator, back_expand}, {&take_operator, back_take},
    {&concat_operator, back_concat}, {&place_operator, back_place},
    {&mul_operator, back_mul},       {&matmul_operator, back_matmul},
    {&sqrt_operator, back_sqrt},     {&max_operator, back_max},
    {&lookup_operator, back_lookup}, {&exponentials_operator, back_exponentials},
};

static bool has_inner_format(const Node *node) {
    return node->attributes.gradient.count > INNER_SCALE;
}

const Node *gradient_receiver(const Node *node, int operand) {
    Norm norm;
    if (node->op == &rescale_operator && has_inner_format(node) && find_norm(node, &norm))
        return norm.input;
    const bool is_mask = node->op == &exponentials_operator && operand == 2;
    return node->op == &less_operator || node->op == &argmax_operator || is_mask
               ? NULL
               : node->operands[operand];
}

Status gradient_check(const Node *node, const bool *reached) {
    const Operator *op = node->op;
    Norm norm;
    REQUIRE(has_inner_format(node) ||
                (op != &div_operator && op != &sqrt_operator && op != &attention_operator),
            "its `gradient` needs four numbers");
    REQUIRE(op != &rescale_operator || !has_inner_format(node) || find_norm(node, &norm),
            "its `gradient` has four numbers, but it is not the end of a norm");
    REQUIRE(op != &lookup_operator || !reached[node->operands[1]->index] || node->operands[2],
            "it has no slopes");
    const Node *table = op == &attention_operator      ? node->operands[3]
                        : op == &exponentials_operator ? node->operands[1]
                                                       : NULL;
    REQUIRE(!table || (table->values[0] == table->greatest && is_pow2((uint64_t)table->greatest)),
            "its table does not start with its greatest entry, and that a power of two");
    return STATUS_OK;
}

static Value share_of(Pass *pass, const Node *node, int operand, Value gradient) {
    for (size_t i = 0; i < COUNT_OF(SHARES); i++)
        if (SHARES[i].op == node->op)
            return SHARES[i].share(pass, node, operand, gradient);
    // A layer's rules sum over the samples.
    const Value own = operand_value(pass->lowering, node, operand);
    if (node->op->is_layer && operand > 0 && own.layout.dims[SAMPLE_AXIS] > 1)
        circuit_refuse(pass->lowering->circuit, "a gradient cannot pass to a layer's weights that "
                                                "differ from one sample to the next");
    if (node->op->backward)
        return node->op->backward(pass->lowering, node, operand, gradient);
    circuit_refuse(pass->lowering->circuit, "a gradient cannot pass this operator");
    return gradient;
}

void gradient_through(Pass *pass, const Node *node, Value gradient) {
    if (node->op == &attention_operator)
        attention_gradient(pass, node, gradient);
    else if (node->op == &div_operator)
        through_div(pass, node, gradient);
    else if (node->op == &rescale_operator && has_inner_format(node))
        through_norm(pass, node, gradient);
    else
        for (int j = 0; j < node->operand_count; j++)
            if (gradient_receiver(node, j) && pass_reaches(pass, node->operands[j]))
                pass_give(pass, node->operands[j], share_of(pass, node, j, gradient));
}
