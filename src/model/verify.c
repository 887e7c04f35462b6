#include "model/verify.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "model/operator.h"
#include "model/samples.h"

#define ACCEPT_IF(condition, ...)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAIL(STATUS_REJECTED, __VA_ARGS__);                                             \
    } while (0)

// Once a file is known to be a proof, whatever is wrong inside it rejects it.
static Status as_rejection(Status status) {
    return status == STATUS_BAD_INPUT ? STATUS_REJECTED : status;
}

Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits) {
    Digest roots[ROLES];
    for (int role = 0; role < ROLES; role++)
        if (claim->bindings[role].present)
            roots[claim_commitment(claim, (Role)role)] = claim->bindings[role].root;
    Arena arena = {0};
    Lowered lowered;
    Status status = as_rejection(claim_lower(&arena, claim, &lowered));
    if (status == STATUS_OK)
        status = proof_verify(&lowered.statement, roots, min_bits, proof, proof_bytes);
    if (status == STATUS_OK)
        *security_bits = fmin(*security_bits, statement_security_bits(&lowered.statement));
    arena_free(&arena);
    return as_rejection(status);
}

// A renewal compares whole weights, so it does not show the ranges of the digits before it.
Status generations_verify(const PublicModel *model, size_t first, double min_bits,
                          double *security_bits) {
    for (size_t i = first; i < model->count; i++) {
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
        data.prompt = claim_prompt(claim);
        verified->data_id = data_commitment_id(&data);
    }
    TRY(claim_check(claim));
    TRY(read_ports(file, "/inputs", claim->samples, is_private ? &(Ports){0} : &claim->inputs));
    TRY(read_ports(file, "/outputs", claim->samples, &claim->outputs));
    claim->continuation = claim->outputs.values[0];
    return STATUS_OK;
}

static Status compare_input(Arena *arena, const char *spec, const Claim *claim) {
    REQUIRE(!claim->bindings[ROLE_DATA].present,
            "the proof's input is private, so it cannot be compared with %s; its owner can publish "
            "a commitment to it, for --data",
            spec);
    Samples samples;
    Ports given = {claim->inputs.nodes};
    TRY(samples_open(arena, spec, claim->graph, &samples));
    TRY(as_rejection(samples_check_shapes(arena, &samples, given.nodes)));
    ACCEPT_IF(samples.count == claim->samples, "the proof is of %zu samples, but %s has %zu",
              claim->samples, spec, samples.count);
    TRY(as_rejection(samples_read(arena, &samples, 0, samples.count, &given)));
    for (size_t port = 0; port < given.nodes.count; port++) {
        const size_t length = node_elements(given.nodes.at[port]);
        for (size_t i = 0; i < samples.count * length; i++)
            ACCEPT_IF(given.values[port][i] == claim->inputs.values[port][i],
                      "sample %zu of %s is not the one that was proved", i / length,
                      samples.arrays[port].name);
    }
    return STATUS_OK;
}

static Status compare_data(Arena *arena, const char *path, const Verified *verified) {
    DataCommitment data;
    TRY(data_commitment_open(arena, path, &data));
    ACCEPT_IF(verified->claim.bindings[ROLE_DATA].present &&
                  digest_equal(data_commitment_id(&data), verified->data_id),
              "the proof is not of the data that %s commits to", path);
    return STATUS_OK;
}

static Status find_expected(Arena *arena, const PublicModel *model, const char *id, size_t *found) {
    const size_t digits = 2 * sizeof(Digest);
    REQUIRE(strlen(id) == digits && strspn(id, "0123456789abcdefABCDEF") == digits,
            "a model id has %zu hexadecimal digits", digits);
    for (*found = 0; *found < model->count; (*found)++)
        if (strcasecmp(id, digest_text(arena, model->generations[*found].id)) == 0)
            return STATUS_OK;
    return FAIL(STATUS_REJECTED, "%s is model %s, not the expected one nor a renewal of it",
                model->path, digest_text(arena, model->generations[model->count - 1].id));
}

static Status bind_new_model(const StoreFile *file, const VerifyRequest *request, Digest graph,
                             Verified *verified) {
    PublicModel model;
    size_t generation;
    TRY(public_model_open(file->arena, request->new_model, &model));
    TRY(as_rejection(
        find_named(file, "/new_model_id", &model, &verified->new_model_id, &generation)));
    ACCEPT_IF(digest_equal(model.digest, graph), "%s has another graph", model.path);
    verified->claim.bindings[ROLE_NEW_MODEL] = model.generations[generation].binding;
    return generations_verify(&model, generation, request->min_bits, &verified->security_bits);
}

static Status read_kind(const StoreFile *file, const VerifyRequest *request, ClaimKind *kind) {
    const char *text;
    TRY(as_rejection(store_text(file, "/", "kind", &text)));
    const bool trains = strcmp(text, "training") == 0;
    ACCEPT_IF(trains || strcmp(text, "inference") == 0, "it is of an unknown kind");
    REQUIRE(trains == (request->new_model != NULL),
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
    size_t used, expected = SIZE_MAX;
    TRY(read_kind(file, request, &kind));
    TRY(public_model_open(arena, request->model, &model));
    verified->seeded |= model.seeded;
    if (request->expect)
        TRY(find_expected(arena, &model, request->expect, &expected));
    TRY(as_rejection(find_named(file, "/model_id", &model, &verified->model_id, &used)));
    Claim *claim = &verified->claim;
    *claim = claim_about(kind, model.graph, verified->model_id, model.generations[used].binding);
    TRY(as_rejection(read_claim(file, model.digest, verified)));
    if (request->input)
        TRY(compare_input(arena, request->input, claim));
    if (request->data)
        TRY(compare_data(arena, request->data, verified));
    if (kind == CLAIM_TRAINING)
        TRY(bind_new_model(file, request, model.digest, verified));

    const uint8_t *proof;
    TRY(as_rejection(store_load(file, "/proof", ELEMENT_U8, MAX_PROOF_BYTES, (void *)&proof,
                                &verified->proof_bytes)));
    TRY(claim_verify(claim, request->min_bits, proof, verified->proof_bytes,
                     &verified->security_bits));
    verified->hiding = claim_hides(claim);
    return generations_verify(&model, min_size(used, expected), request->min_bits,
                              &verified->security_bits);
}

Status verify_files(Arena *arena, const VerifyRequest *request, Verified *verified) {
    StoreFile file;
    TRY(store_open(arena, request->proof, PROOF_FORMAT, MODEL_FILES_VERSION, &file));
    *verified = (Verified){.security_bits = INFINITY, .seeded = file.seeded};
    const Status status = verify_proof(&file, request, verified);
    if (status == STATUS_REJECTED)
        return FAIL(status, "%s is rejected: %s", file.path, status_message());
    return status;
}
