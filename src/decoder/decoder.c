#include "decoder/decoder.h"

#include <string.h>

#include "base/log.h"
#include "decoder/batch.h"
#include "decoder/builder.h"

// Ranks compare notes this often, so that none waits long for another.
enum { PASSES_PER_EXCHANGE = 4 };

struct Decoder {
    Arena *arena;
    Cluster alone;
    Claim model;
    StoredCells stored;
    int team_size; // 0 until it is chosen
    bool is_built;
    Program program;
};

Decoder *decoder_new(Arena *arena, const Cluster *team, const Claim *model,
                     const StoredCells *stored) {
    Decoder *decoder = ARENA_ALLOC(arena, Decoder, 1);
    *decoder = (Decoder){arena_child(arena), cluster_alone(team->device), *model};
    if (stored && team->size == 1)
        decoder->stored =
            stored[claim_commitment(model, model->graph->base ? ROLE_BASE : ROLE_MODEL)];
    return decoder;
}

// The fewest ranks that hold the weights in three quarters of their free memory, or else the most.
static Cluster *choose_team(Cluster *cluster, Decoder *decoder) {
    if (!decoder->team_size) {
        const Nodes weights = decoder->model.graph->weights;
        size_t bytes = 0;
        for (size_t i = 0; i < weights.count; i++)
            bytes +=
                node_elements(weights.at[i]) * bytes_for_width((int)weights.at[i]->attributes.bits);
        const bool must_load = cluster_any(cluster, !decoder->stored.table.data);
        const size_t room = least_room(cluster) / 4 * 3;
        int size = 1;
        while (must_load && cluster->size % (2 * size) == 0 && bytes / (size_t)size > room)
            size *= 2;
        decoder->team_size = size;
    }
    return decoder->team_size > 1 ? cluster_teams(cluster, decoder->team_size).team
                                  : &decoder->alone;
}

static Status build_once(Decoder *decoder, Cluster *team) {
    if (decoder->is_built)
        return STATUS_OK;
    arena_free(decoder->arena);
    TRY(program_build(decoder->arena, team, &decoder->model,
                      decoder->stored.table.data ? &decoder->stored : NULL, &decoder->program));
    decoder->is_built = true;
    return STATUS_OK;
}

static Status answer_own(Arena *arena, Cluster *cluster, Decoder *decoder, Question *own,
                         size_t count, size_t all_work) {
    Cluster *team = choose_team(cluster, decoder);
    TRY(cluster_agree(cluster, count ? build_once(decoder, team) : STATUS_OK));
    DecoderBatch *batch = count ? batch_new(arena, &decoder->program, own, count) : NULL;
    Status status = STATUS_OK;
    size_t *lefts = ARENA_ALLOC(arena, size_t, (size_t)cluster->size);
    log_progress("answering", 0, all_work);
    for (size_t left = all_work; left;) {
        for (int pass = 0; pass < (cluster->size > 1 ? PASSES_PER_EXCHANGE : 1); pass++)
            if (batch && status == STATUS_OK && batch_work_left(batch))
                status = batch_pass(batch);
        TRY(cluster_agree(cluster, status));
        left = batch ? batch_work_left(batch) : 0;
        cluster_host_all_gather(cluster, lefts, &left, sizeof left);
        left = 0;
        for (int rank = 0; rank < cluster->size; rank += team->size)
            left += lefts[rank];
        log_progress("answering", all_work - left, all_work);
    }
    return STATUS_OK;
}

