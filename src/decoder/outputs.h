// A graph's one output at every token of some sequences, which may have any lengths.
#pragma once

#include "decoder/program.h"
#include "verifier/request.h"

typedef struct Evaluation Evaluation;

// Each request gives its prompt, and all but the last token of any answer. The arena owns the
// device's memory too.
Evaluation *evaluation_new(Arena *arena, const Program *program, Requests requests);
size_t evaluation_tokens(Requests requests);
// The outputs of the next tokens, in order, which last until the next call. None at the end.
Status evaluation_next(Evaluation *evaluation, size_t *tokens, int64_t **values);
