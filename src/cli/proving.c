#include "cli/proving.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/describe_model.h"

const char *sibling_path(Arena *arena, const char *path, const char *kind) {
    static const char *const endings[] = {".h5", ".pub"};
    size_t length = strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const size_t ending = strlen(endings[i]);
        if (length > ending && strncmp(path + length - ending, endings[i], ending) == 0)
            length -= ending;
    }
    return arena_printf(arena, "%.*s.%s.h5", (int)length, path, kind);
}

static bool is_given(const Call *call, const char *option) {
    return options_find(call->options, option) && option_given(call->options, option);
}

const char *path_or_sibling(Call *call, const char *option, const char *beside, const char *kind) {
    return is_given(call, option) ? option_text(call->options, option)
                                  : sibling_path(call->arena, beside, kind);
}

size_t chosen_budget(const Call *call, size_t budget) {
    if (is_given(call, "no-hiding"))
        return 0;
    return is_given(call, "budget") ? option_number(call->options, "budget") : budget;
}

Status check_budget_options(const Options *options) {
    if (option_given(options, "no-hiding") && option_given(options, "budget"))
        return FAIL(STATUS_BAD_INPUT, "a commitment with --no-hiding has no --budget");
    return STATUS_OK;
}

Binding binding_for_budget(size_t budget) {
    return (Binding){.present = true,
                     .openings = budget ? (uint32_t)budget + RESERVED_OPENINGS : 0};
}

Openers *openers_new(Arena *arena) {
    Openers *openers = ARENA_ALLOC(arena, Openers, 1);
    arena_defer(arena, openers_free, openers);
    return openers;
}

Status open_model_key(Call *call, const Model *model, Key *key, Openers *openers) {
    TRY(key_open(call->arena, call->run, path_or_sibling(call, "key", model->file.path, "key"),
                 key));
    const char *mismatch =
        arena_printf(call->arena,
                     "%s is not the model that %s was made for; name the right key with --key, or "
                     "commit to this model",
                     model->file.path, key->path);
    if (!digest_equal(key->graph, model->digest))
        return FAIL(STATUS_BAD_INPUT, "%s", mismatch);
    openers->seeds[ROLE_MODEL] = key->seed;
    openers->mismatch[ROLE_MODEL] = mismatch;
    return STATUS_OK;
}

Status open_inputs(Call *call, const char *option, Claim *claim, Samples *samples) {
    TRY(samples_open(call->arena, option_text(call->options, option), claim->graph, samples));
    claim->samples = samples->count;
    if (is_given(call, "generate"))
        TRY(claim_generate(call->arena, claim, samples->arrays[0].row_length,
                           option_number(call->options, "generate")));
    return samples_check_shapes(call->arena, samples, claim->inputs.nodes);
}

Status open_private_data(Call *call, Samples *samples, Claim *claim) {
    claim->labelled = is_given(call, "labels");
    Claim data = *claim;
    data.kind = CLAIM_DATA;
    TRY(claim_check(&data));
    if (claim->labelled)
        TRY(samples_open_labels(call->arena, option_text(call->options, "labels"), samples));
    claim->data = samples_secrets(samples);
    const Range own = cluster_range(call->cluster, claim->samples);
    return samples_check_private(samples, claim, own.first, own.count);
}

static Status read_public_data(Call *call, const Samples *samples, Claim *claim) {
    Claim data = *claim;
    data.kind = CLAIM_DATA;
    TRY(claim_check(&data));
    return samples_read(call->arena, samples, 0, claim->samples, &claim->inputs);
}

static Status bind_published_data(Call *call, Proving *proving) {
    const char *path = option_text(call->options, "data");
    Claim *claim = &proving->claim;
    DataCommitment data;
    StoreFile file; // the prover's own, so its ranks need not fork
    TRY(store_open(call->arena, path, DATA_FORMAT, MODEL_FILES_VERSION, &file));
    TRY(data_commitment_read(&file, &data));
    TRY(key_open(call->arena, call->run, sibling_path(call->arena, path, "key"),
                 &proving->data_key));
    if (!digest_equal(proving->data_key.id, data_commitment_id(&data)))
        return FAIL(STATUS_BAD_INPUT, "%s is not the key of %s", proving->data_key.path, path);
    if (!digest_equal(data.graph, proving->model.digest))
        return FAIL(STATUS_BAD_INPUT, "%s was made for a model with another graph", path);
    if (data.samples != claim->samples || data.labelled != claim->labelled || claim->generated)
        return FAIL(STATUS_BAD_INPUT,
                    "%s commits to %zu whole samples %s labels; give exactly those", path,
                    data.samples, data.labelled ? "with" : "without");
    claim->bindings[ROLE_DATA] = data.binding;
    proving->openers->seeds[ROLE_DATA] = proving->data_key.seed;
    proving->openers->mismatch[ROLE_DATA] =
        arena_printf(call->arena, "these are not the samples and labels that %s commits to", path);
    return STATUS_OK;
}

