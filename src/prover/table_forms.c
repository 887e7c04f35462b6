// From the claims on a commitment to what its kernels take: each claim as an outer product of two
// vectors, and for each stretch of the table a list of those that reach into it.
#include <stdlib.h>

#include "prover/prover.h"

// Zero for claims that differ at most in their scale.
static int compare_claims(const void *left, const void *right) {
    const TensorClaim *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->form.rank != b->form.rank)
        return a->form.rank - b->form.rank;
    return memcmp((const void *)a->form.axes, (const void *)b->form.axes,
                  (size_t)a->form.rank * sizeof(Vector *));
}

// How many leading axes make the rows, for the two vectors to be shortest.
static int row_axes(const Shape *shape, unsigned least_shift) {
    int best = 0;
    size_t least = SIZE_MAX;
    for (int axes = 1; axes < shape->rank; axes++) {
        const unsigned shift = shape_shift(shape, axes - 1);
        if (shift >= least_shift && (shape_size(shape) >> shift) + pow2(shift) < least) {
            least = (shape_size(shape) >> shift) + pow2(shift);
            best = axes;
        }
    }
    return best;
}

static Vector *append_axis(Arena *arena, Vector *outer, Vector *axis) {
    return vector_outer(arena, outer, axis, 0,
                        ((outer->count - 1) << lg_ceil(axis->count)) + axis->count);
}

FactoredClaim claim_factor(Arena *arena, const TensorClaim *claim, unsigned least_shift) {
    const Form *form = &claim->form;
    const Shape shape = form_shape(form);
    const int split = row_axes(&shape, least_shift);
    FactoredClaim factored = {claim->offset, vector_new(arena, 1), form->axes[split]};
    factored.rows->values[0] = form->scale;
    for (int axis = 0; axis < split; axis++)
        factored.rows = append_axis(arena, factored.rows, form->axes[axis]);
    for (int axis = split + 1; axis < shape.rank; axis++)
        factored.columns = append_axis(arena, factored.columns, form->axes[axis]);
    factored.shift = shape_shift(&shape, split - 1);
    return factored;
}

// The order of claims on cells means nothing to the protocol, so they are sorted, and those that
// differ only in their scale are merged.
void claims_upload(Device *device, const TensorClaims *claims, unsigned least_shift,
                   UploadedClaims *uploaded) {
    *uploaded = (UploadedClaims){0};
    uploaded->claims = ARENA_ALLOC(&uploaded->arena, FactoredClaim, claims->count);
    if (claims->count)
        qsort(claims->items, claims->count, sizeof *claims->items, compare_claims);
    for (size_t i = 0; i < claims->count;) {
        TensorClaim merged = claims->items[i++];
        for (; i < claims->count && compare_claims(&merged, &claims->items[i]) == 0; i++)
            merged.form.scale = ext_add(merged.form.scale, claims->items[i].form.scale);
        const FactoredClaim factored = claim_factor(&uploaded->arena, &merged, least_shift);
        vectors_list(&uploaded->copies, (Vector *[]){factored.rows, factored.columns}, 2);
        uploaded->claims[uploaded->count++] = factored;
    }
    vectors_upload(device, &uploaded->copies);
}

void claims_release(Device *device, UploadedClaims *uploaded) {
    vectors_release(device, &uploaded->copies);
    arena_free(&uploaded->arena);
}

ClaimTerm claim_term(const FactoredClaim *claim) {
    return (ClaimTerm){.rows = claim->rows ? claim->rows->on_device : NULL,
                       .columns = claim->columns->on_device,
                       .origin = claim->offset,
                       .row_count = claim->rows ? claim->rows->count : 1,
                       .column_count = claim->columns->count,
                       .shift = claim->shift};
}

// Sweeps over the table. The terms that reach the current tile are [ended, begun) of `open`.
TableForm table_form_upload(Cluster *cluster, const ClaimTerm *terms, size_t count) {
    const size_t tile_size = (size_t)CLAIM_TILE << cluster->lg_size;
    ClaimTerm *open = HOST_ALLOC(ClaimTerm, count);
    LIST(ClaimSpan) spans = {0};
    LIST(ClaimTerm) listed = {0};
    for (size_t tile = 0, ended = 0, begun = 0; tile != SIZE_MAX;) {
        for (; begun < count && terms[begun].origin / tile_size == tile; begun++)
            open[begun] = terms[begun];
        const size_t first_term = listed.count;
        size_t next = begun < count ? terms[begun].origin / tile_size : SIZE_MAX;
        for (size_t i = ended; i < begun; i++) {
            const size_t end_tile = div_ceil(
                open[i].origin + ((open[i].row_count - 1) << open[i].shift) + open[i].column_count,
                tile_size);
            if (end_tile > tile) {
                LIST_PUSH(listed, open[i]);
                next = min_size(next, end_tile);
            } else {
                open[i] = open[ended++];
            }
        }
        LIST_PUSH(
            spans,
            (ClaimSpan){.first_tile = tile, .first_term = first_term, .end_term = listed.count});
        tile = next;
    }
    const TableForm form = {
        .spans = device_alloc_copy(cluster->device, spans.items, spans.count * sizeof *spans.items),
        .terms =
            device_alloc_copy(cluster->device, listed.items, listed.count * sizeof *listed.items),
        .span_count = spans.count,
        .lg_ranks = cluster->lg_size,
        .rank = (unsigned)cluster->rank};
    free(listed.items);
    free(spans.items);
    free(open);
    return form;
}

void table_form_release(Device *device, const TableForm *form) {
    device_free(device, form->terms);
    device_free(device, form->spans);
}
