// A request to a language model, with its answer. docs/spec/requests.md has the rules.
#pragma once

#include "verifier/choice.h"

enum {
    MAX_REQUESTS = 1 << 16,
    REQUESTS_MAX_TOKENS = 1 << 24, // that the model is given, in one proof
    REQUEST_MAX_TEXT_BYTES = 1024, // of an id or a seed
    REQUEST_MAX_STOPS = 256,
    DEFAULT_MAX_TOKENS = 256,
    SALT_BYTES = 32,
    PROMPT_TAGS = 5,
    MAX_WITHIN = 1000 * MILLION,
};

typedef struct {
    const int64_t *at;
    size_t count;
} Tokens;

// The keys of a request's line.
typedef enum {
    KEY_ID,
    KEY_PROMPT,
    KEY_MESSAGES,
    KEY_PROMPT_TOKENS,
    KEY_ANSWER,
    KEY_ANSWER_TOKENS,
    KEY_MAX_TOKENS,
    KEY_STOP_TOKENS,
    KEY_TEMPERATURE,
    KEY_TOP_K,
    KEY_TOP_P,
    KEY_SEED,
    KEY_PRIVATE,
    KEY_SALT,
    REQUEST_KEYS,
} RequestKey;

typedef struct {
    const char *id;
    Tokens prompt, answer; // the answer is empty until there is one
    Tokens stops;
    size_t max_tokens;
    Sampler sampling;
    bool is_private;
    // A private prompt's tokens and salt are known only to the prover and its holder. A proof shows
    // its length, and the next two; see private_prompt.h.
    uint8_t salt[SALT_BYTES];
    Digest seal;
    int64_t tags[PROMPT_TAGS];

    // Of the line that it was read from. No proof covers these.
    size_t line_number;
    const char *line;                // its JSON
    const char *given[REQUEST_KEYS]; // each value's JSON; NULL if it is absent or null
} Request;

typedef struct {
    Request *at;
    size_t count;
} Requests;

// Refuses a model that cannot answer requests.
Status requests_check_model(const Graph *graph);
// Refuses a token that is outside the vocabulary. `what` names the list.
Status tokens_check(const Graph *graph, const char *what, Tokens tokens);
// Refuses a request that breaks a rule, and does not name it. An empty answer breaks none.
Status request_check(const Graph *graph, const Request *request);
// Whether the answer is whole: it ends with a stop token, or at the request's or the model's limit.
bool request_is_answered(const Graph *graph, const Request *request);
// The longest that its answer can be.
size_t request_answer_limit(const Graph *graph, const Request *request);
// The tokens that the model is given: the prompt, and all of the answer but its last.
static inline size_t request_length(const Request *request) {
    return request->prompt.count + request->answer.count - 1;
}
// The first request whose id an earlier one has, which goes to `earlier`; NULL if there is none.
const Request *requests_find_repeat(Requests requests, const Request **earlier);

// Refuses requests that no proof can hold, and names the first such.
Status requests_check_answered(const Graph *graph, Requests requests);
// To the nearest, but never to 0 from above it.
Status within_in_millionths(double within, uint64_t *millionths);
size_t requests_count_private(Requests requests);
size_t requests_count_greedy(Requests requests);
// Covers all that a proof shows of them, but for the tags of private prompts.
Digest requests_digest(Requests requests, uint64_t within, Digest nonce);
// The same with those tags.
Digest requests_tagged_digest(Requests requests, uint64_t within, Digest nonce);
