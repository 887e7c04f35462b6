// Requests as JSON lines. docs/language-models.md lists the keys. A refusal names the line.
#pragma once

#include "verifier/request.h"

extern const char *const REQUEST_KEY_NAMES[REQUEST_KEYS];

// Checks what needs no model. `name` is for messages. A line without an id gets its number among
// the requests, from 1. The requests belong to the arena.
Status requests_parse(Arena *arena, const char *name, const char *text, size_t bytes,
                      Requests *requests);
Status requests_parse_file(Arena *arena, const char *path, Requests *requests);

// Gives parsed requests the model's defaults and the tokens of their text, and checks them against
// it.
Status requests_settle(Arena *arena, const char *name, const Graph *graph, Requests requests);
// The same, but an answer that is only text gets no tokens: the model may have spelled it with
// others than the tokenizer would. Once they are known, `text_check_answers` compares them.
Status requests_settle_prompts(Arena *arena, const char *name, const Graph *graph,
                               Requests requests);
// Either of those, for any graph with tokens: it need not be able to answer.
Status requests_settle_tokens(Arena *arena, const char *name, const Graph *graph, Requests requests,
                              bool encodes_answers);
// Parses, and settles.
Status requests_read(Arena *arena, const char *path, const Graph *graph, Requests *requests);

// Puts the request's line before the message of a failure.
Status request_blame(const char *name, const Request *request, Status status);

// Gives a private request that has no salt these bytes, which must be fresh and secret.
void request_give_salt(Arena *arena, Request *request, const uint8_t salt[SALT_BYTES]);
// A line with all that is `given`, and with the tokens of the prompt and the answer.
void request_write(Bytes *out, const Request *request);
