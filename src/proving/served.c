#include "proving/served.h"

#include <inttypes.h>

#include "decoder/decoder.h"
#include "files/request_text.h"
#include "files/requests.h"
#include "proving/resident.h"
#include "verifier/private_prompt.h"

static Status set_requests(Claim *claim, Requests requests, double within) {
    REQUIRE(claim->format->has_forks, "requests need format 2");
    TRY(within_in_millionths(within, &claim->within));
    if (!requests_count_greedy(requests))
        claim->within = 0;
    claim_set_requests(claim, requests);
    if (requests_count_private(requests))
        claim->bindings[ROLE_DATA] = binding_for_one_proof(claim->format);
    return STATUS_OK;
}

// Without slack there is one answer, so one that is only text is found again, and then compared.
Status served_open(ProofJob *job) {
    const ProveRequest *asked = job->request;
    const char *name = request_source_name(asked->requests);
    REQUIRE(!asked->input && !asked->generate && !asked->data && !asked->private_input,
            "requests take the place of --input, --generate, --data and --private-input");
    Requests requests;
    TRY(request_source_parse(job->arena, asked->requests, &requests));
    TRY(requests_require_salts(name, requests));
    TRY((asked->within > 0 ? requests_settle : requests_settle_prompts)(
        job->arena, name, job->claim.graph, requests));
    return set_requests(&job->claim, requests, asked->within);
}

// On one rank the decoder uses the commitments' cells where they lie, so the weights are read once.
// Several cannot commit yet: their teams follow from the answers' lengths.
static Status generate(ProofJob *job, Requests requests) {
    Cluster *cluster = job->run->cluster;
    const ResidentModel *resident = job->request->resident;
    const bool borrows = !resident && cluster->size == 1;
    Claim model = job->claim;
    model.bindings[ROLE_DATA] = (Binding){0};
    StoredCells stored[ROLES];
    if (borrows) {
        cluster_phase(cluster, "model commitment");
        TRY(claim_commit(cluster, &model, ROLE_MODEL, job->openers));
        if (job->key.base)
            TRY(claim_commit(cluster, &model, ROLE_BASE, job->openers));
        openers_cells(job->openers, &model, stored);
    }
    cluster_phase(cluster, "generate");
    return resident ? decoder_answer(job->arena, cluster, resident->decoder, requests)
                    : decoder_fill(job->arena, cluster, cluster, &model, borrows ? stored : NULL,
                                   requests);
}

Status served_answer(ProofJob *job) {
    Cluster *cluster = job->run->cluster;
    const Requests requests = job->claim.requests;
    Requests found = {ARENA_ALLOC(job->arena, Request, requests.count), 0};
    for (size_t i = 0; i < requests.count; i++)
        if (!requests.at[i].answer.count)
            found.at[found.count++] = requests.at[i];
    if (!found.count)
        return STATUS_OK;
    TRY(generate(job, found));
    for (size_t i = 0, next = 0; i < requests.count; i++)
        if (!requests.at[i].answer.count)
            requests.at[i].answer = found.at[next++].answer;
    const char *name = request_source_name(job->request->requests);
    return cluster_agree(
        cluster, cluster->rank > 0 ? STATUS_OK
                                   : text_check_answers(job->arena, name, job->claim.graph, found));
}

// Two tags under one pad would give away a sum of the prompt's tokens. So even a seed that comes
// back from a checkpoint gives this nonce only with the same requests, and so the same challenge.
static Digest draw_nonce(Claim *claim, const Seed *fresh) {
    _Static_assert(sizeof(Seed) == sizeof(Digest), "a nonce is a seed");
    claim->nonce = (Digest){{0}};
    for (size_t i = 0; i < claim->requests.count; i++)
        if (claim->requests.at[i].is_private)
            claim->requests.at[i].seal = prompt_seal(claim, i, &claim->requests.at[i]);
    const Digest all[] = {claim->subject,
                          requests_digest(claim->requests, claim->within, claim->nonce)};
    const Seed seed = seed_derive(fresh, "nonce", all, sizeof all);
    return blake2s(&seed, sizeof seed);
}

