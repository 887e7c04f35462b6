#include "verifier/choice.h"

#include <stdlib.h>

#include "verifier/lowering/operator.h"

const Node *graph_logits(const Graph *graph) {
    if (!graph->tokens || graph->outputs.count != 1)
        return NULL;
    const Node *node = graph->outputs.at[0];
    if (node->attributes.integer) {
        do
            node = node->operands[0];
        while (node->op == &reshape_operator);
        if (node->op != &argmax_operator || node_elements(node) != 1)
            return NULL;
    }
    node = node->operands[0];
    const int64_t vocabulary = graph->tokens->attributes.vocabulary;
    return node_dim_from_end(node, 0) == vocabulary && (int64_t)node_elements(node) == vocabulary
               ? node
               : NULL;
}

enum { FRACTION_BITS = 62, SQUARINGS = 24 };

static uint64_t multiply_fractions(uint64_t a, uint64_t b) {
    return (uint64_t)((uint128)a * b >> FRACTION_BITS);
}

// exp(-s) for s = 2^lg_step / temperature, as (1 - s / 2^24)^(2^24). Past 32, s counts as 32.
static uint64_t row_ratio(uint32_t temperature, int lg_step) {
    const uint128 most = (uint128)32 << (FRACTION_BITS - SQUARINGS);
    const uint128 part =
        lg_step >= 12 ? most
                      : ((uint128)MILLION << (FRACTION_BITS - SQUARINGS + lg_step)) / temperature;
    uint64_t ratio = ((uint64_t)1 << FRACTION_BITS) - (uint64_t)(part < most ? part : most);
    for (int i = 0; i < SQUARINGS; i++)
        ratio = multiply_fractions(ratio, ratio);
    return ratio;
}

// A row is the least power of two that is at least 3 / 8192 of the temperature. So the table spans
// a factor of about exp(24), which leaves nothing of 2^30.
TokenWeights token_weights(Arena *arena, uint32_t temperature, int scale) {
    if (!temperature)
        return (TokenWeights){0};
    const int lg_step = (int)lg_ceil(div_ceil((size_t)temperature * 3 << 19, MILLION)) - 32;
    const int shift = lg_step + scale > 0 ? lg_step + scale : 0;
    const uint64_t ratio = row_ratio(temperature, shift - scale);
    const int dropped = FRACTION_BITS - LG_TOP_WEIGHT;
    int64_t *table = ARENA_ALLOC(arena, int64_t, pow2(LG_WEIGHT_ROWS));
    uint64_t power = (uint64_t)1 << FRACTION_BITS;
    for (size_t i = 0; i < pow2(LG_WEIGHT_ROWS); i++, power = multiply_fractions(power, ratio))
        table[i] = (int64_t)((power + ((uint64_t)1 << (dropped - 1))) >> dropped);
    return (TokenWeights){shift, table};
}

uint32_t choice_draw(const char *seed, size_t place) {
    static const char PURPOSE[] = "tessera sample 2";
    const uint64_t numbers[] = {place, strlen(seed)};
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, PURPOSE, sizeof PURPOSE - 1);
    blake2s_update(&hash, numbers, sizeof numbers);
    blake2s_update(&hash, seed, strlen(seed));
    return blake2s_end(&hash).words[0];
}

typedef struct {
    int64_t logit, token, weight;
} Candidate;

// The greater logit comes first, and of equal ones the lower token.
static bool precedes(const Candidate *a, const Candidate *b) {
    return a->logit != b->logit ? a->logit > b->logit : a->token < b->token;
}

// Moves the shortest prefix of that order whose weights reach `needed` to the front, in any order,
// and gives its length. With `counting`, every candidate weighs 1. This is quickselect.
static size_t keep_prefix(Candidate *all, size_t count, int64_t needed, bool counting) {
    size_t low = 0;
    for (size_t high = count; needed > 0 && low < high;) {
        const size_t middle = low + (high - low) / 2;
        const Candidate pivot = all[middle];
        all[middle] = all[high - 1];
        size_t end = low;
        int64_t ahead = 0;
        for (size_t i = low; i + 1 < high; i++)
            if (precedes(&all[i], &pivot)) {
                const Candidate moved = all[i];
                all[i] = all[end];
                all[end++] = moved;
                ahead += counting ? 1 : moved.weight;
            }
        all[high - 1] = all[end];
        all[end] = pivot;
        if (ahead >= needed) {
            high = end;
        } else {
            needed -= ahead + (counting ? 1 : pivot.weight);
            low = end + 1;
        }
    }
    return low;
}

static int64_t total_weight(const Candidate *all, size_t count) {
    int64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += all[i].weight;
    return total;
}

// `all` is in the order of the tokens, and stays so. Gives how many are kept.
static size_t truncate_candidates(const Sampler *sampling, Candidate *all, size_t count) {
    Candidate *ranked = HOST_ALLOC(Candidate, count);
    memcpy(ranked, all, count * sizeof *all);
    size_t kept = sampling->top_k ? keep_prefix(ranked, count, sampling->top_k, true) : count;
    if (sampling->top_p) {
        const uint128 share = (uint128)total_weight(ranked, kept) * sampling->top_p;
        kept = keep_prefix(ranked, kept, (int64_t)((share + MILLION - 1) / MILLION), false);
    }
    Candidate least = ranked[0];
    for (size_t i = 1; i < kept; i++)
        least = precedes(&least, &ranked[i]) ? ranked[i] : least;
    free(ranked);
    kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!precedes(&least, &all[i]))
            all[kept++] = all[i];
    return kept;
}

int64_t choose_token(const Sampler *sampling, const TokenWeights *weights, size_t place,
                     const int64_t *logits, size_t vocabulary) {
    size_t best = 0;
    for (size_t j = 1; j < vocabulary; j++)
        best = logits[j] > logits[best] ? j : best;
    if (!sampling->temperature)
        return (int64_t)best;

    // Tokens that weigh nothing come last in the order, so leaving them out changes no prefix.
    Candidate *all = HOST_ALLOC(Candidate, vocabulary);
    size_t count = 0;
    for (size_t j = 0; j < vocabulary; j++) {
        const int64_t row = (logits[best] >> weights->shift) - (logits[j] >> weights->shift);
        if (row >> LG_WEIGHT_ROWS == 0 && weights->table[row])
            all[count++] = (Candidate){logits[j], (int64_t)j, weights->table[row]};
    }
    if (sampling->top_k || sampling->top_p)
        count = truncate_candidates(sampling, all, count);

    // C 2^32 <= u Z < (C + e) 2^32 says that C <= floor(u Z / 2^32) < C + e.
    int64_t rest =
        (int64_t)((uint128)total_weight(all, count) * choice_draw(sampling->seed, place) >> 32);
    const Candidate *chosen = all;
    for (; rest >= chosen->weight; chosen++)
        rest -= chosen->weight;
    const int64_t token = chosen->token;
    free(all);
    return token;
}
