// From a claim to its circuit.
#include "verifier/lowering/lower.h"

#include <stdio.h>
#include <stdlib.h>

#include "verifier/lowering/tune.h"

#include "verifier/lowering/prompts.h"

void lower_begin(Lowering *lowering, const char *what, const Node *node, const Batch *batch) {
    char name[GRAPH_MAX_NAME_BYTES + 96];
    (void)snprintf(name, sizeof name, "%s \"%s\"", what, node->name);
    circuit_allow_cut(lowering->circuit);
    circuit_label(lowering->circuit, (Label){.name = name,
                                             .sample_axis = ONE_SAMPLE,
                                             .first_sample = batch ? batch->first : 0,
                                             .sample_count = batch ? batch->total : 0,
                                             .runs = lowering->runs,
                                             .run_count = lowering->run_count,
                                             .step = lowering->step});
}

const Node **lower_find_edges(Arena *arena, const Graph *graph) {
    const Nodes nodes = graph->nodes;
    const Node **edges = ARENA_ALLOC(arena, const Node *, nodes.count);
    bool *is_live = ARENA_ALLOC(arena, bool, nodes.count);
    size_t count = 0, index_sum = 0; // of the live nodes, going backwards
    for (size_t i = nodes.count; i-- > 0;) {
        count -= is_live[i];
        index_sum -= is_live[i] ? i : 0;
        for (int j = 0; j < nodes.at[i]->operand_count; j++) {
            const Node *operand = nodes.at[i]->operands[j];
            if (!operand->op->forward || is_live[operand->index])
                continue;
            is_live[operand->index] = true;
            count++;
            index_sum += operand->index;
        }
        edges[i] = count == 1 ? nodes.at[index_sum] : NULL;
    }
    return edges;
}

// A value that rests on a product would carry both of its factors into the next fork.
void lower_node(Lowering *lowering, const Node *node, const Batch *batch) {
    const Node *carried = lowering->edges ? lowering->edges[node->index] : NULL;
    lower_begin(lowering, "node", node, batch);
    if (carried && lowering->values[carried->index].wide.count &&
        lowering->values[carried->index].wide.depth == 0)
        circuit_allow_fork(lowering->circuit, EDGE_NARROW);
    lowering->values[node->index] = node->op->forward(lowering, node);
}

void lower_forward(Lowering *lowering, const Batch *batch) {
    const Nodes nodes = lowering->graph->nodes;
    for (size_t i = 0; i < nodes.count && !circuit_refused(lowering->circuit); i++)
        if (nodes.at[i]->op->forward)
            lower_node(lowering, nodes.at[i], batch);
}

// Each digit is viewed before they are summed, so that a batch costs only its own rows.
static Value take_rows(Circuit *circuit, Value data, const Remap *remap) {
    Value rows = {data.wide, remap->layout, data.scale};
    for (int i = 0; i < data.wide.count; i++) {
        const Value digit = value_with(data, wide_of(data.wide.parts[i].tensor));
        rows.wide.parts[i].tensor = value_remap(circuit, digit, remap).wide.parts[0].tensor;
    }
    return value_with(rows, wide_single(circuit, rows.wide));
}

Value lower_batch(Lowering *lowering, Value data, const Batch *batch) {
    if (batch->first == 0 && batch->count == batch->total)
        return data;
    const bool wraps = batch->first + batch->count > batch->total;
    Arena *own = arena_child(lowering->arena);
    int32_t *index = wraps ? ARENA_ALLOC(own, int32_t, batch->count) : NULL;
    for (size_t i = 0; wraps && i < batch->count; i++)
        index[i] = (int32_t)((batch->first + i) % batch->total);
    Remap remap = remap_between(&data.layout, &data.layout);
    remap_slice(&remap, SAMPLE_AXIS, wraps ? 0 : (int64_t)batch->first, 1, (int64_t)batch->count);
    remap.sources[SAMPLE_AXIS].index = index;
    remap.sources[SAMPLE_AXIS].index_count = wraps ? batch->count : 0;
    data = take_rows(lowering->circuit, data, &remap);
    arena_free(own);
    return data;
}

// ---- Sources ----

typedef struct {
    Secrets secrets;
    Node node;
} SecretNode;

static Status load_secret(const void *context, size_t first, size_t count, int64_t *values) {
    const SecretNode *secret = context;
    return secret->secrets.read(secret->secrets.source, &secret->node, first, count, values);
}

static Status load_narrow_secret(const void *context, size_t first, size_t count, int16_t *values) {
    const SecretNode *secret = context;
    return secret->secrets.read_narrow(secret->secrets.source, &secret->node, first, count, values);
}

