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
    bool hides = !model->seeded && !model->exposed;
    for (size_t i = 0; i < model->count; i++)
        hides &= model->editions[i].binding.openings > 0;
    return hides;
}

static Digest subject_of(const PublicModel *model, size_t edition) {
    return edition ? model->editions[edition - 1].id : model->digest;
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
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, purpose, strlen(purpose) + 1);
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
    return (DataCommitment){claim->bindings[ROLE_DATA], graph, claim->samples, claim->labelled,
                            claim_prompt(claim)};
}

bool data_commitment_hides(const DataCommitment *data) {
    return data->binding.openings > 0 && !data->seeded;
}

Digest data_commitment_id(const DataCommitment *data) {
    Blake2s hash = begin_id(data->binding.format->data_id_name, data->graph, data->binding,
                            data->samples, data->labelled);
    if (data->prompt)
        blake2s_update(&hash, &(uint64_t){data->prompt}, sizeof(uint64_t));
    return blake2s_end(&hash);
}
