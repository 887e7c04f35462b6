#include "verifier/protocol/messages.h"

#include <stdlib.h>

#include "base/guard.h"

// The mask vector is the cross sum, then four masks for each pair, then one for each single.
enum { MASK_CROSS_SUM = 0 }; // the sum over the pairs of spare x right
enum {
    LEFT,
    RIGHT,
    PRODUCT, // left x right
    SPARE,   // hides `left` when the products are checked
    PAIR_MASKS,
};

static size_t mask_pair_index(size_t pair) {
    return MASK_CROSS_SUM + 1 + PAIR_MASKS * pair;
}

size_t mask_count(MaskCounts counts) {
    return mask_pair_index(counts.pairs) + counts.singles;
}

void masks_add_products(Ext *masks, MaskCounts counts) {
    masks[MASK_CROSS_SUM] = ext_of(0);
    for (size_t i = 0; i < counts.pairs; i++) {
        Ext *pair = masks + mask_pair_index(i);
        pair[PRODUCT] = ext_mul(pair[LEFT], pair[RIGHT]);
        masks[MASK_CROSS_SUM] = ext_mul_add(pair[SPARE], pair[RIGHT], masks[MASK_CROSS_SUM]);
    }
}

void messages_free(Messages *messages) {
    free(messages->tape.items);
    free(messages->zeros.items);
}

Affine affine_of(Ext known) {
    return (Affine){known, 0};
}

static Affine minus_mask(size_t index) {
    return (Affine){ext_of(0), index + 1};
}

Affine affine_add(Messages *messages, Affine a, Ext factor, Affine b) {
    Affine sum = {ext_mul_add(factor, b.sent, a.sent), a.masks};
    if (b.masks)
        sum.masks = 1 + mask_count(messages->capacity) +
                    LIST_PUSH(messages->tape, (TapeNode){{a.masks, b.masks}, factor});
    return sum;
}

Affine affine_sub(Messages *messages, Affine a, Affine b) {
    return affine_add(messages, a, ext_of_signed(-1), b);
}

static Affine exchange(Messages *messages, const Ext *value, size_t mask) {
    ASSERT((value == NULL) == channel_is_reading(&messages->channel));
    Affine message = {value ? *value : ext_of(0), messages->masking ? mask + 1 : 0};
    if (value && messages->masking)
        message.sent = ext_add(message.sent, messages->mask_values[mask]);
    channel_exchange_ext(&messages->channel, &message.sent, 1);
    return message;
}

// A mask that served twice would reveal a difference of secrets.
static size_t take(const Messages *messages, size_t *used, size_t capacity) {
    if (!messages->masking)
        return 0;
    ENSURE(*used < capacity, "the proof needs more masks than were counted");
    return (*used)++;
}

Affine message_single(Messages *messages, const Ext *value) {
    const size_t single = take(messages, &messages->used.singles, messages->capacity.singles);
    return exchange(messages, value, mask_pair_index(messages->capacity.pairs) + single);
}

Affine message_import(Messages *messages, Ext sent, size_t *place) {
    *place = mask_pair_index(messages->capacity.pairs) +
             take(messages, &messages->used.singles, messages->capacity.singles);
    return (Affine){sent, messages->masking ? *place + 1 : 0};
}

// (a' - x)(b' - y) = a'b' - a'y - b'x + xy, which is affine once xy is a mask too.
Pair message_pair(Messages *messages, const Ext values[2]) {
    const size_t first =
        mask_pair_index(take(messages, &messages->used.pairs, messages->capacity.pairs));
    Pair pair;
    pair.left = exchange(messages, values, first + LEFT);
    pair.right = exchange(messages, values ? values + 1 : NULL, first + RIGHT);
    pair.product = affine_add(messages, affine_of(ext_of(0)), pair.left.sent, pair.right);
    if (messages->masking) {
        pair.product =
            affine_add(messages, pair.product, pair.right.sent, minus_mask(first + LEFT));
        pair.product = affine_sub(messages, pair.product, minus_mask(first + PRODUCT));
    }
    return pair;
}

