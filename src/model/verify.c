#include "model/verify.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "model/operator.h"
#include "model/samples.h"

typedef struct {
    Arena arena;
    const Claim *claim;
    double min_bits, security_bits;
    const uint8_t *proof;
    size_t proof_bytes;
} ClaimCheck;

static Status check_claim(void *context) {
    ClaimCheck *check = context;
    const Claim *claim = check->claim;
    Digest roots[ROLES];
    for (int role = 0; role < ROLES; role++)
        if (claim->bindings[role].present)
            roots[claim_commitment(claim, (Role)role)] = claim->bindings[role].root;
    Lowered lowered;
    TRY(claim_lower(&check->arena, claim, &lowered));
    check->security_bits = statement_security_bits(&lowered.statement);
    return proof_verify(&check->arena, &lowered.statement, roots, check->min_bits, check->proof,
                        check->proof_bytes);
}

Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits) {
    ClaimCheck check = {
        .claim = claim, .min_bits = min_bits, .proof = proof, .proof_bytes = proof_bytes};
    const Status status = memory_guard(check_claim, &check);
    arena_free(&check.arena);
    if (status == STATUS_OK)
        *security_bits = fmin(*security_bits, check.security_bits);
    return as_rejection(status);
}

// From the first, whichever a proof names: the file presents every earlier id as one that it
// renews, and a chain with one unproved link could start from anybody's commitment.
Status generations_verify(const PublicModel *model, double min_bits, double *security_bits) {
    for (size_t i = 0; i < model->count; i++) {
        const Generation *generation = &model->generations[i];
        const Claim claim = generation_claim(model, i);
        const Status status = claim_verify(&claim, min_bits, generation->proof,
                                           generation->proof_bytes, security_bits);
        if (status != STATUS_OK)
            return FAIL(status, "%s, %s proof: %s", model->path, i ? "renewal" : "range",
                        status_message());
    }
    return STATUS_OK;
}

