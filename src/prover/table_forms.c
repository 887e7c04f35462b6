// From the claims on a commitment to what its kernels take: each claim as an outer product of two
// vectors, and for each stretch of the table a list of those that reach into it.
#include <stdlib.h>

#include "prover/prover.h"

typedef struct {
    TensorClaim claim;
    Vector *rows, *columns;
    size_t first_tile, end_tile;
} Extent;
typedef LIST(Extent) Extents;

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

// The order of claims on cells means nothing to the protocol.
static Extents sort_and_merge(const TensorClaims *claims) {
    qsort(claims->items, claims->count, sizeof *claims->items, compare_claims);
    Extents merged = {0};
    for (const TensorClaim *claim = claims->items; claim < claims->items + claims->count; claim++) {
        if (merged.count && compare_claims(claim - 1, claim) == 0) {
            Ext *scale = &merged.items[merged.count - 1].claim.form.scale;
            *scale = ext_add(*scale, claim->form.scale);
        } else {
            LIST_PUSH(merged, (Extent){*claim});
        }
    }
    return merged;
}

// How many leading axes make the rows, for the two vectors to be shortest.
static int row_axes(const Shape *shape) {
    int best = 0;
    size_t least = shape_size(shape);
    for (int axes = 1; axes < shape->rank; axes++) {
        const unsigned shift = shape_shift(shape, axes - 1);
        if ((shape_size(shape) >> shift) + pow2(shift) < least) {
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

static void factor(Arena *arena, const Cluster *cluster, Extent *extent) {
    const Form *form = &extent->claim.form;
    const Shape shape = form_shape(form);
    const int split = row_axes(&shape);
    extent->rows = vector_new(arena, 1);
    extent->rows->values[0] = form->scale;
    for (int axis = 0; axis < split; axis++)
        extent->rows = append_axis(arena, extent->rows, form->axes[axis]);
    extent->columns = form->axes[split];
    for (int axis = split + 1; axis < shape.rank; axis++)
        extent->columns = append_axis(arena, extent->columns, form->axes[axis]);
    const size_t tile = (size_t)CLAIM_TILE << cluster->lg_size;
    extent->first_tile = extent->claim.offset / tile;
    extent->end_tile = div_ceil(extent->claim.offset + shape_size(&shape), tile);
}

static ClaimTerm term_of(const Extent *extent) {
    return (ClaimTerm){.rows = extent->rows->on_device,
                       .columns = extent->columns->on_device,
                       .origin = extent->claim.offset,
                       .row_count = extent->rows->count,
                       .column_count = extent->columns->count,
                       .shift = lg_ceil(extent->columns->count)};
}

// Sweeps over the table. The claims that reach the current tile are [ended, begun) of the list.
static void list_spans(Device *device, Extents extents, TableForm *form) {
    LIST(ClaimSpan) spans = {0};
    LIST(ClaimTerm) terms = {0};
    for (size_t tile = 0, ended = 0, begun = 0; tile != SIZE_MAX;) {
        while (begun < extents.count && extents.items[begun].first_tile == tile)
            begun++;
        const size_t first_term = terms.count;
        size_t next = begun < extents.count ? extents.items[begun].first_tile : SIZE_MAX;
        for (size_t i = ended; i < begun; i++) {
            Extent *extent = &extents.items[i];
            if (extent->end_tile > tile) {
                LIST_PUSH(terms, term_of(extent));
                next = min_size(next, extent->end_tile);
            } else {
                *extent = extents.items[ended++];
            }
        }
        LIST_PUSH(
            spans,
            (ClaimSpan){.first_tile = tile, .first_term = first_term, .end_term = terms.count});
        tile = next;
    }
    form->span_count = spans.count;
    form->spans = device_alloc_copy(device, spans.items, spans.count * sizeof *spans.items);
    form->terms = device_alloc_copy(device, terms.items, terms.count * sizeof *terms.items);
    free(terms.items);
    free(spans.items);
}

void claims_upload(Cluster *cluster, const TensorClaims *claims, UploadedClaims *uploaded) {
    *uploaded = (UploadedClaims){
        .weights = {.lg_ranks = cluster->lg_size, .rank = (unsigned)cluster->rank}};
    const Extents extents = sort_and_merge(claims);
    for (size_t i = 0; i < extents.count; i++) {
        Extent *extent = &extents.items[i];
        factor(&uploaded->arena, cluster, extent);
        vectors_list(&uploaded->copies, (Vector *[]){extent->rows, extent->columns}, 2);
    }
    vectors_upload(cluster->device, &uploaded->copies);
    list_spans(cluster->device, extents, &uploaded->weights);
    free(extents.items);
}

void claims_release(Device *device, UploadedClaims *uploaded) {
    device_free(device, uploaded->weights.terms);
    device_free(device, uploaded->weights.spans);
    vectors_release(device, &uploaded->copies);
    arena_free(&uploaded->arena);
}
