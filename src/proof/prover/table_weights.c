// From the claims on a commitment to what its kernels take: each claim as an outer product of two
// vectors, and for each stretch of the table a list of those that reach into it.
#include <stdlib.h>

#include "proof/prover/prover.h"

typedef struct {
    Claim claim;
    Vector *rows, *columns;
    size_t first_tile, end_tile;
} Reach;
typedef LIST(Reach) Reaches;

// Zero for claims that differ at most in their scale.
static int compare_claims(const void *left, const void *right) {
    const Claim *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    if (a->weights.rank != b->weights.rank)
        return a->weights.rank - b->weights.rank;
    return memcmp((const void *)a->weights.axes, (const void *)b->weights.axes,
                  (size_t)a->weights.rank * sizeof(Vector *));
}

// The order of claims on cells means nothing to the protocol.
static Reaches sort_and_merge(const Claims *claims) {
    qsort(claims->items, claims->count, sizeof *claims->items, compare_claims);
    Reaches merged = {0};
    for (const Claim *claim = claims->items; claim < claims->items + claims->count; claim++) {
        if (merged.count && compare_claims(claim - 1, claim) == 0) {
            Ext *scale = &merged.items[merged.count - 1].claim.weights.scale;
            *scale = ext_add(*scale, claim->weights.scale);
        } else {
            LIST_PUSH(merged, (Reach){*claim});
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

static void factor(Arena *arena, const Cluster *cluster, Reach *reach) {
    const Weights *weights = &reach->claim.weights;
    const Shape shape = weights_shape(weights);
    const int split = row_axes(&shape);
    reach->rows = vector_new(arena, 1);
    reach->rows->values[0] = weights->scale;
    for (int axis = 0; axis < split; axis++)
        reach->rows = append_axis(arena, reach->rows, weights->axes[axis]);
    reach->columns = weights->axes[split];
    for (int axis = split + 1; axis < shape.rank; axis++)
        reach->columns = append_axis(arena, reach->columns, weights->axes[axis]);
    const size_t tile = (size_t)CLAIM_TILE << cluster->lg_size;
    reach->first_tile = reach->claim.offset / tile;
    reach->end_tile = div_ceil(reach->claim.offset + shape_size(&shape), tile);
}

static ClaimTerm term_of(const Reach *reach) {
    return (ClaimTerm){reach->rows->on_device, reach->columns->on_device,
                       reach->claim.offset,    reach->rows->count,
                       reach->columns->count,  lg_ceil(reach->columns->count)};
}

// Sweeps over the table. The claims that reach the current tile are [ended, begun) of the list.
static void list_spans(Device *device, Reaches reaches, TableWeights *weights) {
    LIST(ClaimSpan) spans = {0};
    LIST(ClaimTerm) terms = {0};
    for (size_t tile = 0, ended = 0, begun = 0; tile != SIZE_MAX;) {
        while (begun < reaches.count && reaches.items[begun].first_tile == tile)
            begun++;
        const size_t first_term = terms.count;
        size_t next = begun < reaches.count ? reaches.items[begun].first_tile : SIZE_MAX;
        for (size_t i = ended; i < begun; i++) {
            Reach *reach = &reaches.items[i];
            if (reach->end_tile > tile) {
                LIST_PUSH(terms, term_of(reach));
                next = min_size(next, reach->end_tile);
            } else {
                *reach = reaches.items[ended++];
            }
        }
        LIST_PUSH(spans, (ClaimSpan){tile, first_term, terms.count});
        tile = next;
    }
    weights->span_count = spans.count;
    weights->spans = device_alloc_copy(device, spans.items, spans.count * sizeof *spans.items);
    weights->terms = device_alloc_copy(device, terms.items, terms.count * sizeof *terms.items);
    free(terms.items);
    free(spans.items);
}

void claims_upload(Cluster *cluster, const Claims *claims, UploadedClaims *uploaded) {
    *uploaded = (UploadedClaims){
        .weights = {.lg_ranks = cluster->lg_size, .rank = (unsigned)cluster->rank}};
    const Reaches reaches = sort_and_merge(claims);
    for (size_t i = 0; i < reaches.count; i++) {
        Reach *reach = &reaches.items[i];
        factor(&uploaded->arena, cluster, reach);
        vectors_list(&uploaded->copies, (Vector *[]){reach->rows, reach->columns}, 2);
    }
    vectors_upload(cluster->device, &uploaded->copies);
    list_spans(cluster->device, reaches, &uploaded->weights);
    free(reaches.items);
}

void claims_release(Device *device, UploadedClaims *uploaded) {
    device_free(device, uploaded->weights.terms);
    device_free(device, uploaded->weights.spans);
    vectors_release(device, &uploaded->copies);
    arena_free(&uploaded->arena);
}
