// Each operator of docs/spec/operators.md as steps. tests/reference/test_decoder.py holds these to
// the circuit.
#include "decoder/builder.h"
#include "verifier/lowering/operator.h"
#include "verifier/lowering/softmax.h"

static int greater(int a, int b) {
    return a > b ? a : b;
}

static int lesser(int a, int b) {
    return a < b ? a : b;
}

static Step step_of(StepKind kind, const Node *node) {
    return (Step){kind, .count = (uint32_t)node_elements(node)};
}

static int input_width(const Input *input) {
    return input->array.width + input->shift;
}

static Input plain(Builder *builder, int operand) {
    return (Input){node_array(builder, builder->node->operands[operand])};
}

static Input walked(Builder *builder, Input input, const Walk *elements, const Walk *terms) {
    input.elements = walk_map(builder, elements);
    input.terms = terms ? walk_map(builder, terms) : NULL;
    return input;
}

static Input broadcast(Builder *builder, int operand) {
    const Walk walk = walk_broadcast(builder->node->operands[operand], builder->node);
    return walked(builder, plain(builder, operand), &walk, NULL);
}

// Through the first operand as it lies.
static Walk walk_operand(const Node *node) {
    return walk_broadcast(node->operands[0], node->operands[0]);
}

// ---- Element by element ----

static void align(const Node *node, Input inputs[2]) {
    const int scale = greater(node->operands[0]->scale, node->operands[1]->scale);
    for (int i = 0; i < 2; i++)
        inputs[i].shift = scale - node->operands[i]->scale;
}

static Array build_aligned(Builder *builder, const Node *node, StepKind kind) {
    Input inputs[] = {broadcast(builder, 0), broadcast(builder, 1)};
    align(node, inputs);
    const int width = greater(input_width(&inputs[0]), input_width(&inputs[1]));
    return builder_step(builder, step_of(kind, node),
                        kind == STEP_LESS ? 2 : width + (kind == STEP_ADD || kind == STEP_SUBTRACT),
                        inputs, 2);
}

static Array build_mul(Builder *builder, const Node *node, StepKind kind) {
    const Input inputs[] = {broadcast(builder, 0), broadcast(builder, 1)};
    return builder_step(builder, step_of(kind, node),
                        input_width(&inputs[0]) + input_width(&inputs[1]), inputs, 2);
}

// An output is its operand, rounded by no bits.
static Array build_round(Builder *builder, const Node *node, StepKind kind) {
    enum { OUTPUT_BITS = 54, MOST_LEFT = 63, MOST_RIGHT = 127 }; // longer shifts change no result
    const Input x = plain(builder, 0);
    Step step = step_of(kind, node);
    step.shift = lesser(greater(node->operands[0]->scale - node->scale, -MOST_LEFT), MOST_RIGHT);
    step.bits = node->op == &output_operator ? OUTPUT_BITS : (int)node->attributes.bits;
    const int width =
        lesser(step.bits + (kind == STEP_RELU), greater(x.array.width - step.shift, 1) + 1);
    if (kind == STEP_RELU)
        step.bits = lesser(step.bits + step.shift, MOST_RIGHT);
    return builder_step(builder, step, width, &x, 1);
}

static Array build_div(Builder *builder, const Node *node, StepKind kind) {
    Input inputs[] = {broadcast(builder, 0), broadcast(builder, 1)};
    const int shift = node->scale - node->operands[0]->scale + node->operands[1]->scale;
    inputs[0].shift = greater(shift, 0);
    inputs[1].shift = greater(-shift, 0);
    Step step = step_of(kind, node);
    step.bits = (int)node->attributes.bits;
    return builder_step(builder, step, step.bits, inputs, 2);
}

static Array build_sqrt(Builder *builder, const Node *node, StepKind kind) {
    Input x = plain(builder, 0);
    x.shift = 2 * node->scale - node->operands[0]->scale;
    return builder_step(builder, step_of(kind, node),
                        lesser(input_width(&x), HINTED_MAX_BITS) / 2 + 1, &x, 1);
}

// ---- Tables ----

static Array token_field(size_t offset, int width) {
    return (Array){{NULL, offset, SPACE_ROWS, sizeof(int32_t)}, width};
}

// It is loaded when a step needs it, if it is not used where a commitment has it.
static Array build_source(Builder *builder, const Node *node, StepKind kind) {
    (void)kind;
    return builder->nodes[node->index].array;
}

