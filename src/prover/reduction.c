// Reducing a commitment's claims to one point, by a sumcheck on <form, table>.
//
// Written out, the two would take 48 bytes per cell. But a claim is rows x columns, and binding its
// rows, in one pass over its cells, leaves two short vectors with the same inner product. The
// rounds on the low variables need only those. After them the table is folded by these variables,
// and the form is written out at that shorter length. All of that is linear in the form, so in the
// closing each team does it for its own forks' claims, and the results are added.
#include <stdlib.h>

#include "kernels/proof.h"
#include "prover/prover.h"
#include "verifier/protocol/sumcheck.h"

// A claim's place among the short vectors, which lie end to end. Each is padded to whole steps of
// 2^lg_step positions of the table, so that a position keeps its low bits, and with them its rank.
typedef struct {
    size_t origin; // in the table
    size_t first, length;
} ShortPlace;

typedef struct {
    UploadedClaims uploaded;
    ShortPlace *places;
    size_t length;
    Values cells;   // bound; this rank's share
    Values columns; // whole
} ShortClaims;

static void place_claims(ShortClaims *claims, unsigned lg_step) {
    claims->places = ARENA_ALLOC(&claims->uploaded.arena, ShortPlace, claims->uploaded.count);
    for (size_t i = 0; i < claims->uploaded.count; i++) {
        const FactoredClaim *claim = &claims->uploaded.claims[i];
        const size_t lead = claim->offset % pow2(lg_step);
        ASSERT(lead == 0 || claim->rows->count == 1);
        claims->places[i] =
            (ShortPlace){.origin = claim->offset - lead,
                         .first = claims->length,
                         .length = round_up(lead + claim->columns->count, pow2(lg_step))};
        claims->length += claims->places[i].length;
    }
}

static Values bind_rows(const Commitment *commitment, const ShortClaims *claims) {
    Cluster *cluster = commitment->cluster;
    const unsigned lg_ranks = cluster->lg_size;
    const Values cells = values_zeros(cluster->device, VALUES_EXT, claims->length >> lg_ranks);
    BindJob *jobs = HOST_ALLOC(BindJob, claims->uploaded.count);
    for (size_t i = 0; i < claims->uploaded.count; i++) {
        const FactoredClaim *claim = &claims->uploaded.claims[i];
        const ShortPlace *place = &claims->places[i];
        jobs[i] = (BindJob){.out = values_from(cells, place->first >> lg_ranks).data,
                            .source = commitment_cells_at(commitment, place->origin),
                            .weights = claim->rows->on_device,
                            .batches = 1,
                            .kept = place->length >> lg_ranks,
                            .free = claim->rows->count,
                            .kept_stride = 1,
                            .free_stride = pow2(claim->shift) >> lg_ranks};
    }
    KERNEL(cluster->device, proof, bind_many, jobs, claims->uploaded.count);
    free(jobs);
    return cells;
}

// In one launch, as products with 1. Before a claim's first column the index wraps round, which
// gives zeros as it does past the last.
static Values stack_columns(Device *device, ShortClaims *claims) {
    const size_t count = claims->uploaded.count;
    const Ext *one = device_alloc_copy(device, &(Ext){{1}}, sizeof(Ext));
    VectorProduct *copies = ARENA_ALLOC(&claims->uploaded.arena, VectorProduct, count);
    for (size_t i = 0; i < count; i++) {
        const FactoredClaim *claim = &claims->uploaded.claims[i];
        copies[i] = (VectorProduct){.first = claims->places[i].first,
                                    .left = one,
                                    .right = claim->columns->on_device,
                                    .skip = claims->places[i].origin - claim->offset,
                                    .mask = SIZE_MAX,
                                    .right_count = claim->columns->count,
                                    .shift = MAX_VARIABLES};
    }
    const Values columns = values_alloc(device, VALUES_EXT, claims->length);
    const MultiplyVectorsJob job = {.count = claims->length,
                                    .out = columns.data,
                                    .products =
                                        device_alloc_copy(device, copies, count * sizeof *copies),
                                    .product_count = count};
    KERNEL(device, proof, multiply_vectors, &job);
    device_free(device, job.products);
    device_free(device, one);
    return columns;
}