static Tensor secret_hint(Lowering *lowering, Secrets secrets, const Node *node,
                          const Layout *layout) {
    const SecretNode secret = {secrets, *node};
    const void *context = arena_copy(lowering->arena, &secret, sizeof secret);
    return secrets.read_narrow
               ? circuit_private_narrow(lowering->circuit, layout_shape(layout), load_narrow_secret,
                                        context)
               : circuit_private(lowering->circuit, layout_shape(layout), load_secret, context);
}

Value lower_stored(Lowering *lowering, Secrets secrets, const Node *node, CommitmentId from) {
    Circuit *circuit = lowering->circuit;
    const Layout layout = layout_dense(node, 1);
    lower_begin(lowering, "weight", node, NULL);
    circuit_allow_fork(circuit, EDGE_FRESH);
    circuit_label_rule(circuit, RULE_STORED_WEIGHT);
    const Tensor hint = secret_hint(lowering, secrets, node, &layout);
    return weight_commit(circuit, node, (Value){wide_of(hint), layout, 0}, from);
}

static void lower_weights(Lowering *lowering, const Claim *claim) {
    for (size_t i = 0; i < claim->graph->weights.count; i++) {
        const Node *node = claim->graph->weights.at[i];
        const Role role =
            claim->graph->base && !node->attributes.trainable ? ROLE_BASE : ROLE_MODEL;
        lowering->values[node->index] =
            lower_stored(lowering, claim->weights, node, claim_commitment(claim, role));
    }
}

static Value lower_public(Circuit *circuit, const Node *node, size_t samples, Bounds bounds,
                          const int64_t *values) {
    const Layout layout = layout_dense(node, samples);
    const Shape shape = layout_shape(&layout);
    const Tensor tensor = bounds.low == bounds.high
                              ? circuit_constant(circuit, shape, bounds.low)
                              : circuit_public(circuit, shape, bounds, values);
    return (Value){wide_of(tensor), layout, node->scale};
}

static void lower_constants(Lowering *lowering) {
    for (size_t i = 0; i < lowering->graph->constants.count; i++) {
        const Node *node = lowering->graph->constants.at[i];
        lower_begin(lowering, "constant", node, NULL);
        lowering->values[node->index] = lower_public(
            lowering->circuit, node, 1, (Bounds){node->least, node->greatest}, node->values);
    }
}

Value lower_private(Lowering *lowering, const Claim *claim, const Node *node) {
    const Layout layout = layout_dense(node, claim->samples);
    lower_begin(lowering, "input", node, &(Batch){0, claim->samples, claim->samples});
    const Tensor hint = secret_hint(lowering, claim->data, node, &layout);
    const BitRun run = {(int)node->attributes.bits, claim_commitment(claim, ROLE_DATA)};
    Value digits = value_commit_hint(lowering->circuit, &layout, hint, 0, run, SIGNED);
    digits.scale = node->scale;
    return digits;
}

typedef struct {
    Value inputs[GRAPH_MAX_PORTS], targets;
} Data;

static void lower_data(Lowering *lowering, const Claim *claim, Data *data) {
    if (claim->requests.count)
        prompts_commit(lowering, claim, data->inputs);
    for (size_t i = 0; i < claim->inputs.nodes.count; i++)
        data->inputs[i] = lower_private(lowering, claim, claim->inputs.nodes.at[i]);
    if (claim->labelled) {
        const Node targets = training_targets(claim->graph);
        data->targets = lower_private(lowering, claim, &targets);
    }
}

// ---- Inference ----

// A plan has no values.
static int64_t *rows_from(const int64_t *values, const Node *port, size_t first) {
    return values ? (int64_t *)values + first * node_elements(port) : NULL;
}

static Value public_rows(Circuit *circuit, const Node *port, const int64_t *values,
                         const Batch *batch) {
    const int64_t half = (int64_t)1 << (port->attributes.bits - 1);
    return lower_public(circuit, port, batch->count, (Bounds){-half, half - 1},
                        rows_from(values, port, batch->first));
}

// The prompt, then the continuation, then zeros.
static Value whole_sequence(Circuit *circuit, const Claim *claim, Value prompt,
                            const Batch *batch) {
    const int64_t length = (int64_t)node_elements(claim->graph->inputs.at[0]);
    Value rest = public_rows(circuit, claim->outputs.nodes.at[0], claim->continuation, batch);
    rest = value_slice(circuit, rest, LAST_AXIS, -prompt.layout.dims[LAST_AXIS], length);
    return value_add(circuit, value_slice(circuit, prompt, LAST_AXIS, 0, length), rest);
}