Status served_seal(Cluster *team, Claim *claim, Openers *openers, const Seed *fresh) {
    const Requests requests = claim->requests;
    if (!requests_count_private(requests))
        return STATUS_OK;
    claim->nonce = draw_nonce(claim, fresh);
    for (size_t i = 0; i < requests.count; i++)
        if (requests.at[i].is_private)
            requests.at[i].seal = prompt_seal(claim, i, &requests.at[i]);
    Claim data = *claim;
    data.kind = CLAIM_DATA;
    TRY(claim_commit(team, &data, ROLE_DATA, openers));
    claim->bindings[ROLE_DATA] = data.bindings[ROLE_DATA];
    const Digest challenge = prompts_challenge(claim);
    for (size_t i = 0; i < requests.count; i++)
        if (requests.at[i].is_private)
            prompt_tags(claim, challenge, i, &requests.at[i], requests.at[i].tags);
    return STATUS_OK;
}

// The greedy requests alone, with nothing hidden, and with their shortfalls as outputs.
static Claim survey_of(Arena *arena, const Claim *claim) {
    Requests greedy = {ARENA_ALLOC(arena, Request, claim->requests.count), 0};
    size_t tokens = 0;
    for (size_t i = 0; i < claim->requests.count; i++) {
        Request request = claim->requests.at[i];
        if (request.sampling.temperature)
            continue;
        request.is_private = false;
        greedy.at[greedy.count++] = request;
        tokens += request.answer.count;
    }
    Claim survey = *claim;
    claim_set_requests(&survey, greedy);
    survey.bindings[ROLE_DATA] = (Binding){0};
    survey.shortfalls = ARENA_ALLOC(arena, int64_t, tokens);
    return survey;
}

// Names the token that falls furthest short, so that the slack which it asks for serves them all.
static Status refuse_shortfall(const char *name, const Claim *survey) {
    const int scale = graph_logits(survey->graph)->scale;
    const Request *worst = NULL;
    size_t place = 0, count = 0;
    uint128 most = 0;
    const int64_t *next = survey->shortfalls;
    for (size_t r = 0; r < survey->requests.count; r++)
        for (size_t i = 0; i < survey->requests.at[r].answer.count; i++) {
            const uint128 needed =
                ((uint128)*next++ * MILLION + pow2((unsigned)scale) - 1) >> scale;
            count += needed > survey->within;
            if (needed > survey->within && needed > most) {
                most = needed;
                worst = &survey->requests.at[r];
                place = i;
            }
        }
    REQUIRE(!worst,
            "%s, line %zu: request \"%.64s\" is not the model's greedy answer: at place %zu of the "
            "answer, counted from 0, the logit of token %" PRId64
            " is under the best by a gap that "
            "needs --within %.6f. That is the widest gap, of %zu past what was allowed",
            name, worst->line_number, worst->id, place, worst->answer.at[place],
            (double)most / MILLION, count);
    return STATUS_OK;
}

Status served_explain(const ProofJob *job, Status status) {
    if (status != STATUS_BAD_INPUT || !requests_count_greedy(job->claim.requests))
        return status;
    const char *cause = arena_printf(job->arena, "%s", status_message());
    const Claim survey = survey_of(job->arena, &job->claim);
    StoredCells stored[ROLES] = {0};
    if (!job->teams.across) // otherwise no team holds all of the weights
        openers_cells(job->openers, &survey, stored);
    if (claim_run(job->teams.team, &survey, stored) == STATUS_OK)
        TRY(refuse_shortfall(request_source_name(job->request->requests), &survey));
    return FAIL(status, "%s", cause);
}

Status served_plan(Arena *arena, RequestSource source, double within, Claim *claim) {
    Requests requests;
    TRY(request_source_parse(arena, source, &requests));
    TRY(requests_settle(arena, request_source_name(source), claim->graph, requests));
    const int64_t *zeros = ARENA_ALLOC(arena, int64_t, GRAPH_MAX_TOKENS);
    for (Request *request = requests.at; request < requests.at + requests.count; request++)
        if (!request->answer.count) {
            request->stops.count = 0;
            request->answer = (Tokens){zeros, request_answer_limit(claim->graph, request)};
        }
    return set_requests(claim, requests, within);
}
