#include "files/requests.h"

#include <inttypes.h>

#include "base/text.h"
#include "files/json.h"
#include "files/request_text.h"
#include "files/text_file.h"

enum { MAX_FILE_BYTES = 1 << 30 };

const char *const REQUEST_KEY_NAMES[REQUEST_KEYS] = {
    [KEY_ID] = "id",
    [KEY_PROMPT] = "prompt",
    [KEY_MESSAGES] = "messages",
    [KEY_PROMPT_TOKENS] = "prompt_tokens",
    [KEY_ANSWER] = "answer",
    [KEY_ANSWER_TOKENS] = "answer_tokens",
    [KEY_MAX_TOKENS] = "max_tokens",
    [KEY_STOP_TOKENS] = "stop_tokens",
    [KEY_TEMPERATURE] = "temperature",
    [KEY_TOP_K] = "top_k",
    [KEY_TOP_P] = "top_p",
    [KEY_SEED] = "seed",
    [KEY_PRIVATE] = "private",
    [KEY_SALT] = "salt",
};

Status request_blame(const char *name, const Request *request, Status status) {
    return status == STATUS_OK
               ? status
               : FAIL(status, "%s, line %zu: %s", name, request->line_number, status_message());
}

// ---- Values, each of which is known to be JSON ----

// A text, or a whole number as it is spelled.
static Status read_name(Arena *arena, const char *value, const char **name) {
    if (*value == '"')
        return json_string(arena, &(Json){value}, name);
    *name = value;
    value += *value == '-';
    REQUIRE(!value[strspn(value, "0123456789")], "it must be a text or a whole number");
    return STATUS_OK;
}

static Status read_tokens(Arena *arena, const char *value, Tokens *tokens) {
    return json_integers(arena, &(Json){value}, GRAPH_MAX_TOKENS, &tokens->at, &tokens->count);
}

static Status read_count(const char *value, int64_t least, int64_t *count) {
    REQUIRE(json_integer(&(Json){value}, count) && *count >= least && *count <= INT32_MAX,
            "it must be a whole number from %" PRId64 " to %d", least, INT32_MAX);
    return STATUS_OK;
}

static Status read_sampling(RequestKey key, const char *value, Sampler *sampling) {
    int64_t number;
    if (key == KEY_TOP_K) {
        TRY(read_count(value, -1, &number)); // servers spell "every token" as 0 or as -1
        sampling->top_k = number > 0 ? (uint32_t)number : 0;
        return STATUS_OK;
    }
    const bool is_number = json_millionths(&(Json){value}, &number);
    if (key == KEY_TEMPERATURE) {
        REQUIRE(is_number && number <= MAX_TEMPERATURE, "it must be a number from 0 to %d",
                MAX_TEMPERATURE / MILLION);
        sampling->temperature = (uint32_t)number;
    } else {
        REQUIRE(is_number && number > 0 && number <= MILLION,
                "it must be a number above 0, and at most 1");
        sampling->top_p = (uint32_t)(number % MILLION);
    }
    return STATUS_OK;
}

static Status read_value(Arena *arena, RequestKey key, Request *request) {
    const char *value = request->given[key];
    int64_t count;
    switch (key) {
    case KEY_ID:
        return read_name(arena, value, &request->id);
    case KEY_SEED:
        return read_name(arena, value, &request->sampling.seed);
    case KEY_PROMPT:
    case KEY_ANSWER:
        REQUIRE(*value == '"', "it must be a text");
        return STATUS_OK;
    case KEY_MESSAGES:
        REQUIRE(*value == '[', "it must be a list");
        return STATUS_OK;
    case KEY_PROMPT_TOKENS:
        return read_tokens(arena, value, &request->prompt);
    case KEY_ANSWER_TOKENS:
        TRY(read_tokens(arena, value, &request->answer));
        REQUIRE(request->answer.count, "an answer has at least one token");
        return STATUS_OK;
    case KEY_STOP_TOKENS:
        return read_tokens(arena, value, &request->stops);
    case KEY_MAX_TOKENS:
        TRY(read_count(value, 1, &count));
        request->max_tokens = (size_t)count;
        return STATUS_OK;
    case KEY_PRIVATE:
        REQUIRE(*value == 't' || *value == 'f', "it must be true or false");
        request->is_private = *value == 't';
        return STATUS_OK;
    case KEY_SALT:
        REQUIRE(json_hex(&(Json){value}, request->salt, SALT_BYTES),
                "it must be a text of %d hexadecimal digits", 2 * SALT_BYTES);
        return STATUS_OK;
    default:
        return read_sampling(key, value, &request->sampling);
    }
}

