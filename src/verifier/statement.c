#include "verifier/statement.h"

#include <math.h>
#include <string.h>
#include <strings.h>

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
    check->security_bits = statement_estimate(&check->arena, &lowered.statement).bits;
    const Status status = proof_verify(&check->arena, &lowered.statement, roots, check->min_bits,
                                       check->proof, check->proof_bytes);
    // Any change moves every later challenge, so the check that fails says little of its cause.
    if (status == STATUS_REJECTED && check->security_bits >= check->min_bits)
        return FAIL(status,
                    "the proof does not fit its statement (%s). Either it is false, or an input, "
                    "an output, the model or the proof itself has changed since it was made; get "
                    "the files again from the prover",
                    status_message());
    TRY(status);
    // Last, so that a graph which is costly to follow must come with a true proof.
    arena_free(&check->arena);
    return claim_check_causal(&check->arena, claim);
}

Status claim_verify(const Claim *claim, double min_bits, const uint8_t *proof, size_t proof_bytes,
                    double *security_bits) {
    ClaimCheck check = {
        .claim = claim, .min_bits = min_bits, .proof = proof, .proof_bytes = proof_bytes};
    const Status status = guarded(check_claim, &check);
    arena_free(&check.arena);
    if (status == STATUS_OK)
        *security_bits = fmin(*security_bits, check.security_bits);
    return as_rejection(status);
}

static const KnownEdition *find_known(const KnownEditions *known, Digest id) {
    const KnownEdition *at = known ? known->first : NULL;
    while (at && !digest_equal(at->id, id))
        at = at->next;
    return at;
}

// From the first, whichever a proof names: the file presents every earlier id as one that it
// renews, and a chain with one unproved link could start from anybody's commitment.
static Status chain_verify(const PublicModel *model, double min_bits, KnownEditions *known,
                           double *security_bits) {
    for (size_t i = 0; model && i < model->count; i++) {
        const Edition *edition = &model->editions[i];
        // An id covers the proof and its statement.
        const KnownEdition *checked = find_known(known, edition->id);
        if (checked) {
            *security_bits = fmin(*security_bits, checked->security_bits);
            continue;
        }
        double bits = INFINITY;
        const Claim claim = edition_claim(model, i);
        const Status status =
            claim_verify(&claim, min_bits, edition->proof, edition->proof_bytes, &bits);
        if (status != STATUS_OK)
            return FAIL(status, "%s, %s proof: %s", model->path, i ? "renewal" : "range",
                        status_message());
        *security_bits = fmin(*security_bits, bits);
        if (known)
            known->first =
                arena_copy(known->arena, &(KnownEdition){edition->id, bits, known->first},
                           sizeof(KnownEdition));
    }
    return STATUS_OK;
}

static Status model_verify(const PublicModel *model, double min_bits, KnownEditions *known,
                           double *security_bits) {
    TRY(chain_verify(model, min_bits, known, security_bits));
    return chain_verify(model->base, min_bits, known, security_bits);
}

Status editions_verify(const PublicModel *model, double min_bits, double *security_bits) {
    return model_verify(model, min_bits, NULL, security_bits);
}

Status model_check_expected(Arena *arena, const PublicModel *model, const char *id) {
    const size_t digits = 2 * sizeof(Digest);
    if (!id)
        return STATUS_OK;
    REQUIRE(strlen(id) == digits && strspn(id, "0123456789abcdefABCDEF") == digits,
            "a model id has %zu hexadecimal digits", digits);
    for (size_t i = 0; i < model->count; i++)
        if (strcasecmp(id, digest_text(arena, model->editions[i].id)) == 0)
            return STATUS_OK;
    return FAIL(STATUS_REJECTED, "%s is model %s, not the expected one nor a renewal of it",
                model->path, digest_text(arena, model->editions[model->count - 1].id));
}

