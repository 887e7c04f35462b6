#include "verifier/protocol/protocol.h"

#include <stdlib.h>
#include <string.h>

#include "base/guard.h"
#include "verifier/protocol/public_values.h"

// The masks are committed before the first message, so they are counted from the circuit. The count
// is never below what the steps use, and it shapes the proof, so a released format cannot change
// it. For a segment with T trees of height h, and products of depth d:
//
//   step                   pairs     singles
//   lookups_sum_roots      2 T
//   lookups_round                    2 l at level l = 0 .. h - 1, so h (h - 1)
//   lookups_descend        2 T h
//   products_send_sum                d
//   the products' rounds             2 per round, so at most 2 MAX_VARIABLES d
//   products_end           d
//
// For a stack that lives from segment f to segment l:
//
//   equation_post                    at most one per segment, so l - f + 1
//   the rounds of its fold           at most 2 lg_rows, the format's
//   or those of its reduction        2 per variable, and 1 for the value at the point
//   piece_blind                      1
//
// Later levels of an opening, and the opening of the masks themselves, are not masked.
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
        const size_t sumcheck = circuit->format->reduces_claims ? 2 * lg_ceil(stack->cells) + 1
                                                                : 2 * circuit->format->lg_rows;
        counts.singles += (size_t)(stack->last_segment - stack->first_segment) + sumcheck + 2;
    }
    return counts;
}

static void free_lists(void *object) {
    Protocol *protocol = object;
    for (size_t i = 0; i <= protocol->mask_ledger; i++) {
        free(protocol->ledgers[i].claims.items);
        free(protocol->ledgers[i].fresh_claims.items);
    }
    free(protocol->segment.product_claims.items);
    messages_free(&protocol->messages);
}

Protocol *protocol_new(Arena *arena, const Statement *statement, Channel channel) {
    const Circuit *circuit = statement->circuit;
    channel.transcript = blake2s_begin();
    Protocol *protocol = ARENA_ALLOC(arena, Protocol, 1);
    *protocol = (Protocol){.statement = statement,
                           .circuit = circuit,
                           .arena = arena_child(arena),
                           .messages = {.channel = channel, .capacity = count_masks(circuit)},
                           .ledgers = ARENA_ALLOC(arena, Ledger, circuit->stacks.count + 1),
                           .mask_ledger = circuit->stacks.count,
                           .segment.scratch = arena_child(arena)};
    arena_defer(arena, free_lists, protocol);
    for (size_t i = 0; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const size_t openings =
            i < (size_t)circuit->named_stacks ? stack->spec.openings : statement->hiding;
        protocol->ledgers[i].code = code_for_cells(stack->spec.format, stack->cells, openings);
    }
    protocol->ledgers[protocol->mask_ledger].code =
        code_for_masks(circuit->format, mask_count(protocol->messages.capacity));
    return protocol;
}

void protocol_absorb_statement(Protocol *protocol, const Digest *roots, const Digest *chunks) {
    const Statement *statement = protocol->statement;
    const Circuit *circuit = protocol->circuit;
    Channel *channel = protocol_channel(protocol);
    const uint64_t header[] = {statement->hiding, circuit->segment_cells,
                               (uint64_t)circuit->named_stacks, statement->context_bytes};
    channel_absorb(channel, circuit->format->protocol_name,
                   strlen(circuit->format->protocol_name) + 1);
    channel_absorb(channel, header, sizeof header);
    channel_absorb(channel, statement->context, statement->context_bytes);
    for (int i = 0; i < circuit->named_stacks; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const uint64_t spec[] = {stack->cells, stack->spec.openings, stack->spec.ranges_proved};
        channel_absorb(channel, spec, sizeof spec);
        channel_absorb(channel, &roots[i], sizeof *roots);
        protocol->ledgers[i].root = roots[i];
    }
    public_values_absorb(circuit, IN_HEADER, chunks, &channel->transcript);
}

void protocol_begin_segment(Protocol *protocol, int segment) {
    ASSERT(segment >= 0 && (size_t)segment < protocol->circuit->segments.count);
    arena_free(protocol->segment.scratch);
    protocol->segment.number = segment;
    protocol->segment.total = affine_of(ext_of(0));
    protocol->messages.masking = protocol->statement->hiding;
}

bool protocol_commits_now(const Protocol *protocol, size_t stack) {
    return stack >= (size_t)protocol->circuit->named_stacks &&
           protocol->circuit->stacks.items[stack].first_segment == protocol->segment.number;
}

bool protocol_opens_now(const Protocol *protocol, size_t stack) {
    return protocol->circuit->stacks.items[stack].last_segment == protocol->segment.number &&
           protocol->ledgers[stack].claims.count > 0;
}

void protocol_exchange_root(Protocol *protocol, size_t ledger, const Digest *root) {
    ASSERT(ledger <= protocol->mask_ledger);
    if (root)
        protocol->ledgers[ledger].root = *root;
    channel_exchange(protocol_channel(protocol), &protocol->ledgers[ledger].root, sizeof *root);
}
