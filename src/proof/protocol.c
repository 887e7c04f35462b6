#include "proof/protocol.h"

#include <stdlib.h>

#include "proof/public_values.h"

// Bump the number with any change to what is sent or checked.
static const char protocol_name[] = "Tessera proof 1: Goldilocks^3, BLAKE2s-256, unique decoding";

// Never fewer than the steps use.
static MaskCounts count_masks(const Circuit *circuit) {
    MaskCounts counts = {0};
    for (size_t s = 0; s < circuit->segments.count; s++) {
        const Segment *segment = &circuit->segments.items[s];
        const size_t height = segment->tree_height, depth = (size_t)segment->depth;
        counts.pairs += 2 * segment->trees * (height + 1) + depth;
        counts.singles += height * (height - 1) + depth * (1 + 2 * MAX_VARIABLES);
    }
    for (size_t i = 0; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        counts.singles +=
            (size_t)(stack->last_segment - stack->first_segment) + 2 * LG_MAX_ROWS + 2;
    }
    return counts;
}

void protocol_open(Protocol *protocol, const Statement *statement, Channel channel) {
    const Circuit *circuit = statement->circuit;
    *protocol = (Protocol){.statement = statement,
                           .circuit = circuit,
                           .messages = {.channel = channel, .capacity = count_masks(circuit)},
                           .mask_ledger = circuit->stacks.count};
    protocol->messages.channel.transcript = blake2s_begin();
    protocol->ledgers = ARENA_ALLOC(&protocol->arena, Ledger, circuit->stacks.count + 1);
    for (size_t i = 0; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const size_t openings =
            i < (size_t)circuit->named_stacks ? stack->spec.openings : statement->hiding;
        protocol->ledgers[i].code = code_for_cells(stack->cells, openings);
    }
    protocol->ledgers[protocol->mask_ledger].code =
        code_for_masks(mask_count(protocol->messages.capacity));
}

void protocol_close(Protocol *protocol) {
    for (size_t i = 0; i <= protocol->mask_ledger; i++) {
        free(protocol->ledgers[i].claims.items);
        free(protocol->ledgers[i].fresh_claims.items);
    }
    free(protocol->product_claims.items);
    messages_free(&protocol->messages);
    arena_free(&protocol->scratch);
    arena_free(&protocol->arena);
}

void protocol_absorb_statement(Protocol *protocol, const Digest *roots, const Digest *chunks) {
    const Statement *statement = protocol->statement;
    const Circuit *circuit = protocol->circuit;
    Channel *channel = protocol_channel(protocol);
    const uint64_t header[] = {statement->hiding, circuit->segment_cells,
                               (uint64_t)circuit->named_stacks, statement->context_bytes};
    channel_absorb(channel, protocol_name, sizeof protocol_name);
    channel_absorb(channel, header, sizeof header);
    channel_absorb(channel, statement->context, statement->context_bytes);
    for (int i = 0; i < circuit->named_stacks; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const uint64_t spec[] = {stack->cells, stack->spec.openings, stack->spec.ranges_proved};
        channel_absorb(channel, spec, sizeof spec);
        channel_absorb(channel, &roots[i], sizeof *roots);
        protocol->ledgers[i].root = roots[i];
    }
    public_values_absorb(circuit, chunks, &channel->transcript);
}

void protocol_begin_segment(Protocol *protocol, int segment) {
    arena_free(&protocol->scratch);
    protocol->segment = segment;
    protocol->total = affine_of(ext_of(0));
    protocol->messages.masking = protocol->statement->hiding;
}

bool protocol_commits_now(const Protocol *protocol, size_t stack) {
    return stack >= (size_t)protocol->circuit->named_stacks &&
           protocol->circuit->stacks.items[stack].first_segment == protocol->segment;
}

bool protocol_opens_now(const Protocol *protocol, size_t stack) {
    return protocol->circuit->stacks.items[stack].last_segment == protocol->segment &&
           protocol->ledgers[stack].claims.count > 0;
}

void protocol_exchange_root(Protocol *protocol, size_t ledger, const Digest *root) {
    if (root)
        protocol->ledgers[ledger].root = *root;
    channel_exchange(protocol_channel(protocol), &protocol->ledgers[ledger].root, sizeof *root);
}
