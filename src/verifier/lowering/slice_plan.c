#include "verifier/lowering/slice_plan.h"

// A slice has about a sixteenth as many elements as a segment has cells, since an element takes
// several cells, and a chain of nodes should fit. A whole user of the slices has a path to each.
enum { SLICES_PER_SEGMENT = 16, MAX_SLICES = 1 << 10 };

static bool is_among(const Node *node, const Operator *const *operators) {
    while (*operators && *operators != node->op)
        operators++;
    return *operators != NULL;
}
#define IS_AMONG(node, ...) is_among(node, (const Operator *const[]){__VA_ARGS__, NULL})

bool node_commits_result(const Node *node) {
    return IS_AMONG(node, &rescale_operator, &relu_operator, &div_operator, &sqrt_operator,
                    &less_operator, &max_operator, &lookup_operator, &exponentials_operator);
}

int node_first_long_axis(const Node *node) {
    for (int axis = 0; axis < node->rank; axis++)
        if (node->dims[axis] > 1)
            return axis_of(node, axis);
    return WHOLE;
}

// ---- What each operator treats independently ----

static int64_t elements_after(const Node *node, int axis) {
    int64_t count = 1;
    while (++axis < AXES)
        count *= node_dim(node, axis);
    return count;
}

// The operand's axis that a reshape leaves as it is.
static int kept_axis(const Node *node, int axis) {
    const Node *x = node->operands[0];
    for (int source = axis_of(x, 0); source < AXES; source++)
        if (node_dim(x, source) == node_dim(node, axis) &&
            elements_after(x, source) == elements_after(node, axis))
            return source;
    return WHOLE;
}

// An operator that is not named here is never sliced.
static bool is_free(const Node *node, int axis) {
    const int own = axis - axis_of(node, 0);
    if (IS_AMONG(node, &max_operator, &argmax_operator, &exponentials_operator, &take_operator,
                 &concat_operator))
        return own != node->attributes.axis;
    if (node->op == &conv_operator) // all but the channels
        return axis != LAST_AXIS + 2 - node->operands[1]->rank;
    if (node->op == &lookup_operator)
        return axis != LAST_AXIS || node->operands[0]->rank == 1;
    if (node->op == &reshape_operator)
        return kept_axis(node, axis) != WHOLE;
    if (node->op == &slice_operator)
        return node->attributes.steps.at[own] > 0;
    return IS_AMONG(node, &add_operator, &sub_operator, &mul_operator, &sum_operator,
                    &rescale_operator, &relu_operator, &div_operator, &sqrt_operator,
                    &less_operator, &maximum_operator, &minimum_operator, &linear_operator,
                    &matmul_operator, &transpose_operator, &expand_operator, &pad_operator,
                    &output_operator);
}

static int driven_axis(const Node *node, int operand, int axis) {
    if (node->op == &linear_operator && axis == LAST_AXIS)
        return operand == 0 ? WHOLE : operand == 1 ? LAST_AXIS - 1 : LAST_AXIS;
    if (IS_AMONG(node, &linear_operator, &conv_operator, &take_operator))
        return operand == 0 ? axis : WHOLE;
    if (node->op == &matmul_operator)
        return axis == LAST_AXIS - operand ? WHOLE : axis;
    if (node->op == &lookup_operator)
        return operand == 1 ? axis + node->operands[0]->rank - 1 : WHOLE;
    if (node->op == &exponentials_operator)
        return operand == 1 ? WHOLE : axis;
    if (node->op == &transpose_operator)
        return axis_of(node, node->attributes.axes.at[axis - axis_of(node, 0)]);
    return node->op == &reshape_operator ? kept_axis(node, axis) : axis;
}

int slice_source_axis(const Node *node, int operand, int axis) {
    const int source = driven_axis(node, operand, axis);
    return source != WHOLE && node_dim(node->operands[operand], source) > 1 ? source : WHOLE;
}

// ---- Choosing ----

typedef struct {
    // The elements of the largest tensor that lowering it touches, and that its value rests on.
    uint64_t load, weight;
    AxisSet free, preferred; // both are empty if it is whole
} Survey;

typedef struct {
    uint64_t limit, target; // of a whole node's load, and of a slice's
    Survey *surveys;        // by node
} Planner;

static uint64_t load_per_step(const Survey *survey, const Node *node, int axis) {
    return div_ceil(survey->load, (uint64_t)node_dim(node, axis));
}