static Array build_tokens(Builder *builder, const Node *node, StepKind kind) {
    (void)builder, (void)kind;
    return token_field(offsetof(TokenRow, token), (int)node->attributes.bits);
}

// `place` looks up the token's place.
static Array build_lookup(Builder *builder, const Node *node, StepKind kind) {
    const Input key = node->op == &place_operator
                          ? (Input){token_field(offsetof(TokenRow, place), 32)}
                          : plain(builder, 1);
    Step step = step_of(kind, node);
    step.table = node_matrix(builder, node->operands[0]);
    step.constant = node->attributes.first;
    return builder_step(builder, step, node_width(builder, node->operands[0]), &key, 1);
}

// ---- Moving elements ----

static Array move(Builder *builder, const Walk *walk, int64_t fill) {
    const Input x = walked(builder, plain(builder, 0), walk, NULL);
    const Step step = {STEP_MOVE, .count = (uint32_t)walk_length(walk), .constant = fill};
    const int fill_width = (int)lg_ceil((uint64_t)(fill < 0 ? -fill : fill + 1)) + 1;
    return builder_step(builder, step, greater(x.array.width, fill_width), &x, 1);
}

static void widen(WalkAxis *axis, int64_t before, int64_t size) {
    axis->limit = axis->size;
    axis->first = -before;
    axis->size = size;
}

static Array build_reshape(Builder *builder, const Node *node, StepKind kind) {
    (void)kind;
    return node_array(builder, node->operands[0]);
}

static Array build_move(Builder *builder, const Node *node, StepKind kind) {
    (void)kind;
    const Attributes *attributes = &node->attributes;
    const Walk source = walk_operand(node);
    Walk walk = node->op == &expand_operator ? walk_broadcast(node->operands[0], node) : source;
    for (int a = 0; a < node->rank; a++) {
        WalkAxis *axis = &walk.axes[a];
        if (node->op == &transpose_operator) {
            *axis = source.axes[attributes->axes.at[a]];
        } else if (node->op == &pad_operator) {
            widen(axis, attributes->pads.at[a], node->dims[a]);
        } else if (node->op == &slice_operator) {
            axis->first = attributes->starts.at[a];
            axis->step = attributes->steps.at[a];
        } else if (node->op == &take_operator && a == attributes->axis) {
            axis->index = node->operands[1]->values;
        }
        axis->size = node->dims[a];
    }
    return move(builder, &walk, attributes->value);
}

// The sum of the operands, each padded with zeros.
static Array build_concat(Builder *builder, const Node *node, StepKind kind) {
    const int64_t axis = node->attributes.axis;
    Input inputs[2];
    for (int i = 0; i < 2; i++) {
        Walk walk = walk_broadcast(node->operands[i], node->operands[i]);
        widen(&walk.axes[axis], i ? node->operands[0]->dims[axis] : 0, node->dims[axis]);
        inputs[i] = walked(builder, plain(builder, i), &walk, NULL);
    }
    align(node, inputs);
    return builder_step(builder, step_of(kind, node),
                        greater(input_width(&inputs[0]), input_width(&inputs[1])), inputs, 2);
}

// ---- Sums and maxima ----

// Moves an axis from the elements' walk to the terms'.
static void sum_over(Walk *elements, int64_t axis, Walk *terms) {
    terms->axes[terms->count++] = elements->axes[axis];
    elements->axes[axis].size = 1;
}

// Of one or two inputs, each with a walk for the elements and one for the terms.
static Array reduce(Builder *builder, StepKind kind, Input *inputs, Walk (*walks)[2], int count) {
    const Step step = {kind, .count = (uint32_t)walk_length(&walks[0][0]),
                       .terms = (uint32_t)walk_length(&walks[0][1])};
    const int lg_terms = (int)lg_ceil(step.terms);
    int width = lg_terms;
    for (int i = 0; i < count; i++) {
        inputs[i] = walked(builder, inputs[i], &walks[i][0], &walks[i][1]);
        width += inputs[i].array.width;
    }
    if (kind != STEP_SUM)
        width = kind == STEP_ARGMAX ? lg_terms + 1 : lesser(inputs->array.width, HINTED_MAX_BITS);
    return builder_step(builder, step, width, inputs, count);
}

