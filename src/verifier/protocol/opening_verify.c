// The verifier's side of an opening.
//
// Each piece of a level claims <W, T> = sum, for a form W on a committed table T. A sumcheck over
// the row variables, which ends at the point r, turns that into a claim on the folded row
// u = T(., r). The code is linear, so an opened column, folded at r, is u as a polynomial at the
// column's point y. So the level leaves these equations on u:
//
//   <W(., r), u> = the sumcheck's last claim
//   <(1, y, y^2, ...), u> = the folded column, for each opened column
//
// Where the format reduces claims, the first level's sumcheck runs over the columns too, to (c, r),
// and the first equation becomes <eq(c, .), u> = T(c, r).
//
// Powers of a challenge join them, over all pieces, into one claim <W', T'> = sum' on the stack T'
// of folded rows. T' is the next level's table. The last one is sent whole, and one more sumcheck
// leaves the only check of the opening apart from the hashes: T'(z) W'(z) = its last claim.
#include "base/guard.h"
#include "verifier/protocol/opening.h"
#include "verifier/protocol/sumcheck.h"

// The sum over the opened columns of the column's weight times the column, folded by `row_weights`.
static Ext weigh_columns(const Piece *piece, const Columns *columns, const Ext *row_weights,
                         size_t rows) {
    ExtSum total = {0};
    for (size_t i = 0; i < piece->position_count; i++) {
        ExtSum evaluation = {0};
        for (size_t row = 0; row < rows; row++)
            ext_sum_add_scaled(&evaluation, row_weights[row],
                               columns->words[i * columns->query.width + row]);
        ext_sum_add_product(&total, ext_sum_reduce(evaluation), piece->position_weights[i]);
    }
    return ext_sum_reduce(total);
}

// Reads the columns, and returns the weighted sum that the folded rows must have.
static Affine read_queries(Protocol *protocol, Level *level) {
    const Digest state = channel_squeeze(protocol_channel(protocol));
    level_draw_positions(protocol, level, &state, NULL);
    Columns *tables = ARENA_ALLOC(protocol->segment.scratch, Columns, level->count);
    Columns *blinders = ARENA_ALLOC(protocol->segment.scratch, Columns, level->count);
    for (size_t i = 0; i < level->count; i++) {
        const Piece *piece = &level->pieces[i];
        tables[i] = columns_prepare(protocol, piece, &piece->code);
        columns_exchange(protocol, &tables[i], &piece->root);
        if (piece->code.random) {
            const Code code = code_for_blinder(&piece->code);
            blinders[i] = columns_prepare(protocol, piece, &code);
            columns_exchange(protocol, &blinders[i], &piece->blinder_root);
        }
    }
    level_draw_weights(protocol, level);
    Ext sum = ext_of(0);
    for (size_t i = 0; i < level->count; i++) {
        const Piece *piece = &level->pieces[i];
        Ext weights[EXT_DEGREE << LG_MAX_ROWS];
        piece_row_weights(piece, weights);
        sum = ext_mul_add(piece->sum_weight, piece->sum.sent, sum);
        sum = ext_add(
            sum, weigh_columns(piece, &tables[i], weights, piece->code.rows * piece->code.lanes));
        if (piece->code.random) {
            ext_lane_weights(piece->blinding, weights);
            sum = ext_add(sum, weigh_columns(piece, &blinders[i], weights, EXT_DEGREE));
        }
    }
    return affine_of(sum);
}

// The sum over x < end of y^x eq(z, x), by the bits of x from the lowest: `all` takes them freely,
// and `below` keeps them under the same bits of `end`.
static Ext power_prefix(const Ext *z, unsigned variables, uint64_t y, size_t end) {
    Ext all = ext_of(1), below = ext_of(0);
    for (unsigned bit = 0; bit < variables; bit++, y = gl_mul(y, y)) {
        const Ext zero = ext_sub(ext_of(1), z[bit]), one = ext_scale(z[bit], y);
        below = end >> bit & 1 ? ext_mul_add(one, below, ext_mul(zero, all)) : ext_mul(zero, below);
        all = ext_mul(all, ext_add(zero, one));
    }
    return end >> variables ? all : below;
}

// The sum over i < count of y^(first_power + i) eq(z, offset + i), for y of order dividing 2^32.
static Ext power_window(const Ext *z, unsigned variables, uint64_t y, size_t first_power,
                        size_t offset, size_t count) {
    return ext_scale(ext_sub(power_prefix(z, variables, y, offset + count),
                             power_prefix(z, variables, y, offset)),
                     gl_pow(y, (uint32_t)(first_power - offset)));
}

// The first level's W at a point: the sum over the ledger's claims of <form, eq(point, .)>.
static Ext ledger_form_at(const Ledger *ledger, Point *point, unsigned variables) {
    Ext total = ext_of(0);
    for (size_t i = 0; i < ledger->claims.count; i++) {
        const TensorClaim *claim = &ledger->claims.items[i];
        const Shape shape = form_shape(&claim->form);
        const Form at_point = point_form(point, variables, &shape, claim->offset);
        total = ext_add(total, form_dot(&claim->form, &at_point));
    }
    return total;
}

