#include "verifier/verdict.h"

#include <math.h>

enum { MAX_CAVEATS = 8 };
// Honest inputs keep 8 bits or more.
#define NOTABLE_ROUNDING 0x1p-6

bool all_hide(const Claim *claim, const bool hides[ROLES]) {
    bool all = true;
    for (int role = 0; role < ROLES; role++)
        all &= !claim->bindings[role].present || hides[role];
    return all;
}

void hides_after_training(bool hides[ROLES]) {
    hides[ROLE_NEW_MODEL] &= hides[ROLE_MODEL] || hides[ROLE_DATA];
    hides[ROLE_MODEL] &= hides[ROLE_NEW_MODEL];
}

static const char *training_statement(Arena *arena, const Claim *claim) {
    const size_t used = claim_samples_used(claim);
    const char *samples = used == claim->samples
                              ? arena_printf(arena, "%zu", used)
                              : arena_printf(arena, "the first %zu of %zu", used, claim->samples);
    return arena_printf(arena,
                        "the new model is the model after %zu steps of SGD (%s, batch %zu, "
                        "learning rate %g) on %s private samples",
                        claim->steps, LOSS_NAMES[claim->loss], claim->batch, claim->learning_rate,
                        samples);
}

const char *verdict_statement(Arena *arena, const Claim *claim) {
    const char *whose = claim->bindings[ROLE_DATA].present ? "private" : "public";
    if (claim->kind == CLAIM_TRAINING)
        return training_statement(arena, claim);
    if (claim->generated)
        return arena_printf(arena,
                            "each of %zu tokens is the causal model's first choice after those "
                            "before it, for each of %zu %s prompts",
                            claim->generated, claim->samples, whose);
    if (claim->graph->tokens)
        return arena_printf(
            arena,
            "the outputs are the causal model's exact result at each of %zu places, "
            "on %zu %s samples",
            claim_prompt(claim), claim->samples, whose);
    return arena_printf(arena, "the outputs are the model's exact result on %zu %s samples",
                        claim->samples, whose);
}

static const char **add_graph_caveats(Arena *arena, const Verified *verified, const char **next) {
    const Influence *influence = &verified->influence;
    const size_t weights = nodes_elements(verified->claim.graph->weights);
    if (influence->reaching_weights < weights)
        *next++ = arena_printf(arena, "%zu of the %zu secret weights reach no output",
                               weights - influence->reaching_weights, weights);
    if (influence->output_without_weight)
        *next++ = arena_printf(arena, "the output \"%s\" depends on no secret weight",
                               influence->output_without_weight->name);
    if (influence->output_without_input)
        *next++ = arena_printf(arena, "the output \"%s\" depends on no input",
                               influence->output_without_input->name);
    if (verified->compared_inputs && verified->rounding.share > NOTABLE_ROUNDING)
        *next++ = arena_printf(arena,
                               "the model rounds the given samples by up to %.0f%% of their "
                               "largest value, so quite different ones would match too",
                               100 * verified->rounding.share);
    return next;
}

static void add_training_caveats(Arena *arena, const Verified *verified, const char **next) {
    const Node *rounding = verified->influence.coarsest_rounding;
    *next++ = "nothing is proved of what the private samples are, and they can steer the trained "
              "weights";
    if (verified->claim.loss == LOSS_CROSS_ENTROPY)
        *next++ = "the targets are unchecked: they need not be classes or probabilities, so a "
                  "step can be far larger than its learning rate suggests";
    if (rounding && (verified->influence.always_zero[rounding->index] || rounding->scale <= 0))
        *next++ =
            arena_printf(arena,
                         "the gradient passes node %zu as if it were exact, though it rounds "
                         "%s, so the steps need not lower the loss",
                         rounding->index,
                         verified->influence.always_zero[rounding->index]
                             ? "everything to zero"
                             : arena_printf(arena, "to steps of %g", ldexp(1, -rounding->scale)));
    if (!verified->hides[ROLE_NEW_MODEL])
        *next =
            "the trained weights are not hidden, and can give the private samples away, and the "
            "model's own weights";
    else if (!verified->hides[ROLE_MODEL])
        *next = "the weights before training are not hidden, so the new model hides only what "
                "these steps changed";
}

const char **verdict_caveats(Arena *arena, const Verified *verified) {
    const char **caveats = ARENA_ALLOC(arena, const char *, MAX_CAVEATS + 1);
    const char **next = add_graph_caveats(arena, verified, caveats);
    if (verified->claim.kind == CLAIM_TRAINING)
        add_training_caveats(arena, verified, next);
    return caveats;
}
