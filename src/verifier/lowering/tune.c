#include "verifier/lowering/tune.h"

#include "verifier/lowering/update.h"

// These bound what a verifier spends on the order of samples.
enum { MAX_BATCH = 1 << 20, MAX_PLACES = 1 << 24 };

Status tune_check(Arena *arena, const Claim *claim) {
    const Binding *bindings = claim->bindings;
    REQUIRE(claim->format->version >= 2,
            "format 1 proves only plain SGD, of a model with one input and one commitment");
    TRY(learning_rate_check(claim->learning_rate));
    TRY(tuning_check(&claim->tuning));
    REQUIRE(claim->batch <= MAX_BATCH && claim->steps <= MAX_PLACES / claim->batch,
            "a batch takes at most %d samples, and one proof's steps %d in all", MAX_BATCH,
            MAX_PLACES);
    REQUIRE(!claim->tuning.shuffled || claim->samples <= MAX_PLACES,
            "at most %d samples can be shuffled", MAX_PLACES);
    REQUIRE(bindings[ROLE_DATA].present, "training needs private data");
    REQUIRE(bindings[ROLE_NEW_MODEL].present && bindings[ROLE_NEW_STATE].present &&
                bindings[ROLE_STATE].present == (claim->tuning.steps_before > 0),
            "an optimizer needs its state");
    return backward_check(arena, claim);
}

Digest tune_digest(const Claim *claim) {
    static const char purpose[] = "tessera tuning 2";
    const Tuning *tuning = &claim->tuning;
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, purpose, sizeof purpose);
    for (Role role = ROLE_BASE; role <= ROLE_NEW_STATE; role++) {
        const Binding *binding = &claim->bindings[role];
        const uint64_t numbers[] = {binding->present ? (uint64_t)binding->openings + 1 : 0,
                                    binding->present ? claim_commitment_format(claim, role)->version
                                                     : 0};
        blake2s_update(&hash, numbers, sizeof numbers);
    }
    if (!tuning->present)
        return blake2s_end(&hash);
    const int64_t integers[] = {
        tuning->optimiser.kind,        tuning->lg_loss_scale,  tuning->shuffled,
        (int64_t)tuning->shuffle_seed, (int64_t)tuning->start, (int64_t)tuning->steps_before,
        tuning->lg_loss_scale_before};
    const double reals[] = {tuning->optimiser.momentum, tuning->optimiser.beta2, tuning->epsilon,
                            tuning->weight_decay, tuning->clip};
    blake2s_update(&hash, integers, sizeof integers);
    blake2s_update(&hash, reals, sizeof reals);
    if (claim->lines)
        blake2s_update(&hash, claim->lines, claim->samples * sizeof(Line));
    return blake2s_end(&hash);
}

// The weights that a gradient reaches. As in PyTorch, no other changes, even by weight decay.
static Nodes moving_weights(Arena *arena, const Graph *graph) {
    const bool *reached = backward_nodes(arena, graph);
    Nodes weights = {ARENA_ALLOC(arena, Node *, graph->weights.count), 0};
    for (size_t i = 0; i < graph->weights.count; i++)
        if (reached[graph->weights.at[i]->index])
            weights.at[weights.count++] = graph->weights.at[i];
    return weights;
}

const Graph *state_graph(Arena *arena, const Graph *graph, Progress progress) {
    const Nodes weights = moving_weights(arena, graph);
    const size_t each = (size_t)state_tensors(progress.optimiser.kind),
                 count = weights.count * each;
    Node *nodes = ARENA_ALLOC(arena, Node, count);
    const Nodes list = {ARENA_ALLOC(arena, Node *, count), count};
    for (size_t i = 0; i < count; i++) {
        nodes[i] = state_node(arena, weights.at[i / each], (StateTensor)(i % each),
                              progress.lg_loss_scale);
        nodes[i].index = i;
        list.at[i] = &nodes[i];
    }
    const Graph state = {.nodes = list, .weights = list, .first_format = 2};
    return arena_copy(arena, &state, sizeof state);
}

