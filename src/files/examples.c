#include "files/examples.h"

#include <string.h>
#include <strings.h>

#include "files/request_text.h"
#include "files/requests.h"
#include "files/samples.h"
#include "verifier/lowering/backward.h"

static Status read_tokens(const void *tokens, const Node *node, size_t first, size_t count,
                          int64_t *values) {
    (void)node;
    memcpy(values, (const int64_t *)tokens + first, count * sizeof *values);
    return STATUS_OK;
}

static void set_lines(Claim *claim, size_t samples, const Line *lines, const int64_t *tokens) {
    claim->samples = samples;
    claim->lines = lines;
    claim->loss = LOSS_CROSS_ENTROPY;
    claim->data = (Secrets){read_tokens, tokens};
}

void examples_set(Arena *arena, size_t samples, Line line, const int64_t *tokens, Claim *claim) {
    Line *lines = ARENA_ALLOC(arena, Line, samples);
    for (size_t i = 0; i < samples; i++)
        lines[i] = line;
    set_lines(claim, samples, lines, tokens);
}

static Status check_length(const Graph *graph, size_t tokens) {
    const size_t own = (size_t)graph->tokens->attributes.max;
    REQUIRE(tokens - 1 <= min_size(own, LINE_MAX_TOKENS),
            "it has %zu tokens, and training takes at most %zu; shorten it%s", tokens,
            min_size(own, LINE_MAX_TOKENS) + 1,
            own < LINE_MAX_TOKENS ? ", or import the model with a larger --max-tokens" : "");
    return STATUS_OK;
}

// Unlike an answer that was served, this one may be cut off anywhere, or go on after a stop token.
static Status check_example(const Graph *graph, Request request) {
    REQUIRE(request.answer.count, "a training line needs an answer");
    TRY(check_length(graph, request.prompt.count + request.answer.count));
    request.stops.count = 0;
    request.max_tokens = request.answer.count;
    return request_check(graph, &request);
}

static Status read_requests(Arena *arena, const char *path, Claim *claim) {
    const Graph *graph = claim->graph;
    Requests requests;
    TRY(requests_parse_file(arena, path, &requests));
    for (Request *request = requests.at; request < requests.at + requests.count; request++) {
        if (!request->given[KEY_STOP_TOKENS])
            request->stops = (Tokens){graph->lexicon.stop_tokens, graph->lexicon.stop_count};
        if (!request->given[KEY_MAX_TOKENS])
            request->max_tokens = GRAPH_MAX_TOKENS;
    }
    TRY(text_encode(arena, path, graph, requests, true));
    TRY(text_check_answers(arena, path, graph, requests));
    Line *lines = ARENA_ALLOC(arena, Line, requests.count);
    Bytes *tokens = arena_bytes(arena);
    for (size_t i = 0; i < requests.count; i++) {
        const Request *request = &requests.at[i];
        TRY(request_blame(path, request, check_example(graph, *request)));
        lines[i] = (Line){(uint32_t)request->prompt.count, (uint32_t)request->answer.count};
        bytes_append(tokens, request->prompt.at, request->prompt.count * sizeof(int64_t));
        bytes_append(tokens, request->answer.at, request->answer.count * sizeof(int64_t));
    }
    set_lines(claim, requests.count, lines, (const int64_t *)tokens->items);
    return STATUS_OK;
}

static Status read_array(Arena *arena, const char *spec, Claim *claim) {
    const Node *port = claim->graph->tokens;
    Array array;
    TRY(array_open(arena, spec, port->name, &array));
    if (array.rank == 1)
        array_as_one_sample(arena, &array);
    REQUIRE(array.rank == 2 && array.rows >= 1 && array.row_length >= 2 &&
                array.count <= DATA_MAX_TOKENS,
            "%s should be [samples, tokens], with 2 tokens or more in each and at most %d in all",
            array.name, DATA_MAX_TOKENS);
    if (check_length(claim->graph, array.row_length) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s, sample 0: %s", array.name, status_message());
    int64_t *tokens = ARENA_ALLOC(arena, int64_t, array.count);
    TRY(port_quantise(&array, port, 0, array.count, tokens));
    examples_set(arena, array.rows, (Line){1, (uint32_t)array.row_length - 1}, tokens, claim);
    return STATUS_OK;
}

Status examples_read(Arena *arena, const char *spec, Claim *claim) {
    const char *suffix = strrchr(spec, '.');
    const bool is_lines = suffix && (!strcasecmp(suffix, ".jsonl") || !strcasecmp(suffix, ".json"));
    return (is_lines ? read_requests : read_array)(arena, spec, claim);
}
