#include "verifier/graph/influence.h"

#include <math.h>

#include "verifier/lowering/backward.h"

// A product in which 0 outweighs infinity.
static double times(double a, double b) {
    return a == 0 || b == 0 ? 0 : a * b;
}

static double declared_size(const Node *node) {
    return ldexp(1, (int)node->attributes.bits - 1 - node->scale);
}

// The products that one element of the node adds up.
static double terms(const Node *node) {
    const Node *x = node->operands[0];
    if (node->op == &conv_operator)
        return (double)node_elements(node->operands[1]) / (double)node->operands[1]->dims[0];
    return node->op == &mul_operator ? 1 : (double)node_dim_from_end(x, 0);
}

// An upper bound on the node's real values in size, given those of earlier nodes.
static double size_bound(const Node *node, const double *sizes) {
    const Operator *op = node->op;
    double of[NODE_MAX_OPERANDS] = {0};
    for (int j = 0; j < node->operand_count; j++)
        of[j] = sizes[node->operands[j]->index];
    const double step = ldexp(1, -node->scale);

    if (node_is_input(node) || op == &weight_operator)
        return declared_size(node);
    if (op == &constant_operator)
        return fmax(fabs((double)node->least), fabs((double)node->greatest)) * step;
    if (op == &linear_operator || op == &conv_operator || op == &matmul_operator ||
        op == &mul_operator)
        return times(of[0], of[1]) * terms(node) + of[2];
    if (op == &add_operator || op == &sub_operator)
        return of[0] + of[1];
    if (op == &sum_operator)
        return of[0] * (double)node_elements(node->operands[0]) / (double)node_elements(node);
    if (op == &rescale_operator || op == &relu_operator)
        return of[0] < step / 2 ? 0 : fmin(of[0] + step / 2, declared_size(node));
    if (op == &div_operator)
        return of[0] == 0 ? 0 : declared_size(node);
    if (op == &sqrt_operator)
        return sqrt(of[0]);
    if (op == &maximum_operator || op == &minimum_operator || op == &concat_operator)
        return fmax(of[0], of[1]);
    if (op == &pad_operator)
        return fmax(of[0], fabs((double)node->attributes.value) * step);
    if (op == &attention_operator)
        return of[2];
    if (op == &less_operator)
        return 1;
    if (op == &lookup_operator || op == &max_operator || op == &output_operator ||
        op == &reshape_operator || op == &transpose_operator || op == &expand_operator ||
        op == &slice_operator || op == &take_operator || op == &place_operator)
        return of[0];
    return INFINITY;
}

// By node: whether it is not always zero, and is or rests on a source of this kind.
static const bool *find_dependents(Arena *arena, const Graph *graph, const bool *always_zero,
                                   const Operator *source) {
    bool *depends = ARENA_ALLOC(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        depends[i] = node->op == source;
        for (int j = 0; j < node->operand_count && !always_zero[i]; j++)
            depends[i] |= depends[node->operands[j]->index];
    }
    return depends;
}

static const Node *first_output_outside(const Graph *graph, const bool *nodes) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!nodes[graph->outputs.at[i]->index])
            return graph->outputs.at[i];
    return NULL;
}

static const Node *find_coarsest_rounding(const Graph *graph, const Influence *influence) {
    const Node *coarsest = NULL;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        const bool rounds = (node->op == &rescale_operator || node->op == &relu_operator) &&
                            node->scale < node->operands[0]->scale;
        if (!rounds || !influence->trained[i])
            continue;
        if (influence->always_zero[i])
            return node;
        if (!coarsest || node->scale < coarsest->scale)
            coarsest = node;
    }
    return coarsest;
}

Influence graph_influence(Arena *arena, const Graph *graph) {
    const Nodes nodes = graph->nodes;
    double *sizes = ARENA_ALLOC(arena, double, nodes.count);
    bool *always_zero = ARENA_ALLOC(arena, bool, nodes.count);
    for (size_t i = 0; i < nodes.count; i++) {
        sizes[i] = size_bound(nodes.at[i], sizes);
        always_zero[i] = sizes[i] == 0;
    }
    bool *reaches = ARENA_ALLOC(arena, bool, nodes.count);
    for (size_t i = nodes.count; i-- > 0;) {
        reaches[i] |= nodes.at[i]->op == &output_operator;
        for (int j = 0; j < nodes.at[i]->operand_count; j++)
            reaches[nodes.at[i]->operands[j]->index] |= reaches[i] && !always_zero[i];
    }
    Influence influence = {
        .reaches_output = reaches,
        .always_zero = always_zero,
        .trained = backward_nodes(arena, graph),
        .output_without_weight = first_output_outside(
            graph, find_dependents(arena, graph, always_zero, &weight_operator)),
        .output_without_input = first_output_outside(
            graph, find_dependents(arena, graph, always_zero, graph->inputs.at[0]->op)),
    };
    for (size_t i = 0; i < graph->weights.count; i++) {
        const Node *weight = graph->weights.at[i];
        influence.reaching_weights += reaches[weight->index] ? node_elements(weight) : 0;
        influence.trained_weights += influence.trained[weight->index] ? node_elements(weight) : 0;
    }
    influence.coarsest_rounding = find_coarsest_rounding(graph, &influence);
    return influence;
}
