// How a language model's next token follows from its logits. The rule is exact, in integers, and
// docs/spec/requests.md defines it. lowering/choice.c proves the same rule.
#pragma once

#include "verifier/graph/graph.h"

enum {
    MILLION = 1000000, // settings are held in millionths
    MAX_TEMPERATURE = 100 * MILLION,
    LOGIT_MAX_SCALE = 48,
    LG_WEIGHT_ROWS = 16,
    LG_TOP_WEIGHT = 30,
};

typedef struct {
    uint32_t temperature; // 0 is greedy, and the rest then has no effect
    uint32_t top_k;       // 0 keeps every token
    uint32_t top_p;       // so does 0, which stands for 1
    const char *seed;     // or NULL
} Sampler;

// The node that holds a score for each token of the vocabulary: the graph's one output, or the
// operand of the `argmax` that it is. NULL if there is none.
const Node *graph_logits(const Graph *graph);

// At a temperature, a logit x under the greatest, top, weighs
// table[min((top >> shift) - (x >> shift), 2^LG_WEIGHT_ROWS - 1)]. The last row is 0.
typedef struct {
    int shift;
    const int64_t *table;
} TokenWeights;
// `scale` is that of the logits. A temperature of 0 gives no table.
TokenWeights token_weights(Arena *arena, uint32_t temperature, int scale);

// The 32-bit number that draws the answer's token at `place`, which counts from 0.
uint32_t choice_draw(const char *seed, size_t place);

// The answer's token at `place`. `weights` are those of the sampling's temperature. Any thread may
// call it.
int64_t choose_token(const Sampler *sampling, const TokenWeights *weights, size_t place,
                     const int64_t *logits, size_t vocabulary);