Affine message_reveal(Messages *messages, Affine hidden, const Ext *value) {
    if (!messages->masking)
        return hidden;
    Affine shown = affine_of(value ? *value : ext_of(0));
    channel_exchange_ext(&messages->channel, &shown.sent, 1);
    // The masked value less its masks = the value shown.
    require_equal(messages, hidden, shown, "a revealed value is wrong");
    return shown;
}

void require_equal(Messages *messages, Affine a, Affine b, const char *check) {
    const Affine gap = affine_sub(messages, a, b);
    if (gap.masks)
        LIST_PUSH(messages->zeros, gap);
    else
        channel_require(&messages->channel, ext_is_zero(gap.sent), check);
}

// The prover shows s_i = spare_i + e^i left_i, and the sum of s_i right_i must be the cross sum
// plus the sum of e^i product_i. A wrong product passes for at most `pairs` values of e.
static void prove_mask_products(Messages *messages) {
    const Ext challenge = channel_challenge(&messages->channel);
    Ext power = challenge;
    Affine balance = minus_mask(MASK_CROSS_SUM);
    for (size_t pair = 0; pair < messages->capacity.pairs; pair++) {
        const size_t first = mask_pair_index(pair);
        Ext shown = ext_of(0);
        if (!channel_is_reading(&messages->channel))
            shown = ext_mul_add(power, messages->mask_values[first + LEFT],
                                messages->mask_values[first + SPARE]);
        channel_exchange_ext(&messages->channel, &shown, 1);
        // s_i - spare_i - e^i left_i = 0.
        const Affine unspared = {shown, minus_mask(first + SPARE).masks};
        LIST_PUSH(messages->zeros, affine_add(messages, unspared, power, minus_mask(first + LEFT)));
        balance = affine_add(messages, balance, power, minus_mask(first + PRODUCT));
        balance = affine_add(messages, balance, ext_neg(shown), minus_mask(first + RIGHT));
        power = ext_mul(power, challenge);
    }
    // The sum of s_i right_i - the cross sum - the sum of e^i product_i = 0.
    LIST_PUSH(messages->zeros, balance);
}

// Runs the tape backwards: from a weight on each node, which it frees, to one on each mask.
static void weigh_masks(const Messages *messages, Ext *node_weights, Ext *weights) {
    const size_t masks = mask_count(messages->capacity);
    for (size_t i = messages->tape.count; i-- > 0;) {
        const TapeNode *node = &messages->tape.items[i];
        const Ext weight = node_weights[1 + masks + i];
        node_weights[node->from[0]] = ext_add(node_weights[node->from[0]], weight);
        node_weights[node->from[1]] =
            ext_mul_add(weight, node->factor, node_weights[node->from[1]]);
    }
    memcpy(weights, node_weights + 1, masks * sizeof *weights);
    free(node_weights);
}

static Ext *new_node_weights(const Messages *messages) {
    return HOST_ALLOC(Ext, 1 + mask_count(messages->capacity) + messages->tape.count);
}

void affine_weights(const Messages *messages, Affine hidden, Ext *weights) {
    Ext *node_weights = new_node_weights(messages);
    node_weights[hidden.masks] = ext_of(1);
    weigh_masks(messages, node_weights, weights);
}

// Check i says sent_i = <its linear function, the masks>. The sum of e^i times check i is one
// equation. A false check survives for at most as many challenges as there are checks.
Ext messages_settle(Messages *messages, Ext *weights) {
    prove_mask_products(messages);
    Ext *node_weights = new_node_weights(messages);
    const Ext challenge = channel_challenge(&messages->channel);
    Ext power = ext_of(1), sum = ext_of(0);
    for (size_t i = 0; i < messages->zeros.count; i++) {
        const Affine zero = messages->zeros.items[i];
        sum = ext_mul_add(power, zero.sent, sum);
        node_weights[zero.masks] = ext_add(node_weights[zero.masks], power);
        power = ext_mul(power, challenge);
    }
    weigh_masks(messages, node_weights, weights);
    return sum;
}
