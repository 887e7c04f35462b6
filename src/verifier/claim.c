#include "verifier/claim.h"

#include <string.h>

#include "verifier/graph/causality.h"
#include "verifier/lowering/tune.h"

const char *const LOSS_NAMES[2] = {[LOSS_MSE] = "mse", [LOSS_CROSS_ENTROPY] = "cross-entropy"};

const char *const ROLE_NAMES[ROLES] = {
    [ROLE_MODEL] = "model", [ROLE_NEW_MODEL] = "new_model", [ROLE_DATA] = "data",
    [ROLE_BASE] = "base",   [ROLE_STATE] = "state",         [ROLE_NEW_STATE] = "new_state"};

Claim claim_about(const Format *format, ClaimKind kind, const Graph *graph, Digest subject,
                  Binding model) {
    model.present = kind != CLAIM_DATA;
    if (kind == CLAIM_RANGE || kind == CLAIM_RENEWAL)
        graph = graph_trained(graph);
    return (Claim){
        .format = format,
        .kind = kind,
        .graph = graph,
        .subject = subject,
        .bindings = {[ROLE_MODEL] = model, [ROLE_BASE] = graph->base ? model : (Binding){0}},
        .segment_cells = DEFAULT_SEGMENT_CELLS,
        .inputs.nodes = graph->inputs,
        .outputs.nodes = kind == CLAIM_INFERENCE ? graph->outputs : (Nodes){0},
    };
}

static Nodes token_port(Arena *arena, Node like, const char *name, size_t count) {
    like.name = name;
    like.rank = 1;
    like.dims[0] = (int64_t)count;
    Node *node = arena_copy(arena, &like, sizeof like);
    return (Nodes){(Node **)arena_copy(arena, (const void *)&node, sizeof(Node *)), 1};
}

// Each output gains an axis in front, of the places.
static Status set_outputs_by_place(Arena *arena, Claim *claim, size_t places) {
    const Nodes outputs = claim->outputs.nodes;
    claim->outputs.nodes.at = ARENA_ALLOC(arena, Node *, outputs.count);
    for (size_t i = 0; i < outputs.count; i++) {
        REQUIRE(outputs.at[i]->rank < NODE_MAX_RANK,
                "an output has no room for the axis of tokens");
        Node *port = claim->outputs.nodes.at[i] = arena_copy(arena, outputs.at[i], sizeof *port);
        memmove(port->dims + 1, port->dims, (size_t)port->rank++ * sizeof *port->dims);
        port->dims[0] = (int64_t)places;
    }
    return STATUS_OK;
}

static Status set_sequence(Arena *arena, Claim *claim, size_t prompt, size_t generated) {
    const Node *input = claim->graph->tokens, *output = claim->graph->outputs.at[0];
    const size_t most = (size_t)input->attributes.max,
                 length = prompt + generated - (generated > 0);
    REQUIRE(prompt >= 1 && length >= prompt && length <= most,
            "the model takes 1 to %zu tokens, and this needs %zu; import it with a larger "
            "--max-tokens",
            most, length);
    claim->generated = generated;
    claim->inputs.nodes = token_port(arena, *input, input->name, prompt);
    if (!generated)
        return set_outputs_by_place(arena, claim, prompt);
    const size_t choices = output->attributes.integer ? 1 : (size_t)node_dim_from_end(output, 0);
    REQUIRE(claim->graph->outputs.count == 1 && node_elements(output) == choices,
            "generating needs a model with one output: the logits or the next token");
    claim->outputs.nodes = token_port(arena, *input, "tokens", generated);
    return STATUS_OK;
}

Status claim_set_prompt(Arena *arena, Claim *claim, size_t prompt, size_t generated) {
    if (claim->graph->tokens)
        return set_sequence(arena, claim, prompt, generated);
    const Node *input = claim->graph->inputs.at[0], *output = claim->graph->outputs.at[0];
    const size_t length = node_elements(input);
    const size_t classes = output->attributes.integer ? 1 : (size_t)node_dim_from_end(output, 0);
    REQUIRE(claim->graph->inputs.count == 1 && claim->graph->outputs.count == 1 &&
                input->attributes.integer && (size_t)node_dim_from_end(input, 0) == length &&
                node_elements(output) == length * classes &&
                (size_t)node_dim_from_end(output, !output->attributes.integer) == length,
            "generating needs a model with one input, of tokens, and one output: the logits or "
            "the token that follows each");
    REQUIRE(prompt >= 1 && prompt <= length && generated >= 1 && generated - 1 <= length - prompt,
            "the model takes %zu tokens, too few for %zu more after a prompt of %zu; import it "
            "with a longer sequence",
            length, generated, prompt);
    claim->generated = generated;
    claim->inputs.nodes = token_port(arena, *input, input->name, prompt);
    claim->outputs.nodes = token_port(arena, *input, "tokens", generated);
    return STATUS_OK;
}

void claim_set_requests(Claim *claim, Requests requests) {
    claim->requests = requests;
    claim->samples = requests.count;
    claim->batch = 1;
    claim->inputs.nodes = claim->outputs.nodes = (Nodes){0};
}

Status claim_check_causal(Arena *arena, const Claim *claim) {
    // A graph with tokens is causal by construction.
    return claim->generated && !claim->graph->tokens
               ? graph_check_causal(arena, claim->graph, claim_prompt(claim) - 1, claim->generated)
               : STATUS_OK;
}

