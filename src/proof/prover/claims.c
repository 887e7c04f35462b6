// The prover's work on a commitment's claims. Their weights, written out, would take six times the
// memory of the cells, so they only are once the top three variables are bound.
#include "proof/prover/prover.h"
#include "proof/sumcheck.h"

// products[a x parts + b] is the inner product of part a of the weights and part b of the cells.
static void cross_parts(Prover *prover, TableWeights weights, const Commitment *commitment,
                        Ext *products) {
    const size_t count = weights.parts * weights.parts;
    const CrossPartsJob job = {weights, commitment->table.data,
                               share_count(prover->cluster, commitment->length),
                               tallies_new(prover->device, count)};
    KERNEL(prover->device, proof, cross_parts, &job);
    tallies_read(prover->cluster, job.tallies, count, NULL, products);
    device_free(prover->device, job.tallies);
}

static Ext fresh_sum(Prover *prover, size_t stack) {
    const Commitment *commitment = prover->commitments[stack];
    UploadedClaims claims;
    claims_upload(prover->cluster, &prover->protocol.ledgers[stack].fresh_claims, &claims);
    claims.weights.parts = 1;
    claims.weights.part_length = share_count(prover->cluster, commitment->length);
    Ext sum;
    cross_parts(prover, claims.weights, commitment, &sum);
    claims_release(prover->device, &claims);
    return sum;
}

void prove_claim_sums(Prover *prover) {
    Protocol *protocol = &prover->protocol;
    Ext *sums = ARENA_ALLOC(&protocol->scratch, Ext, protocol->mask_ledger);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        if (claims_sum_is_sent(protocol, stack))
            sums[stack] = fresh_sum(prover, stack);
    claims_post(protocol, sums);
}

// The parts' inner products are all that the rounds on the top variables depend on.
static void bind_parts(Prover *prover, TableWeights weights, const Commitment *commitment,
                       Affine *sum, Ext *point) {
    Ext crossed[MAX_PARTS * MAX_PARTS], products[MAX_PARTS][MAX_PARTS] = {0};
    cross_parts(prover, weights, commitment, crossed);
    for (size_t a = 0; a < weights.parts; a++)
        memcpy(products[a], crossed + a * weights.parts, weights.parts * sizeof *crossed);
    for (unsigned rounds = lg_ceil(weights.parts); rounds-- > 0;) {
        const size_t half = pow2(rounds);
        Ext polynomial[2] = {0};
        for (size_t i = 0, j = half; i < half; i++, j++) {
            polynomial[0] = ext_add(polynomial[0], products[i][i]);
            polynomial[1] =
                ext_add(polynomial[1], ext_sub(ext_add(products[i][i], products[j][j]),
                                               ext_add(products[i][j], products[j][i])));
        }
        const Ext r = sumcheck_round(&prover->protocol.messages, sum, polynomial);
        for (size_t a = 0; a < half; a++)
            for (size_t b = 0; b < half; b++)
                products[a][b] =
                    ext_line(ext_line(products[a][b], products[a][b + half], r),
                             ext_line(products[a + half][b], products[a + half][b + half], r), r);
        point[rounds] = r;
    }
}

// Only the last part can be short.
static Ext *fold_table(Prover *prover, const Commitment *commitment, const FoldPartsJob *like) {
    Device *device = prover->device;
    const size_t length = like->weights.part_length, full = like->weights.parts - 1;
    Ext *folded = DEVICE_ALLOC(device, Ext, length);
    Ext *factors = device_alloc_copy(device, like->factors, full * sizeof *factors);
    KERNEL(device, proof, bind,
           &(BindJob){folded, commitment->table, factors, 1, length, full, 0, 0, 1, length});
    device_free(device, factors);
    KERNEL(device, proof, add_scaled,
           &(AddScaledJob){share_count(prover->cluster, commitment->length) - full * length, folded,
                           values_from(commitment->table, full * length), like->factors[full]});
    return folded;
}

InnerProduct fold_claims(Prover *prover, size_t ledger, Affine *sum, Ext *row_point) {
    const Commitment *commitment = prover->commitments[ledger];
    const unsigned rounds = (unsigned)min_size(LG_MAX_PARTS, commitment->code.lg_rows);
    const unsigned rows_left = commitment->code.lg_rows - rounds;
    const unsigned variables = commitment->code.lg_columns + rows_left;
    UploadedClaims claims;
    claims_upload(prover->cluster, &prover->protocol.ledgers[ledger].claims, &claims);
    FoldPartsJob job = {claims.weights};
    job.weights.parts = div_ceil(commitment->length, pow2(variables));
    job.weights.part_length = share_count(prover->cluster, pow2(variables));
    if (rounds)
        bind_parts(prover, job.weights, commitment, sum, row_point + rows_left);
    eq_window(job.factors, row_point + rows_left, rounds, 0, job.weights.parts);
    job.out = DEVICE_ALLOC(prover->device, Ext, job.weights.part_length);
    KERNEL(prover->device, proof, fold_parts, &job);
    claims_release(prover->device, &claims);
    return (InnerProduct){fold_table(prover, commitment, &job), job.out, pow2(variables),
                          variables};
}
