#include "files/tuning.h"

#include <string.h>

static Status optimiser_read(const StoreFile *file, const char *object, Optimiser *optimiser,
                             int *lg_loss_scale) {
    const char *name;
    int64_t lg;
    TRY(store_text(file, object, "optimizer", &name));
    optimiser->kind = 0;
    while (optimiser->kind < OPTIMISERS && strcmp(name, OPTIMISER_NAMES[optimiser->kind]) != 0)
        optimiser->kind++;
    REQUIRE(optimiser->kind < OPTIMISERS, "%s names an unknown optimizer", file->path);
    TRY(store_real(file, object, "momentum", &optimiser->momentum));
    TRY(store_real(file, object, "beta2", &optimiser->beta2));
    TRY(store_integer(file, object, "lg_loss_scale", -MAX_LG_LOSS_SCALE, MAX_LG_LOSS_SCALE, &lg));
    *lg_loss_scale = (int)lg;
    return optimiser_check(*optimiser) == STATUS_OK
               ? STATUS_OK
               : FAIL(STATUS_BAD_INPUT, "%s: %s", file->path, status_message());
}

Status progress_read(const StoreFile *file, const char *object, Progress *progress) {
    TRY(optimiser_read(file, object, &progress->optimiser, &progress->lg_loss_scale));
    return size_read(file, object, "steps", 1, MAX_TOTAL_STEPS + CLAIM_MAX_NODE_VISITS,
                     &progress->steps);
}

Status state_read(const StoreFile *file, OptimiserState *state) {
    *state = (OptimiserState){0};
    if (file->version < 2 || !store_has(file, "/state"))
        return STATUS_OK;
    TRY(binding_read(file, "/state", &state->binding));
    return progress_read(file, "/state", &state->progress);
}

Status tuning_read(const StoreFile *file, Tuning *tuning) {
    *tuning =
        (Tuning){.present = file->version >= 2 && store_has_attribute(file, "/", "optimizer")};
    if (!tuning->present)
        return STATUS_OK;
    TRY(optimiser_read(file, "/", &tuning->optimiser, &tuning->lg_loss_scale));
    TRY(store_real(file, "/", "epsilon", &tuning->epsilon));
    TRY(store_real(file, "/", "weight_decay", &tuning->weight_decay));
    TRY(store_real(file, "/", "clip", &tuning->clip));
    TRY(size_read(file, "/", "start", 0, MAX_TOTAL_STEPS, &tuning->start));
    TRY(size_read(file, "/", "steps_before", 0, MAX_TOTAL_STEPS, &tuning->steps_before));
    tuning->shuffled = store_has(file, "/shuffle_seed");
    return tuning->shuffled
               ? store_read(file, "/shuffle_seed", ELEMENT_U64, 1, &tuning->shuffle_seed)
               : STATUS_OK;
}

static Status read_state(const void *model, const Node *node, size_t first, size_t count,
                         int64_t *values) {
    return tensor_read(&((const Model *)model)->file, "state", node, ELEMENT_I64,
                       (Range){first, count}, values);
}

Secrets model_state(const Model *model) {
    return (Secrets){.read = read_state, .source = model};
}