// A first state is the constant zero, and so needs no commitment.
static void load_state(Lowering *lowering, const Claim *claim, Parameter *parameter) {
    const Tuning *tuning = &claim->tuning;
    const bool goes_on = claim->bindings[ROLE_STATE].present;
    for (int i = 0; i < state_tensors(tuning->optimiser.kind); i++) {
        const Node node =
            state_node(lowering->arena, parameter->node, (StateTensor)i,
                       goes_on ? tuning->lg_loss_scale_before : tuning->lg_loss_scale);
        const Layout layout = layout_dense(&node, 1);
        parameter->state[i] = goes_on ? lower_stored(lowering, claim->state, &node,
                                                     claim_commitment(claim, ROLE_STATE))
                                      : value_constant(lowering->circuit, &layout, 0);
        parameter->state[i].scale = node.scale;
    }
}

static void store(Lowering *lowering, const Node *node, Value value, CommitmentId into) {
    lower_begin(lowering, "updated weight", node, NULL);
    circuit_allow_fork(lowering->circuit, EDGE_NARROW);
    weight_copy(lowering->circuit, node, value, into);
}

static void store_results(Lowering *lowering, const Claim *claim, const Parameter *parameters,
                          size_t count) {
    const Nodes weights = graph_trained(claim->graph)->weights;
    for (size_t i = 0; i < weights.count; i++)
        store(lowering, weights.at[i], lowering->values[weights.at[i]->index],
              claim_commitment(claim, ROLE_NEW_MODEL));
    for (const Parameter *at = parameters; at < parameters + count; at++)
        for (int i = 0; i < state_tensors(claim->tuning.optimiser.kind); i++) {
            const Node node =
                state_node(lowering->arena, at->node, (StateTensor)i, claim->tuning.lg_loss_scale);
            store(lowering, &node, at->state[i], claim_commitment(claim, ROLE_NEW_STATE));
        }
}

void lower_tuning(Lowering *lowering, const Claim *claim, Backward *backward) {
    Circuit *circuit = lowering->circuit;
    Arena *own = arena_child(lowering->arena);
    const Nodes weights = moving_weights(own, claim->graph);
    Parameter *parameters = ARENA_ALLOC(own, Parameter, weights.count);
    for (size_t i = 0; i < weights.count; i++) {
        parameters[i].node = weights.at[i];
        load_state(lowering, claim, &parameters[i]);
    }
    SampleOrder *order = order_begin(own, &claim->tuning, claim->samples);
    size_t *samples = ARENA_ALLOC(own, size_t, claim->batch);
    Value *gradients = ARENA_ALLOC(own, Value, claim->graph->nodes.count);
    for (size_t step = 1; step <= claim->steps && !circuit_refused(circuit); step++) {
        lowering->step = step;
        for (size_t i = 0; i < claim->batch; i++)
            samples[i] = order_next(order);
        for (size_t i = 0; i < claim->graph->nodes.count; i++)
            gradients[i].wide.count = 0;
        circuit_allow_fork(circuit, EDGE_FRESH); // but for the weights and the state
        const LossHint loss = backward_step(backward, samples, claim->batch, gradients);
        if (circuit_refused(circuit))
            break;
        if (claim->watcher)
            claim->watcher->see_terms(claim->watcher, lowering, loss);
        for (size_t i = 0; i < weights.count; i++) {
            parameters[i].gradient = gradients[weights.at[i]->index];
            if (!parameters[i].gradient.wide.count)
                circuit_refuse(circuit, "a gradient does not arrive at a weight that it reaches");
        }
        lower_update(lowering, claim, parameters, weights.count);
    }
    if (!circuit_refused(circuit))
        store_results(lowering, claim, parameters, weights.count);
    arena_free(own);
}
