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

// What all transcripts of a proof have in common.
typedef struct {
    const Statement *statement;
    // Where each fork's masks start in the proof's one vector of them; then the closing's, which
    // has the number after the last fork's; then the end.
    size_t *first_mask;
    Digest *roots; // by ledger, as they become known
    Digest hash;   // with forks: of the statement and the masks' root
} Header;

// What lasts for one transcript: a fork's or the closing's, or without forks the whole proof's.
typedef struct {
    const Header *header;
    const Statement *statement;
    const Circuit *circuit;
    size_t number;
    const Fork *fork; // NULL in the closing
    Arena *arena;
    Messages messages;
    Ledger *ledgers; // one for each stack, then one for the masks
    size_t mask_ledger;
    const struct Closing *closing; // what the forks left for it
    SegmentState segment;
} Protocol;

// `roots` are the named commitments', or NULL if they are still to be made.
Header *header_new(Arena *arena, const Statement *statement, const Digest *roots);
size_t header_mask_count(const Header *header);
// Comes before any challenge, and is followed by the public values of the header.
void header_absorb_context(const Header *header, Channel *channel);
// The code of a ledger, from the statement alone.
Code header_code(const Header *header, size_t ledger);
MaskCounts count_masks(const Circuit *circuit, size_t number);

// For the fork of that number, or the closing. It belongs to the arena.
Protocol *protocol_new(Arena *arena, const Header *header, size_t number, Channel channel);
void protocol_begin_segment(Protocol *protocol, int segment);

static inline Channel *protocol_channel(Protocol *protocol) {
    return &protocol->messages.channel;
}

static inline const Segment *protocol_segment(const Protocol *protocol) {
    return &protocol->circuit->segments.items[protocol->segment.number];
}

// Whether the prover sends this stack's root at the start of the current segment.
bool protocol_commits_now(const Protocol *protocol, size_t stack);
// Whether the ledger's claims are proved at the end of the current segment, or in the closing.
bool protocol_opens_now(const Protocol *protocol, size_t ledger);
// Sends or reads the root of a ledger.
void protocol_exchange_root(Protocol *protocol, size_t ledger, const Digest *root);

// The verifier's side of the masks' root in a proof without forks, and of one segment. A prover
// that resumes reads its own earlier work in this way.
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
// After the proof's last masked message: turns the checks put off into a claim on the masks.
void equation_post_masks(Protocol *protocol);