static Survey survey_of(const Planner *planner, const Node *node) {
    Survey survey = {.load = node_elements(node)};
    for (int i = 0; i < node->operand_count; i++)
        survey.load = max_size(survey.load, planner->surveys[node->operands[i]->index].weight);
    for (int axis = axis_of(node, 0); survey.load > planner->limit && axis < AXES; axis++) {
        if (node_dim(node, axis) == 1 || !is_free(node, axis))
            continue;
        survey.free |= AXIS_BIT(axis);
        if (load_per_step(&survey, node, axis) <= planner->target)
            survey.preferred |= AXIS_BIT(axis);
    }
    if (node->op == &output_operator && survey.free &&
        survey.preferred & AXIS_BIT(node_first_long_axis(node)))
        survey.preferred = AXIS_BIT(node_first_long_axis(node)); // such slices can be published
    survey.preferred = survey.preferred ? survey.preferred : survey.free;
    survey.weight = survey.free && !node_commits_result(node) ? survey.load : node_elements(node);
    return survey;
}

// Sliced, and too large to be joined.
static bool is_heavy(const Planner *planner, const Node *node) {
    const Survey *survey = &planner->surveys[node->index];
    return survey->free && survey->weight > planner->limit;
}

// So that a softmax or an argmax further on can take the slices as they are.
static void pass_preference_back(const Planner *planner, const Node *node) {
    for (int i = 0; i < node->operand_count; i++) {
        AxisSet sources = 0;
        for (int axis = 0; axis < AXES; axis++)
            if (planner->surveys[node->index].preferred & AXIS_BIT(axis) &&
                slice_source_axis(node, i, axis) != WHOLE)
                sources |= AXIS_BIT(slice_source_axis(node, i, axis));
        Survey *operand = &planner->surveys[node->operands[i]->index];
        if (is_heavy(planner, node->operands[i]) && operand->preferred & sources)
            operand->preferred &= sources;
    }
}

static int choose_axis(const Planner *planner, const Slicing *plan, const Node *node) {
    const Survey *survey = &planner->surveys[node->index];
    for (int i = 0; i < node->operand_count; i++)
        for (int axis = 0; is_heavy(planner, node->operands[i]) && axis < AXES; axis++)
            if (survey->free & AXIS_BIT(axis) &&
                slice_source_axis(node, i, axis) == plan[node->operands[i]->index].axis)
                return axis;
    int longest = WHOLE;
    for (int axis = 0; axis < AXES; axis++)
        if (survey->preferred & AXIS_BIT(axis) &&
            (longest == WHOLE || node_dim(node, axis) > node_dim(node, longest)))
            longest = axis;
    return longest;
}

// Lengths are powers of two, so that they need no padding and the slices of a chain nest.
static Slicing slicing_of(const Planner *planner, const Node *node, int axis) {
    if (axis == WHOLE)
        return (Slicing){.axis = WHOLE};
    const uint64_t size = (uint64_t)node_dim(node, axis);
    const uint64_t step = load_per_step(&planner->surveys[node->index], node, axis);
    uint64_t length = 1;
    while (2 * length * step <= planner->target || length * MAX_SLICES < size)
        length *= 2;
    return (Slicing){axis, (int64_t)length, div_ceil(size, length)};
}

const Slicing *slice_plan(Arena *arena, const Graph *graph, const Format *format,
                          uint64_t segment_cells) {
    const Nodes nodes = graph->nodes;
    const uint64_t least = format->min_split_cells / SLICES_PER_SEGMENT;
    if (!format->has_forks)
        return NULL;
    const Planner planner = {.limit = max_size(segment_cells, least),
                             .target = max_size(segment_cells / SLICES_PER_SEGMENT, least),
                             .surveys = ARENA_ALLOC(arena, Survey, nodes.count)};
    AxisSet any = 0;
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.at[i]->op->forward)
            any |= (planner.surveys[i] = survey_of(&planner, nodes.at[i])).free;
    if (!any)
        return NULL;
    for (size_t i = nodes.count; i-- > 0;)
        pass_preference_back(&planner, nodes.at[i]);
    Slicing *plan = ARENA_ALLOC(arena, Slicing, nodes.count);
    for (size_t i = 0; i < nodes.count; i++)
        plan[i] = slicing_of(&planner, nodes.at[i], choose_axis(&planner, plan, nodes.at[i]));
    return plan;
}
