#include "files/lineage.h"

#include <math.h>
#include <string.h>

typedef struct {
    StoreFile *proofs;
    TrainingIds *ids;
    PublicModel *models;
    size_t proof_count, model_count;
} Given;

static Status read_ids(const StoreFile *file, TrainingIds *ids) {
    const char *kind;
    TRY(as_rejection(store_text(file, "/", "kind", &kind)));
    REQUIRE(strcmp(kind, "inference") != 0,
            "%s proves inference; a lineage holds proofs of training and public models",
            file->path);
    ids->path = file->path;
    TRY(as_rejection(digest_read(file, "/model_id", &ids->model_id)));
    return as_rejection(digest_read(file, "/new_model_id", &ids->new_model_id));
}

static Status open_one(Arena *arena, const char *path, Given *given) {
    StoreFile file;
    TRY(store_open_untrusted(arena, path, NULL, 0, &file));
    const bool is_proof = strcmp(file.format, PROOF_FORMAT) == 0;
    REQUIRE(is_proof || strcmp(file.format, PUBLIC_MODEL_FORMAT) == 0,
            "%s is neither a proof of training nor a public model, and so no part of a lineage",
            path);
    REQUIRE(file.version <= (is_proof ? PROOF_VERSION : PUBLIC_MODEL_VERSION),
            "%s needs a newer tessera", path);
    if (is_proof) {
        given->proofs[given->proof_count] = file;
        return read_ids(&file, &given->ids[given->proof_count++]);
    }
    TRY(public_model_read(&file, &given->models[given->model_count++]));
    return store_require_exact(&file);
}

void lineage_attach(const Lineage *lineage, Verified *verified) {
    for (size_t i = 0; i < lineage->count; i++)
        verified->security_bits =
            fmin(verified->security_bits, lineage->links[i].verified.security_bits);
    verified->lineage = lineage;
}

Status lineage_verify(Arena *arena, const VerifyRequest *request, const Expected *expected,
                      Verified *verified) {
    const size_t count = request->lineage_count;
    REQUIRE(count <= LINEAGE_MAX_FILES, "a lineage has at most %d files", LINEAGE_MAX_FILES);
    Given given = {ARENA_ALLOC(arena, StoreFile, count), ARENA_ALLOC(arena, TrainingIds, count),
                   ARENA_ALLOC(arena, PublicModel, count)};
    for (size_t i = 0; i < count; i++)
        TRY(open_one(arena, request->lineage[i], &given));
    Lineage *lineage = ARENA_ALLOC(arena, Lineage, 1);
    TRY(lineage_order(arena, expected->model, given.ids, given.proof_count, given.models,
                      given.model_count, lineage));
    TRY(model_check_expected(arena, lineage->origin, request->expect));
    for (Link *link = lineage->links; link < lineage->links + lineage->count; link++) {
        const Expected ends = {.model = link->before,
                               .new_model = link->after,
                               .min_bits = expected->min_bits,
                               .known = expected->known};
        const Status status =
            verify_training_file(&given.proofs[link->proof], &ends, &link->verified);
        if (status != STATUS_OK)
            return FAIL(status, "%s, in its lineage: %s", link->path, status_message());
    }
    lineage_attach(lineage, verified);
    return STATUS_OK;
}
