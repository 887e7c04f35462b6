#include "files/request_text.h"

#include "base/fields.h"
#include "files/json.h"
#include "files/requests.h"

// Far above any real token, even escaped. A tokenizer takes much memory for a long text.
enum { MAX_JSON_BYTES_A_TOKEN = 256 };

static TextService installed;

void text_use_service(TextService service) {
    installed = service;
}

static bool has_text_prompt(const Request *request) {
    return request->given[KEY_PROMPT] || request->given[KEY_MESSAGES];
}

static bool has_text(const Request *request) {
    return has_text_prompt(request) || request->given[KEY_ANSWER];
}

static bool has_both_answers(const Request *request) {
    return request->given[KEY_ANSWER] && request->answer.count;
}

static bool lacks_answer_text(const Request *request) {
    return has_text_prompt(request) && request->answer.count && !request->given[KEY_ANSWER];
}

static bool is_any(const Request *request) {
    return request != NULL;
}

// ---- Asking ----

static void put_tokens(Bytes *out, const char *key, Tokens tokens) {
    json_put(out, ",\"%s\":", key);
    json_put_integers(out, tokens.at, tokens.count);
}

static void put_request(Bytes *out, const Request *request) {
    static const RequestKey texts[] = {KEY_PROMPT, KEY_MESSAGES, KEY_ANSWER};
    json_put(out, "{\"line\":%zu", request->line_number);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (request->given[texts[i]])
            json_put(out, ",\"%s\":%s", REQUEST_KEY_NAMES[texts[i]], request->given[texts[i]]);
    if (request->prompt.at)
        put_tokens(out, "prompt_tokens", request->prompt);
    if (request->answer.count)
        put_tokens(out, "answer_tokens", request->answer);
    put_tokens(out, "stop_tokens", request->stops);
    fields_put_text(out, "}");
}

static Status put_part(Bytes *out, const char *part, size_t bytes) {
    if (bytes) {
        REQUIRE(!memchr(part, 0, bytes), "the model's tokenizer or chat template is damaged");
        bytes_append(out, part, bytes);
    }
    fields_put_text(out, "");
    return STATUS_OK;
}

typedef struct {
    const char *task;
    bool (*concerns)(const Request *);
    const char *name; // of the requests' file, if they came from one
} Question;

// The reply has fields for each request that the question concerns.
static Status ask(Arena *arena, const Graph *graph, Question question, Requests requests,
                  Fields *reply) {
    const Lexicon *lexicon = &graph->lexicon;
    const Request *first = requests.at, *end = first + requests.count;
    *reply = (Fields){0};
    while (first < end && !question.concerns(first))
        first++;
    if (first == end)
        return STATUS_OK;
    if (!lexicon->tokenizer_bytes || !installed) {
        status_describe(lexicon->tokenizer_bytes
                            ? "text needs the tessera program or its Python package; give token ids"
                            : "the model has no tokenizer; give token ids");
        return question.name ? request_blame(question.name, first, STATUS_BAD_INPUT)
                             : STATUS_BAD_INPUT;
    }
    Arena *passing = arena_child(arena);
    Bytes *asked = arena_bytes(passing), *answered = arena_bytes(arena);
    fields_put_text(asked, question.task);
    TRY(put_part(asked, lexicon->tokenizer, lexicon->tokenizer_bytes));
    TRY(put_part(asked, lexicon->chat_template, lexicon->chat_template_bytes));
    for (const Request *request = first; request < end; request++)
        if (question.concerns(request))
            put_request(asked, request);
    TRY(installed(passing, asked, answered));
    arena_free(passing);
    *reply = fields_of(answered);
    const char *refusal = fields_text(reply);
    REQUIRE(!*refusal, "%s%s%s", question.name ? question.name : "", question.name ? ", " : "",
            refusal);
    return STATUS_OK;
}

static Status finish(const Fields *reply) {
    return reply->overrun || reply->bytes_left
               ? FAIL(STATUS_FAILED, "the Python package is not of this version of tessera")
               : STATUS_OK;
}