static void shorten(const Commitment *commitment, const TensorClaims *open, unsigned low_variables,
                    ShortClaims *claims) {
    Cluster *cluster = commitment->cluster;
    const unsigned lg_step = (unsigned)max_size(low_variables, cluster->lg_size);
    *claims = (ShortClaims){0};
    claims_upload(cluster->device, open, lg_step, &claims->uploaded);
    place_claims(claims, lg_step);
    claims->cells = bind_rows(commitment, claims);
    claims->columns = stack_columns(cluster->device, claims);
}

static void release(Device *device, ShortClaims *claims) {
    device_free(device, claims->columns.data);
    device_free(device, claims->cells.data);
    claims_release(device, &claims->uploaded);
}

static void replace(Device *device, Values *values, Values replace) {
    device_free(device, values->data);
    *values = replace;
}

static Ext sum_of(const Commitment *commitment, const TensorClaims *open) {
    Cluster *cluster = commitment->cluster;
    ShortClaims claims;
    shorten(commitment, open, 0, &claims);
    const size_t count = claims.length >> cluster->lg_size;
    if (cluster->size > 1) {
        const Values own = values_alloc(cluster->device, VALUES_EXT, count);
        share_take(cluster, own, claims.columns, count);
        replace(cluster->device, &claims.columns, own);
    }
    const Ext sum = inner_product(cluster, claims.cells.data, claims.columns.data, count);
    release(cluster->device, &claims);
    return sum;
}

// The last ledger's sum is not sent.
void prove_reduced_sums(Prover *prover) {
    Protocol *protocol = prover->protocol;
    Ext *sums = ARENA_ALLOC(protocol->segment.scratch, Ext, protocol->mask_ledger);
    bool is_last = true;
    for (size_t stack = protocol->mask_ledger; stack-- > 0;) {
        const TensorClaims *fresh = &protocol->ledgers[stack].fresh_claims;
        if (fresh->count && !is_last)
            sums[stack] = sum_of(prover->commitments[stack], fresh);
        is_last &= fresh->count == 0;
    }
    equation_post(protocol, sums);
}

// The tables are turned to [low bits][the rest], since a pass binds the top variable. The sums are
// linear in the cells, so each rank runs the whole round with zeros for the others' cells.
static void prove_low_rounds(Prover *prover, ShortClaims *claims, unsigned rounds, Affine *sum,
                             Ext *point) {
    Cluster *cluster = prover->cluster;
    Device *device = prover->device;
    const size_t rest = claims->length >> rounds;
    if (cluster->size > 1)
        replace(device, &claims->cells,
                share_spread(cluster, claims->cells, claims->length >> cluster->lg_size));
    replace(device, &claims->cells, values_transpose(device, claims->cells, rest, pow2(rounds)));
    replace(device, &claims->columns,
            values_transpose(device, claims->columns, rest, pow2(rounds)));
    Tally *tallies = tallies_new(device, 2 * (size_t)rounds);
    ProductPassJob job = {
        .a = claims->cells.data, .b = claims->columns.data, .length = claims->length};
    for (unsigned variable = rounds; variable-- > 0;) {
        Ext polynomial[2];
        job.pass.count = rest << variable;
        job.pass.evaluate = true;
        job.pass.tallies = tallies + 2 * (size_t)variable;
        KERNEL(device, proof, product_pass, &job);
        tallies_read(cluster, job.pass.tallies, 2, polynomial);
        sum_over_teams(prover->across, polynomial, 2);
        cluster->counters.sharded_rounds += cluster->size > 1;
        job.pass.r = point[variable] = sumcheck_round(&prover->protocol->messages, sum, polynomial);
        job.pass.fold = true;
    }
    job.pass.evaluate = false;
    KERNEL(device, proof, product_pass, &job);
    device_free(device, tallies);
}

// This rank's share of the sum of the terms, over `length` positions, in new memory.
static Ext *write_form(Cluster *cluster, const ClaimTerm *terms, size_t count, size_t length) {
    FoldPartsJob job = {.weights = table_form_upload(cluster, terms, count),
                        .factors = {ext_of(1)}};
    job.weights.parts = 1;
    job.weights.part_length = share_count(cluster, length);
    job.out = DEVICE_ALLOC(cluster->device, Ext, job.weights.part_length);
    KERNEL(cluster->device, proof, fold_parts, &job);
    table_form_release(cluster->device, &job.weights);
    return job.out;
}

