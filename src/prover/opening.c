// The prover's side of an opening.
#include "verifier/protocol/opening.h"

#include "kernels/ntt.h"
#include "prover/prover.h"

// A level's stack of folded rows and the weights on it, in shares.
typedef struct {
    Ext *rows, *weights;
} Folded;

typedef struct {
    Commitment *table, *blinder;
} Oracles;

// out = the sum of a commitment's random rows under `weights`. Returns their length.
static size_t combine_random_rows(Prover *prover, Ext *out, const Commitment *commitment,
                                  const Ext *weights) {
    const size_t rows = commitment->code.rows * commitment->code.lanes;
    size_t columns;
    const Values matrix = commitment_random_rows(commitment, &columns);
    Ext *on_device = device_alloc_copy(prover->device, weights, rows * sizeof *weights);
    KERNEL(prover->device, proof, bind,
           &(BindJob){.out = out,
                      .source = matrix,
                      .weights = on_device,
                      .batches = 1,
                      .kept = columns,
                      .free = rows,
                      .out_stride = 0,
                      .batch_stride = 0,
                      .kept_stride = 1,
                      .free_stride = columns});
    device_free(prover->device, on_device);
    device_free(prover->device, matrix.data);
    return columns;
}

static void blind(Prover *prover, Piece *piece, const Oracles *oracles, Folded folded) {
    Cluster *cluster = prover->cluster;
    const size_t first = share_count(cluster, piece->offset);
    const size_t columns = share_count(cluster, pow2(piece->code.lg_columns));
    Ext *coefficients = folded.rows + share_count(cluster, piece->random_offset);
    Ext weights[EXT_DEGREE << LG_MAX_ROWS];
    piece_row_weights(piece, weights);
    const size_t random = combine_random_rows(prover, coefficients, oracles->table, weights);
    const Values blinder = values_alloc(prover->device, VALUES_EXT, columns + random);
    ext_lane_weights(ext_of(1), weights);
    combine_random_rows(prover, blinder.data, oracles->blinder, weights);

    const Ext sum = inner_product(prover->cluster, blinder.data, folded.weights + first, columns);
    piece_blind(prover->protocol, piece, &sum);
    KERNEL(prover->device, proof, add_scaled,
           &(AddScaledJob){.count = columns,
                           .out = folded.rows + first,
                           .source = blinder,
                           .factor = piece->blinding});
    KERNEL(prover->device, proof, add_scaled,
           &(AddScaledJob){.count = random,
                           .out = coefficients,
                           .source = values_from(blinder, columns),
                           .factor = piece->blinding});
    device_free(prover->device, blinder.data);
}

static void bind_row_variables(Prover *prover, const Level *level, Piece *piece,
                               const Commitment *table, Ext *weights, Folded folded) {
    const Code *code = &piece->code;
    const InnerProduct tables =
        level->previous ? (InnerProduct){table->table.data, weights, table->length,
                                         code->lg_columns + code->lg_rows}
                        : fold_claims(prover, piece->ledger, &piece->sum, piece->row_point);
    const size_t first = share_count(prover->cluster, piece->offset);
    inner_product_fold(prover, tables, &piece->sum, tables.variables - code->lg_columns,
                       piece->row_point, folded.rows + first, folded.weights + first);
    device_free(prover->device, tables.b);
    if (!level->previous)
        device_free(prover->device, tables.a);
}

// `weights` are those on the piece's table, and are used up; NULL in the first level.
static void fold_piece(Prover *prover, const Level *level, Piece *piece, Oracles *oracles,
                       Ext *weights, Folded folded) {
    Protocol *protocol = prover->protocol;
    const Code *code = &piece->code;
    if (code->random) { // a boundary has another blinder in each fork that opens it
        oracles->blinder =
            commitment_of(prover->cluster, code_for_blinder(code), (Values){0}, 0,
                          prover_seed(prover, "blinder", protocol->number << 32 | piece->ledger));
        commitment_seal(oracles->blinder);
        if (commitment_keeps_nothing(oracles->table)) // long masks: there is room for one at a time
            commitment_drop_codeword(oracles->blinder);
    }
    piece_begin(protocol, level, piece, code->random ? &oracles->blinder->root : NULL);
    const size_t first = share_count(prover->cluster, piece->offset);
    if (piece->reduced)
        reduce_claims(prover, piece, folded.rows + first, folded.weights + first);
    else
        bind_row_variables(prover, level, piece, oracles->table, weights, folded);
    if (code->random)
        blind(prover, piece, oracles, folded);
    Ext sum = ext_of(0);
    if (protocol->messages.masking)
        sum = inner_product(prover->cluster, folded.rows + first, folded.weights + first,
                            share_count(prover->cluster, pow2(code->lg_columns)));
    piece_end(protocol, piece, &sum);
}

static void send_columns(Prover *prover, const Piece *piece, Commitment *commitment) {
    Columns columns = columns_prepare(prover->protocol, piece, &commitment->code);
    closing_lap(prover, CLOSING_REST);
    commitment_open(commitment, piece->positions, piece->position_count, columns.words,
                    columns.digests);
    closing_lap(prover, commitment->top && !commitment->codeword ? CLOSING_CELLS : CLOSING_REST);
    columns_exchange(prover->protocol, &columns, &commitment->root);
}