// With room for one more.
static int64_t *take_tokens(Arena *arena, Fields *reply, size_t *count) {
    *count = min_size((size_t)fields_number(reply), reply->bytes_left);
    int64_t *tokens = ARENA_ALLOC(arena, int64_t, *count + 1);
    for (size_t i = 0; i < *count; i++)
        tokens[i] = fields_number(reply);
    return tokens;
}

// ---- From text to tokens ----

static Status check_length(const Graph *graph, const Request *request) {
    const int64_t most = graph->tokens->attributes.max;
    for (RequestKey key = KEY_PROMPT; key <= KEY_ANSWER; key++)
        REQUIRE(!request->given[key] ||
                    strlen(request->given[key]) <= (size_t)most * MAX_JSON_BYTES_A_TOKEN,
                "\"%s\" is too long: it has %zu bytes, and the model takes %d tokens",
                REQUEST_KEY_NAMES[key], strlen(request->given[key]), (int)most);
    return STATUS_OK;
}

static void take_encoding(Arena *arena, const Graph *graph, Fields *reply, Request *request) {
    request->prompt.at = take_tokens(arena, reply, &request->prompt.count);
    const char *answer = fields_text(reply); // which may have been a chat's last message
    if (*answer)
        request->given[KEY_ANSWER] = answer;
    if (!fields_number(reply))
        return;
    size_t count;
    int64_t *tokens = take_tokens(arena, reply, &count);
    if (request->stops.count && count < request_answer_limit(graph, request))
        tokens[count++] = request->stops.at[0];
    request->answer = (Tokens){tokens, count};
}

Status text_encode(Arena *arena, const char *name, const Graph *graph, Requests requests,
                   bool encodes_answers) {
    for (size_t i = 0; i < requests.count; i++)
        TRY(request_blame(name, &requests.at[i], check_length(graph, &requests.at[i])));
    const Question question = {encodes_answers ? "encode" : "encode prompts", has_text, name};
    Fields reply;
    TRY(ask(arena, graph, question, requests, &reply));
    for (size_t i = 0; i < requests.count; i++)
        if (has_text(&requests.at[i]))
            take_encoding(arena, graph, &reply, &requests.at[i]);
    return finish(&reply);
}

Status text_check_answers(Arena *arena, const char *name, const Graph *graph, Requests requests) {
    Fields reply;
    TRY(ask(arena, graph, (Question){"check", has_both_answers, name}, requests, &reply));
    return finish(&reply);
}

// ---- From tokens to text ----

Status text_decode_answers(Arena *arena, const Graph *graph, Requests requests) {
    Fields reply;
    TRY(ask(arena, graph, (Question){"decode", lacks_answer_text}, requests, &reply));
    for (size_t i = 0; i < requests.count; i++)
        if (lacks_answer_text(&requests.at[i]))
            requests.at[i].given[KEY_ANSWER] = fields_text(&reply);
    return finish(&reply);
}

static Conversation take_conversation(Arena *arena, Fields *reply) {
    Conversation shown = {.form = (PromptForm)fields_number(reply)};
    shown.turn_count = min_size((size_t)fields_number(reply), reply->bytes_left);
    Turn *turns = ARENA_ALLOC(arena, Turn, shown.turn_count);
    for (size_t i = 0; i < shown.turn_count; i++) {
        turns[i].role = fields_text(reply);
        turns[i].content = fields_text(reply);
    }
    shown.turns = turns;
    shown.answer = fields_text(reply);
    return shown;
}

Status text_show(Arena *arena, const Graph *graph, Requests requests, const Conversation **shown) {
    Fields reply;
    TRY(ask(arena, graph, (Question){"show", is_any}, requests, &reply));
    Conversation *all = ARENA_ALLOC(arena, Conversation, requests.count);
    for (size_t i = 0; i < requests.count; i++)
        all[i] = take_conversation(arena, &reply);
    *shown = all;
    return finish(&reply);
}