static Array build_reduction(Builder *builder, const Node *node, StepKind kind) {
    const Integers axes =
        kind == STEP_SUM ? node->attributes.axes : (Integers){&node->attributes.axis, 1};
    Walk walks[1][2] = {{walk_operand(node)}};
    for (int i = 0; i < axes.count; i++)
        sum_over(&walks[0][0], axes.at[i], &walks[0][1]);
    return reduce(builder, kind, (Input[]){plain(builder, 0)}, walks, 1);
}

static Array build_exponentials(Builder *builder, const Node *node, StepKind kind) {
    const Node *mask = node->operands[2];
    const int64_t axis = node->attributes.axis;
    Input inputs[3] = {plain(builder, 0)};
    if (mask)
        inputs[1] = broadcast(builder, 2);
    Walk walks[2][2] = {{walk_operand(node)}, {walk_broadcast(mask ? mask : node, node)}};
    for (int i = 0; i < 2; i++)
        sum_over(&walks[i][0], axis, &walks[i][1]);
    const Array top =
        reduce(builder, STEP_MAXIMUM, (Input[]){inputs[0], inputs[1]}, walks, mask ? 2 : 1);
    Node reduced = *node;
    reduced.dims[axis] = 1;
    const Walk walk = walk_broadcast(&reduced, node);
    inputs[2] = walked(builder, (Input){top}, &walk, NULL);
    Step step = step_of(kind, node);
    step.table = node_matrix(builder, node->operands[1]);
    step.constant = softmax_count_bits(node->dims[axis]);
    step.shift = (int)node->attributes.shift;
    step.bits = (int)node->attributes.bits;
    return builder_step(builder, step, 32, inputs, 3);
}

// ---- Products ----

static Array build_matmul(Builder *builder, const Node *node, StepKind kind) {
    Walk walks[2][2] = {0};
    for (int i = 0; i < 2; i++) {
        const Node *operand = node->operands[i];
        const int summed = node->rank - 1 - i; // which the other operand's free axis replaces
        Node stretched = *node;
        stretched.dims[summed] = node_dim_from_end(operand, i);
        walks[i][0] = walk_broadcast(operand, &stretched);
        sum_over(&walks[i][0], summed, &walks[i][1]);
        walks[i][0].axes[summed] = walk_axis(node->dims[summed], 0);
    }
    return reduce(builder, kind, (Input[]){plain(builder, 0), plain(builder, 1)}, walks, 2);
}

// `inner` counts the elements that share an entry of the bias.
static Array add_bias(Builder *builder, const Node *node, Array product, int64_t inner) {
    const Node *bias = node->operands[2];
    if (!bias)
        return product;
    const Walk walk = {{walk_axis((int64_t)node_elements(node) / bias->dims[0] / inner, 0),
                        walk_axis(bias->dims[0], 1), walk_axis(inner, 0)},
                       3};
    Input inputs[] = {{product}, walked(builder, plain(builder, 2), &walk, NULL)};
    inputs[1].shift = node->scale - bias->scale;
    return builder_step(builder, step_of(STEP_ADD, node),
                        greater(product.width, input_width(&inputs[1])) + 1, inputs, 2);
}

static Array build_conv(Builder *builder, const Node *node, StepKind kind) {
    const Node *x = node->operands[0], *kernel = node->operands[1];
    const Attributes *attributes = &node->attributes;
    const int space = kernel->rank - 2, channel = node->rank - 1 - space;
    Node padded = *x;
    Walk padding = walk_operand(node);
    for (int i = 0, axis = channel + 1; i < space; i++, axis++) {
        padded.dims[axis] += attributes->pads.at[i] + attributes->pads.at[space + i];
        widen(&padding.axes[axis], attributes->pads.at[i], padded.dims[axis]);
    }
    if (node_elements(&padded) > INT32_MAX) {
        builder->status = FAIL(STATUS_BAD_INPUT, "node \"%s\" is too large to decode", node->name);
        return (Array){0};
    }
    const Walk of_x = walk_broadcast(&padded, &padded);
    const int64_t groups = attributes->groups, share = kernel->dims[0] / groups;
    const int64_t plane = of_x.axes[channel].stride, image = plane * x->dims[channel];
    const int64_t taps = (int64_t)node_elements(kernel) / kernel->dims[0];
    const int64_t images = (int64_t)node_elements(&padded) / image;
    Walk walks[2][2] = {
        {{{walk_axis(images, image), walk_axis(groups, image / groups), walk_axis(share, 0)}, 3},
         {{walk_axis(kernel->dims[1], plane)}, 1}},
        {{{walk_axis(images, 0), walk_axis(kernel->dims[0], taps)}, 2}, {{walk_axis(taps, 1)}, 1}}};
    int64_t places = 1;
    for (int i = 0, axis = channel + 1; i < space; i++, axis++) {
        const int64_t stride = of_x.axes[axis].stride;
        walks[0][0].axes[walks[0][0].count++] =
            walk_axis(node->dims[axis], stride * attributes->strides.at[i]);
        walks[0][1].axes[walks[0][1].count++] =
            walk_axis(kernel->dims[2 + i], stride * attributes->dilations.at[i]);
        places *= node->dims[axis];
    }
    walks[1][0].axes[walks[1][0].count++] = walk_axis(places, 0);
    Input inputs[] = {{move(builder, &padding, 0)}, plain(builder, 1)};
    return add_bias(builder, node, reduce(builder, kind, inputs, walks, 2), places);
}

