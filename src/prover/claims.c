// The prover's work on a commitment's claims. Their weights, written out, would take six times the
// memory of the cells, so they only are once the top three variables are bound.
#include "prover/prover.h"
#include "verifier/protocol/sumcheck.h"

static unsigned part_variables(const Code *code) {
    return code->lg_columns + code->lg_rows - (unsigned)min_size(LG_MAX_PARTS, code->lg_rows);
}

static TableForm upload_in_parts(Prover *prover, size_t ledger, const TensorClaims *claims,
                                 UploadedClaims *uploaded) {
    const Commitment *commitment = prover->commitments[ledger];
    const size_t part = pow2(part_variables(&commitment->code));
    claims_upload(prover->device, claims, 0, uploaded);
    ClaimTerm *terms = ARENA_ALLOC(&uploaded->arena, ClaimTerm, uploaded->count);
    for (size_t i = 0; i < uploaded->count; i++)
        terms[i] = claim_term(&uploaded->claims[i]);
    TableForm form = table_form_upload(prover->cluster, terms, uploaded->count);
    form.parts = div_ceil(commitment->length, part);
    form.part_length = share_count(prover->cluster, part);
    return form;
}

static Crossed *cross_parts(Prover *prover, Arena *arena, size_t ledger,
                            const TensorClaims *claims) {
    Crossed *crossed = ARENA_ALLOC(arena, Crossed, 1);
    if (claims->count == 0)
        return crossed;
    const Commitment *commitment = prover->commitments[ledger];
    UploadedClaims uploaded;
    const TableForm form = upload_in_parts(prover, ledger, claims, &uploaded);
    const size_t parts = form.parts;
    const CrossPartsJob job = {.weights = form,
                               .cells = commitment->table.data,
                               .length = share_count(prover->cluster, commitment->length),
                               .tallies = tallies_new(prover->device, parts * parts)};
    KERNEL(prover->device, proof, cross_parts, &job);
    Ext products[MAX_PARTS * MAX_PARTS];
    tallies_read(prover->cluster, job.tallies, parts * parts, products);
    for (size_t a = 0; a < parts; a++)
        memcpy(crossed->products[a], products + a * parts, parts * sizeof *products);
    device_free(prover->device, job.tallies);
    table_form_release(prover->device, &form);
    claims_release(prover->device, &uploaded);
    return crossed;
}

// Of the claims of finished segments. Only a prover that has resumed has any to catch up on.
static Crossed *crossed_so_far(Prover *prover, size_t ledger) {
    if (!prover->crossed[ledger])
        prover->crossed[ledger] = cross_parts(prover, prover->protocol->arena, ledger,
                                              &prover->protocol->ledgers[ledger].claims);
    return prover->crossed[ledger];
}

// One pass over the fresh claims gives their sum now, and their part in the opening later.
void prove_claim_sums(Prover *prover) {
    Protocol *protocol = prover->protocol;
    Ext *sums = ARENA_ALLOC(protocol->segment.scratch, Ext, protocol->mask_ledger);
    Crossed **fresh = ARENA_ALLOC(protocol->segment.scratch, Crossed *, protocol->mask_ledger);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++) {
        if (protocol->ledgers[stack].fresh_claims.count == 0)
            continue;
        crossed_so_far(prover, stack);
        fresh[stack] = cross_parts(prover, protocol->segment.scratch, stack,
                                   &protocol->ledgers[stack].fresh_claims);
        for (size_t a = 0; a < MAX_PARTS; a++)
            sums[stack] = ext_add(sums[stack], fresh[stack]->products[a][a]);
    }
    equation_post(protocol, sums);
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++)
        for (size_t i = 0; fresh[stack] && i < (size_t)MAX_PARTS * MAX_PARTS; i++) {
            Ext *product = &prover->crossed[stack]->products[i / MAX_PARTS][i % MAX_PARTS];
            *product = ext_mul_add(fresh[stack]->products[i / MAX_PARTS][i % MAX_PARTS],
                                   protocol->ledgers[stack].last_challenge, *product);
        }
}

// The parts' inner products are all that the rounds on the top variables depend on.
static void bind_parts(Prover *prover, Ext products[MAX_PARTS][MAX_PARTS], Affine *sum,
                       unsigned rounds, Ext *point) {
    while (rounds-- > 0) {
        const size_t half = pow2(rounds);
        Ext polynomial[2] = {0};
        for (size_t i = 0, j = half; i < half; i++, j++) {
            polynomial[0] = ext_add(polynomial[0], products[i][i]);
            polynomial[1] =
                ext_add(polynomial[1], ext_sub(ext_add(products[i][i], products[j][j]),
                                               ext_add(products[i][j], products[j][i])));
        }
        const Ext r = sumcheck_round(&prover->protocol->messages, sum, polynomial);
        for (size_t a = 0; a < half; a++)
            for (size_t b = 0; b < half; b++)
                products[a][b] =
                    ext_line(ext_line(products[a][b], products[a][b + half], r),
                             ext_line(products[a + half][b], products[a + half][b + half], r), r);
        point[rounds] = r;
    }
}

InnerProduct fold_claims(Prover *prover, size_t ledger, Affine *sum, Ext *row_point) {
    const Commitment *commitment = prover->commitments[ledger];
    const unsigned variables = part_variables(&commitment->code);
    const unsigned rows_left = variables - commitment->code.lg_columns;
    const unsigned rounds = commitment->code.lg_rows - rows_left;
    if (rounds)
        bind_parts(prover, crossed_so_far(prover, ledger)->products, sum, rounds,
                   row_point + rows_left);
    UploadedClaims claims;
    const TableForm form =
        upload_in_parts(prover, ledger, &prover->protocol->ledgers[ledger].claims, &claims);
    FoldPartsJob job = {.weights = form,
                        .out = DEVICE_ALLOC(prover->device, Ext, form.part_length)};
    eq_window(job.factors, row_point + rows_left, rounds, 0, job.weights.parts);
    KERNEL(prover->device, proof, fold_parts, &job);
    table_form_release(prover->device, &form);
    claims_release(prover->device, &claims);
    values_sum_over(prover->across, (Values){job.out, VALUES_EXT}, form.part_length);
    Ext *table = DEVICE_ALLOC(prover->device, Ext, form.part_length);
    commitment_fold(commitment, variables, job.factors, table);
    return (InnerProduct){table, job.out, pow2(variables), variables};
}