static Status open_files(Call *call, ClaimKind kind, bool is_private, size_t most_samples,
                         Proving *proving) {
    Claim *claim = &proving->claim;
    TRY(model_open(call->arena, option_text(call->options, "model"), &proving->model));
    TRY(open_model_key(call, &proving->model, &proving->key, proving->openers));
    *claim = claim_about(kind, &proving->model.graph, proving->key.id, proving->key.binding);
    claim->weights = model_weights(&proving->model);
    claim->segment_cells = option_number(call->options, "segment-cells");
    if (kind == CLAIM_TRAINING)
        claim->loss = (Loss)option_choice(call->options, "loss");
    TRY(open_inputs(call, "input", claim, &proving->samples));
    const bool is_published = is_given(call, "data");
    if (!is_published && !is_private)
        return read_public_data(call, &proving->samples, claim);
    if (!is_published) {
        claim->samples = min_size(claim->samples, most_samples);
        claim->bindings[ROLE_DATA] = (Binding){.present = true, .openings = 1};
    }
    TRY(open_private_data(call, &proving->samples, claim));
    return is_published ? bind_published_data(call, proving) : STATUS_OK;
}

Status proving_open(Call *call, ClaimKind kind, bool is_private, size_t most_samples,
                    Proving *proving) {
    *proving = (Proving){.openers = openers_new(call->arena)};
    return cluster_agree(call->cluster, open_files(call, kind, is_private, most_samples, proving));
}

// A resumed proof is the very proof that was begun, so it needs no new slot.
static Status resume_or_start(Call *call, Proving *proving) {
    const char *directory = option_text(call->options, "checkpoint");
    const Digest job = directory ? claim_digest(&proving->claim) : (Digest){{0}};
    StoreFile part;
    bool found;
    TRY(checkpoint_open(call->run, directory, job, true, &proving->checkpoint));
    TRY(checkpoint_find(call->arena, &proving->checkpoint, "proof", &part, &found));
    if (found) {
        log_note("resuming from %s", directory);
        TRY(store_read(&part, "/seed", ELEMENT_U8, sizeof(Seed), &proving->fresh));
        TRY(store_load(&part, "/proof", ELEMENT_U8, MAX_PROOF_BYTES, (void *)&proving->earlier,
                       &proving->earlier_bytes));
        // The saved segments are all that ties the seed to these samples.
        return proving->earlier_bytes
                   ? STATUS_OK
                   : FAIL(STATUS_BAD_INPUT, "%s is damaged; remove it to start again", part.path);
    }
    TRY(call_seed(call, &proving->fresh));
    TRY(slot_take(call->arena, call->cluster, &proving->key, false, &proving->slots[0]));
    return slot_take(call->arena, call->cluster, &proving->data_key, false, &proving->slots[1]);
}

static void keep_slots(Proving *proving) {
    for (size_t i = 0; i < COUNT_OF(proving->slots); i++)
        slot_keep(proving->slots[i]);
}

static Status save_progress(void *context, const Bytes *proof) {
    Proving *proving = context;
    if (!proving->checkpoint.directory)
        return STATUS_OK;
    keep_slots(proving);
    Arena arena = {0};
    Output *part;
    Status status = checkpoint_create(&arena, &proving->checkpoint, "proof", &part);
    if (status == STATUS_OK) {
        output_put_vector(part, "/seed", ELEMENT_U8, sizeof(Seed), &proving->fresh);
        output_put_vector(part, "/proof", ELEMENT_U8, proof->count, proof->items);
        status = output_commit(part);
    }
    arena_free(&arena);
    return status == STATUS_OK ? checkpoint_pause(&proving->checkpoint) : status;
}

