#include "verifier/protocol/protocol.h"

#include <stdlib.h>
#include <string.h>

#include "base/guard.h"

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
// With forks, a stack counts in each fork in which it lives, for that fork's segments. The closing
// has none, and takes one more single for each commitment that it opens, to stand for the forks'
// sum.
//
// Later levels of an opening, and the opening of the masks themselves, are not masked.
MaskCounts count_masks(const Circuit *circuit, size_t number) {
    const Fork *fork = number < circuit->forks.count ? &circuit->forks.items[number] : NULL;
    MaskCounts counts = {0};
    for (int s = fork ? fork->first_segment : 0; fork && s <= fork->last_segment; s++) {
        const Segment *segment = &circuit->segments.items[s];
        const size_t height = segment->tree_height, depth = (size_t)segment->depth;
        counts.pairs += 2 * segment->trees * (height + 1) + depth;
        counts.singles += height * (height - 1) + depth * (1 + 2 * MAX_VARIABLES);
    }
    for (size_t i = 0; i < circuit->stacks.count; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        if (fork ? !stack_lives_in(stack, fork) : i >= (size_t)closed_stacks(circuit))
            continue;
        const int later_segments = !fork ? 0
                                   : circuit->format->has_forks
                                       ? fork->last_segment - fork->first_segment
                                       : stack->last_segment - stack->first_segment;
        const size_t sumcheck = circuit->format->reduces_claims ? 2 * lg_ceil(stack->cells) + 1
                                                                : 2 * circuit->format->lg_rows;
        counts.singles += (size_t)later_segments + sumcheck + 2;
    }
    return counts;
}

static size_t transcript_count(const Circuit *circuit) {
    return circuit->forks.count + circuit->format->has_forks;
}

Header *header_new(Arena *arena, const Statement *statement, const Digest *roots) {
    const Circuit *circuit = statement->circuit;
    Header *header = ARENA_ALLOC(arena, Header, 1);
    *header = (Header){.statement = statement,
                       .first_mask = ARENA_ALLOC(arena, size_t, transcript_count(circuit) + 1),
                       .roots = ARENA_ALLOC(arena, Digest, circuit->stacks.count + 1)};
    for (size_t i = 0; i < transcript_count(circuit); i++)
        header->first_mask[i + 1] = header->first_mask[i] + mask_count(count_masks(circuit, i));
    for (int id = 0; roots && id < circuit->named_stacks; id++)
        header->roots[id] = roots[id];
    return header;
}

size_t header_mask_count(const Header *header) {
    return header->first_mask[transcript_count(header->statement->circuit)];
}

void header_absorb_context(const Header *header, Channel *channel) {
    const Statement *statement = header->statement;
    const Circuit *circuit = statement->circuit;
    const uint64_t sizes[] = {statement->hiding, circuit->segment_cells,
                              (uint64_t)circuit->named_stacks, statement->context_bytes};
    channel_absorb(channel, circuit->format->protocol_name,
                   strlen(circuit->format->protocol_name) + 1);
    channel_absorb(channel, sizes, sizeof sizes);
    if (circuit->format->has_forks)
        channel_absorb(channel, &circuit->fork_cells, sizeof circuit->fork_cells);
    channel_absorb(channel, statement->context, statement->context_bytes);
    for (int i = 0; i < circuit->named_stacks; i++) {
        const Stack *stack = &circuit->stacks.items[i];
        const uint64_t spec[] = {stack->cells, stack->spec.openings, stack->spec.ranges_proved};
        channel_absorb(channel, spec, sizeof spec);
        channel_absorb(channel, &header->roots[i], sizeof *header->roots);
    }
}

// Advice stays hidden through an opening in every fork in which it lives.
Code header_code(const Header *header, size_t ledger) {
    const Circuit *circuit = header->statement->circuit;
    if (ledger == circuit->stacks.count)
        return code_for_masks(circuit->format, header_mask_count(header));
    const Stack *stack = &circuit->stacks.items[ledger];
    const size_t openings = ledger < (size_t)circuit->named_stacks ? stack->spec.openings
                            : header->statement->hiding            ? stack_forks(circuit, stack)
                                                                   : 0;
    return code_for_cells(stack->spec.format, stack->cells, openings);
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

Protocol *protocol_new(Arena *arena, const Header *header, size_t number, Channel channel) {
    const Circuit *circuit = header->statement->circuit;
    Protocol *protocol = ARENA_ALLOC(arena, Protocol, 1);
    *protocol =
        (Protocol){.header = header,
                   .statement = header->statement,
                   .circuit = circuit,
                   .number = number,
                   .fork = number < circuit->forks.count ? &circuit->forks.items[number] : NULL,
                   .arena = arena_child(arena),
                   .messages = {.channel = channel,
                                .masking = header->statement->hiding,
                                .capacity = count_masks(circuit, number)},
                   .ledgers = ARENA_ALLOC(arena, Ledger, circuit->stacks.count + 1),
                   .mask_ledger = circuit->stacks.count,
                   .segment.scratch = arena_child(arena)};
    arena_defer(arena, free_lists, protocol);
    for (size_t i = 0; i <= protocol->mask_ledger; i++)
        protocol->ledgers[i].root = header->roots[i];
    return protocol;
}

void protocol_begin_segment(Protocol *protocol, int segment) {
    ASSERT(segment >= protocol->fork->first_segment && segment <= protocol->fork->last_segment);
    arena_free(protocol->segment.scratch);
    protocol->segment.number = segment;
    protocol->segment.total = affine_of(ext_of(0));
    protocol->messages.masking = protocol->statement->hiding;
}

bool protocol_commits_now(const Protocol *protocol, size_t stack) {
    return stack >= (size_t)protocol->circuit->named_stacks &&
           protocol->circuit->stacks.items[stack].first_segment == protocol->segment.number;
}

// The closing opens every named commitment, so that its provers need not learn whether any fork
// has a claim on it.
bool protocol_opens_now(const Protocol *protocol, size_t ledger) {
    const Circuit *circuit = protocol->circuit;
    const bool is_masks = ledger == protocol->mask_ledger,
               is_closed = ledger < (size_t)closed_stacks(circuit);
    if (!protocol->fork)
        return is_masks ? protocol->statement->hiding : is_closed;
    const bool ends = protocol->segment.number == protocol->fork->last_segment;
    const bool has_claims = protocol->ledgers[ledger].claims.count > 0;
    if (circuit->format->has_forks)
        return ends && !is_masks && !is_closed && has_claims;
    return is_masks ? ends && protocol->statement->hiding
                    : circuit->stacks.items[ledger].last_segment == protocol->segment.number &&
                          has_claims;
}

void protocol_exchange_root(Protocol *protocol, size_t ledger, const Digest *root) {
    ASSERT(ledger <= protocol->mask_ledger);
    if (root)
        protocol->ledgers[ledger].root = *root;
    channel_exchange(protocol_channel(protocol), &protocol->ledgers[ledger].root, sizeof *root);
}
