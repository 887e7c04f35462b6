// Every value that depends on the witness passes through here, as do the verifier's checks on them.
//
// In a hiding proof each value is sent plus a fresh mask, from a vector that was committed first.
// The verifier then knows a value only as an affine function of that vector, and puts its checks
// off to the end, where they become one weighted sum of the masks. Without hiding there are no
// masks, and a check is made on the spot.
#pragma once

#include "verifier/protocol/channel.h"

// `sent` less a linear function of the masks, which is a node of the tape; 0 is the zero function.
typedef struct {
    Ext sent;
    size_t masks;
} Affine;

typedef struct {
    size_t pairs, singles;
} MaskCounts;

typedef struct {
    size_t from[2]; // the first plus `factor` times the second
    Ext factor;
} TapeNode;

typedef struct {
    Channel channel;
    bool masking; // off for values that a blinder has already made random
    MaskCounts capacity, used;
    const Ext *mask_values; // the prover's
    LIST(TapeNode) tape;    // nodes 1 to the mask count are the masks themselves, and come before
    LIST(Affine) zeros;
} Messages;

size_t mask_count(MaskCounts counts);
// Turns `mask_count` random elements into masks, some of which are products of others.
void masks_add_products(Ext *masks, MaskCounts counts);
void messages_free(Messages *messages);

Affine affine_of(Ext known);
// a + factor x b.
Affine affine_add(Messages *messages, Affine a, Ext factor, Affine b);
Affine affine_sub(Messages *messages, Affine a, Affine b);

// The prover passes what it sends, and the verifier NULL.
Affine message_single(Messages *messages, const Ext *value);
// Two values whose product the verifier needs.
typedef struct {
    Affine left, right, product;
} Pair;
Pair message_pair(Messages *messages, const Ext values[2]);
// Sends the true value of `hidden`, which must be safe to show.
Affine message_reveal(Messages *messages, Affine hidden, const Ext *value);

void require_equal(Messages *messages, Affine a, Affine b, const char *check);

// Stands for a value that another transcript left as `sent` less a function of its own masks. It
// takes the place of a single, on which `messages_settle` then puts that function's weight.
Affine message_import(Messages *messages, Ext sent, size_t *place);
// The value is `hidden.sent` less the masks under these weights.
void affine_weights(const Messages *messages, Affine hidden, Ext *weights);

// Proves the pairs' products, then joins every check put off so far into one: the masks, weighted
// by `weights`, must sum to the value returned.
Ext messages_settle(Messages *messages, Ext *weights);
