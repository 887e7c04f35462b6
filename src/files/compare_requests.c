// `verify --requests`: every key of a line is checked, and an absent setting means its default.
#include "files/proved_requests.h"
#include "files/request_text.h"
#include "files/requests.h"
#include "verifier/private_prompt.h"

// One request of one of the proofs.
typedef struct {
    Verified *proof;
    const Digest *challenge;
    size_t number;
    bool is_taken;
} Proved;

static bool same_tokens(Tokens a, Tokens b) {
    return a.count == b.count && memcmp(a.at, b.at, a.count * sizeof *a.at) == 0;
}

static bool has_all(Tokens set, Tokens wanted) {
    size_t found = 0;
    for (size_t i = 0; i < wanted.count; i++) {
        size_t j = 0;
        while (j < set.count && set.at[j] != wanted.at[i])
            j++;
        found += j < set.count;
    }
    return found == wanted.count;
}

static const char *other_setting(const Request *line, const Request *request) {
    const Sampler *asked = &line->sampling, *used = &request->sampling;
    if (line->max_tokens != request->max_tokens)
        return "another max_tokens";
    if (!has_all(line->stops, request->stops) || !has_all(request->stops, line->stops))
        return "other stop_tokens";
    if (asked->temperature != used->temperature)
        return "another temperature";
    if (asked->top_k != used->top_k)
        return "another top_k";
    if (asked->top_p != used->top_p)
        return "another top_p";
    return strcmp(asked->seed ? asked->seed : "", used->seed ? used->seed : "") != 0
               ? "another seed"
               : NULL;
}

// What the proved request has that the line has not, or NULL.
static const char *difference(const Request *line, const Proved *proved) {
    const Claim *claim = &proved->proof->claim;
    const Request *request = &claim->requests.at[proved->number];
    if (line->is_private != request->is_private)
        return request->is_private ? "a private prompt" : "a public prompt";
    if (line->is_private && !prompt_opens(claim, *proved->challenge, proved->number, line))
        return "another prompt or salt";
    if (!line->is_private && !same_tokens(line->prompt, request->prompt))
        return "another prompt";
    if (line->answer.count && !same_tokens(line->answer, request->answer))
        return "another answer";
    return other_setting(line, request);
}

static void take(Request *line, Proved *proved) {
    Request *request = &proved->proof->claim.requests.at[proved->number];
    proved->is_taken = true;
    proved->proof->compared_requests++;
    request->prompt = line->prompt;
    request->line_number = line->line_number;
    line->answer = request->answer;
}

// A line with no id may be any request that no other line is. The search goes on from `*next`, so
// lines in the proofs' own order are found at once.
static Status find_line(Request *line, Proved *all, size_t count, size_t *next) {
    const char *closest = NULL;
    for (size_t tried = 0; tried < count; tried++) {
        Proved *proved = &all[(*next + tried) % count];
        const bool has_id =
            strcmp(line->id, proved->proof->claim.requests.at[proved->number].id) == 0;
        if (proved->is_taken || (line->given[KEY_ID] && !has_id))
            continue;
        const char *found = difference(line, proved);
        if (!found) {
            take(line, proved);
            *next = (*next + tried + 1) % count;
            return STATUS_OK;
        }
        closest = has_id ? found : closest;
    }
    ACCEPT_IF(!closest, "request \"%.64s\" was proved with %s", line->id, closest);
    ACCEPT_IF(!line->given[KEY_ID], "no request with the id \"%.64s\" was proved", line->id);
    return FAIL(STATUS_REJECTED, "no such request was proved");
}

static Proved *list_proved(Arena *arena, Verified *proofs, size_t proof_count, size_t *count) {
    *count = 0;
    for (size_t i = 0; i < proof_count; i++)
        *count += proofs[i].claim.requests.count;
    Proved *all = ARENA_ALLOC(arena, Proved, *count), *next = all;
    for (Verified *proof = proofs; proof < proofs + proof_count; proof++) {
        Digest *challenge = ARENA_ALLOC(arena, Digest, 1);
        if (requests_count_private(proof->claim.requests))
            *challenge = prompts_challenge(&proof->claim);
        for (size_t number = 0; number < proof->claim.requests.count; number++)
            *next++ = (Proved){proof, challenge, number};
    }
    return all;
}

// An answer that ends too soon or too late is no fault of the line: it is one that was not proved.
static Status settle_lines(Arena *arena, const char *name, const Graph *graph, Requests lines) {
    const Request *given = arena_copy(arena, lines.at, lines.count * sizeof *lines.at);
    for (size_t i = 0; i < lines.count; i++)
        lines.at[i].answer = (Tokens){0};
    TRY(requests_settle_prompts(arena, name, graph, lines));
    for (size_t i = 0; i < lines.count; i++) {
        lines.at[i].answer = given[i].answer;
        TRY(request_blame(name, &given[i], tokens_check(graph, "the answer", given[i].answer)));
    }
    return requests_require_salts(name, lines);
}

Status proved_requests_compare(Arena *arena, RequestSource source, Verified *proofs, size_t count) {
    const char *name = request_source_name(source);
    const Graph *graph = proofs->claim.graph;
    Requests lines;
    TRY(request_source_parse(arena, source, &lines));
    TRY(settle_lines(arena, name, graph, lines));
    size_t proved_count, next = 0;
    Proved *all = list_proved(arena, proofs, count, &proved_count);
    // Lines with an id go first, so that no other takes their request.
    for (int with_id = 1; with_id >= 0; with_id--)
        for (Request *line = lines.at; line < lines.at + lines.count; line++)
            if ((line->given[KEY_ID] != NULL) == with_id)
                TRY(request_blame(name, line, find_line(line, all, proved_count, &next)));
    return as_rejection(text_check_answers(arena, name, graph, lines));
}