size_t claim_prompt(const Claim *claim) {
    const bool has_samples = claim->kind != CLAIM_RANGE && claim->kind != CLAIM_RENEWAL &&
                             !claim->requests.count && !claim->lines;
    return claim->generated || (claim->graph->tokens && has_samples)
               ? node_elements(claim->inputs.nodes.at[0])
               : 0;
}

size_t claim_tokens(const Claim *claim) {
    return claim_prompt(claim) + claim->generated - (claim->generated > 0);
}

const Format *claim_commitment_format(const Claim *claim, Role role) {
    return claim->bindings[role].format ? claim->bindings[role].format : claim->format;
}

static Status check_formats(const Claim *claim) {
    const unsigned version = claim->format->version;
    REQUIRE(claim->graph->first_format <= version, "this model needs format %u, not format %u",
            claim->graph->first_format, version);
    for (int role = 0; role < ROLES; role++)
        REQUIRE(!claim->bindings[role].present ||
                    claim_commitment_format(claim, (Role)role)->version <= version,
                "a proof of format %u cannot use a commitment of a later format; commit with "
                "--format %u",
                version, version);
    return STATUS_OK;
}

static Status check_requests(const Claim *claim) {
    const Requests requests = claim->requests;
    TRY(requests_check_answered(claim->graph, requests));
    REQUIRE(claim->kind != CLAIM_TRAINING && claim->samples == requests.count &&
                claim->batch == 1 && !claim->labelled && !claim->generated && !claim->lines,
            "its counts are not those of its requests");
    REQUIRE(claim->bindings[ROLE_DATA].present == (requests_count_private(requests) > 0),
            "it must commit to data if, and only if, it has a private request");
    REQUIRE(claim->within <= MAX_WITHIN, "--within is at most %d", MAX_WITHIN / MILLION);
    return STATUS_OK;
}

Status claim_check(Arena *arena, const Claim *claim) {
    TRY(check_formats(claim));
    if (claim->kind == CLAIM_RANGE || claim->kind == CLAIM_RENEWAL)
        return STATUS_OK;
    if (claim->requests.count)
        return check_requests(claim);
    const Graph *graph = claim->graph;
    const bool trains = claim->kind == CLAIM_TRAINING;
    REQUIRE(!graph->tokens || !(trains || claim->labelled) || claim->lines,
            "a model with tokens is trained on lines of JSON, each a request with its answer");
    REQUIRE(!claim->lines || (graph->tokens && claim->kind != CLAIM_INFERENCE),
            "lines with answers serve only to train a model with tokens");
    REQUIRE(!trains || claim->tuning.present || !(graph->tokens || graph->base),
            "a model with tokens or a frozen base needs an optimizer");
    REQUIRE(!graph->tokens || claim->lines || claim->inputs.nodes.at[0] != graph->tokens,
            "a model with tokens needs the length of its prompts");
    REQUIRE(!claim->labelled || graph->outputs.count == 1, "labels need a model with one output");
    const size_t per_sample =
        claim->lines ? 1
                     : nodes_elements(claim->inputs.nodes) + nodes_elements(claim->outputs.nodes) +
                           (claim->labelled ? nodes_elements(graph->outputs) : 0);
    REQUIRE(claim->samples >= 1 && claim->samples <= CLAIM_MAX_VALUES / per_sample,
            "one proof takes 1 to %zu samples of this model, not %zu",
            CLAIM_MAX_VALUES / per_sample, claim->samples);
    if (claim->kind == CLAIM_DATA)
        return STATUS_OK;
    REQUIRE(claim->batch >= 1 && claim->batch <= CLAIM_MAX_VALUES / per_sample,
            "a batch of this model takes 1 to %zu samples", CLAIM_MAX_VALUES / per_sample);
    REQUIRE(!graph->tokens || trains || claim->batch == 1,
            "a model with tokens takes one sample per batch");
    const size_t passes = trains ? claim->steps : div_ceil(claim->samples, claim->batch);
    const size_t most = CLAIM_MAX_NODE_VISITS / graph->nodes.count;
    REQUIRE(passes >= 1 && passes <= most, "one proof takes 1 to %zu %s of this model, not %zu",
            most, trains ? "steps" : "batches", passes);
    if (!trains)
        return STATUS_OK;
    return claim->tuning.present ? tune_check(arena, claim) : training_check(arena, claim);
}

size_t claim_samples_used(const Claim *claim) {
    return claim->kind == CLAIM_TRAINING
               ? order_distinct(&claim->tuning, claim->samples, claim->batch * claim->steps)
               : claim->samples;
}

bool claim_uses_first_samples(const Claim *claim) {
    return !claim->tuning.shuffled && claim->tuning.start == 0;
}

bool claim_is_masked(const Claim *claim) {
    bool hides = false;
    for (int role = 0; role < ROLES; role++)
        hides |= claim->bindings[role].present && claim->bindings[role].openings > 0;
    return hides;
}

CommitmentId claim_commitment(const Claim *claim, Role role) {
    CommitmentId id = 0;
    for (int earlier = 0; earlier < (int)role; earlier++)
        id += claim->bindings[earlier].present;
    return id;
}