// Question i goes to team i modulo the teams. Each rank's answers travel as one block, in which
// each is its length and then room for its longest.
static Status answer_all(Arena *arena, Arena *scratch, Cluster *cluster, Decoder *decoder,
                         Requests requests, size_t first_number) {
    const Graph *graph = decoder->model.graph;
    const size_t size = (size_t)decoder->team_size, teams = (size_t)cluster->size / size;
    size_t *starts = ARENA_ALLOC(scratch, size_t, requests.count);
    size_t *ends = ARENA_ALLOC(scratch, size_t, teams), missing = 0, block = 0, all_work = 0;
    Question *own = ARENA_ALLOC(scratch, Question, div_ceil(requests.count, teams));
    size_t own_count = 0;
    for (size_t i = 0; i < requests.count; i++) {
        const Question question = {requests.at[i], first_number + i};
        if (question.request.answer.count)
            continue;
        const size_t team = missing++ % teams;
        starts[i] = ends[team];
        ends[team] += 1 + request_answer_limit(graph, &question.request);
        block = max_size(block, ends[team]);
        all_work += question_work(graph, &question);
        if (team == (size_t)cluster->rank / size)
            own[own_count++] = question;
    }
    if (!missing)
        return STATUS_OK;
    int64_t *mine = ARENA_ALLOC(scratch, int64_t, block);
    for (Question *question = own; question < own + own_count; question++)
        question->request.answer.at = question->answer =
            mine + starts[question->number - first_number] + 1;
    TRY(answer_own(scratch, cluster, decoder, own, own_count, all_work));
    for (size_t i = 0; i < own_count; i++)
        own[i].answer[-1] = (int64_t)own[i].request.answer.count;

    int64_t *all = ARENA_ALLOC(scratch, int64_t, teams * size * block);
    cluster_host_all_gather(cluster, all, mine, block * sizeof *mine);
    for (size_t i = 0, turn = 0; i < requests.count; i++) {
        if (requests.at[i].answer.count)
            continue;
        const int64_t *found = all + turn++ % teams * size * block + starts[i];
        requests.at[i].answer =
            (Tokens){arena_copy(arena, found + 1, (size_t)*found * sizeof *found), (size_t)*found};
    }
    return STATUS_OK;
}

// How long it takes depends on the prompts and the weights, so the exchanges are left out of the
// counts that a proof file will show.
static Status answer_from(Arena *arena, Cluster *cluster, Decoder *decoder, Requests requests,
                          size_t first_number) {
    const ClusterCounters before = cluster->counters;
    Cluster *team = choose_team(cluster, decoder);
    const ClusterCounters of_team = team->counters;
    Arena scratch = {0};
    const Status status = answer_all(arena, &scratch, cluster, decoder, requests, first_number);
    arena_free(&scratch);
    team->counters = of_team;
    cluster->counters = before;
    return status;
}

Status decoder_answer(Arena *arena, Cluster *cluster, Decoder *decoder, Requests requests) {
    return answer_from(arena, cluster, decoder, requests, 0);
}

Status decoder_fill(Arena *arena, Cluster *cluster, const Cluster *team, const Claim *model,
                    const StoredCells *stored, Requests requests) {
    Arena own = {0};
    Decoder *decoder = decoder_new(&own, team, model, stored);
    const Status status = decoder_answer(arena, cluster, decoder, requests);
    arena_free(&own);
    return status;
}

// Private prompts have been checked to lie in the vocabulary, as public ones have.
static Status read_prompts(Arena *arena, const Claim *claim, Requests *requests) {
    const size_t length = claim_prompt(claim), count = claim->samples;
    int64_t *prompts = claim->inputs.values[0];
    if (claim->bindings[ROLE_DATA].present) {
        prompts = ARENA_ALLOC(arena, int64_t, count * length);
        TRY(claim->data.read(claim->data.source, claim->inputs.nodes.at[0], 0, count * length,
                             prompts));
    }
    *requests = (Requests){ARENA_ALLOC(arena, Request, count), count};
    for (size_t i = 0; i < count; i++)
        requests->at[i] =
            (Request){.prompt = {prompts + i * length, length}, .max_tokens = claim->generated};
    return STATUS_OK;
}

Status decoder_continue(Arena *arena, Cluster *cluster, Decoder *decoder, Claim *claim) {
    Requests requests;
    TRY(cluster_agree(cluster, read_prompts(arena, claim, &requests)));
    TRY(answer_from(arena, cluster, decoder, requests, claim->first_sample));
    const size_t bytes = claim->generated * sizeof(int64_t);
    for (size_t i = 0; i < requests.count; i++)
        memcpy(claim->outputs.values[0] + i * claim->generated, requests.at[i].answer.at, bytes);
    claim->continuation = arena_copy(arena, claim->outputs.values[0], requests.count * bytes);
    return STATUS_OK;
}
