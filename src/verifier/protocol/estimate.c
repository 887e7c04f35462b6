// A statement's security level and proof size, from its parameters alone.
#include <math.h>

#include "verifier/protocol/opening.h"

enum { HASH_COLLISION_BITS = 128 };

static size_t columns_bytes(const Code *code) {
    size_t digests = 0;
    for (unsigned height = 0; height < code->lg_codeword; height++)
        digests += min_size(code->queries, pow2(height));
    return code->queries * code_leaf_words(code) * sizeof(uint64_t) +
           (digests + 1) * sizeof(Digest);
}

static void add_level(Estimate *estimate, const Level *level) {
    double weights = 0;
    for (const Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        const Code blinder = code_for_blinder(&piece->code);
        estimate->bits = fmin(estimate->bits, code_security_bits(&piece->code));
        const size_t rounds = piece->reduced ? piece->code.lg_columns + piece->code.lg_rows + 1
                                             : level->format->lg_rows;
        estimate->bytes += columns_bytes(&piece->code) + (2 * rounds + 2) * sizeof(Ext) +
                           (piece->code.random ? columns_bytes(&blinder) : 0);
        weights += (double)piece->code.queries + 1;
    }
    estimate->bits = fmin(estimate->bits, challenge_security_bits(weights + 1));
    estimate->bytes += sizeof(uint64_t);
}

static void add_opening(Estimate *estimate, Protocol *protocol) {
    const Level *level = opening_first_level(protocol);
    if (level->count == 0)
        return;
    for (add_level(estimate, level); !level_is_last(level); add_level(estimate, level))
        level = level_next(protocol, level);
    estimate->bytes +=
        (level->folded_length + 2 * (size_t)lg_ceil(level->format->clear_length)) * sizeof(Ext);
}

static void add_segment(Estimate *estimate, Protocol *protocol) {
    const Segment *segment = protocol_segment(protocol);
    const double lookup_degree = (double)segment->leaf_cells * (1 + LG_MAX_AXIS);
    const double identity_degree = (double)segment->zeros.count + LG_MAX_POSITIONS;
    estimate->bits =
        fmin(estimate->bits, challenge_security_bits(fmax(lookup_degree, identity_degree)));
    add_opening(estimate, protocol);
}

// As if every commitment that lives in it had a claim, and so were opened.
static void add_transcript(Estimate *estimate, Protocol *protocol) {
    const MaskCounts masks = protocol->messages.capacity;
    const Fork *fork = protocol->fork;
    estimate->bytes +=
        (masks.singles + (protocol->statement->hiding ? 3 : 2) * masks.pairs) * sizeof(Ext);
    if (!fork) {
        estimate->bytes += protocol->circuit->forks.count * sizeof(uint64_t);
        add_opening(estimate, protocol);
        return;
    }
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (stack_lives_in(&protocol->circuit->stacks.items[stack], fork))
            LIST_PUSH(protocol->ledgers[stack].claims, (TensorClaim){0});
    for (int s = fork->first_segment; s <= fork->last_segment; s++) {
        protocol_begin_segment(protocol, s);
        add_segment(estimate, protocol);
    }
}

// There are more masks than checks on them, and than forks.
Estimate statement_estimate(Arena *arena, const Statement *statement) {
    const Circuit *circuit = statement->circuit;
    Arena *own = arena_child(arena), *scratch = arena_child(arena);
    const Header *header = header_new(own, statement, NULL);
    Estimate estimate = {.bits = fmin(HASH_COLLISION_BITS,
                                      challenge_security_bits((double)header_mask_count(header)))};
    for (size_t number = 0; number < circuit->forks.count + circuit->format->has_forks; number++) {
        add_transcript(&estimate, protocol_new(scratch, header, number, (Channel){0}));
        arena_free(scratch);
    }
    arena_free(own);
    return estimate;
}
