// The text of requests. The tokenizer is in Python, so these calls ask a service, which the program
// or the binding provides. They do not ask it unless a request has text, or is to be shown.
#pragma once

#include "verifier/request.h"

// Both are fields (base/fields.h). analysis/tessera/text/service.py is the other side.
typedef Status (*TextService)(Arena *arena, const Bytes *question, Bytes *reply);
// For the whole process. Without one, text is refused.
void text_use_service(TextService service);

// Gives each prompt of text its tokens, and checks any tokens that are given beside a text. An
// answer that is only text gets tokens too if `encodes_answers`, with a stop token if there is
// room. The requests must have their stop tokens.
Status text_encode(Arena *arena, const char *name, const Graph *graph, Requests requests,
                   bool encodes_answers);
// Refuses an answer whose text is not what its tokens say.
Status text_check_answers(Arena *arena, const char *name, const Graph *graph, Requests requests);
// Gives an answer its text, if its prompt was text.
Status text_decode_answers(Arena *arena, const Graph *graph, Requests requests);

// In UTF-8, with U+0000 as C0 80, which a summary understands.
typedef struct {
    const char *role, *content;
} Turn;

typedef enum {
    PROMPT_UNKNOWN,   // it is private
    PROMPT_CHAT,      // the turns give exactly its tokens
    PROMPT_TEXT,      // so does the one turn, as a `prompt`
    PROMPT_IRREGULAR, // the one turn is what its tokens say, but would be encoded otherwise
} PromptForm;

typedef struct {
    PromptForm form;
    const Turn *turns;
    size_t turn_count;
    const char *answer;
} Conversation;

// One for each request, from its tokens alone. The model must have a tokenizer.
Status text_show(Arena *arena, const Graph *graph, Requests requests, const Conversation **shown);
