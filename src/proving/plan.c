#include "files/examples.h"
#include "files/models.h"
#include "proving/choose_tuning.h"
#include "proving/served.h"
#include "verifier/lowering/backward.h"

// Each segment adds to a proof's length and time, and a model that is large has the memory for
// larger ones, until its weights take half of a card.
static uint64_t default_segment_cells(const Format *format, const Graph *graph) {
    const size_t weights = nodes_elements(graph->weights);
    if (format == &FORMAT_1 || weights <= pow2(26))
        return DEFAULT_SEGMENT_CELLS;
    return weights > pow2(32) && weights < pow2(34) ? pow2(29) : pow2(28);
}

uint64_t default_range_segment_cells(const Format *format, const Graph *graph) {
    return max_size(2 * DEFAULT_SEGMENT_CELLS, default_segment_cells(format, graph));
}

void choose_sizes(Claim *claim, uint64_t segment_cells, uint64_t fork_cells) {
    claim->segment_cells =
        segment_cells ? segment_cells : default_segment_cells(claim->format, claim->graph);
    if (claim->format->has_forks)
        claim->fork_cells = fork_cells ? fork_cells : default_fork_cells(claim->segment_cells);
}

static Status describe_claim(Arena *arena, const PlanRequest *request, const Model *model,
                             Claim *claim) {
    const Format *format = request->format ? request->format : FORMAT_LATEST;
    const bool trains = request->steps > 0;
    const Binding weights =
        binding_for_budget(format, budget_chosen(request->budget, DEFAULT_BUDGET));
    *claim = claim_about(format, trains ? CLAIM_TRAINING : CLAIM_INFERENCE, &model->graph,
                         model->digest, weights);
    choose_sizes(claim, request->segment_cells, request->fork_cells);
    if (request->requests.path) {
        REQUIRE(!trains && !request->tokens && !request->generate && !request->private_input,
                "--requests takes the place of --tokens, --generate, --steps and --private-input");
        return served_plan(arena, request->requests, request->within, claim);
    }
    const Node *tokens = model->graph.tokens;
    REQUIRE(request->tokens || !request->generate,
            "--generate needs --tokens, the length of the prompt");
    if ((tokens && !trains) || request->generate)
        TRY(claim_set_prompt(arena, claim,
                             request->tokens ? request->tokens : (size_t)tokens->attributes.max,
                             request->generate));
    claim->samples = claim->batch = request->batch;
    if (trains || request->private_input)
        claim->bindings[ROLE_DATA] = binding_for_one_proof(format);
    if (!trains)
        return claim_choose_batch(claim, claim->segment_cells);
    claim->bindings[ROLE_NEW_MODEL] = weights;
    claim->labelled = true;
    claim->steps = request->steps;
    claim->samples *= claim->steps;
    claim->learning_rate = request->learning_rate;
    claim->loss = tokens ? LOSS_CROSS_ENTROPY : request->loss;
    choose_tuning(arena, &request->tuning, NULL, claim);
    if (claim->tuning.present)
        claim->bindings[ROLE_NEW_STATE] =
            binding_for_budget(format, state_budget(weights.openings));
    if (!tokens)
        return STATUS_OK;
    // The dearest lines of their length: every token but the first enters the loss.
    const size_t length = request->tokens
                              ? request->tokens
                              : min_size((size_t)tokens->attributes.max, LINE_MAX_TOKENS);
    REQUIRE(claim->samples <= CLAIM_MAX_VALUES / length, "the steps take over 2^28 tokens");
    claim->labelled = false;
    examples_set(arena, claim->samples, (Line){1, (uint32_t)length}, NULL, claim);
    return STATUS_OK;
}

Status proving_plan(Arena *arena, const PlanRequest *request, Plan *plan) {
    Model model;
    Claim claim;
    TRY(model_open(arena, request->model, &model));
    TRY(describe_claim(arena, request, &model, &claim));
    *plan = (Plan){.samples = claim.samples,
                   .hides = claim.bindings[ROLE_MODEL].openings > 0,
                   .format = claim.format->version};
    Timeline recorded;
    if (request->times)
        TRY(timeline_read(arena, request->times, &recorded));
    TRY(claim_forecast(arena, &claim, request->ranks, PLANNED_CAPACITY, &plan->proof));
    plan->projection = projection_of(arena, &plan->proof, request->times ? &recorded : NULL);
    Claim range =
        claim_about(claim.format, CLAIM_RANGE, claim.graph->base ? claim.graph->base : claim.graph,
                    claim.subject, claim.bindings[ROLE_MODEL]);
    range.segment_cells = request->segment_cells
                              ? request->segment_cells
                              : default_range_segment_cells(claim.format, claim.graph);
    return claim_forecast(arena, &range, request->ranks, PLANNED_CAPACITY, &plan->commit);
}