// ---- Lines ----

static Status find_key(const char *name, RequestKey *key) {
    Nearest nearest = {name};
    for (*key = 0; *key < REQUEST_KEYS; ++*key) {
        if (strcmp(name, REQUEST_KEY_NAMES[*key]) == 0)
            return STATUS_OK;
        nearest_offer(&nearest, REQUEST_KEY_NAMES[*key]);
    }
    REQUIRE(!nearest.best, "\"%.64s\" is no key of a request; did you mean \"%s\"?", name,
            nearest.best);
    return FAIL(STATUS_BAD_INPUT, "\"%.64s\" is no key of a request, so no proof could cover it",
                name);
}

static Status split_members(Arena *arena, Request *request) {
    Json json = {request->line};
    if (json_skip(&json) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "it is not JSON: %s, at byte %td", status_message(),
                    json.at - request->line + 1);
    REQUIRE(!json_peek(&json), "it is not JSON: something follows its value, at byte %td",
            json.at - request->line + 1);
    json.at = request->line;
    REQUIRE(json_take(&json, '{'), "a request must be one JSON object");
    for (unsigned seen = 0; !json_take(&json, '}'); json_take(&json, ',')) {
        const char *name;
        RequestKey key;
        TRY(json_string(arena, &json, &name));
        TRY(find_key(name, &key));
        REQUIRE(!(seen >> key & 1), "it has \"%s\" twice", name);
        seen |= 1U << key;
        json_take(&json, ':');
        const bool is_null = json_peek(&json) == 'n';
        const char *value = json.at;
        TRY(json_skip(&json));
        if (!is_null)
            request->given[key] = arena_printf(arena, "%.*s", (int)(json.at - value), value);
    }
    return STATUS_OK;
}

static Status parse_line(Arena *arena, Request *request) {
    const char *const *given = request->given;
    TRY(split_members(arena, request));
    for (RequestKey key = 0; key < REQUEST_KEYS; key++)
        if (given[key] && read_value(arena, key, request) != STATUS_OK)
            return FAIL(STATUS_BAD_INPUT, "\"%s\": %s", REQUEST_KEY_NAMES[key], status_message());
    REQUIRE(given[KEY_PROMPT] || given[KEY_MESSAGES] || given[KEY_PROMPT_TOKENS],
            "it needs \"prompt\", \"messages\" or \"prompt_tokens\"");
    REQUIRE(!given[KEY_PROMPT] || !given[KEY_MESSAGES], "it has both \"prompt\" and \"messages\"");
    REQUIRE(!request->sampling.temperature || given[KEY_SEED],
            "a temperature needs a seed, which the requester chooses");
    REQUIRE(given[KEY_TEMPERATURE] || (!request->sampling.top_k && !request->sampling.top_p),
            "top_k and top_p need a temperature; 0 is greedy");
    REQUIRE(request->is_private || !given[KEY_SALT],
            "it has a salt, but not \"private\": true, so its prompt would be published");
    return STATUS_OK;
}

static Status check_ids(const char *name, Requests requests) {
    const Request *earlier, *repeat = requests_find_repeat(requests, &earlier);
    REQUIRE(!repeat, "%s, line %zu: the id \"%.64s\" is repeated: line %zu has it too", name,
            repeat->line_number, repeat->id, earlier->line_number);
    return STATUS_OK;
}