static Ext eq_at(const Ext *a, const Ext *b, unsigned variables) {
    Ext product = ext_of(1);
    for (unsigned i = 0; i < variables; i++)
        product = ext_mul(product, ext_line(ext_sub(ext_of(1), a[i]), a[i], b[i]));
    return product;
}

// W'(z), for the form W' on a level's stack of folded rows. W' is never written out. With z split
// into a piece's column variables z_low and the rest z_high, the piece adds
//
//   sum_weight eq(z_high, the piece's place in the stack) W(z_low, row_point)
//     + the sum over its opened columns of position_weight <(1, y, y^2, ...), eq(z, .)>.
//
// W is the form that the piece inherited: the previous level's W', whence the recursion, or the
// ledger's claims at the first level. A hiding code's random coefficients continue the powers of y,
// but lie apart in the stack, so they have a window of their own.
static Ext folded_form_at(Protocol *protocol, const Level *level, const Ext *z,
                          unsigned variables) {
    Ext total = ext_of(0);
    for (const Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        const unsigned lg_columns = piece->code.lg_columns;
        const unsigned own_variables = lg_columns + piece->code.lg_rows;
        ASSERT(lg_columns <= variables && piece->offset % pow2(lg_columns) == 0);
        Point own = {.arena = protocol->segment.scratch};
        memcpy(own.coordinates, z, lg_columns * sizeof *z);
        memcpy(own.coordinates + lg_columns, piece->row_point, piece->code.lg_rows * sizeof *z);
        const Ext inherited =
            piece->reduced ? eq_at(piece->column_point, z, lg_columns)
            : level->previous
                ? folded_form_at(protocol, level->previous, own.coordinates, own_variables)
                : ledger_form_at(&protocol->ledgers[piece->ledger], &own, own_variables);
        Ext place;
        eq_window(&place, z + lg_columns, variables - lg_columns, piece->offset >> lg_columns, 1);
        total = ext_mul_add(ext_mul(place, piece->sum_weight), inherited, total);
        for (size_t i = 0; i < piece->position_count; i++) {
            const uint64_t y = piece_evaluation_point(piece, i);
            Ext powers = power_window(z, variables, y, 0, piece->offset, pow2(lg_columns));
            if (piece->code.random)
                powers = ext_add(powers, power_window(z, variables, y, pow2(lg_columns),
                                                      piece->random_offset, piece->code.random));
            total = ext_mul_add(piece->position_weights[i], powers, total);
        }
    }
    return total;
}

static void read_reduction(Protocol *protocol, Piece *piece) {
    const unsigned variables = piece->code.lg_columns + piece->code.lg_rows;
    Point point = {.arena = protocol->segment.scratch};
    for (unsigned round = 0; round < variables; round++)
        point.coordinates[piece_round_variable(protocol, piece, round)] =
            sumcheck_round(&protocol->messages, &piece->sum, NULL);
    piece_reduce(protocol, piece, point.coordinates,
                 ledger_form_at(&protocol->ledgers[piece->ledger], &point, variables), NULL);
}

static void read_folds(Protocol *protocol, Level *level) {
    for (Piece *piece = level->pieces; piece < level->pieces + level->count; piece++) {
        piece_begin(protocol, level, piece, NULL);
        if (piece->reduced)
            read_reduction(protocol, piece);
        else
            sumcheck_read(&protocol->messages, &piece->sum, piece->code.lg_rows, piece->row_point);
        if (piece->code.random)
            piece_blind(protocol, piece, NULL);
        piece_end(protocol, piece, NULL);
    }
}

static void read_last_table(Protocol *protocol, Level *level) {
    Channel *channel = protocol_channel(protocol);
    Vector *table = vector_new(protocol->segment.scratch, level->folded_length);
    channel_exchange_ext(channel, table->values, table->count);
    Affine sum = read_queries(protocol, level);
    const unsigned variables = lg_ceil(table->count);
    Point point = {.arena = protocol->segment.scratch};
    sumcheck_read(&protocol->messages, &sum, variables, point.coordinates);
    Vector *at_point = point_window(&point, 0, variables, 0, table->count);
    // claim = T'(z) W'(z). Every relation of the segment, and every opened column, ends here.
    const Ext expected = ext_mul(vector_dot(table, at_point),
                                 folded_form_at(protocol, level, point.coordinates, variables));
    require_equal(&protocol->messages, sum, affine_of(expected),
                  "the committed values do not satisfy the relations");
}

void opening_verify(Protocol *protocol) {
    Level *level = opening_first_level(protocol);
    if (level->count == 0)
        return;
    for (read_folds(protocol, level); !level_is_last(level); read_folds(protocol, level)) {
        Level *next = level_next(protocol, level);
        channel_exchange(protocol_channel(protocol), &next->pieces->root, sizeof(Digest));
        next->pieces->sum = read_queries(protocol, level);
        level = next;
    }
    read_last_table(protocol, level);
}
