// One team's requests on their way through a program.
//
// A request takes a seat, which has its own positions in the cache, and leaves it to the next when
// its answer is whole. A pass takes a token from every seat that is answering, and fills up with
// tokens of prompts.
#pragma once

#include "decoder/program.h"
#include "verifier/request.h"

// A request whose answer is missing. One without an id is called by its number, as a sample.
typedef struct {
    Request request;
    size_t number;
    int64_t *answer; // with room for the longest; `request.answer` is what there is so far
} Question;

typedef struct DecoderBatch DecoderBatch;

// The free bytes of the fullest device. Collective.
size_t least_room(Cluster *cluster);

// Both are collective over the program's team. The arena owns the device's memory too.
DecoderBatch *batch_new(Arena *arena, const Program *program, Question *questions, size_t count);
Status batch_pass(DecoderBatch *batch);
// The most tokens that a question can give the model.
size_t question_work(const Graph *graph, const Question *question);
// That of all questions, less what is done; 0 once they are answered.
size_t batch_work_left(const DecoderBatch *batch);
