#include "describe/verdict.h"

#include "describe/requests.h"
#include "describe/tuning.h"

void summarise_hiding(Summary *summary, const Claim *claim, const bool hides[ROLES]) {
    summary_flag(summary, "hiding", all_hide(claim, hides));
    summary_begin_object(summary, "hides");
    for (int role = 0; role < ROLES; role++)
        if (claim->bindings[role].present)
            summary_flag(summary, ROLE_NAMES[role], hides[role]);
    summary_end(summary);
}

static void summarise_training(Summary *summary, const Verified *verified) {
    const Claim *claim = &verified->claim;
    summary_count(summary, "samples_used", claim_samples_used(claim));
    summary_count(summary, "steps", claim->steps);
    summary_count(summary, "batch", claim->batch);
    summary_real(summary, "learning_rate", claim->learning_rate);
    summary_text(summary, "loss", "%s", LOSS_NAMES[claim->loss]);
    summary_count(summary, "trained_weights", verified->influence.trained_weights);
    summary_hex(summary, "new_model_id", &verified->new_model_id, sizeof(Digest));
    summarise_training_verdict(summary, verified);
}

static void summarise_verdict(Summary *summary, const Verified *verified) {
    const Claim *claim = &verified->claim;
    summary_flag(summary, "verified", true);
    summary_text(summary, "kind", claim->kind == CLAIM_TRAINING ? "training" : "inference");
    summary_text(summary, "proved", "%s", verdict_statement(summary->arena, claim));
    const char **caveat = verdict_caveats(summary->arena, verified);
    summary_begin_list(summary, "caveats");
    while (*caveat)
        summary_text(summary, NULL, "%s", *caveat++);
    summary_end(summary);
    summary_count(summary, "samples", claim->samples);
    if (claim->requests.count)
        summarise_request_counts(summary, claim->requests, claim->within);
    summary_hex(summary, "model_id", &verified->model_id, sizeof(Digest));
    summary_count(summary, "secret_weights", nodes_elements(claim->graph->weights));
    summary_count(summary, "weights_reaching_an_output", verified->influence.reaching_weights);
    if (claim->kind == CLAIM_TRAINING)
        summarise_training(summary, verified);
    if (claim->bindings[ROLE_DATA].present)
        summary_hex(summary, "data_id", &verified->data_id, sizeof(Digest));
    if (verified->compared_inputs)
        summary_real(summary, "input_rounding_error", verified->rounding.error);
    if (verified->lineage)
        summarise_lineage(summary, verified->lineage);
    summary_real(summary, "security_bits", verified->security_bits);
    summarise_hiding(summary, claim, verified->hides);
    summary_bytes(summary, "proof_bytes", verified->proof_bytes);
}

static void summarise_several(Summary *summary, const char *const *paths, const Verified *verified,
                              size_t count) {
    summary_flag(summary, "verified", true);
    summary_begin_list(summary, "proofs");
    for (size_t i = 0; i < count; i++) {
        summary_begin_object(summary, NULL);
        summary_text(summary, "file", "%s", paths[i]);
        summarise_verdict(summary, &verified[i]);
        summary_end(summary);
    }
    summary_end(summary);
}

// The samples of `prove --generate`, which have numbers for ids.
static Requests continuations(Arena *arena, const Claim *claim) {
    const size_t length = claim_prompt(claim), generated = claim->generated;
    const bool is_private = claim->bindings[ROLE_DATA].present;
    const Requests requests = {ARENA_ALLOC(arena, Request, claim->samples), claim->samples};
    for (size_t i = 0; i < requests.count; i++)
        requests.at[i] =
            (Request){.id = arena_printf(arena, "%zu", i),
                      .prompt = {is_private ? NULL : claim->inputs.values[0] + i * length, length},
                      .answer = {claim->outputs.values[0] + i * generated, generated},
                      .max_tokens = generated,
                      .is_private = is_private};
    return requests;
}

static Requests requests_of(Arena *arena, const Claim *claim, bool shows_text) {
    return shows_text && claim->generated ? continuations(arena, claim) : claim->requests;
}

// Of all the proofs, in their order.
static Requests all_requests(Arena *arena, const Verified *verified, size_t count,
                             bool shows_text) {
    Bytes *all = arena_bytes(arena);
    for (size_t i = 0; i < count; i++) {
        const Requests own = requests_of(arena, &verified[i].claim, shows_text);
        if (own.count)
            bytes_append(all, own.at, own.count * sizeof(Request));
    }
    return (Requests){(Request *)all->items, all->count / sizeof(Request)};
}

Status summarise_verdicts(Summary *summary, const char *const *paths, const Verified *verified,
                          size_t count, bool shows_text) {
    const Graph *graph = verified->claim.graph;
    shows_text &= graph->lexicon.tokenizer_bytes > 0;
    const Requests requests = all_requests(summary->arena, verified, count, shows_text);
    const Conversation *shown = NULL;
    if (shows_text) // first, so that a failure leaves no verdict
        TRY(text_show(summary->arena, graph, requests, &shown));
    if (count == 1)
        summarise_verdict(summary, verified);
    else
        summarise_several(summary, paths, verified, count);
    if (!requests.count)
        return STATUS_OK;
    summary_begin_list(summary, "requests");
    bool compares = false;
    for (size_t i = 0; i < count; i++)
        compares |= verified[i].compared_requests > 0;
    for (size_t i = 0, first = 0; i < count; i++) {
        const Requests own = requests_of(summary->arena, &verified[i].claim, shows_text);
        summarise_requests(summary, &graph->lexicon, own, shown ? shown + first : NULL,
                           (Provenance){count > 1 ? paths[i] : NULL, compares});
        first += own.count;
    }
    summary_end(summary);
    return STATUS_OK;
}
