#include "verifier/protocol/opening.h"

#include "base/guard.h"
#include "kernels/arith/grind.h"

// Rows go longest first, so that each is aligned; then their random coefficients, which only ever
// meet powers of a point, and need no alignment.
static void stack_folded_rows(Level *level) {
    for (unsigned lg = GL_TWO_ADICITY; lg > 0; lg--)
        for (Piece *piece = level->pieces; piece < level->pieces + level->count; piece++)
            if (piece->code.lg_columns == lg) {
                piece->offset = level->folded_length;
                level->folded_length += pow2(lg);
            }
    for (Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        piece->random_offset = level->folded_length;
        level->folded_length += piece->code.random;
    }
}

Level *opening_first_level(Protocol *protocol) {
    Level *level = ARENA_ALLOC(protocol->segment.scratch, Level, 1);
    level->format = protocol->circuit->format;
    level->pieces = ARENA_ALLOC(protocol->segment.scratch, Piece, protocol->mask_ledger + 1);
    for (size_t i = 0; i <= protocol->mask_ledger; i++)
        if (protocol_opens_now(protocol, i))
            level->pieces[level->count++] =
                (Piece){.ledger = i,
                        .code = header_code(protocol->header, i),
                        .root = protocol->ledgers[i].root,
                        .reduced = level->format->reduces_claims && i < protocol->mask_ledger};
    stack_folded_rows(level);
    return level;
}

bool level_is_last(const Level *level) {
    return level->folded_length <= level->format->clear_length;
}

Level *level_next(Protocol *protocol, const Level *level) {
    Level *next = ARENA_ALLOC(protocol->segment.scratch, Level, 1);
    *next = (Level){.format = level->format,
                    .previous = level,
                    .number = level->number + 1,
                    .pieces = ARENA_ALLOC(protocol->segment.scratch, Piece, 1),
                    .count = 1};
    next->pieces->code = code_for_fold(level->format, level->folded_length, next->number);
    stack_folded_rows(next);
    return next;
}

void piece_begin(Protocol *protocol, const Level *level, Piece *piece, const Digest *blinder_root) {
    if (level->previous)
        return;
    if (piece->ledger == protocol->mask_ledger)
        equation_post_masks(protocol);
    piece->sum = protocol->ledgers[piece->ledger].sum;
    if (blinder_root)
        piece->blinder_root = *blinder_root;
    if (piece->code.random)
        channel_exchange(protocol_channel(protocol), &piece->blinder_root, sizeof(Digest));
}

unsigned piece_round_variable(const Protocol *protocol, const Piece *piece, unsigned round) {
    const unsigned low = protocol->circuit->stacks.items[piece->ledger].low_variables;
    const unsigned variables = piece->code.lg_columns + piece->code.lg_rows;
    return round < low ? low - 1 - round : variables - 1 - (round - low);
}

// The sumcheck's last claim = W(point) T(point). What is left to show is T(point), which stays
// masked until the blinder is added. The challenges of the row variables were drawn one by one
// after the commitment, so they serve as the fold's, each at a fold's cost.
void piece_reduce(Protocol *protocol, Piece *piece, const Ext *point, Ext form, const Ext *table) {
    Messages *messages = &protocol->messages;
    const Affine value = message_single(messages, table);
    require_equal(messages, piece->sum, affine_add(messages, affine_of(ext_of(0)), form, value),
                  "the committed values do not satisfy the relations");
    piece->sum = value;
    memcpy(piece->column_point, point, piece->code.lg_columns * sizeof *point);
    memcpy(piece->row_point, point + piece->code.lg_columns, piece->code.lg_rows * sizeof *point);
}

// One more fold, at the cost of the others.
void piece_blind(Protocol *protocol, Piece *piece, const Ext *blinder_sum) {
    const Affine sum = message_single(&protocol->messages, blinder_sum);
    piece->blinding = channel_challenge(protocol_channel(protocol));
    piece->sum = affine_add(&protocol->messages, piece->sum, piece->blinding, sum);
}

void piece_end(Protocol *protocol, Piece *piece, const Ext *sum) {
    piece->sum = message_reveal(&protocol->messages, piece->sum, sum);
}

void level_draw_positions(Protocol *protocol, Level *level, const Digest *state,
                          const uint64_t *nonce) {
    Channel *channel = protocol_channel(protocol);
    uint64_t sent = nonce ? *nonce : 0;
    channel_exchange(channel, &sent, sizeof sent);
    // The hash of the transcript's state and the nonce has `grinding_bits` zero bits.
    channel_require(channel, grind_succeeds(state, sent, level->format->grinding_bits),
                    "the proof of work fails");
    if (level->format->discards_work_hash) // which is the next squeeze
        channel_squeeze(channel);
    protocol->messages.masking = false;
    for (Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        piece->positions = ARENA_ALLOC(protocol->segment.scratch, size_t, piece->code.queries);
        piece->position_count = channel_positions(channel, piece->positions, piece->code.queries,
                                                  piece->code.lg_codeword);
    }
}

Columns columns_prepare(Protocol *protocol, const Piece *piece, const Code *code) {
    Columns columns = {.query = {HASH_BLAKE2S, code->lg_codeword, code_leaf_words(code),
                                 piece->positions, piece->position_count}};
    columns.digest_count =
        merkle_proof_digests(code->lg_codeword, piece->positions, piece->position_count);
    columns.words =
        ARENA_ALLOC(protocol->segment.scratch, uint64_t, columns.query.count * columns.query.width);
    columns.digests = ARENA_ALLOC(protocol->segment.scratch, Digest, columns.digest_count);
    return columns;
}

void columns_exchange(Protocol *protocol, Columns *columns, const Digest *root) {
    Channel *channel = protocol_channel(protocol);
    channel_exchange_words(channel, columns->words, columns->query.count * columns->query.width);
    channel_exchange(channel, columns->digests, columns->digest_count * sizeof(Digest));
    if (channel_is_reading(channel))
        // The columns' hashes and their siblings climb to the committed root.
        channel_require(channel,
                        merkle_check(&columns->query, root, columns->words, columns->digests),
                        "an opened column is not in its commitment");
}

// A false sum or evaluation survives for at most as many challenges as there are weights.
void level_draw_weights(Protocol *protocol, Level *level) {
    const Ext challenge = channel_challenge(protocol_channel(protocol));
    Ext power = ext_of(1);
    for (Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        piece->position_weights =
            ARENA_ALLOC(protocol->segment.scratch, Ext, piece->position_count);
        piece->sum_weight = power;
        for (size_t i = 0; i < piece->position_count; i++)
            piece->position_weights[i] = power = ext_mul(power, challenge);
        power = ext_mul(power, challenge);
    }
}

uint64_t piece_evaluation_point(const Piece *piece, size_t index) {
    ASSERT(index < piece->position_count);
    const unsigned lg = piece->code.lg_codeword;
    return gl_pow(gl_root_of_unity(GL_GENERATOR, lg), bit_reverse(piece->positions[index], lg));
}

void piece_row_weights(const Piece *piece, Ext *weights) {
    const Code *code = &piece->code;
    ASSERT(code->lg_rows <= LG_MAX_ROWS && code->rows <= pow2(code->lg_rows));
    Ext rows[1 << LG_MAX_ROWS];
    eq_window(rows, piece->row_point, code->lg_rows, 0, code->rows);
    for (size_t i = 0; i < code->rows * code->lanes; i++)
        weights[i] = i % code->lanes ? ext_times_x(weights[i - 1]) : rows[i / code->lanes];
}