// Of the product, if the kernel `multiply` can find it now; otherwise 0.
static int product_width(const Builder *builder, const Node *linear) {
    const Node *weight = linear->operands[1];
    const int of_weight = node_width(builder, weight);
    const int width = node_width(builder, linear->operands[0]) + of_weight +
                      (int)lg_ceil((uint64_t)weight->dims[1]);
    return builder->nodes[weight->index].part == PART_FIXED && of_weight && width <= 64 ? width : 0;
}

static bool is_shared(const Builder *builder, const Node *linear) {
    const Node *weight = linear->operands[1];
    return builder->program->team->size > 1 && builder->part != PART_FIXED &&
           weight->op == &weight_operator && (int64_t)node_elements(linear) == weight->dims[0];
}

// Later layers with the same x, such as an attention's keys and values, share the launch.
static void multiply_ahead(Builder *builder, const Node *node) {
    enum { LOOK_AHEAD = 256 };
    const Nodes nodes = builder->model->graph->nodes;
    const Node *x = node->operands[0], *layers[PRODUCT_MAX_MATRICES];
    const Array array = node_array(builder, x);
    ProductJob job = {.x = array.slot,
                      .x_bits = (unsigned)array.width,
                      .matrix_bits = (unsigned)node_width(builder, node->operands[1]),
                      .lines = (uint32_t)(node_elements(x) / (size_t)node_dim_from_end(x, 0))};
    for (size_t i = node->index;
         i < min_size(nodes.count, node->index + LOOK_AHEAD) && job.count < PRODUCT_MAX_MATRICES;
         i++) {
        const Node *layer = nodes.at[i];
        if (layer->op != &linear_operator || layer->operands[0] != x ||
            builder->nodes[i].part != builder->part || builder->nodes[i].product.buffer ||
            product_width(builder, layer) != product_width(builder, node) ||
            is_shared(builder, layer) != is_shared(builder, node))
            continue;
        layers[job.count] = layer;
        job.matrices[job.count++] =
            (is_shared(builder, layer) ? weight_share : node_matrix)(builder, layer->operands[1]);
    }
    Array products[PRODUCT_MAX_MATRICES];
    builder_multiply(builder, job, is_shared(builder, node), product_width(builder, node),
                     products);
    for (size_t i = 0; i < job.count; i++)
        builder->nodes[layers[i]->index].product = products[i];
}

static Array build_linear(Builder *builder, const Node *node, StepKind kind) {
    const NodeState *state = &builder->nodes[node->index];
    if (!state->product.buffer && product_width(builder, node))
        multiply_ahead(builder, node);
    if (state->product.buffer)
        return add_bias(builder, node, builder_adopt(builder, state->product), 1);
    const int64_t rows = node->operands[1]->dims[0], columns = node->operands[1]->dims[1];
    const int64_t lines = (int64_t)node_elements(node) / rows;
    const Walk terms = {{walk_axis(columns, 1)}, 1};
    Walk walks[2][2] = {{{{walk_axis(lines, columns), walk_axis(rows, 0)}, 2}, terms},
                        {{{walk_axis(lines, 0), walk_axis(rows, columns)}, 2}, terms}};
    Input inputs[] = {plain(builder, 0), plain(builder, 1)};
    return add_bias(builder, node, reduce(builder, kind, inputs, walks, 2), 1);
}

// ---- Attention ----