// Runs the rounds on the low variables, and gives the form with those bound.
static Ext *bind_form(Prover *prover, Piece *piece, unsigned low, Ext *point) {
    const Commitment *commitment = prover->commitments[piece->ledger];
    const TensorClaims *open = &prover->protocol->ledgers[piece->ledger].claims;
    ShortClaims claims = {0};
    if (low) {
        shorten(commitment, open, low, &claims);
        prove_low_rounds(prover, &claims, low, &piece->sum, point);
    } else {
        claims_upload(prover->device, open, 0, &claims.uploaded);
    }
    const size_t count = claims.uploaded.count;
    ClaimTerm *terms = ARENA_ALLOC(&claims.uploaded.arena, ClaimTerm, count);
    for (size_t i = 0; i < count; i++) {
        terms[i] = claim_term(&claims.uploaded.claims[i]);
        if (!low)
            continue;
        terms[i].columns = values_from(claims.columns, claims.places[i].first >> low).data;
        terms[i].origin = claims.places[i].origin >> low;
        terms[i].column_count = claims.places[i].length >> low;
        terms[i].shift =
            terms[i].row_count > 1 ? terms[i].shift - low : lg_ceil(terms[i].column_count);
    }
    Ext *form = write_form(prover->cluster, terms, count, commitment->length >> low);
    release(prover->device, &claims);
    values_sum_over(prover->across, (Values){form, VALUES_EXT},
                    share_count(prover->cluster, commitment->length >> low));
    return form;
}

// This rank's share of the table with its low variables bound, in new memory. Those variables also
// say which rank holds a cell, so each rank binds what it has, and the results are added.
static Ext *bind_table(const Commitment *commitment, unsigned low, const Ext *point) {
    Cluster *cluster = commitment->cluster;
    Device *device = cluster->device;
    const size_t rank = (size_t)cluster->rank, ranks = (size_t)cluster->size;
    const size_t count = share_count(cluster, commitment->length >> low);
    const size_t own = share_count(cluster, pow2(low)); // of the cells that fold into one
    Ext eq[1 << LG_BLOCK_ALIGN];
    eq_window(eq, point, low, 0, pow2(low));
    for (size_t k = 0; k < own; k++)
        eq[k] = eq[(rank + k * ranks) % pow2(low)];

    const Values whole = values_zeros(device, VALUES_EXT, count * ranks);
    BindJob job = {.weights = device_alloc_copy(device, eq, own * sizeof *eq),
                   .kept = 1,
                   .free = own,
                   .out_stride = max_size(1, ranks >> low),
                   .batch_stride = own,
                   .free_stride = 1};
    for (Range kept = {0}; commitment_next_kept(commitment, &kept);) {
        job.out = values_from(whole, (kept.first + rank) >> low).data;
        job.source = commitment_cells_at(commitment, kept.first);
        job.batches = share_count(cluster, kept.count) >> lg_ceil(own);
        KERNEL(device, proof, bind, &job);
    }
    device_free(device, job.weights);
    Values share = whole;
    if (ranks > 1) {
        share = values_alloc(device, VALUES_EXT, count);
        share_sum(cluster, share, whole, count);
        device_free(device, whole.data);
    }
    values_sum_over(commitment->spread.across, share, count);
    return share.data;
}

void reduce_claims(Prover *prover, Piece *piece, Ext *row, Ext *weights) {
    const Commitment *commitment = prover->commitments[piece->ledger];
    const Code *code = &piece->code;
    const unsigned low = prover->protocol->circuit->stacks.items[piece->ledger].low_variables;
    Ext point[MAX_VARIABLES], ends[2], row_weights[1 << LG_MAX_ROWS];
    InnerProduct tables = {.length = commitment->length >> low,
                           .variables = code->lg_columns + code->lg_rows - low};
    closing_lap(prover, CLOSING_REST);
    tables.b = bind_form(prover, piece, low, point);
    closing_lap(prover, CLOSING_CLAIMS);
    tables.a = bind_table(commitment, low, point);
    closing_lap(prover, CLOSING_CELLS);
    inner_product_prove(prover, tables, &piece->sum, point + low, ends);
    device_free(prover->device, tables.a);
    device_free(prover->device, tables.b);
    piece_reduce(prover->protocol, piece, point, ends[1], &ends[0]);

    eq_window(row_weights, piece->row_point, code->lg_rows, 0, code->rows);
    closing_lap(prover, CLOSING_REST);
    commitment_fold(commitment, code->lg_columns, row_weights, row);
    closing_lap(prover, CLOSING_CELLS);
    eq_share(prover->cluster, piece->column_point, code->lg_columns, weights);
}