// The commitment that the proof names by `id`, in a model that is the expected one.
static Status find_binding(Arena *arena, const PublicModel *model, const char *expected_id,
                           Digest id, Binding *binding) {
    TRY(model_check_expected(arena, model, expected_id));
    const size_t edition = edition_find(model, id);
    ACCEPT_IF(edition < model->count, "the proof speaks of model %s, but %s is model %s",
              digest_text(arena, id), model->path,
              digest_text(arena, model->editions[model->count - 1].id));
    *binding = model->editions[edition].binding;
    return STATUS_OK;
}

typedef struct {
    Arena *arena;
    const ProofHeader *header;
    const Expected *expected;
    Verified *verified;
} Beginning;

static const Edition *named_base(const PublicModel *model, Digest id) {
    return edition_base(model, edition_find(model, id));
}

// The proof goes on from the model's own state, or from zero. The new model has the state that the
// proof makes, described as it was made, and no other.
static Status bind_states(const Beginning *job) {
    Verified *verified = job->verified;
    Claim *claim = &verified->claim;
    Tuning *tuning = &claim->tuning;
    const OptimiserState *before = &job->expected->model->state,
                         *after = &job->expected->new_model->state;
    *tuning = job->header->tuning;
    if (tuning->steps_before) {
        ACCEPT_IF(before->binding.present && before->progress.steps == tuning->steps_before &&
                      optimiser_equal(before->progress.optimiser, tuning->optimiser),
                  "it goes on from an optimizer's state that %s does not have",
                  job->expected->model->path);
        tuning->lg_loss_scale_before = before->progress.lg_loss_scale;
        claim->bindings[ROLE_STATE] = before->binding;
        verified->state_id = state_id(before);
        verified->hides[ROLE_STATE] = before->binding.openings > 0;
    } else if (before->binding.present) {
        verified->dropped_steps = before->progress.steps;
    }
    const Progress made = tuning_progress(tuning, claim->steps), shown = after->progress;
    ACCEPT_IF(after->binding.present == tuning->present &&
                  (!tuning->present ||
                   (optimiser_equal(shown.optimiser, made.optimiser) && shown.steps == made.steps &&
                    shown.lg_loss_scale == made.lg_loss_scale)),
              "%s does not show the optimizer's state that these steps leave",
              job->expected->new_model->path);
    claim->bindings[ROLE_NEW_STATE] = after->binding;
    if (tuning->present)
        verified->new_state_id = state_id(after);
    verified->hides[ROLE_NEW_STATE] = after->binding.openings > 0;
    return STATUS_OK;
}

static Status bind_training(const Beginning *job) {
    const PublicModel *model = job->expected->new_model;
    Claim *claim = &job->verified->claim;
    REQUIRE(model, "a proof of training needs the trained public model");
    TRY(find_binding(job->arena, model, job->expected->new_model_id, job->header->new_model_id,
                     &claim->bindings[ROLE_NEW_MODEL]));
    ACCEPT_IF(digest_equal(model->digest, job->expected->model->digest), "%s has another graph",
              model->path);
    // The id of the base after training = that of the base before.
    ACCEPT_IF(!model->base ||
                  digest_equal(named_base(model, job->header->new_model_id)->id,
                               named_base(job->expected->model, job->header->model_id)->id),
              "%s has another base than %s", model->path, job->expected->model->path);
    claim->steps = job->header->steps;
    claim->learning_rate = job->header->learning_rate;
    claim->loss = job->header->loss;
    job->verified->new_model_id = job->header->new_model_id;
    job->verified->hides[ROLE_NEW_MODEL] = public_model_hides(model);
    return bind_states(job);
}

static Status bind_requests(const Beginning *job) {
    const ProofHeader *header = job->header;
    Claim *claim = &job->verified->claim;
    ACCEPT_IF(header->samples == header->requests.count && header->batch == 1 && !header->prompt &&
                  !header->generated,
              "its counts are not those of its requests");
    ACCEPT_IF(header->within <= job->expected->within,
              "it lets a greedy token's logit be up to %.6f under the best; to accept that, give "
              "--within %.6f",
              (double)header->within / MILLION, (double)header->within / MILLION);
    claim_set_requests(claim, header->requests);
    claim->within = header->within;
    claim->nonce = header->nonce;
    return STATUS_OK;
}

