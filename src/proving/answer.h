// Answering requests with no proof, from a file to a file.
#pragma once

#include "output/output.h"

typedef struct {
    const char *model, *requests, *output;
} AnswerRequest;

typedef struct {
    size_t requests, answered;           // the second leaves out those that came with an answer
    size_t prompt_tokens, answer_tokens; // of those
    double seconds;
} AnswerResult;

// Collective, on any number of ranks.
Status proving_answer(Arena *arena, const Run *run, const AnswerRequest *request,
                      AnswerResult *result);
// Likewise, but writes the model's output at every token. Gives the count of requests.
Status proving_infer_requests(Arena *arena, const Run *run, const AnswerRequest *request,
                              size_t *count);