static Input keep(Builder *builder, int operand, StepKind kind) {
    const Input x = plain(builder, operand);
    Step step = step_of(kind, builder->node->operands[operand]);
    step.out = builder_cache(builder, step.count, x.array.width).slot;
    return (Input){builder_step(builder, step, x.array.width, &x, 1)};
}

static Array build_attention(Builder *builder, const Node *node, StepKind kind) {
    const Node *q = node->operands[0], *v = node->operands[2];
    Input inputs[3] = {plain(builder, 0)};
    inputs[1] = keep(builder, 1, STEP_KEEP_KEYS);
    inputs[2] = keep(builder, 2, STEP_KEEP_VALUES);
    Step step = step_of(kind, node);
    step.table = node_matrix(builder, node->operands[3]);
    step.constant = softmax_count_bits(node->tokens->attributes.max);
    step.shift = (int)node->attributes.shift;
    step.bits = (int)node->attributes.bits;
    step.attention.heads = (uint32_t)q->dims[0];
    step.attention.channels = (uint32_t)q->dims[1];
    step.attention.groups = (uint32_t)v->dims[0];
    step.attention.value_channels = (uint32_t)v->dims[1];
    const int score_width =
        inputs[0].array.width + inputs[1].array.width + (int)lg_ceil((uint64_t)q->dims[1]);
    return builder_attend(builder, step, inputs,
                          inputs[0].array.slot.bytes == sizeof(int32_t) &&
                              inputs[1].array.slot.bytes == sizeof(int32_t) && score_width <= 64 &&
                              inputs[2].array.width <= ATTEND_MAX_VALUE_BITS &&
                              q->dims[1] <= ATTEND_MAX_CHANNELS &&
                              v->dims[1] <= ATTEND_MAX_CHANNELS);
}

// ---- The table ----

typedef struct {
    Array (*build)(Builder *, const Node *, StepKind);
    StepKind kind;
} Recipe;

// An operator without a recipe does not compile.
static const Recipe input_recipe = {build_source}, weight_recipe = {build_source};
static const Recipe float32_recipe = {build_source};
static const Recipe constant_recipe = {build_source}, tokens_recipe = {build_tokens},
                    output_recipe = {build_round, STEP_ROUND};
static const Recipe linear_recipe = {build_linear, STEP_SUM}, conv_recipe = {build_conv, STEP_SUM};
static const Recipe matmul_recipe = {build_matmul, STEP_SUM};
static const Recipe add_recipe = {build_aligned, STEP_ADD};
static const Recipe sub_recipe = {build_aligned, STEP_SUBTRACT};
static const Recipe mul_recipe = {build_mul, STEP_MULTIPLY};
static const Recipe sum_recipe = {build_reduction, STEP_SUM};
static const Recipe rescale_recipe = {build_round, STEP_ROUND};
static const Recipe relu_recipe = {build_round, STEP_RELU};
static const Recipe div_recipe = {build_div, STEP_DIVIDE}, sqrt_recipe = {build_sqrt, STEP_ROOT};
static const Recipe less_recipe = {build_aligned, STEP_LESS};
static const Recipe maximum_recipe = {build_aligned, STEP_GREATER};
static const Recipe minimum_recipe = {build_aligned, STEP_LESSER};
static const Recipe max_recipe = {build_reduction, STEP_MAXIMUM};
static const Recipe argmax_recipe = {build_reduction, STEP_ARGMAX};
static const Recipe lookup_recipe = {build_lookup, STEP_LOOKUP};
static const Recipe place_recipe = {build_lookup, STEP_LOOKUP};
static const Recipe exponentials_recipe = {build_exponentials, STEP_EXPONENTIAL};
static const Recipe reshape_recipe = {build_reshape}, transpose_recipe = {build_move};
static const Recipe expand_recipe = {build_move}, slice_recipe = {build_move};
static const Recipe pad_recipe = {build_move}, take_recipe = {build_move};
static const Recipe concat_recipe = {build_concat, STEP_ADD};
static const Recipe attention_recipe = {build_attention, STEP_ATTEND};

Array operator_build(Builder *builder) {
    static const struct {
        const Operator *op;
        const Recipe *recipe;
    } recipes[] = {
#define OPERATOR(name) {&name##_operator, &name##_recipe},
#include "verifier/lowering/operators.def"
#undef OPERATOR
    };
    size_t i = 0;
    while (recipes[i].op != builder->node->op)
        i++;
    return recipes[i].recipe->build(builder, builder->node, recipes[i].recipe->kind);
}
