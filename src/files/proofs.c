#include "files/proofs.h"

#include <string.h>

#include "files/compare.h"
#include "files/lineage.h"
#include "files/samples.h"
#include "files/tuning.h"

static Status read_kind(const StoreFile *file, const VerifyRequest *request, ClaimKind *kind) {
    const char *text;
    TRY(as_rejection(store_text(file, "/", "kind", &text)));
    const bool trains = strcmp(text, "training") == 0;
    ACCEPT_IF(trains || strcmp(text, "inference") == 0, "it is of an unknown kind");
    REQUIRE(trains ? request->new_model != NULL : !request->new_model && !request->expect_new,
            trains ? "%s proves training: name the trained public model with --new-model"
                   : "%s proves inference, which makes no new model",
            file->path);
    *kind = trains ? CLAIM_TRAINING : CLAIM_INFERENCE;
    return STATUS_OK;
}

static Status read_training(const StoreFile *file, ProofHeader *header) {
    const char *loss;
    TRY(digest_read(file, "/new_model_id", &header->new_model_id));
    TRY(size_read(file, "/", "steps", 1, CLAIM_MAX_NODE_VISITS, &header->steps));
    TRY(store_real(file, "/", "learning_rate", &header->learning_rate));
    TRY(store_text(file, "/", "loss", &loss));
    header->loss = strcmp(loss, LOSS_NAMES[LOSS_MSE]) == 0 ? LOSS_MSE : LOSS_CROSS_ENTROPY;
    REQUIRE(strcmp(loss, LOSS_NAMES[header->loss]) == 0, "its loss is unknown");
    return tuning_read(file, &header->tuning);
}

static Status read_header(const StoreFile *file, const Graph *graph, ProofHeader *header) {
    TRY(format_read(file, "/", &header->format));
    TRY(digest_read(file, "/model_id", &header->model_id));
    TRY(size_read(file, "/", "segment_cells", 1, MAX_SEGMENT_CELLS, &header->segment_cells));
    if (header->format->has_forks)
        TRY(size_read(file, "/", "fork_cells", 1, MAX_FORK_CELLS, &header->fork_cells));
    TRY(size_read(file, "/", "samples", 1, CLAIM_MAX_VALUES, &header->samples));
    TRY(size_read(file, "/", "batch", 1, CLAIM_MAX_VALUES, &header->batch));
    if (header->kind == CLAIM_TRAINING) {
        TRY(read_training(file, header));
    } else if (store_has(file, PROVED_REQUESTS)) {
        TRY(proved_requests_read(file, header));
    } else {
        if (store_has_attribute(file, "/", "generated"))
            TRY(size_read(file, "/", "generated", 1, CLAIM_MAX_VALUES, &header->generated));
        if (header->generated || graph->tokens)
            TRY(size_read(file, "/", "prompt", 1, CLAIM_MAX_VALUES, &header->prompt));
    }
    return store_has(file, "/data") ? data_commitment_read(file, &header->data) : STATUS_OK;
}

static Status read_ports(const StoreFile *file, const char *group, size_t samples, Ports *ports) {
    const char **names;
    size_t count = 0;
    if (store_has(file, group))
        TRY(store_list(file, group, &names, &count));
    REQUIRE(count == ports->nodes.count, "%s holds %zu datasets, but %zu were proved", group, count,
            ports->nodes.count);
    for (size_t i = 0; i < count; i++)
        TRY(port_read_exact(file, group, ports->nodes.at[i], samples, &ports->values[i]));
    return STATUS_OK;
}

static Status read_body(const StoreFile *file, Claim *claim, Bytes *proof) {
    const bool is_private = claim->bindings[ROLE_DATA].present;
    TRY(read_ports(file, "/inputs", claim->samples, is_private ? &(Ports){0} : &claim->inputs));
    TRY(read_ports(file, "/outputs", claim->samples, &claim->outputs));
    TRY(store_load(file, "/proof", ELEMENT_U8, MAX_PROOF_BYTES, (void *)&proof->items,
                   &proof->count));
    return store_require_exact(file);
}

