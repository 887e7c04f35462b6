#include "verifier/request.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

Status requests_check_model(const Graph *graph) {
    REQUIRE(graph->tokens, "requests need a language model that was imported from a folder or a "
                           "hub name; give this one arrays, with --input");
    REQUIRE(graph_logits(graph),
            "requests need a model with one output: the logits, or the place of their maximum");
    REQUIRE(graph_logits(graph)->scale >= 0 && graph_logits(graph)->scale <= LOGIT_MAX_SCALE,
            "requests need logits with 0 to %d fractional bits", LOGIT_MAX_SCALE);
    return STATUS_OK;
}

Status tokens_check(const Graph *graph, const char *what, Tokens tokens) {
    const int64_t vocabulary = graph->tokens->attributes.vocabulary;
    for (size_t i = 0; tokens.at && i < tokens.count; i++)
        REQUIRE(tokens.at[i] >= 0 && tokens.at[i] < vocabulary,
                "token %" PRId64 ", at place %zu of %s, is outside the vocabulary of %" PRId64,
                tokens.at[i], i, what, vocabulary);
    return STATUS_OK;
}

static bool is_stop(const Request *request, int64_t token) {
    for (size_t i = 0; i < request->stops.count; i++)
        if (request->stops.at[i] == token)
            return true;
    return false;
}

size_t request_answer_limit(const Graph *graph, const Request *request) {
    return min_size(request->max_tokens,
                    (size_t)graph->tokens->attributes.max + 1 - request->prompt.count);
}

bool request_is_answered(const Graph *graph, const Request *request) {
    const Tokens answer = request->answer;
    return answer.count && (answer.count == request_answer_limit(graph, request) ||
                            is_stop(request, answer.at[answer.count - 1]));
}

static Status check_answer(const Graph *graph, const Request *request) {
    const Tokens answer = request->answer;
    TRY(tokens_check(graph, "the answer", answer));
    REQUIRE(answer.count <= request->max_tokens, "the answer has %zu tokens, but max_tokens is %zu",
            answer.count, request->max_tokens);
    REQUIRE(answer.count <= request_answer_limit(graph, request),
            "the prompt and the answer need %zu tokens, and the model takes %" PRId64
            "; import it with a larger --max-tokens",
            request_length(request), graph->tokens->attributes.max);
    for (size_t i = 0; i + 1 < answer.count; i++)
        REQUIRE(!is_stop(request, answer.at[i]),
                "the answer goes on after the stop token %" PRId64 ", at its place %zu",
                answer.at[i], i);
    REQUIRE(request_is_answered(graph, request),
            "the answer ends after %zu tokens, but not with a stop token, and max_tokens is %zu; "
            "include the stop token, or give the max_tokens that it was served with",
            answer.count, request->max_tokens);
    return STATUS_OK;
}

static Status check_sampling(const Sampler *sampling) {
    REQUIRE(sampling->temperature <= MAX_TEMPERATURE && sampling->top_p < MILLION,
            "the temperature or top_p is out of range");
    REQUIRE(!sampling->seed ||
                (*sampling->seed && strlen(sampling->seed) <= REQUEST_MAX_TEXT_BYTES),
            "a seed has 1 to %d bytes", REQUEST_MAX_TEXT_BYTES);
    REQUIRE(!sampling->temperature || sampling->seed,
            "a temperature needs a seed, which the requester chooses");
    return STATUS_OK;
}

Status request_check(const Graph *graph, const Request *request) {
    REQUIRE(strlen(request->id) <= REQUEST_MAX_TEXT_BYTES, "an id has at most %d bytes",
            REQUEST_MAX_TEXT_BYTES);
    REQUIRE(request->prompt.count >= 1, "the prompt is empty");
    REQUIRE(request->prompt.count <= (size_t)graph->tokens->attributes.max,
            "the prompt is too long: it has %zu tokens, and the model takes %" PRId64
            "; import it with a larger --max-tokens",
            request->prompt.count, graph->tokens->attributes.max);
    REQUIRE(request->max_tokens >= 1, "max_tokens must be at least 1");
    REQUIRE(request->stops.count <= REQUEST_MAX_STOPS, "there are over %d stop tokens",
            REQUEST_MAX_STOPS);
    TRY(tokens_check(graph, "the prompt", request->prompt));
    TRY(tokens_check(graph, "stop_tokens", request->stops));
    TRY(check_sampling(&request->sampling));
    return request->answer.count ? check_answer(graph, request) : STATUS_OK;
}

