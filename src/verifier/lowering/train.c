// Steps of SGD: the forward pass, the backward pass and the update, as docs/spec/operators.md has
// them.
#include <math.h>
#include <stdlib.h>

#include "verifier/lowering/tune.h"

enum { MULTIPLIER_BITS = 16 };
#define MIN_LEARNING_RATE 1e-12
#define MAX_LEARNING_RATE 1e6

static bool is_trainable(const Node *node) {
    return node->op == &weight_operator && node->attributes.trainable;
}

const bool *training_nodes(Arena *arena, const Graph *graph) {
    const Nodes nodes = graph->nodes;
    bool *depends = ARENA_ALLOC(arena, bool, nodes.count);
    bool *trained = ARENA_ALLOC(arena, bool, nodes.count);
    for (size_t i = 0; i < nodes.count; i++) {
        depends[i] = is_trainable(nodes.at[i]);
        for (int j = 0; j < nodes.at[i]->operand_count; j++)
            depends[i] |= depends[nodes.at[i]->operands[j]->index];
    }
    const size_t output = graph->outputs.at[0]->index;
    trained[output] = depends[output];
    for (size_t i = nodes.count; i-- > 0;)
        for (int j = 0; trained[i] && j < nodes.at[i]->operand_count; j++)
            trained[nodes.at[i]->operands[j]->index] = depends[nodes.at[i]->operands[j]->index];
    return trained;
}

static Status check_path(const Graph *graph, const bool *trained, bool *used) {
    REQUIRE(trained[graph->outputs.at[0]->index], "the model has no trainable weights");
    REQUIRE(!is_trainable(graph->outputs.at[0]->operands[0]),
            "a trainable weight must be a layer's own weight or bias, and not the output");
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        if (!trained[i] || node->op == &output_operator || is_trainable(node))
            continue;
        REQUIRE(node->op->backward, "training cannot pass %s \"%s\"", node->op->name, node->name);
        for (int j = 0; j < node->operand_count; j++) {
            const Node *operand = node->operands[j];
            const bool is_parameter = node->op->is_layer && j > 0;
            REQUIRE(!trained[operand->index] || is_parameter == is_trainable(operand),
                    "node \"%s\": a trainable weight must be a layer's own weight or bias",
                    node->name);
            REQUIRE(!is_trainable(operand) || !used[operand->index],
                    "trainable weight \"%s\" is shared between layers", operand->name);
            used[operand->index] = true;
        }
    }
    return STATUS_OK;
}

Status learning_rate_check(double rate) {
    REQUIRE(rate >= MIN_LEARNING_RATE && rate <= MAX_LEARNING_RATE,
            "the learning rate must lie between %g and %g", MIN_LEARNING_RATE, MAX_LEARNING_RATE);
    return STATUS_OK;
}

Status training_check(Arena *arena, const Claim *claim) {
    const Graph *graph = claim->graph;
    REQUIRE(graph->inputs.count == 1 && graph->outputs.count == 1,
            "training needs a model with one input and one output");
    REQUIRE(claim->labelled && claim->bindings[ROLE_DATA].present,
            "training needs private data with labels");
    TRY(learning_rate_check(claim->learning_rate));
    TRY(loss_check(claim->loss, graph->outputs.at[0]));
    return check_path(graph, training_nodes(arena, graph),
                      ARENA_ALLOC(arena, bool, graph->nodes.count));
}

Node training_targets(const Graph *graph) {
    Node targets = *graph->outputs.at[0];
    targets.name = "labels";
    targets.scale = (int)targets.attributes.gradient_scale;
    targets.attributes.bits = targets.attributes.gradient_bits;
    targets.attributes.integer = 0;
    return targets;
}

typedef struct {
    Lowering *lowering;
    const Attributes *rule; // the output's
    const bool *trained;
    Value rate;
    // By node, and empty until the first share arrives. A weight's has the rate in it.
    Value *gradients;
} Trainer;

static void add_share(Trainer *trainer, const Node *node, Value share) {
    Circuit *circuit = trainer->lowering->circuit;
    Value *gradient = &trainer->gradients[node->index];
    share = value_sum_like(circuit, share, &trainer->lowering->values[node->index].layout);
    *gradient = gradient->wide.count ? value_add(circuit, *gradient, share) : share;
}

// The rate multiplies the gradient of the layer's result, which is far smaller than its weights'.
static void back_to_parameters(Trainer *trainer, const Node *node, Value gradient) {
    Circuit *circuit = trainer->lowering->circuit;
    const int scale =
        node->operands[1]->scale + (int)trainer->rule->update_shift - node->operands[0]->scale;
    Value step = {0};
    for (int j = 1; j < node->operand_count; j++) {
        if (!is_trainable(node->operands[j]))
            continue;
        if (!step.wide.count)
            step = value_round(circuit, value_multiply(circuit, gradient, trainer->rate), scale,
                               ANY_WIDTH);
        add_share(trainer, node->operands[j], node->op->backward(trainer->lowering, node, j, step));
    }
}