static Status read_expected(Arena *arena, const VerifyRequest *request, Expected *expected) {
    PublicModel *models = ARENA_ALLOC(arena, PublicModel, 2);
    DataCommitment *data = ARENA_ALLOC(arena, DataCommitment, 1);
    *expected =
        (Expected){.model = &models[0],
                   .new_model = request->new_model ? &models[1] : NULL,
                   .data = request->data ? data : NULL,
                   .model_id = request->lineage_count ? NULL : request->expect,
                   .known = arena_copy(arena, &(KnownEditions){arena}, sizeof(KnownEditions)),
                   .new_model_id = request->expect_new,
                   .min_bits = request->min_bits};
    TRY(within_in_millionths(request->within, &expected->within));
    TRY(public_model_open(arena, request->model, &models[0]));
    if (request->new_model)
        TRY(public_model_open(arena, request->new_model, &models[1]));
    return request->data ? data_commitment_open(arena, request->data, data) : STATUS_OK;
}

Status verify_training_file(const StoreFile *file, const Expected *expected, Verified *verified) {
    ProofHeader header = {.seeded = file->seeded};
    Bytes proof;
    TRY(read_kind(file, &(VerifyRequest){.new_model = expected->new_model->path}, &header.kind));
    TRY(as_rejection(read_header(file, expected->model->graph, &header)));
    TRY(statement_begin(file->arena, &header, expected, verified));
    TRY(as_rejection(read_body(file, &verified->claim, &proof)));
    return statement_verify(expected, proof.items, proof.count, verified);
}

typedef struct {
    Arena *arena;
    const VerifyRequest *request;
    const char *const *paths;
    size_t count;
    Verified *verified;
    Expected expected;  // which remembers the models' proofs that have been checked
    const char *blamed; // for a rejection
} FileCheck;

static Status compare_arrays(Arena *arena, const VerifyRequest *request, Verified *verified) {
    REQUIRE(!verified->claim.requests.count || (!request->input && !request->outputs),
            "the proof is of requests, and has no arrays; compare them with --requests");
    verified->compared_inputs = request->input != NULL;
    if (request->input)
        TRY(compare_inputs(arena, request->input, &verified->claim, &verified->rounding));
    return request->outputs ? compare_outputs(arena, request->outputs, &verified->claim)
                            : STATUS_OK;
}

static Status check_proof(FileCheck *check, const char *path, Verified *verified) {
    Arena *arena = check->arena;
    StoreFile file;
    Bytes proof;
    TRY(store_open_untrusted(arena, path, PROOF_FORMAT, PROOF_VERSION, &file));
    ProofHeader header = {.seeded = file.seeded};
    TRY(read_kind(&file, check->request, &header.kind));
    if (!check->expected.model)
        TRY(read_expected(arena, check->request, &check->expected));
    TRY(as_rejection(read_header(&file, check->expected.model->graph, &header)));
    TRY(statement_begin(arena, &header, &check->expected, verified));
    TRY(as_rejection(read_body(&file, &verified->claim, &proof)));
    TRY(compare_arrays(arena, check->request, verified));
    TRY(statement_verify(&check->expected, proof.items, proof.count, verified));
    if (!check->request->lineage_count)
        return STATUS_OK;
    if (verified == check->verified)
        return lineage_verify(arena, check->request, &check->expected, verified);
    lineage_attach(check->verified->lineage, verified); // all the proofs are of one model
    return STATUS_OK;
}

static Status check_files(void *context) {
    FileCheck *check = context;
    const VerifyRequest *request = check->request;
    REQUIRE(check->count == 1 || (!request->new_model && !request->input && !request->outputs),
            "--new-model, --input and --outputs are for one proof at a time");
    for (size_t i = 0; i < check->count; i++) {
        check->blamed = check->paths[i];
        TRY(check_proof(check, check->paths[i], &check->verified[i]));
    }
    if (check->count > 1)
        check->blamed = "the set of proofs";
    if (request->requests.path || request->requests.text)
        TRY(proved_requests_compare(check->arena, request->requests, check->verified,
                                    check->count));
    return STATUS_OK;
}

Status verify_several(Arena *arena, const VerifyRequest *request, const char *const *proofs,
                      size_t count, Verified *verified) {
    FileCheck check = {
        .arena = arena, .request = request, .paths = proofs, .count = count, .verified = verified};
    const Status status = guarded(check_files, &check);
    if (status == STATUS_REJECTED)
        return FAIL(status, "%s is rejected: %s", check.blamed, status_message());
    return status;
}

Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified) {
    return verify_several(arena, request, &request->proof, 1, verified);
}
