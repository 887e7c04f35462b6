#include "proving/choose_tuning.h"

#include "base/log.h"
#include "verifier/lowering/lower.h"

// Only training goes on from a state, and seldom more than once from the same.
enum { STATE_BUDGET = 64 };

size_t state_budget(size_t model_budget) {
    return model_budget ? STATE_BUDGET : 0;
}

static bool takes_first_rule(Arena *arena, const Tuning *tuning, const Claim *claim) {
    const bool is_plain = tuning->optimiser.kind == OPTIMISER_SGD && !tuning->optimiser.momentum &&
                          !tuning->optimiser.beta2 && !tuning->epsilon && !tuning->weight_decay &&
                          !tuning->clip && !tuning->lg_loss_scale && !tuning->shuffled &&
                          !tuning->start && !tuning->steps_before;
    Claim first = *claim;
    first.labelled = first.bindings[ROLE_DATA].present = true;
    return is_plain && claim->graph->first_format == 1 &&
           (claim->format->version == 1 || training_check(arena, &first) == STATUS_OK);
}

void choose_tuning(Arena *arena, const TuningRequest *request, const Progress *state,
                   Claim *claim) {
    const OptimiserKind unasked = state ? state->optimiser.kind : OPTIMISER_SGD;
    Tuning tuning = tuning_default(request->kind ? *request->kind : unasked);
    Optimiser *optimiser = &tuning.optimiser;
    if (state && state->optimiser.kind == optimiser->kind)
        *optimiser = state->optimiser;
    optimiser->momentum = request->momentum ? *request->momentum : optimiser->momentum;
    optimiser->beta2 = request->beta2 ? *request->beta2 : optimiser->beta2;
    tuning.epsilon = request->epsilon ? *request->epsilon : tuning.epsilon;
    tuning.weight_decay = request->weight_decay;
    tuning.clip = request->clip;
    tuning.lg_loss_scale = request->lg_loss_scale;
    tuning.shuffled = request->shuffled;
    tuning.shuffle_seed = request->shuffle_seed;
    tuning.start = request->start;
    if (state && !request->restart && optimiser_equal(state->optimiser, *optimiser)) {
        tuning.steps_before = state->steps;
        tuning.lg_loss_scale_before = state->lg_loss_scale;
    } else if (state && !request->restart) {
        log_warning("the model's state is of another optimizer, or of other betas, so this one "
                    "starts from zero; the verdict will say so");
    }
    claim->tuning = takes_first_rule(arena, &tuning, claim) ? (Tuning){0} : tuning;
}
