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

// As if every commitment had a claim, and so were opened.
static void add_segment(Estimate *estimate, Protocol *protocol) {
    const Segment *segment = protocol_segment(protocol);
    const double lookup_degree = (double)segment->leaf_cells * (1 + LG_MAX_AXIS);
    const double identity_degree = (double)segment->zeros.count + LG_MAX_POSITIONS;
    estimate->bits =
        fmin(estimate->bits, challenge_security_bits(fmax(lookup_degree, identity_degree)));
    const Level *level = opening_first_level(protocol);
    for (add_level(estimate, level); !level_is_last(level); add_level(estimate, level))
        level = level_next(protocol, level);
    estimate->bytes +=
        (level->folded_length + 2 * (size_t)lg_ceil(level->format->clear_length)) * sizeof(Ext);
}

Estimate statement_estimate(Arena *arena, const Statement *statement) {
    Arena *own = arena_child(arena);
    Protocol *protocol = protocol_new(own, statement, (Channel){0});
    const MaskCounts masks = protocol->messages.capacity;
    Estimate estimate = {
        .bits = fmin(HASH_COLLISION_BITS, challenge_security_bits((double)mask_count(masks))),
        .bytes = (masks.singles + (statement->hiding ? 3 : 2) * masks.pairs) * sizeof(Ext)};
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        LIST_PUSH(protocol->ledgers[stack].claims, (TensorClaim){0});
    for (size_t s = 0; s < statement->circuit->segments.count; s++) {
        protocol_begin_segment(protocol, (int)s);
        add_segment(&estimate, protocol);
    }
    arena_free(own);
    return estimate;
}
