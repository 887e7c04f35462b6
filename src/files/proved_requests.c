#include "files/proved_requests.h"

#include <inttypes.h>

#include "files/json.h"
#include "files/models.h"
#include "files/requests.h"

enum { MAX_BYTES = 1 << 28 };

static void put_tokens(Bytes *out, const char *key, Tokens tokens) {
    json_put(out, ",\"%s\":", key);
    json_put_integers(out, tokens.at, tokens.count);
}

static void put_request(Bytes *out, const Request *request) {
    const Sampler *sampling = &request->sampling;
    json_put(out, "{\"id\":");
    json_put_string(out, request->id);
    if (request->is_private) {
        json_put(out, ",\"prompt_length\":%zu,\"seal\":", request->prompt.count);
        json_put_hex(out, &request->seal, sizeof request->seal);
        put_tokens(out, "tags", (Tokens){request->tags, PROMPT_TAGS});
    } else {
        put_tokens(out, "prompt_tokens", request->prompt);
    }
    put_tokens(out, "answer_tokens", request->answer);
    put_tokens(out, "stop_tokens", request->stops);
    json_put(out, ",\"max_tokens\":%zu,\"temperature\":", request->max_tokens);
    json_put_millionths(out, sampling->temperature);
    json_put(out, ",\"top_k\":%" PRIu32 ",\"top_p\":", sampling->top_k);
    json_put_millionths(out, sampling->top_p ? sampling->top_p : MILLION);
    if (sampling->seed) {
        json_put(out, ",\"seed\":");
        json_put_string(out, sampling->seed);
    }
    json_put(out, "}\n");
}

void proved_requests_put(Bytes *out, Requests requests) {
    for (size_t i = 0; i < requests.count; i++)
        put_request(out, &requests.at[i]);
}

// ---- Reading. What is read is written again and compared, so these need only be safe. ----

static bool take_key(Json *json, const char *key) {
    const size_t length = strlen(key);
    const bool found = strncmp(json->at, ",\"", 2) == 0 &&
                       strncmp(json->at + 2, key, length) == 0 &&
                       strncmp(json->at + 2 + length, "\":", 2) == 0;
    json->at += found ? length + 4 : 0;
    return found;
}

static bool take_tokens(Arena *arena, Json *json, const char *key, Tokens *tokens) {
    return take_key(json, key) &&
           json_integers(arena, json, GRAPH_MAX_TOKENS, &tokens->at, &tokens->count) == STATUS_OK;
}

static bool take_number(Json *json, const char *key, bool (*read)(Json *, int64_t *),
                        uint32_t *number) {
    int64_t value;
    if (!take_key(json, key) || !read(json, &value) || value < 0 || value > INT32_MAX)
        return false;
    *number = (uint32_t)value;
    return true;
}

static bool take_prompt(Arena *arena, Json *json, Request *request) {
    uint32_t length;
    Tokens tags;
    if (take_tokens(arena, json, "prompt_tokens", &request->prompt))
        return true;
    if (!take_number(json, "prompt_length", json_integer, &length) || !take_key(json, "seal") ||
        !json_hex(json, &request->seal, sizeof request->seal) ||
        !take_tokens(arena, json, "tags", &tags) || tags.count != PROMPT_TAGS)
        return false;
    request->is_private = true;
    request->prompt = (Tokens){NULL, length};
    memcpy(request->tags, tags.at, sizeof request->tags);
    return true;
}

static bool take_request(Arena *arena, Json *json, Request *request) {
    static const char START[] = "{\"id\":";
    Sampler *sampling = &request->sampling;
    uint32_t limit;
    if (strncmp(json->at, START, sizeof START - 1) != 0)
        return false;
    json->at += sizeof START - 1;
    if (json_string(arena, json, &request->id) != STATUS_OK || !take_prompt(arena, json, request) ||
        !take_tokens(arena, json, "answer_tokens", &request->answer) ||
        !take_tokens(arena, json, "stop_tokens", &request->stops) ||
        !take_number(json, "max_tokens", json_integer, &limit) ||
        !take_number(json, "temperature", json_millionths, &sampling->temperature) ||
        !take_number(json, "top_k", json_integer, &sampling->top_k) ||
        !take_number(json, "top_p", json_millionths, &sampling->top_p) ||
        (take_key(json, "seed") && json_string(arena, json, &sampling->seed) != STATUS_OK))
        return false;
    request->max_tokens = limit;
    sampling->top_p %= MILLION;
    return json_take(json, '}');
}

Status proved_requests_parse(Arena *arena, const char *path, const char *stored, size_t bytes,
                             Requests *requests) {
    Json json = {memcpy(arena_alloc(arena, bytes + 1, 1), stored, bytes)};
    Bytes *list = arena_bytes(arena), *again = arena_bytes(arena);
    size_t count = 0;
    while (json_peek(&json)) {
        Request request = {0};
        REQUIRE(++count <= MAX_REQUESTS && take_request(arena, &json, &request),
                "%s: line %zu of " PROVED_REQUESTS " is not a request", path, count);
        bytes_append(list, &request, sizeof request);
    }
    *requests = (Requests){(Request *)list->items, count};
    proved_requests_put(again, *requests);
    REQUIRE(count && again->count == bytes && memcmp(again->items, stored, bytes) == 0,
            "%s: " PROVED_REQUESTS " is not spelled as a proof's requests are", path);
    return STATUS_OK;
}

Status proved_requests_read(const StoreFile *file, ProofHeader *header) {
    REQUIRE(file->version >= 2, "%s: requests need version 2", file->path);
    const char *stored;
    size_t bytes;
    TRY(store_load(file, PROVED_REQUESTS, ELEMENT_U8, MAX_BYTES, (void *)&stored, &bytes));
    TRY(proved_requests_parse(file->arena, file->path, stored, bytes, &header->requests));
    TRY(size_read(file, PROVED_REQUESTS, "within_millionths", 0, MAX_WITHIN, &header->within));
    return requests_count_private(header->requests) ? digest_read(file, "/nonce", &header->nonce)
                                                    : STATUS_OK;
}

// ---- A reader's own, or a prover's ----

const char *request_source_name(RequestSource source) {
    return source.path ? source.path : "the requests";
}

Status request_source_parse(Arena *arena, RequestSource source, Requests *requests) {
    return source.text ? requests_parse(arena, request_source_name(source), source.text,
                                        source.bytes, requests)
                       : requests_parse_file(arena, source.path, requests);
}

Status requests_require_salts(const char *name, Requests requests) {
    for (const Request *line = requests.at; line < requests.at + requests.count; line++)
        REQUIRE(!line->is_private || line->given[KEY_SALT],
                "%s, line %zu: a private request needs its \"salt\", without which nobody could "
                "check its prompt; `tessera answer` adds one",
                name, line->line_number);
    return STATUS_OK;
}
