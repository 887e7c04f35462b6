// What the prover and the verifier both keep track of. The steps in this folder are the protocol:
// each sends or reads its messages, and makes its checks. The prover passes the values to send, and
// the verifier NULL.
//
// Relations turn into claims, which are linear forms on tensors, under one running equation: the
// weighted sums of all open claims add up to `total`. A claim on a sum or a view passes to its
// inputs, one on a public tensor is evaluated, one on a product is reduced by a sumcheck, and one
// on cells ends in the opening of their commitment. So none is left dangling.
#pragma once

#include "verifier/protocol/code.h"
#include "verifier/protocol/form.h"
#include "verifier/protocol/messages.h"
#include "verifier/protocol/verify.h"

typedef struct {
    Tensor tensor;
    size_t offset; // of the first cell that the form covers
    Form form;
} TensorClaim;
typedef LIST(TensorClaim) TensorClaims;

// A commitment, and what is claimed of it: the claims of finished segments add up to `sum`.
typedef struct {
    Code code;
    Digest root;
    TensorClaims claims, fresh_claims;
    Affine sum;
    Ext last_challenge; // by which the latest fresh claims joined them
} Ledger;

// What lasts for one segment.
typedef struct {
    int number;
    Arena *scratch;
    Affine total; // the right side of the running equation
    TensorClaims product_claims;
} SegmentState;

// What lasts for the whole proof.
typedef struct {
    const Statement *statement;
    const Circuit *circuit;
    Arena *arena;
    Messages messages;
    Ledger *ledgers; // one for each stack, then one for the masks
    size_t mask_ledger;
    SegmentState segment;
} Protocol;

// Chooses every code from the statement. The protocol belongs to the arena.
Protocol *protocol_new(Arena *arena, const Statement *statement, Channel channel);
// Comes before any challenge. `roots` are the named commitments', and `chunks` the hashes that
// `public_values_hash` gives.
void protocol_absorb_statement(Protocol *protocol, const Digest *roots, const Digest *chunks);
void protocol_begin_segment(Protocol *protocol, int segment);

static inline Channel *protocol_channel(Protocol *protocol) {
    return &protocol->messages.channel;
}

static inline const Segment *protocol_segment(const Protocol *protocol) {
    return &protocol->circuit->segments.items[protocol->segment.number];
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

// ---- equation.c ----

// Adds the weighted sum of a tensor to the left side of the running equation.
void equation_add(Protocol *protocol, Tensor tensor, Form form);
// Adds a value that the verifier computes to the left side. The prover has no use for it.
void equation_add_known(Protocol *protocol, Ext value);
// Adds to the right side.
void equation_add_total(Protocol *protocol, Ext factor, Affine value);
// The identity relation: each tensor that must be zero is zero at a random point.
void equation_add_zeros(Protocol *protocol);

// Splits the running equation among the ledgers with fresh claims. `sums` is by stack.
void equation_post(Protocol *protocol, const Ext *sums);
// After the last message that is masked: turns the checks put off into a claim on the masks.
void equation_post_masks(Protocol *protocol);
