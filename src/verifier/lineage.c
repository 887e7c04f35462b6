#include "verifier/lineage.h"

#include "base/text.h"

static bool has_edition(const PublicModel *model, Digest id) {
    return edition_find(model, id) < model->count;
}

// Two files of one model may differ by its renewals. The longer one serves all its proofs.
static const PublicModel *model_with(const PublicModel *models, size_t count, Digest id) {
    const PublicModel *found = NULL;
    for (const PublicModel *model = models; model < models + count; model++)
        if (has_edition(model, id) && (!found || model->count > found->count))
            found = model;
    return found;
}

static bool is_in_chain(const Lineage *lineage, const PublicModel *model) {
    bool found = has_edition(lineage->origin, model->editions[0].id);
    for (size_t i = 0; i < lineage->count; i++)
        found |= has_edition(lineage->links[i].after, model->editions[0].id);
    return found;
}

Status lineage_order(Arena *arena, const PublicModel *model, const TrainingIds *proofs,
                     size_t proof_count, const PublicModel *models, size_t model_count,
                     Lineage *lineage) {
    *lineage = (Lineage){ARENA_ALLOC(arena, Link, proof_count), proof_count, model};
    bool *used = ARENA_ALLOC(arena, bool, proof_count);
    for (size_t place = proof_count; place-- > 0;) {
        const PublicModel *after = lineage->origin;
        size_t next = 0, unused = 0;
        while (next < proof_count && (used[next] || !has_edition(after, proofs[next].new_model_id)))
            next++;
        while (used[unused])
            unused++;
        ACCEPT_IF(next < proof_count,
                  "the lineage is broken: none of its proofs made %s, so %s is no part of it",
                  after->path, proofs[unused].path);
        used[next] = true;
        lineage->origin = model_with(models, model_count, proofs[next].model_id);
        ACCEPT_IF(lineage->origin,
                  "the lineage is broken: %s trains model %s, whose public file is not in it",
                  proofs[next].path, digest_text(arena, proofs[next].model_id));
        lineage->links[place] = (Link){next, proofs[next].path, lineage->origin, after};
    }
    for (size_t i = 0; i < model_count; i++)
        ACCEPT_IF(is_in_chain(lineage, &models[i]),
                  "the lineage is broken: none of its proofs leads from %s to %s", models[i].path,
                  lineage->origin->path);
    return STATUS_OK;
}

size_t lineage_steps(const Lineage *lineage) {
    size_t steps = 0;
    for (size_t i = 0; i < lineage->count; i++)
        steps += lineage->links[i].verified.claim.steps;
    return steps;
}

const char *lineage_statement(Arena *arena, const Lineage *lineage) {
    if (lineage->count == 0)
        return "the model is the base itself";
    return arena_printf(arena, "the model is the base after %s of training, in %s; %s",
                        text_counted(arena, lineage_steps(lineage), "step"),
                        text_counted(arena, lineage->count, "proof"),
                        verdict_changes(arena, &lineage->links[0].verified));
}