static Status bind_data(const Beginning *job) {
    Verified *verified = job->verified;
    const DataCommitment *published = job->expected->data;
    DataCommitment data = job->header->data;
    if (data.binding.present) {
        ACCEPT_IF(data.samples == verified->claim.samples &&
                      digest_equal(data.graph, job->expected->model->digest),
                  "its data is for other samples, or another graph");
        verified->claim.bindings[ROLE_DATA] = data.binding;
        verified->claim.labelled = data.labelled;
        verified->claim.lines = data.lines;
        data.prompt = claim_prompt(&verified->claim);
        verified->data_id = data_commitment_id(&data);
        verified->hides[ROLE_DATA] =
            data_commitment_hides(&data) && (!published || data_commitment_hides(published));
    }
    // The id of the data in the proof = the id that was published.
    ACCEPT_IF(!published || (data.binding.present &&
                             digest_equal(data_commitment_id(published), verified->data_id)),
              "the proof is not of the data that was committed to beforehand");
    return STATUS_OK;
}

static Status begin(void *context) {
    const Beginning *job = context;
    const ProofHeader *header = job->header;
    const PublicModel *model = job->expected->model;
    Verified *verified = job->verified;
    ACCEPT_IF(header->kind == CLAIM_INFERENCE || header->kind == CLAIM_TRAINING,
              "it is of an unknown kind");
    Binding weights;
    TRY(find_binding(job->arena, model, job->expected->model_id, header->model_id, &weights));
    *verified = (Verified){
        .claim = claim_about(header->format, header->kind, model->graph, header->model_id, weights),
        .model_id = header->model_id,
        .security_bits = INFINITY,
        .hides[ROLE_MODEL] = public_model_hides(model),
        .influence = graph_influence(job->arena, model->graph)};
    Claim *claim = &verified->claim;
    if (model->base) {
        claim->bindings[ROLE_BASE] = named_base(model, header->model_id)->binding;
        verified->hides[ROLE_BASE] = public_model_hides(model->base);
    }
    claim->segment_cells = header->segment_cells;
    claim->fork_cells = header->fork_cells;
    claim->samples = header->samples;
    claim->batch = header->batch;
    if (header->kind == CLAIM_TRAINING)
        TRY(bind_training(job));
    else if (header->requests.count)
        TRY(bind_requests(job));
    else if (header->prompt)
        TRY(as_rejection(claim_set_prompt(job->arena, claim, header->prompt, header->generated)));
    TRY(bind_data(job));
    // A proof whose masks are known gives away whatever it touches.
    for (int role = 0; role < ROLES; role++)
        verified->hides[role] &= !header->seeded;
    if (header->kind == CLAIM_TRAINING)
        hides_after_training(verified->hides);
    return as_rejection(claim_check(job->arena, claim));
}

Status statement_begin(Arena *arena, const ProofHeader *header, const Expected *expected,
                       Verified *verified) {
    return guarded(begin, &(Beginning){arena, header, expected, verified});
}

static bool editions_waste_queries(const PublicModel *model) {
    bool wastes = false;
    for (; model; model = model->base)
        for (size_t i = 0; i < model->count; i++)
            wastes |= !model->editions[i].binding.format->discards_work_hash;
    return wastes;
}

Status statement_verify(const Expected *expected, const uint8_t *proof, size_t proof_bytes,
                        Verified *verified) {
    Claim *claim = &verified->claim;
    double *bits = &verified->security_bits;
    // The tokens that the model is given are the very ones that it must give back.
    claim->continuation = claim->outputs.values[0];
    verified->proof_bytes = proof_bytes;
    verified->wastes_queries = !claim->format->discards_work_hash ||
                               editions_waste_queries(expected->model) ||
                               editions_waste_queries(expected->new_model);
    TRY(claim_verify(claim, expected->min_bits, proof, proof_bytes, bits));
    if (claim->kind == CLAIM_TRAINING)
        TRY(model_verify(expected->new_model, expected->min_bits, expected->known, bits));
    return model_verify(expected->model, expected->min_bits, expected->known, bits);
}