static Status find_named(const StoreFile *file, const char *dataset, const PublicModel *model,
                         Digest *id, size_t *generation) {
    TRY(digest_read(file, dataset, id));
    *generation = generation_find(model, *id);
    ACCEPT_IF(*generation < model->count, "the proof speaks of model %s, but %s is model %s",
              digest_text(file->arena, *id), model->path,
              digest_text(file->arena, model->generations[model->count - 1].id));
    return STATUS_OK;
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

static Status read_training(const StoreFile *file, Claim *claim) {
    const char *loss;
    TRY(size_read(file, "/", "steps", 1, CLAIM_MAX_NODE_VISITS, &claim->steps));
    TRY(store_real(file, "/", "learning_rate", &claim->learning_rate));
    TRY(store_text(file, "/", "loss", &loss));
    claim->loss = strcmp(loss, LOSS_NAMES[LOSS_MSE]) == 0 ? LOSS_MSE : LOSS_CROSS_ENTROPY;
    REQUIRE(strcmp(loss, LOSS_NAMES[claim->loss]) == 0, "its loss is unknown");
    return STATUS_OK;
}

static Status read_generation(const StoreFile *file, Claim *claim) {
    size_t prompt, generated;
    TRY(size_read(file, "/", "prompt", 1, CLAIM_MAX_VALUES, &prompt));
    TRY(size_read(file, "/", "generated", 1, CLAIM_MAX_VALUES, &generated));
    return claim_generate(file->arena, claim, prompt, generated);
}

// Fills in all that the proof file says, which the proof then has to bear out.
static Status read_claim(const StoreFile *file, Digest graph, Verified *verified) {
    Claim *claim = &verified->claim;
    size_t segment_cells;
    TRY(size_read(file, "/", "segment_cells", 1, MAX_SEGMENT_CELLS, &segment_cells));
    claim->segment_cells = segment_cells;
    TRY(size_read(file, "/", "samples", 1, CLAIM_MAX_VALUES, &claim->samples));
    TRY(size_read(file, "/", "batch", 1, CLAIM_MAX_VALUES, &claim->batch));
    if (claim->kind == CLAIM_TRAINING)
        TRY(read_training(file, claim));
    else if (store_has_attribute(file, "/", "generated"))
        TRY(read_generation(file, claim));
    const bool is_private = store_has(file, "/data");
    if (is_private) {
        DataCommitment data;
        TRY(data_commitment_read(file, &data));
        REQUIRE(data.samples == claim->samples && digest_equal(data.graph, graph),
                "its data is for other samples, or another graph");
        claim->bindings[ROLE_DATA] = data.binding;
        claim->labelled = data.labelled;
        verified->hides[ROLE_DATA] = data_commitment_hides(&data);
        data.prompt = claim_prompt(claim);
        verified->data_id = data_commitment_id(&data);
    }
    TRY(claim_check(claim));
    TRY(read_ports(file, "/inputs", claim->samples, is_private ? &(Ports){0} : &claim->inputs));
    TRY(read_ports(file, "/outputs", claim->samples, &claim->outputs));
    claim->continuation = claim->outputs.values[0];
    return STATUS_OK;
}

static Status compare_data(Arena *arena, const char *path, Verified *verified) {
    DataCommitment data;
    TRY(data_commitment_open(arena, path, &data));
    ACCEPT_IF(verified->claim.bindings[ROLE_DATA].present &&
                  digest_equal(data_commitment_id(&data), verified->data_id),
              "the proof is not of the data that %s commits to", path);
    verified->hides[ROLE_DATA] &= data_commitment_hides(&data);
    return STATUS_OK;
}

// `id` may be NULL.
static Status check_expected(Arena *arena, const PublicModel *model, const char *id) {
    const size_t digits = 2 * sizeof(Digest);
    if (!id)
        return STATUS_OK;
    REQUIRE(strlen(id) == digits && strspn(id, "0123456789abcdefABCDEF") == digits,
            "a model id has %zu hexadecimal digits", digits);
    for (size_t i = 0; i < model->count; i++)
        if (strcasecmp(id, digest_text(arena, model->generations[i].id)) == 0)
            return STATUS_OK;
    return FAIL(STATUS_REJECTED, "%s is model %s, not the expected one nor a renewal of it",
                model->path, digest_text(arena, model->generations[model->count - 1].id));
}

static Status bind_new_model(const StoreFile *file, const VerifyRequest *request, Digest graph,
                             Verified *verified) {
    PublicModel model;
    size_t generation;
    TRY(public_model_open(file->arena, request->new_model, &model));
    TRY(check_expected(file->arena, &model, request->expect_new));
    TRY(as_rejection(
        find_named(file, "/new_model_id", &model, &verified->new_model_id, &generation)));
    ACCEPT_IF(digest_equal(model.digest, graph), "%s has another graph", model.path);
    verified->claim.bindings[ROLE_NEW_MODEL] = model.generations[generation].binding;
    verified->hides[ROLE_NEW_MODEL] = public_model_hides(&model);
    return generations_verify(&model, request->min_bits, &verified->security_bits);
}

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

static Status verify_proof(const StoreFile *file, const VerifyRequest *request,
                           Verified *verified) {
    Arena *arena = file->arena;
    PublicModel model;
    ClaimKind kind;
    size_t used;
    TRY(read_kind(file, request, &kind));
    TRY(public_model_open(arena, request->model, &model));
    verified->hides[ROLE_MODEL] = public_model_hides(&model);
    TRY(check_expected(arena, &model, request->expect));
    TRY(as_rejection(find_named(file, "/model_id", &model, &verified->model_id, &used)));
    Claim *claim = &verified->claim;
    *claim = claim_about(kind, model.graph, verified->model_id, model.generations[used].binding);
    TRY(as_rejection(read_claim(file, model.digest, verified)));
    verified->compared_inputs = request->input != NULL;
    if (request->input)
        TRY(compare_inputs(arena, request->input, claim, &verified->rounding));
    if (request->outputs)
        TRY(compare_outputs(arena, request->outputs, claim));
    if (request->data)
        TRY(compare_data(arena, request->data, verified));
    if (kind == CLAIM_TRAINING)
        TRY(bind_new_model(file, request, model.digest, verified));

    const uint8_t *proof;
    TRY(as_rejection(store_load(file, "/proof", ELEMENT_U8, MAX_PROOF_BYTES, (void *)&proof,
                                &verified->proof_bytes)));
    TRY(as_rejection(store_require_exact(file)));
    TRY(claim_verify(claim, request->min_bits, proof, verified->proof_bytes,
                     &verified->security_bits));
    // A proof whose masks came from --seed gives away whatever it touches.
    for (int role = 0; role < ROLES; role++)
        verified->hides[role] &= !file->seeded;
    verified->influence = graph_influence(arena, model.graph);
    return generations_verify(&model, request->min_bits, &verified->security_bits);
}

typedef struct {
    Arena *arena;
    const VerifyRequest *request;
    Verified *verified;
} FileCheck;

static Status check_files(void *context) {
    const FileCheck *check = context;
    StoreFile file;
    TRY(store_open_untrusted(check->arena, check->request->proof, PROOF_FORMAT, MODEL_FILES_VERSION,
                             &file));
    return verify_proof(&file, check->request, check->verified);
}

Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified) {
    *verified = (Verified){.security_bits = INFINITY};
    const Status status = memory_guard(check_files, &(FileCheck){arena, request, verified});
    if (status == STATUS_REJECTED)
        return FAIL(status, "%s is rejected: %s", request->proof, status_message());
    return status;
}
