// The contract relation: all claims on products of one depth, by one sumcheck.
//
// A claim's form binds each operand's free axes, which leaves two tables over the batch and
// summed axes; the first also takes the batch weights. The tables of all claims are stacked, and
// the sumcheck runs on the inner product of the two stacks.
#pragma once

#include "verifier/protocol/protocol.h"

typedef struct {
    TensorClaim *claims;
    Block *blocks; // items are the claims
    size_t count, length;
    unsigned variables;
    Affine claim;
    Point point;
} Products;

// Takes the claims of that depth out of the running equation. False if there are none.
bool products_begin(Protocol *protocol, Products *products, int depth);
// The claim's form on an operand's free axes.
Form products_free_form(const Circuit *circuit, const TensorClaim *claim, bool is_b);
void products_send_sum(Protocol *protocol, Products *products, const Ext *sum);
// After the sumcheck: `ends` are the two stacks at the point, and become claims on the operands.
void products_end(Protocol *protocol, Products *products, const Ext ends[2]);