static int by_id_then_place(const void *left, const void *right) {
    const Request *a = *(const Request *const *)left, *b = *(const Request *const *)right;
    const int order = strcmp(a->id, b->id);
    return order ? order : (a > b) - (a < b);
}

const Request *requests_find_repeat(Requests requests, const Request **earlier) {
    const Request **sorted = HOST_ALLOC(const Request *, requests.count), *repeat = NULL;
    for (size_t i = 0; i < requests.count; i++)
        sorted[i] = &requests.at[i];
    qsort((void *)sorted, requests.count, sizeof(const Request *), by_id_then_place);
    for (size_t i = 1; i < requests.count; i++)
        if (strcmp(sorted[i - 1]->id, sorted[i]->id) == 0 && (!repeat || sorted[i] < repeat)) {
            *earlier = sorted[i - 1];
            repeat = sorted[i];
        }
    free((void *)sorted);
    return repeat;
}

Status requests_check_answered(const Graph *graph, Requests requests) {
    TRY(requests_check_model(graph));
    REQUIRE(requests.count <= MAX_REQUESTS, "one proof takes at most %d requests", MAX_REQUESTS);
    size_t tokens = 0;
    for (const Request *request = requests.at; request < requests.at + requests.count; request++) {
        REQUIRE(request->answer.count, "request \"%.64s\" has no answer", request->id);
        if (request_check(graph, request) != STATUS_OK)
            return FAIL(STATUS_BAD_INPUT, "request \"%.64s\": %s", request->id, status_message());
        tokens += request_length(request);
    }
    REQUIRE(tokens <= REQUESTS_MAX_TOKENS, "one proof takes at most %d tokens, not %zu",
            REQUESTS_MAX_TOKENS, tokens);
    const Request *earlier, *repeat = requests_find_repeat(requests, &earlier);
    REQUIRE(!repeat, "two requests have the id \"%.64s\"", repeat->id);
    return STATUS_OK;
}

Status within_in_millionths(double within, uint64_t *millionths) {
    REQUIRE(within >= 0 && within * MILLION <= MAX_WITHIN, "--within takes a number from 0 to %d",
            MAX_WITHIN / MILLION);
    *millionths = (uint64_t)fmax(within > 0, round(within * MILLION));
    return STATUS_OK;
}

size_t requests_count_private(Requests requests) {
    size_t count = 0;
    for (size_t i = 0; i < requests.count; i++)
        count += requests.at[i].is_private;
    return count;
}

size_t requests_count_greedy(Requests requests) {
    size_t count = 0;
    for (size_t i = 0; i < requests.count; i++)
        count += !requests.at[i].sampling.temperature;
    return count;
}

static void hash_request(Blake2s *hash, const Request *request) {
    const Sampler *sampling = &request->sampling;
    const char *seed = sampling->seed ? sampling->seed : "";
    const uint64_t numbers[] = {strlen(request->id),   strlen(seed),         request->prompt.count,
                                request->answer.count, request->stops.count, request->max_tokens,
                                sampling->temperature, sampling->top_k,      sampling->top_p,
                                request->is_private};
    blake2s_update(hash, numbers, sizeof numbers);
    blake2s_update(hash, request->id, strlen(request->id));
    blake2s_update(hash, seed, strlen(seed));
    if (request->is_private)
        blake2s_update(hash, &request->seal, sizeof request->seal);
    else
        blake2s_update(hash, request->prompt.at, request->prompt.count * sizeof(int64_t));
    blake2s_update(hash, request->answer.at, request->answer.count * sizeof(int64_t));
    if (request->stops.count)
        blake2s_update(hash, request->stops.at, request->stops.count * sizeof(int64_t));
}

Digest requests_digest(Requests requests, uint64_t within, Digest nonce) {
    static const char PURPOSE[] = "tessera requests 2";
    const uint64_t numbers[] = {requests.count, within};
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, PURPOSE, sizeof PURPOSE - 1);
    blake2s_update(&hash, numbers, sizeof numbers);
    blake2s_update(&hash, &nonce, sizeof nonce);
    for (size_t i = 0; i < requests.count; i++)
        hash_request(&hash, &requests.at[i]);
    return blake2s_end(&hash);
}

Digest requests_tagged_digest(Requests requests, uint64_t within, Digest nonce) {
    const Digest untagged = requests_digest(requests, within, nonce);
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, &untagged, sizeof untagged);
    for (size_t i = 0; i < requests.count; i++)
        if (requests.at[i].is_private)
            blake2s_update(&hash, requests.at[i].tags, sizeof requests.at[i].tags);
    return blake2s_end(&hash);
}
