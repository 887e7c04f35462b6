#include "verifier/published.h"

#include <stdio.h>
#include <string.h>

bool digest_equal(Digest a, Digest b) {
    return memcmp(&a, &b, sizeof a) == 0;
}

const char *digest_text(Arena *arena, Digest digest) {
    char *text = arena_alloc(arena, 2 * sizeof digest + 1, 1);
    for (size_t i = 0; i < sizeof digest; i++)
        (void)snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)&digest)[i]);
    return text;
}

bool public_model_hides(const PublicModel *model) {
    bool hides = !model->seeded && !model->exposed &&
                 (!model->state.binding.present || model->state.binding.openings > 0);
    for (size_t i = 0; i < model->count; i++)
        hides &= model->editions[i].binding.openings > 0;
    return hides;
}

static Blake2s begin_hash(const char *purpose) {
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, purpose, strlen(purpose) + 1);
    return hash;
}

Digest state_id(const OptimiserState *state) {
    const Progress *progress = &state->progress;
    const int64_t numbers[] = {state->binding.openings, state->binding.format->version,
                               progress->optimiser.kind, (int64_t)progress->steps,
                               progress->lg_loss_scale};
    const double factors[] = {progress->optimiser.momentum, progress->optimiser.beta2};
    Blake2s hash = begin_hash("tessera state 2");
    blake2s_update(&hash, &state->binding.root, sizeof(Digest));
    blake2s_update(&hash, numbers, sizeof numbers);
    blake2s_update(&hash, factors, sizeof factors);
    return blake2s_end(&hash);
}

PublicModel *public_base_begin(Arena *arena, const PublicModel *model, size_t room) {
    if (!model->graph->base)
        return NULL;
    Blake2s hash = begin_hash("tessera base 2");
    blake2s_update(&hash, &model->digest, sizeof(Digest));
    const PublicModel base = {.path = arena_printf(arena, "%s, its base", model->path),
                              .graph = model->graph->base,
                              .digest = blake2s_end(&hash),
                              .editions = ARENA_ALLOC(arena, Edition, room),
                              .seeded = model->seeded};
    return arena_copy(arena, &base, sizeof base);
}

const Edition *edition_base(const PublicModel *model, size_t edition) {
    return model->base ? &model->base->editions[model->editions[edition].base_edition] : NULL;
}

static Digest subject_of(const PublicModel *model, size_t edition) {
    Digest parts[3] = {edition ? model->editions[edition - 1].id : model->digest};
    if (!model->base && !model->state.binding.present)
        return parts[0];
    if (model->base)
        parts[1] = edition_base(model, edition)->id;
    if (model->state.binding.present)
        parts[2] = state_id(&model->state);
    Blake2s hash = begin_hash("tessera model parts 2");
    blake2s_update(&hash, parts, sizeof parts);
    return blake2s_end(&hash);
}

Claim edition_claim(const PublicModel *model, size_t edition) {
    const Edition *own = &model->editions[edition];
    Claim claim =
        claim_about(own->binding.format, edition ? CLAIM_RENEWAL : CLAIM_RANGE, model->graph,
                    subject_of(model, edition), (edition ? own - 1 : own)->binding);
    if (edition)
        claim.bindings[ROLE_NEW_MODEL] = own->binding;
    claim.segment_cells = own->segment_cells;
    return claim;
}

static Blake2s begin_id(const char *purpose, Digest subject, Binding binding, uint64_t a,
                        uint64_t b) {
    const uint64_t numbers[] = {binding.openings, a, b};
    Blake2s hash = begin_hash(purpose);
    blake2s_update(&hash, &subject, sizeof subject);
    blake2s_update(&hash, &binding.root, sizeof binding.root);
    blake2s_update(&hash, numbers, sizeof numbers);
    return hash;
}

Digest edition_id(const PublicModel *model, size_t edition) {
    const Edition *own = &model->editions[edition];
    Blake2s hash = begin_id(own->binding.format->model_id_name, subject_of(model, edition),
                            own->binding, own->segment_cells, edition);
    blake2s_update(&hash, own->proof, own->proof_bytes);
    return blake2s_end(&hash);
}

size_t edition_find(const PublicModel *model, Digest id) {
    size_t found = 0;
    while (found < model->count && !digest_equal(model->editions[found].id, id))
        found++;
    return found;
}

DataCommitment data_commitment_of(const Claim *claim, Digest graph) {
    return (DataCommitment){
        claim->bindings[ROLE_DATA], graph, claim->samples, claim->labelled, claim_prompt(claim),
        .lines = claim->lines};
}

bool data_commitment_hides(const DataCommitment *data) {
    return data->binding.openings > 0 && !data->seeded;
}

Digest data_commitment_id(const DataCommitment *data) {
    Blake2s hash = begin_id(data->binding.format->data_id_name, data->graph, data->binding,
                            data->samples, data->labelled);
    if (data->prompt)
        blake2s_update(&hash, &(uint64_t){data->prompt}, sizeof(uint64_t));
    if (data->lines) {
        blake2s_update(&hash, &(uint64_t){0}, sizeof(uint64_t)); // which no prompt's length is
        blake2s_update(&hash, data->lines, data->samples * sizeof(Line));
    }
    return blake2s_end(&hash);
}
