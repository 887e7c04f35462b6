#include "files/models.h"
#include "proving/proving.h"

static Status describe_claim(const PlanRequest *request, const Model *model, Claim *claim) {
    const Format *format = request->format ? request->format : FORMAT_LATEST;
    const bool trains = request->steps > 0;
    const Binding weights =
        binding_for_budget(format, budget_chosen(request->budget, DEFAULT_BUDGET));
    *claim = claim_about(format, trains ? CLAIM_TRAINING : CLAIM_INFERENCE, &model->graph,
                         model->digest, weights);
    if (request->segment_cells)
        claim->segment_cells = request->segment_cells;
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
    claim->loss = request->loss;
    return STATUS_OK;
}

Status proving_plan(Arena *arena, const PlanRequest *request, Plan *plan) {
    REQUIRE(is_pow2((uint64_t)request->ranks), "a proof needs a power of two of ranks, not %d",
            request->ranks);
    Model model;
    Claim claim;
    TRY(model_open(arena, request->model, &model));
    TRY(describe_claim(request, &model, &claim));
    *plan = (Plan){.samples = claim.samples, .hides = claim.bindings[ROLE_MODEL].openings > 0};
    return claim_forecast(&claim, request->ranks, &plan->proof);
}