static void back_through(Trainer *trainer, const Node *node) {
    Value gradient = trainer->gradients[node->index];
    if (node->op->narrows_gradient)
        gradient =
            value_narrow(trainer->lowering->circuit, gradient, (int)trainer->rule->gradient_scale,
                         (int)trainer->rule->gradient_bits);
    if (node->op->is_layer)
        back_to_parameters(trainer, node, gradient);
    for (int j = 0; j < (node->op->is_layer ? 1 : node->operand_count); j++)
        if (trainer->trained[node->operands[j]->index])
            add_share(trainer, node->operands[j],
                      node->op->backward(trainer->lowering, node, j, gradient));
}

// w - round(change, n) is (w 2^n - change + 2^(n-1) - 1) >> n, so one cut gives the new digits.
static Value updated(Circuit *circuit, const Node *node, Value weight, Value change,
                     CommitmentId into) {
    const int shift = change.scale > weight.scale ? change.scale - weight.scale : 0;
    Value exact = value_subtract(circuit, weight, change);
    if (shift > 0) {
        exact.wide = wide_add_constant(circuit, exact.wide, 1, shift - 1);
        exact = value_offset(circuit, exact, -1);
    }
    const BitRun runs[] = {{shift, DISCARDED}, {(int)node->attributes.bits, into}};
    Value pieces[2];
    value_cut(circuit, exact, runs, 2, SIGNED, pieces);
    return pieces[1];
}

// In the graph's order, which is that of the new model's commitment.
static void update_weights(Trainer *trainer, CommitmentId into) {
    Lowering *lowering = trainer->lowering;
    const Nodes weights = lowering->graph->weights;
    for (size_t i = 0; i < weights.count && !circuit_refused(lowering->circuit); i++) {
        const Node *node = weights.at[i];
        Value *weight = &lowering->values[node->index];
        const bool trained = trainer->trained[node->index];
        const bool direct =
            trained && into != ADVICE &&
            weight_is_stored_plainly(circuit_commitment_format(lowering->circuit, into), node);
        lower_begin(lowering, "updated weight", node, NULL);
        circuit_label_rule(lowering->circuit, RULE_UPDATED_WEIGHT);
        if (trained)
            *weight = updated(lowering->circuit, node, *weight, trainer->gradients[node->index],
                              direct ? into : ADVICE);
        if (into != ADVICE && !direct)
            weight_copy(lowering->circuit, node, *weight, into);
    }
}

static void backward_pass(Trainer *trainer, const Batch *batch) {
    const Nodes nodes = trainer->lowering->graph->nodes;
    for (size_t i = nodes.count; i-- > 0 && !circuit_refused(trainer->lowering->circuit);) {
        if (!trainer->trained[i] || !nodes.at[i]->op->backward)
            continue;
        lower_begin(trainer->lowering, "the gradient at node", nodes.at[i], batch);
        circuit_label_rule(trainer->lowering->circuit, RULE_GRADIENT);
        back_through(trainer, nodes.at[i]);
    }
}

static Value rate_of(Circuit *circuit, const Claim *claim) {
    int exponent;
    const double fraction = frexp(loss_rate(claim), &exponent);
    const Layout scalar = layout_scalar();
    Value rate = value_constant(circuit, &scalar, llrint(ldexp(fraction, MULTIPLIER_BITS)));
    rate.scale = MULTIPLIER_BITS - exponent;
    return rate;
}

void lower_training(Lowering *lowering, const Claim *claim, Value inputs, Value targets) {
    Circuit *circuit = lowering->circuit;
    const Graph *graph = claim->graph;
    const Node *output = graph->outputs.at[0];
    Trainer trainer = {lowering, &output->attributes, training_nodes(lowering->arena, graph),
                       rate_of(circuit, claim),
                       ARENA_ALLOC(lowering->arena, Value, graph->nodes.count)};
    const int64_t *table = NULL;
    for (size_t step = 0; step < claim->steps; step++) {
        lowering->step = step + 1;
        const Batch batch = {step * claim->batch % claim->samples, claim->batch, claim->samples};
        circuit_allow_fork(circuit, EDGE_FRESH); // but for the weights
        lowering->values[graph->inputs.at[0]->index] = lower_batch(lowering, inputs, &batch);
        lower_forward(lowering, &batch);
        if (circuit_refused(circuit))
            break;
        for (size_t i = 0; i < graph->nodes.count; i++)
            trainer.gradients[i].wide.count = 0;
        lower_begin(lowering, "the loss at", output, &batch);
        const Value wanted = lower_batch(lowering, targets, &batch);
        add_share(&trainer, output->operands[0],
                  loss_gradient(lowering, claim->loss, output, wanted, &table));
        if (claim->watcher)
            claim->watcher->see_outputs(claim->watcher, lowering, lowering->values[output->index],
                                        wanted);
        backward_pass(&trainer, &batch);
        const bool last = step + 1 == claim->steps;
        update_weights(&trainer, last ? claim_commitment(claim, ROLE_NEW_MODEL) : ADVICE);
    }
}
