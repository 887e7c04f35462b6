// Runs one backward pass with no proof, and writes the gradients that an optimiser would be given.
//
// usage: dump_gradients MODEL.h5 FOLDER LG_LOSS_SCALE INPUT [LABELS LOSS]
//
// The step takes all samples. FOLDER gets a file of float64 values for each trainable weight, named
// after it. The loss is printed.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "executor/executor.h"
#include "files/examples.h"
#include "files/models.h"
#include "files/samples.h"
#include "verifier/circuit/shape.h"
#include "verifier/lowering/backward.h"

static Status read_claim(Arena *arena, const Model *model, char **words, Claim *claim) {
    const Graph *graph = &model->graph;
    *claim = (Claim){.format = &FORMAT_2, .kind = CLAIM_TRAINING, .graph = graph};
    claim->bindings[ROLE_MODEL].present = claim->bindings[ROLE_DATA].present = true;
    claim->tuning.lg_loss_scale = (int)strtol(words[0], NULL, 10);
    if (graph->tokens)
        return examples_read(arena, words[1], claim);
    Samples *samples = ARENA_ALLOC(arena, Samples, 1);
    TRY(samples_open(arena, words[1], graph, graph->inputs, samples));
    TRY(samples_open_labels(arena, words[2], samples));
    claim->samples = samples->count;
    claim->labelled = true;
    claim->data = samples_secrets(samples);
    claim->loss = strcmp(words[3], LOSS_NAMES[LOSS_MSE]) == 0 ? LOSS_MSE : LOSS_CROSS_ENTROPY;
    return STATUS_OK;
}

typedef struct {
    Secrets weights;
    const Node *node;
} Stored;

static Status load(const void *context, size_t first, size_t count, int64_t *values) {
    const Stored *stored = context;
    return stored->weights.read(stored->weights.source, stored->node, first, count, values);
}

static void lower_sources(Lowering *lowering, const Model *model) {
    Circuit *circuit = lowering->circuit;
    const CommitmentId weights =
        circuit_commitment(circuit, (CommitmentSpec){.ranges_proved = true});
    circuit_commitment(circuit, (CommitmentSpec){0}); // the data's
    for (size_t i = 0; i < model->graph.nodes.count; i++) {
        const Node *node = model->graph.nodes.at[i];
        const Layout layout = layout_dense(node, 1);
        Value *value = &lowering->values[i];
        if (node->op == &constant_operator) {
            *value =
                value_public(circuit, layout, (Bounds){node->least, node->greatest}, node->values);
            value->scale = node->scale;
        } else if (node->op == &weight_operator) {
            const Stored stored = {model_weights(model), node};
            const Tensor hint =
                circuit_private(circuit, layout_shape(&layout), load,
                                arena_copy(lowering->arena, &stored, sizeof stored));
            *value = weight_commit(circuit, node, (Value){wide_of(hint), layout, 0}, weights);
        }
    }
}

// Digit by digit, since a gradient may be wider than a tensor.
typedef struct {
    Value value;
    int64_t *parts[WIDE_MAX_PARTS];
} Shown;

static Shown show(Lowering *lowering, const Node *weight, Value gradient) {
    const Layout dense = layout_dense(weight, 1);
    Shown shown = {value_arrange(lowering->circuit, gradient, &dense)};
    for (int i = 0; i < shown.value.wide.count; i++) {
        shown.parts[i] = ARENA_ALLOC(lowering->arena, int64_t, node_elements(weight));
        circuit_output(lowering->circuit, shown.value.wide.parts[i].tensor, shown.parts[i]);
    }
    return shown;
}

static Status write_gradient(const char *path, const Shown *shown, size_t count) {
    FILE *file = fopen(path, "wb");
    REQUIRE(file, "cannot write %s", path);
    bool written = true;
    for (size_t i = 0; i < count; i++) {
        long double sum = 0;
        for (int j = 0; j < shown->value.wide.count; j++) {
            const Part part = shown->value.wide.parts[j];
            sum += ldexpl((long double)(part.negated ? -shown->parts[j][i] : shown->parts[j][i]),
                          part.shift - shown->value.scale);
        }
        written &= fwrite(&(double){(double)sum}, sizeof(double), 1, file) == 1;
    }
    REQUIRE(fclose(file) == 0 && written, "cannot write %s", path);
    return STATUS_OK;
}

// The outputs rest on every gradient, and so this refuses any that is past its width.
static Status run(Cluster *cluster, const Circuit *circuit) {
    Executor executor;
    executor_open(&executor, cluster, circuit);
    executor_schedule_outputs(&executor, 0, (int)circuit->segments.count - 1);
    executor_schedule_notes(&executor);
    const Status status = executor_run(&executor);
    executor_close(&executor);
    return status;
}

static Status dump(Arena *arena, Cluster *cluster, char **words) {
    Model model;
    Claim claim;
    TRY(model_open(arena, words[0], &model));
    TRY(read_claim(arena, &model, words + 2, &claim));
    TRY(backward_check(arena, &claim));
    const Nodes nodes = model.graph.nodes;
    Value *values = ARENA_ALLOC(arena, Value, 3 * nodes.count),
          *gradients = values + 2 * nodes.count;
    Circuit *circuit = circuit_new(arena, claim.format, DEFAULT_SEGMENT_CELLS);
    Lowering lowering = {arena, circuit, &model.graph, values, values + nodes.count, .step = 1};
    lower_sources(&lowering, &model);
    size_t *samples = ARENA_ALLOC(arena, size_t, claim.samples);
    for (size_t i = 0; i < claim.samples; i++)
        samples[i] = i;
    const LossHint hint =
        backward_step(backward_commit_data(&lowering, &claim), samples, claim.samples, gradients);
    Shown *shown = ARENA_ALLOC(arena, Shown, nodes.count);
    for (size_t i = 0; i < nodes.count && !circuit_refused(circuit); i++)
        if (gradients[i].wide.count)
            shown[i] = show(&lowering, nodes.at[i], gradients[i]);
    int64_t **terms = ARENA_ALLOC(arena, int64_t *, hint.count);
    size_t *counts = ARENA_ALLOC(arena, size_t, hint.count);
    for (size_t i = 0; i < hint.count; i++) {
        const Shape shape = circuit_shape(circuit, hint.terms[i].tensor);
        counts[i] = shape_elements(&shape);
        terms[i] = ARENA_ALLOC(arena, int64_t, counts[i]);
        circuit_note(circuit, hint.terms[i].tensor, terms[i]);
    }
    TRY(circuit_finish(circuit));
    TRY(run(cluster, circuit));
    for (size_t i = 0; i < nodes.count; i++)
        if (shown[i].value.wide.count)
            TRY(write_gradient(arena_printf(arena, "%s/%s", words[1], nodes.at[i]->spelling),
                               &shown[i], node_elements(nodes.at[i])));
    double loss = 0;
    for (size_t i = 0; i < hint.count; i++)
        loss += loss_term_value(&hint.terms[i], terms[i], counts[i]);
    printf("%.9g\n", loss);
    return STATUS_OK;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Device device;
    if ((argc != 5 && argc != 7) || device_open(&device, BACKEND_CPU, 0) != STATUS_OK)
        return STATUS_BAD_INPUT;
    Cluster cluster = cluster_alone(&device);
    const Status status = dump(&arena, &cluster, argv + 1);
    if (status != STATUS_OK)
        (void)fprintf(stderr, "%s\n", status_message());
    arena_free(&arena);
    device_close(&device);
    return (int)status;
}