// What the model puts after the prompt's last token, and after each that follows.
static Value next_tokens(Lowering *lowering, const Claim *claim, Value output) {
    const bool has_logits = !claim->graph->outputs.at[0]->attributes.integer;
    const int64_t first = claim->inputs.nodes.at[0]->dims[0] - 1;
    if (output.layout.dims[LAST_AXIS - has_logits] != (int64_t)claim->generated)
        output = value_slice(lowering->circuit, output, LAST_AXIS - has_logits, first,
                             (int64_t)claim->generated);
    if (!has_logits)
        return output;
    return value_swap(value_argmax(lowering, output, LAST_AXIS), LAST_AXIS - 1, LAST_AXIS);
}

static void lower_inference_batch(Lowering *lowering, const Claim *claim, const Data *data,
                                  const Batch *batch) {
    Circuit *circuit = lowering->circuit;
    const Graph *graph = claim->graph;
    const Batch named = {claim->first_sample + batch->first, batch->count, SIZE_MAX};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const Node *port = claim->inputs.nodes.at[i];
        lower_begin(lowering, "input", port, &named);
        Value input = claim->bindings[ROLE_DATA].present
                          ? lower_batch(lowering, data->inputs[i], batch)
                          : public_rows(circuit, port, claim->inputs.values[i], batch);
        if (claim->generated)
            input = whole_sequence(circuit, claim, input, batch);
        lowering->values[port->index] = input;
    }
    lower_forward_in_slices(lowering, claim, &named);
    for (size_t i = 0; i < graph->outputs.count && !circuit_refused(circuit); i++) {
        if (!lowering->values[graph->outputs.at[i]->index].wide.count) // published in slices
            continue;
        const Node *port = claim->outputs.nodes.at[i];
        lower_begin(lowering, "output", port, &named);
        Value output = lowering->values[graph->outputs.at[i]->index];
        if (claim->generated)
            output = next_tokens(lowering, claim, output);
        const Layout dense = layout_dense(port, batch->count);
        circuit_output(circuit, wide_tensor(circuit, value_arrange(circuit, output, &dense).wide),
                       rows_from(claim->outputs.values[i], port, batch->first));
    }
}

static void lower_batches(Lowering *lowering, const Claim *claim, const Data *data, Range samples) {
    for (size_t first = samples.first;
         first < range_end(samples) && !circuit_refused(lowering->circuit); first += claim->batch) {
        const Batch batch = {first, min_size(claim->batch, claim->samples - first), claim->samples};
        circuit_allow_fork(lowering->circuit, EDGE_FRESH);
        lower_inference_batch(lowering, claim, data, &batch);
    }
}

// Each strand starts from the lowering as the sources left it, and so makes its own tables.
static void lower_inference(Lowering *lowering, const Claim *claim, const Data *data) {
    size_t count;
    const Range *strands = claim_strands(lowering->arena, claim, &count);
    const Range wanted = claim->strands.count ? claim->strands : (Range){0, count};
    for (size_t i = wanted.first; i < range_end(wanted) && !circuit_refused(lowering->circuit);
         i++) {
        Lowering own = *lowering;
        circuit_begin_strand(own.circuit, i);
        if (claim->graph->tokens)
            lower_sequences(&own, claim, claim->bindings[ROLE_DATA].present ? data->inputs : NULL,
                            strands[i]);
        else
            lower_batches(&own, claim, data, strands[i]);
        lowering->visits = own.visits;
    }
}

// ---- The whole ----

static void lower_renewal(Lowering *lowering, const Claim *claim) {
    for (size_t i = 0; i < claim->graph->weights.count; i++) {
        const Node *node = claim->graph->weights.at[i];
        lower_begin(lowering, "weight", node, NULL);
        circuit_allow_fork(lowering->circuit, EDGE_FRESH);
        weight_copy(lowering->circuit, node, lowering->values[node->index],
                    claim_commitment(claim, ROLE_NEW_MODEL));
    }
}

static const Tensor *dense_weights(Lowering *lowering) {
    const Nodes weights = lowering->graph->weights;
    Tensor *tensors = ARENA_ALLOC(lowering->arena, Tensor, weights.count);
    for (size_t i = 0; i < weights.count; i++) {
        const Layout dense = layout_dense(weights.at[i], 1);
        const Value weight = lowering->values[weights.at[i]->index];
        tensors[i] =
            wide_tensor(lowering->circuit, value_arrange(lowering->circuit, weight, &dense).wide);
    }
    return tensors;
}

