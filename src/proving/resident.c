#include "proving/resident.h"

Status resident_model_open(Arena *arena, const Run *run, const char *model, const char *key,
                           ResidentModel *resident) {
    // Its proofs are counted beside the key, wherever the process goes meanwhile.
    const char *key_path = path_resolve(arena, key ? key : sibling_path(arena, model, "key"));
    *resident = (ResidentModel){.key_state = file_state(key_path), .openers = openers_new(arena)};
    TRY(model_open(arena, path_resolve(arena, model), &resident->model));
    TRY(key_open_for_model(arena, run, &resident->model, key_path, &resident->key,
                           resident->openers));
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, &resident->model.graph,
                              resident->key.id, resident->key.binding);
    claim.weights = model_weights(&resident->model);
    cluster_phase(run->cluster, "model commitment");
    TRY(claim_commit(run->cluster, &claim, ROLE_MODEL, resident->openers));
    if (resident->key.base) {
        claim.bindings[ROLE_BASE] = resident->key.base->binding;
        TRY(claim_commit(run->cluster, &claim, ROLE_BASE, resident->openers));
    }
    StoredCells stored[ROLES];
    openers_cells(resident->openers, &claim, stored);
    if (claim.graph->tokens)
        resident->decoder = decoder_new(arena, run->cluster, &claim, stored);
    return STATUS_OK;
}

static void take_back(void *borrower) {
    Openers *openers = borrower;
    openers->made[ROLE_MODEL] = openers->made[ROLE_BASE] = NULL;
}

Status resident_model_lend(Arena *arena, const ResidentModel *resident, Openers *openers) {
    REQUIRE(file_state_equal(resident->key_state, file_state(resident->key.path)),
            "%s has changed since this prover was opened; open a new one", resident->key.path);
    touched_note_read(resident->model.file.path);
    touched_note_read(resident->key.path);
    *openers = *resident->openers;
    arena_defer(arena, take_back, openers); // which comes before they are freed
    return STATUS_OK;
}
