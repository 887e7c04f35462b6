#include "bench/sketch_requests.h"

#include "decoder/decoder.h"

static Tokens draw_tokens(Arena *arena, const Sketch *sketch, uint64_t number, size_t count) {
    const uint64_t vocabulary = (uint64_t)sketch->model.graph.tokens->attributes.vocabulary;
    int64_t *tokens = ARENA_ALLOC(arena, int64_t, count);
    for (uint64_t i = 0; i < count; i++) {
        const uint64_t where[] = {number, i};
        const Seed drawn = seed_derive(&sketch->seed, "token", where, sizeof where);
        tokens[i] = (int64_t)(blake2s(&drawn, sizeof drawn).words[0] % vocabulary);
    }
    return (Tokens){tokens, count};
}

void sketch_set_requests(Arena *arena, const Sketch *sketch, const RequestMix *mix, Claim *claim) {
    enum { STRIDE = 7 }; // shares no factor with a count that is a power of two
    const Requests requests = {ARENA_ALLOC(arena, Request, mix->count), mix->count};
    for (size_t i = 0; i < mix->count; i++) {
        const size_t length = mix->longest - (mix->longest - mix->shortest) *
                                                 (i * STRIDE % mix->count) /
                                                 max_size(mix->count - 1, 1);
        const size_t answer = max_size(length / mix->answer_share, 1);
        const Tokens tokens = draw_tokens(arena, sketch, i, length + 1);
        requests.at[i] = (Request){.id = arena_printf(arena, "%zu", i + 1),
                                   .prompt = {tokens.at, tokens.count - answer},
                                   .answer = {tokens.at + tokens.count - answer, answer},
                                   .max_tokens = answer,
                                   .sampling = mix->sampling};
        requests.at[i].sampling.seed = requests.at[i].id;
    }
    claim_set_requests(claim, requests);
}

Status sketch_answer_requests(Bench *bench, const Claim *claim) {
    for (size_t i = 0; i < claim->requests.count; i++)
        claim->requests.at[i].answer = (Tokens){0};
    return decoder_fill(bench->arena, bench->cluster, bench->cluster, claim, NULL, claim->requests);
}