static void lower_body(Lowering *lowering, const Claim *claim, Lowered *lowered) {
    if (claim->bindings[ROLE_MODEL].present)
        lower_weights(lowering, claim);
    lowered->weight_cells = circuit_cells(lowering->circuit);
    Data data = {0};
    Backward *backward = NULL;
    if (claim->tuning.present || claim->lines)
        backward = backward_commit_data(lowering, claim);
    else if (claim->bindings[ROLE_DATA].present)
        lower_data(lowering, claim, &data);
    if (claim->kind == CLAIM_INFERENCE || claim->kind == CLAIM_TRAINING)
        lower_constants(lowering);

    if (claim->kind == CLAIM_RANGE)
        lowered->weights = dense_weights(lowering);
    else if (claim->kind == CLAIM_RENEWAL)
        lower_renewal(lowering, claim);
    else if (claim->kind == CLAIM_INFERENCE)
        lower_inference(lowering, claim, &data);
    else if (claim->tuning.present)
        lower_tuning(lowering, claim, backward);
    else if (claim->kind == CLAIM_TRAINING)
        lower_training(lowering, claim, data.inputs[0], data.targets);
    lowered->visits = lowering->visits;
    lowered->cells = circuit_cells(lowering->circuit) - lowered->weight_cells;
}

// Everything that shapes the circuit. The subject covers the graph.
typedef struct {
    uint64_t version, kind, segment_cells;
    uint64_t openings[ROLE_BASE]; // plus one, or 0 for a commitment that is absent
    uint64_t samples, batch, labelled, steps, loss, prompt, generated;
    double learning_rate;
    Digest subject;
    // The first format has none of the rest.
    uint64_t formats[ROLE_BASE]; // of the commitments
    uint64_t fork_cells;
    Digest tuning; // only with a frozen base or an optimiser
} Context;

static size_t context_bytes(const Claim *claim) {
    if (claim->format->version == 1)
        return offsetof(Context, formats);
    return claim->graph->base || claim->tuning.present ? sizeof(Context)
                                                       : offsetof(Context, tuning);
}

// No other inference on a graph with tokens has a prompt of 0, so none has such a context.
static Digest subject_with_requests(const Claim *claim) {
    const Digest both[] = {claim->subject,
                           requests_tagged_digest(claim->requests, claim->within, claim->nonce)};
    return blake2s(both, sizeof both);
}

static Context context_of(const Claim *claim) {
    Context context = {
        .version = claim->format->version,
        .kind = claim->kind,
        .segment_cells = claim->segment_cells,
        .fork_cells = claim->fork_cells,
        .samples = claim->samples,
        .batch = claim->batch,
        .labelled = claim->labelled,
        .steps = claim->steps,
        .loss = claim->loss,
        .prompt = claim_prompt(claim),
        .generated = claim->generated,
        .learning_rate = claim->learning_rate,
        .subject = claim->requests.count ? subject_with_requests(claim) : claim->subject,
        .tuning = tune_digest(claim),
    };
    for (int role = 0; role < ROLE_BASE; role++)
        if (claim->bindings[role].present) {
            context.openings[role] = (uint64_t)claim->bindings[role].openings + 1;
            context.formats[role] = claim_commitment_format(claim, (Role)role)->version;
        }
    return context;
}

Digest claim_digest(const Claim *claim) {
    const Context context = context_of(claim);
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, &context, context_bytes(claim));
    blake2s_update(&hash, &claim->bindings[ROLE_DATA].root, sizeof(Digest));
    return blake2s_end(&hash);
}

Status claim_lower(Arena *arena, const Claim *claim, Lowered *lowered) {
    TRY(claim_check(arena, claim));
    Circuit *circuit = circuit_new(arena, claim->format, claim->segment_cells);
    if (claim->fork_cells)
        circuit_set_fork_cells(circuit, claim->fork_cells);
    const Context context = context_of(claim);
    *lowered = (Lowered){.statement = {circuit, arena_copy(arena, &context, sizeof context),
                                       context_bytes(claim), claim_is_masked(claim)}};
    for (int role = 0; role < ROLES; role++) {
        const Binding *binding = &claim->bindings[role];
        if (!binding->present)
            continue;
        const bool ranges_proved =
            role == ROLE_BASE || (role == ROLE_MODEL && claim->kind != CLAIM_RANGE);
        circuit_commitment(circuit,
                           (CommitmentSpec){binding->openings, ranges_proved, binding->format});
    }
    const size_t nodes = claim->graph->nodes.count;
    Arena *own = arena_child(arena);
    Value *values = ARENA_ALLOC(own, Value, 2 * nodes);
    Lowering lowering = {.arena = arena,
                         .circuit = circuit,
                         .graph = claim->graph,
                         .values = values,
                         .masks = values + nodes};
    if (claim->kind == CLAIM_INFERENCE) // in training, the backward pass uses every node
        lowering.edges = lower_find_edges(own, claim->graph);
    lower_body(&lowering, claim, lowered);
    arena_free(own);
    return circuit_finish(circuit);
}