Status requests_parse(Arena *arena, const char *name, const char *text, size_t bytes,
                      Requests *requests) {
    REQUIRE(bytes <= MAX_FILE_BYTES, "%s has over %d bytes", name, MAX_FILE_BYTES);
    REQUIRE(bytes < 2 || (memcmp(text, "\xff\xfe", 2) != 0 && memcmp(text, "\xfe\xff", 2) != 0),
            "%s, line 1: it is in UTF-16; save it as UTF-8", name);
    Bytes *list = arena_bytes(arena);
    size_t count = 0, number = 0;
    for (const char *end = text + bytes, *next; text < end; text = next) {
        const char *last = memchr(text, '\n', (size_t)(end - text));
        next = last ? last + 1 : end;
        number++;
        REQUIRE(!memchr(text, 0, (size_t)(next - text)), "%s, line %zu: it is not text", name,
                number);
        if (next - text >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) // as in files joined by cat
            text += 3;
        for (last = next; last > text && strchr(" \t\r\n", last[-1]);)
            last--;
        if (last == text)
            continue;
        REQUIRE(++count <= MAX_REQUESTS, "%s, line %zu: a file holds at most %d requests", name,
                number, MAX_REQUESTS);
        Request request = {.id = arena_printf(arena, "%zu", count),
                           .max_tokens = DEFAULT_MAX_TOKENS,
                           .line_number = number,
                           .line = arena_printf(arena, "%.*s", (int)(last - text), text)};
        TRY(request_blame(name, &request, parse_line(arena, &request)));
        bytes_append(list, &request, sizeof request);
    }
    REQUIRE(count, "%s holds no request", name);
    *requests = (Requests){(Request *)list->items, count};
    return check_ids(name, *requests);
}

Status requests_parse_file(Arena *arena, const char *path, Requests *requests) {
    Bytes text;
    TRY(text_file_read(arena, path, MAX_FILE_BYTES, &text));
    return requests_parse(arena, path, (const char *)text.items, text.count, requests);
}

Status requests_settle_tokens(Arena *arena, const char *name, const Graph *graph, Requests requests,
                              bool encodes_answers) {
    for (size_t i = 0; i < requests.count; i++)
        if (!requests.at[i].given[KEY_STOP_TOKENS])
            requests.at[i].stops = (Tokens){graph->lexicon.stop_tokens, graph->lexicon.stop_count};
    TRY(text_encode(arena, name, graph, requests, encodes_answers));
    for (size_t i = 0; i < requests.count; i++)
        TRY(request_blame(name, &requests.at[i], request_check(graph, &requests.at[i])));
    return STATUS_OK;
}

Status requests_settle(Arena *arena, const char *name, const Graph *graph, Requests requests) {
    TRY(requests_check_model(graph));
    return requests_settle_tokens(arena, name, graph, requests, true);
}

Status requests_settle_prompts(Arena *arena, const char *name, const Graph *graph,
                               Requests requests) {
    TRY(requests_check_model(graph));
    return requests_settle_tokens(arena, name, graph, requests, false);
}

Status requests_read(Arena *arena, const char *path, const Graph *graph, Requests *requests) {
    TRY(requests_parse_file(arena, path, requests));
    return requests_settle(arena, path, graph, *requests);
}

// ---- Writing ----

void request_give_salt(Arena *arena, Request *request, const uint8_t salt[SALT_BYTES]) {
    if (!request->is_private || request->given[KEY_SALT])
        return;
    memcpy(request->salt, salt, SALT_BYTES);
    Bytes *text = arena_bytes(arena);
    json_put_hex(text, salt, SALT_BYTES);
    LIST_PUSH(*text, 0);
    request->given[KEY_SALT] = (const char *)text->items;
}

void request_write(Bytes *out, const Request *request) {
    json_put(out, "{\"id\":");
    if (request->given[KEY_ID])
        json_put(out, "%s", request->given[KEY_ID]);
    else
        json_put_string(out, request->id);
    for (RequestKey key = KEY_ID + 1; key < REQUEST_KEYS; key++) {
        const Tokens tokens = key == KEY_PROMPT_TOKENS   ? request->prompt
                              : key == KEY_ANSWER_TOKENS ? request->answer
                                                         : (Tokens){0};
        if (!tokens.count && !request->given[key])
            continue;
        json_put(out, ",\"%s\":%s", REQUEST_KEY_NAMES[key],
                 tokens.count ? "" : request->given[key]);
        if (tokens.count)
            json_put_integers(out, tokens.at, tokens.count);
    }
    json_put(out, "}\n");
}
