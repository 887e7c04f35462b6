// The verdict's words for training.
#include <math.h>

#include "base/text.h"
#include "verifier/lowering/operator.h"
#include "verifier/verdict.h"

static const char *samples_text(Arena *arena, const Claim *claim) {
    const Tuning *tuning = &claim->tuning;
    const size_t used = claim_samples_used(claim);
    const char *text = used == claim->samples
                           ? text_counted(arena, used, "private sample")
                           : arena_printf(arena, "%s%zu of %zu private samples",
                                          claim_uses_first_samples(claim) ? "the first " : "", used,
                                          claim->samples);
    if (tuning->shuffled)
        text = arena_printf(arena, "%s, shuffled with the seed %llu", text,
                            (unsigned long long)tuning->shuffle_seed);
    return tuning->start ? arena_printf(arena, "%s, from place %zu on", text, tuning->start) : text;
}

static const char *settings_text(Arena *arena, const Tuning *tuning) {
    const Optimiser *optimiser = &tuning->optimiser;
    const char *text = "";
    if (optimiser->kind == OPTIMISER_MOMENTUM)
        text = arena_printf(arena, ", momentum %g", optimiser->momentum);
    if (optimiser->kind == OPTIMISER_ADAMW)
        text = arena_printf(arena, ", betas %g and %g, epsilon %g", optimiser->momentum,
                            optimiser->beta2, tuning->epsilon);
    if (tuning->weight_decay)
        text = arena_printf(arena, "%s, weight decay %g", text, tuning->weight_decay);
    if (tuning->clip)
        text = arena_printf(arena, "%s, clipped to the norm %g", text, tuning->clip);
    if (tuning->lg_loss_scale)
        text = arena_printf(arena, "%s, loss scale %g", text, ldexp(1, tuning->lg_loss_scale));
    return text;
}

const char *training_statement(Arena *arena, const Claim *claim) {
    const Tuning *tuning = &claim->tuning;
    const char *text =
        arena_printf(arena,
                     "the new model is the model after %s of %s (%s, batch %zu, learning "
                     "rate %g%s) on %s",
                     text_counted(arena, claim->steps, "step"),
                     tuning->optimiser.kind == OPTIMISER_ADAMW ? "AdamW" : "SGD",
                     LOSS_NAMES[claim->loss], claim->batch, claim->learning_rate,
                     settings_text(arena, tuning), samples_text(arena, claim));
    if (tuning->steps_before)
        text = arena_printf(arena, "%s, going on from its optimizer's state after step %zu", text,
                            tuning->steps_before);
    return claim->graph->base ? arena_printf(arena, "%s; the frozen base is the same", text) : text;
}

const char *verdict_changes(Arena *arena, const Verified *verified) {
    const size_t all = nodes_elements(verified->claim.graph->weights),
                 trained = verified->influence.trained_weights;
    return trained == all
               ? arena_printf(arena, "all %zu weights could change", all)
               : arena_printf(arena, "only %zu of the %zu weights could change", trained, all);
}

// The rule of `exponentials` takes its table for one, and its result for a softmax's numerators.
static bool declares_gradients(const Graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        if (node->attributes.gradient.count || node->op == &exponentials_operator ||
            (node->op == &lookup_operator && node->operands[2]))
            return true;
    }
    return false;
}

const char **training_caveats(Arena *arena, const Verified *verified) {
    const char **caveats = ARENA_ALLOC(arena, const char *, MAX_CAVEATS + 1), **next = caveats;
    const Claim *claim = &verified->claim;
    const Node *rounding = verified->influence.coarsest_rounding;
    *next++ = "nothing is proved of what the private samples are, and they can steer the trained "
              "weights anywhere";
    if (claim->loss == LOSS_CROSS_ENTROPY && !claim->format->constrains_targets)
        *next++ = "the targets are unchecked: they need not be classes or probabilities, so a "
                  "step can be far larger than its learning rate suggests";
    if (claim->lines)
        *next++ = "the lengths of the training prompts and answers are not hidden";
    if (declares_gradients(claim->graph) && claim->tuning.present)
        *next++ = "the gradients follow the graph's own tables of slopes and its own roundings, "
                  "and nothing checks that they are those of the loss";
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
    return caveats;
}

const char *state_caveat(Arena *arena, const Verified *verified, bool is_made) {
    const size_t before = verified->claim.tuning.steps_before;
    if (verified->dropped_steps)
        return arena_printf(arena, "the optimizer restarts: its state after %s is dropped",
                            text_counted(arena, verified->dropped_steps, "step"));
    if (before && !is_made)
        return arena_printf(arena,
                            "nothing is proved of the optimizer's state after %s; "
                            "give the proofs of those with --lineage",
                            text_counted(arena, before, "earlier step"));
    return NULL;
}