Status proving_begin(Call *call, Proving *proving) {
    const bool is_secret = !call->run->seeded;
    proving->hides[ROLE_MODEL] = is_secret && key_hides(&proving->key);
    proving->hides[ROLE_DATA] =
        is_secret && (!is_given(call, "data") || key_hides(&proving->data_key));
    TRY(claim_check_memory(call->cluster, &proving->claim));
    const OutputSpec spec = {option_text(call->options, "output"), PROOF_FORMAT,
                             MODEL_FILES_VERSION,
                             claim_is_masked(&proving->claim) ? AUDIENCE_HIDING : AUDIENCE_OTHERS};
    TRY(check_replaceable(call->cluster, spec.path, spec.format));
    TRY(output_create(call->arena, call->run, spec, &proving->output));
    TRY(cluster_agree(call->cluster, resume_or_start(call, proving)));
    if (!is_given(call, "data"))
        proving->openers->seeds[ROLE_DATA] = seed_derive(&proving->fresh, "data", "", 0);
    return STATUS_OK;
}

Status proving_run(Call *call, Proving *proving) {
    cluster_phase(call->cluster, "model commitment");
    TRY(claim_commit(call->cluster, &proving->claim, ROLE_MODEL, proving->openers));
    if (proving->claim.generated) {
        cluster_phase(call->cluster, "generate");
        TRY(claim_continue(call->arena, call->cluster, &proving->claim, proving->openers));
    }
    const double start = clock_seconds();
    const ProverInputs how = {.mask_seed = proving->fresh,
                              .earlier = proving->earlier,
                              .earlier_bytes = proving->earlier_bytes,
                              .after_segment = save_progress,
                              .context = proving};
    const Status status =
        claim_prove(call->cluster, &proving->claim, proving->openers, how, &proving->proof);
    arena_defer(call->arena, free, proving->proof.items);
    TRY(status);
    proving->seconds = clock_seconds() - start;
    cluster_phase(call->cluster, "write");
    keep_slots(proving);
    write_proof(proving->output, &proving->claim, proving->model.digest, &proving->proof);
    if (proving->data_key.seeded && !call->run->seeded)
        output_integer(proving->output, "/data", "seeded", 1);
    return STATUS_OK;
}

Status proving_finish(Call *call, const Proving *proving, Output *const *outputs, size_t count) {
    TRY(output_commit_all(outputs, count));
    checkpoint_remove(&proving->checkpoint);
    Summary *summary = call->summary;
    summary_text(summary, "output", "%s", option_text(call->options, "output"));
    summary_hex(summary, "model_id", &proving->key.id, sizeof(Digest));
    summary_count(summary, "samples", proving->claim.samples);
    summarise_hiding(summary, &proving->claim, proving->hides);
    summary_bytes(summary, "proof_bytes", proving->proof.count);
    summary_real(summary, "prove_seconds", proving->seconds);
    if (proving->key.budget) {
        const size_t spent = min_size(key_slots_spent(&proving->key), proving->key.budget);
        summary_count(summary, "proofs_left", proving->key.budget - spent);
    }
    return STATUS_OK;
}

Status create_published(Call *call, const char *public_path, const char *format, const Key *key,
                        bool replace_key, Output *outputs[2]) {
    const char *key_path = key->path;
    Status status = STATUS_OK;
    if (strcmp(public_path, key_path) == 0)
        status = FAIL(STATUS_BAD_INPUT, "%s cannot be both public and the key", key_path);
    else if (!replace_key && access(key_path, F_OK) == 0)
        status = FAIL(STATUS_BAD_INPUT,
                      "%s exists, and without it nothing more can be proved of what it published; "
                      "--force replaces it",
                      key_path);
    TRY(cluster_agree(call->cluster, status));
    TRY(check_replaceable(call->cluster, public_path, format));
    TRY(check_replaceable(call->cluster, key_path, KEY_FORMAT));
    Run marked = *call->run;
    marked.seeded = key->seeded;
    const OutputSpec secret = {key_path, KEY_FORMAT, MODEL_FILES_VERSION, AUDIENCE_SECRET,
                               !replace_key};
    TRY(output_create(call->arena, &marked, secret, &outputs[KEY_FILE]));
    const OutputSpec shown = {public_path, format, MODEL_FILES_VERSION, AUDIENCE_HIDING};
    return output_create(call->arena, &marked, shown, &outputs[PUBLIC_FILE]);
}