// The weight on coefficient rank + i P of the folded row is the sum of c y^rank (y^P)^i over the
// positions, with their weights c and points y. That is this rank's own transform of a vector which
// is zero but at the logarithms of the y^P. Returns it in bit-reversed order, a row for each word.
static NttRows evaluation_weights(Prover *prover, const Piece *piece) {
    Device *device = prover->device;
    const unsigned lg_points = piece->code.lg_codeword, lg_n = lg_points - prover->cluster->lg_size;
    size_t *places = ARENA_ALLOC(prover->protocol->segment.scratch, size_t, piece->position_count);
    Ext *values = ARENA_ALLOC(prover->protocol->segment.scratch, Ext, piece->position_count);
    size_t count = 0;
    // The positions ascend, so equal places are adjacent.
    for (size_t i = 0; i < piece->position_count; i++) {
        const size_t place = bit_reverse(piece->positions[i], lg_points) % pow2(lg_n);
        if (count == 0 || places[count - 1] != place)
            places[count++] = place;
        const uint64_t y = piece_evaluation_point(piece, i);
        values[count - 1] =
            ext_add(values[count - 1], ext_scale(piece->position_weights[i],
                                                 gl_pow(y, (uint64_t)prover->cluster->rank)));
    }
    const NttRows rows = {values_zeros(device, VALUES_FIELD, EXT_DEGREE * pow2(lg_n)).data,
                          EXT_DEGREE, lg_n};
    const PlaceJob job = {.count = count,
                          .matrix = rows.words,
                          .stride = pow2(lg_n),
                          .places = device_alloc_copy(device, places, count * sizeof *places),
                          .values = device_alloc_copy(device, values, count * sizeof *values)};
    KERNEL(device, proof, place, &job);
    device_free(device, job.values);
    device_free(device, job.places);
    KERNEL(device, ntt, transform, rows, pow2(lg_n), gl_root_of_unity(GL_GENERATOR, lg_n), 0);
    return rows;
}

static void reweigh(Prover *prover, const Piece *piece, Ext *weights) {
    Cluster *cluster = prover->cluster;
    const NttRows added = evaluation_weights(prover, piece);
    AddReversedJob job = {.count = share_count(cluster, pow2(piece->code.lg_columns)),
                          .out = weights + share_count(cluster, piece->offset),
                          .factor = piece->sum_weight,
                          .matrix = added.words,
                          .lg_stride = added.lg_n};
    KERNEL(prover->device, proof, add_reversed, &job);
    job.first = job.count;
    job.count = share_count(cluster, piece->code.random);
    job.out = weights + share_count(cluster, piece->random_offset);
    KERNEL(prover->device, proof, add_reversed, &job);
    device_free(prover->device, added.words);
}

// Frees the blinders, and from the second level on the table.
static void answer_queries(Prover *prover, Level *level, const Oracles *oracles, Ext *weights) {
    Protocol *protocol = prover->protocol;
    uint64_t nonce = 0;
    const GrindJob grind = {.state = channel_squeeze(protocol_channel(protocol)),
                            .bits = level->format->grinding_bits,
                            .nonce = &nonce};
    KERNEL(prover->device, proof, grind, &grind);
    level_draw_positions(protocol, level, &grind.state, &nonce);
    for (size_t i = 0; i < level->count; i++) {
        send_columns(prover, &level->pieces[i], oracles[i].table);
        if (oracles[i].blinder)
            send_columns(prover, &level->pieces[i], oracles[i].blinder);
        commitment_free(level->previous ? oracles[i].table : oracles[i].blinder);
    }
    level_draw_weights(protocol, level);
    for (size_t i = 0; i < level->count; i++)
        reweigh(prover, &level->pieces[i], weights);
}

static void send_last_table(Prover *prover, Level *level, const Oracles *oracles, Folded folded) {
    Protocol *protocol = prover->protocol;
    const Values rows = {folded.rows, VALUES_EXT};
    const size_t length = level->folded_length;
    Ext *table = ARENA_ALLOC(protocol->segment.scratch, Ext, length);
    const Values whole = share_gather(prover->cluster, rows, share_count(prover->cluster, length));
    device_download(prover->device, table, whole.data, length * sizeof *table);
    share_release(prover->cluster, whole);
    channel_exchange_ext(protocol_channel(protocol), table, length);
    answer_queries(prover, level, oracles, folded.weights);
    Affine claim = affine_of(ext_of(0)); // only the verifier follows it from here
    Ext point[MAX_VARIABLES], ends[2];
    inner_product_prove(prover,
                        (InnerProduct){folded.rows, folded.weights, length, lg_ceil(length)},
                        &claim, point, ends);
    device_free(prover->device, folded.weights);
    device_free(prover->device, folded.rows);
}

void prove_opening(Prover *prover) {
    Protocol *protocol = prover->protocol;
    Level *level = opening_first_level(protocol);
    Oracles *oracles = ARENA_ALLOC(protocol->segment.scratch, Oracles, level->count);
    for (size_t i = 0; i < level->count; i++)
        oracles[i].table = prover->commitments[level->pieces[i].ledger];
    for (Ext *weights = NULL; level->count;) {
        const size_t count = share_count(prover->cluster, level->folded_length);
        const Folded folded = {values_zeros(prover->device, VALUES_EXT, count).data,
                               values_zeros(prover->device, VALUES_EXT, count).data};
        for (size_t i = 0; i < level->count; i++)
            fold_piece(prover, level, &level->pieces[i], &oracles[i], weights, folded);
        if (level_is_last(level)) {
            send_last_table(prover, level, oracles, folded);
            return;
        }
        Level *next = level_next(protocol, level);
        Commitment *stacked =
            commitment_of(prover->cluster, next->pieces->code, (Values){folded.rows, VALUES_EXT},
                          level->folded_length, (Seed){{0}});
        commitment_seal(stacked);
        channel_exchange(protocol_channel(protocol), &stacked->root, sizeof(Digest));
        answer_queries(prover, level, oracles, folded.weights);
        level = next;
        oracles[0] = (Oracles){stacked, NULL};
        weights = folded.weights;
    }
}
