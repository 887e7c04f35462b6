// What the prover and the verifier both keep track of. The steps in this folder are the protocol:
// each sends or reads its messages, and makes its checks. The prover passes the values to send, and
// the verifier NULL.
//
// Relations turn into claims, which are weights on tensors, under one running equation: the
// weighted sums of all open claims add up to `total`. A claim on a sum or a view passes to its
// inputs, one on a public tensor is evaluated, one on a product is reduced by a sumcheck, and one
// on cells ends in the opening of their commitment. So none is left dangling.
#pragma once

#include "proof/code.h"
#include "proof/messages.h"
#include "proof/verify.h"
#include "proof/weights.h"

typedef struct {
    Tensor tensor;
    size_t offset; // of the first cell that the weights cover
    Weights weights;
} Claim;
typedef LIST(Claim) Claims;

// A commitment, and what is claimed of it: the claims of finished segments add up to `sum`.
typedef struct {
    Code code;
    Digest root;
    Claims claims, fresh_claims;
    Affine sum;
    Ext last_challenge; // by which the latest fresh claims joined them
} Ledger;

typedef struct {
    const Statement *statement;
    const Circuit *circuit;
    Messages messages;
    Ledger *ledgers; // one for each stack, then one for the masks
    size_t mask_ledger;
    Arena arena;

    int segment; // the rest lasts for one segment
    Arena scratch;
    Affine total;
    Claims product_claims;
} Protocol;

// Chooses every code from the statement.
void protocol_open(Protocol *protocol, const Statement *statement, Channel channel);
void protocol_close(Protocol *protocol);
// Comes before any challenge. `roots` are the named commitments', and `chunks` the hashes that
// `public_values_hash` gives.
void protocol_absorb_statement(Protocol *protocol, const Digest *roots, const Digest *chunks);
void protocol_begin_segment(Protocol *protocol, int segment);

static inline Channel *protocol_channel(Protocol *protocol) {
    return &protocol->messages.channel;
}

static inline const Segment *protocol_segment(const Protocol *protocol) {
    return &protocol->circuit->segments.items[protocol->segment];
}

// Whether the prover sends this stack's root at the start of the current segment.
bool protocol_commits_now(const Protocol *protocol, size_t stack);
// Whether the stack's claims are proved at the end of the current segment.
bool protocol_opens_now(const Protocol *protocol, size_t stack);
// Sends or reads the root of a ledger.
void protocol_exchange_root(Protocol *protocol, size_t ledger, const Digest *root);

// The verifier's side of the masks' root and of one segment. A prover that resumes reads its own
// earlier segments in this way.
void protocol_read_masks(Protocol *protocol);
void protocol_read_segment(Protocol *protocol, int segment);

// ---- claims.c ----

// Adds the weighted sum of a tensor to the left side of the running equation.
void claim_add(Protocol *protocol, Tensor tensor, Weights weights);
// Adds a value that the verifier computes to the left side. The prover has no use for it.
void claim_known(Protocol *protocol, Ext value);
// Adds to the right side.
void claim_total(Protocol *protocol, Ext factor, Affine value);
// The identity relation: each tensor that must be zero is zero at a random point.
void claim_zeros(Protocol *protocol);

// Splits the running equation among the ledgers with fresh claims. `sums` is by stack.
void claims_post(Protocol *protocol, const Ext *sums);
// After the last message that is masked: turns the checks put off into a claim on the masks.
void claims_post_masks(Protocol *protocol);
