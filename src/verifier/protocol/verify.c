// The verifier: the protocol's steps in order, with nothing to send.
#include <stdlib.h>

#include "verifier/protocol/lookups.h"
#include "verifier/protocol/opening.h"
#include "verifier/protocol/products.h"
#include "verifier/protocol/public_values.h"
#include "verifier/protocol/sumcheck.h"

static void read_lookups(Protocol *protocol) {
    Lookups lookups;
    lookups_begin(protocol, &lookups);
    lookups_sum_roots(protocol, &lookups, NULL);
    while (lookups.level < protocol_segment(protocol)->tree_height) {
        lookups_join_claims(protocol, &lookups);
        for (unsigned variable = lookups.level; variable-- > 0;)
            lookups_round(protocol, &lookups, variable, NULL);
        lookups_descend(protocol, &lookups, NULL);
    }
    lookups_end(protocol, &lookups);
}

static void read_products(Protocol *protocol, int depth) {
    Products products;
    if (!products_begin(protocol, &products, depth))
        return;
    products_send_sum(protocol, &products, NULL);
    sumcheck_read(&protocol->messages, &products.claim, products.variables,
                  products.point.coordinates);
    products_end(protocol, &products, NULL);
}

void protocol_read_masks(Protocol *protocol) {
    if (protocol->statement->hiding)
        protocol_exchange_root(protocol, protocol->mask_ledger, NULL);
}

void protocol_read_segment(Protocol *protocol, int segment) {
    protocol_begin_segment(protocol, segment);
    public_values_absorb(
        protocol->circuit, segment,
        public_values_hash(protocol->segment.scratch, protocol->circuit, segment, WHOLE),
        &protocol_channel(protocol)->transcript);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (protocol_commits_now(protocol, stack))
            protocol_exchange_root(protocol, stack, NULL);
    if (protocol_segment(protocol)->trees)
        read_lookups(protocol);
    equation_add_zeros(protocol);
    for (int depth = protocol_segment(protocol)->depth; depth > 0; depth--)
        read_products(protocol, depth);
    equation_post(protocol, NULL);
    opening_verify(protocol);
}

Status proof_verify(Arena *arena, const Statement *statement, const Digest *roots, double min_bits,
                    const uint8_t *proof, size_t proof_bytes) {
    const double bits = statement_estimate(arena, statement).bits;
    if (!(bits >= min_bits))
        return FAIL(STATUS_REJECTED, "the proof gives %.1f bits of security, and %.1f are required",
                    bits, min_bits);
    TRY(public_values_check(statement->circuit, WHOLE, true, STATUS_REJECTED));
    Protocol *protocol =
        protocol_new(arena, statement, (Channel){.unread = proof, .unread_bytes = proof_bytes});
    Channel *channel = protocol_channel(protocol);
    protocol_absorb_statement(protocol, roots,
                              public_values_hash(arena, statement->circuit, IN_HEADER, WHOLE));

    protocol_read_masks(protocol);
    for (size_t s = 0; s < statement->circuit->segments.count && !channel->failed_check; s++)
        protocol_read_segment(protocol, (int)s);
    // Unread bytes would let anyone make a second valid proof out of the first.
    channel_require(channel, channel->unread_bytes == 0, "bytes trail the proof");
    ACCEPT_IF(!channel->failed_check, "%s", channel->failed_check);
    return STATUS_OK;
}
