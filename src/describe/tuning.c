#include "describe/tuning.h"

#include <math.h>

#include "files/samples.h"

static void summarise_optimiser(Summary *summary, Optimiser optimiser) {
    summary_text(summary, "optimizer", "%s", OPTIMISER_NAMES[optimiser.kind]);
    if (optimiser.kind != OPTIMISER_SGD)
        summary_real(summary, "momentum", optimiser.momentum);
    if (optimiser.kind == OPTIMISER_ADAMW)
        summary_real(summary, "beta2", optimiser.beta2);
}

void summarise_tuning(Summary *summary, const Tuning *tuning) {
    if (!tuning->present)
        return;
    summarise_optimiser(summary, tuning->optimiser);
    if (tuning->optimiser.kind == OPTIMISER_ADAMW)
        summary_real(summary, "epsilon", tuning->epsilon);
    summary_real(summary, "weight_decay", tuning->weight_decay);
    if (tuning->clip)
        summary_real(summary, "clip", tuning->clip);
    summary_real(summary, "loss_scale", ldexp(1, tuning->lg_loss_scale));
    if (tuning->shuffled)
        summary_count(summary, "shuffle", tuning->shuffle_seed);
    if (tuning->start)
        summary_count(summary, "start", tuning->start);
    summary_count(summary, "steps_before", tuning->steps_before);
}

void summarise_model_parts(Summary *summary, const PublicModel *model) {
    if (model->base) {
        summary_hex(summary, "base_commitment", &edition_base(model, model->count - 1)->id,
                    sizeof(Digest));
        summary_count(summary, "frozen_weights", nodes_elements(model->graph->base->weights));
        summary_count(summary, "trainable_weights", nodes_elements(model->graph->trained->weights));
    }
    if (!model->state.binding.present)
        return;
    const Digest id = state_id(&model->state);
    summary_begin_object(summary, "state");
    summary_hex(summary, "id", &id, sizeof id);
    summarise_optimiser(summary, model->state.progress.optimiser);
    summary_count(summary, "steps", model->state.progress.steps);
    summary_end(summary);
}

void summarise_training_verdict(Summary *summary, const Verified *verified) {
    const Claim *claim = &verified->claim;
    summarise_tuning(summary, &claim->tuning);
    if (claim->tuning.present || verified->dropped_steps)
        summary_flag(summary, "restart", verified->dropped_steps > 0);
    if (claim->bindings[ROLE_STATE].present)
        summary_hex(summary, "state_id", &verified->state_id, sizeof(Digest));
    if (claim->bindings[ROLE_NEW_STATE].present)
        summary_hex(summary, "new_state_id", &verified->new_state_id, sizeof(Digest));
}

// A public model has no names for them, but `info --graph` shows where each is used.
static void list_changed_weights(Summary *summary, const Verified *verified) {
    const Nodes weights = verified->claim.graph->weights;
    const size_t trained = verified->influence.trained_weights;
    const char *list = "";
    for (size_t i = 0; i < weights.count; i++) {
        size_t dims[ARRAY_MAX_RANK];
        const unsigned rank = port_dims(weights.at[i], 0, dims);
        if (verified->influence.trained[weights.at[i]->index])
            list = arena_printf(summary->arena, "%s%s%s %s", list, *list ? ", " : "",
                                node_public_spelling(summary->arena, weights.at[i]),
                                dims_text(summary->arena, rank - 1, dims + 1));
    }
    summary_count(summary, "trained_weights", trained);
    summary_count(summary, "frozen_weights", nodes_elements(weights) - trained);
    summary_text(summary, "could_change", "%s", list);
}

void summarise_lineage(Summary *summary, const Lineage *lineage) {
    const PublicModel *origin = lineage->origin;
    size_t restarts = 0;
    for (size_t i = 0; i < lineage->count; i++)
        restarts += lineage->links[i].verified.dropped_steps > 0;
    summary_begin_object(summary, "lineage");
    summary_text(summary, "proved", "%s", lineage_statement(summary->arena, lineage));
    summary_hex(summary, "base_id",
                lineage->count ? &lineage->links[0].verified.model_id
                               : &origin->editions[origin->count - 1].id,
                sizeof(Digest));
    summary_count(summary, "steps", lineage_steps(lineage));
    summary_count(summary, "restarts", restarts);
    if (lineage->count)
        list_changed_weights(summary, &lineage->links[0].verified);
    summary_begin_list(summary, "proofs");
    for (const Link *link = lineage->links; link < lineage->links + lineage->count; link++) {
        summary_begin_object(summary, NULL);
        summary_text(summary, "proof", "%s", link->path);
        summary_text(summary, "proved", "%s",
                     verdict_statement(summary->arena, &link->verified.claim));
        summary_hex(summary, "model_id", &link->verified.model_id, sizeof(Digest));
        summary_hex(summary, "new_model_id", &link->verified.new_model_id, sizeof(Digest));
        summary_hex(summary, "data_id", &link->verified.data_id, sizeof(Digest));
        summarise_training_verdict(summary, &link->verified);
        summary_end(summary);
    }
    summary_end(summary);
    summary_end(summary);
}
