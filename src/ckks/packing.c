#include "ckks/packing.h"

#include <math.h>
#include <string.h>

#include "base/top.h"

enum { TILE = 64 }; // vectors that are transposed together, and stay in the cache

Range packed_vectors(const CkksParameters *parameters, const CkksLayout *layout, size_t row) {
    const size_t height = layout->content == CKKS_GALLERY ? ckks_slots(parameters) : 1;
    return (Range){row * height, min_size(height, layout->count - row * height)};
}

// A row of a gallery has a vector in each slot; one of queries has the same vector in every slot.
Slots packed_slots(const CkksParameters *parameters, const CkksLayout *layout, size_t row,
                   const double *vectors) {
    const bool gallery = layout->content == CKKS_GALLERY;
    return (Slots){.values = vectors,
                   .poly_step = 1,
                   .slot_step = gallery ? layout->columns : 0,
                   .filled = gallery ? packed_vectors(parameters, layout, row).count
                                     : ckks_slots(parameters),
                   .scale = layout->scale};
}

Status unpacking_begin(Unpacking *unpacking) {
    const CkksLayout *layout = unpacking->layout;
    const size_t top = unpacking->top;
    const bool scores = layout->content == CKKS_SCORES;
    REQUIRE(!top || scores, "--top is for scores, and %s holds encrypted vectors", unpacking->name);
    REQUIRE(top <= layout->count, "--top %zu is more than the %zu vectors that %s has scores of",
            top, layout->count, unpacking->name);
    unpacking->dims[0] = scores ? layout->rows : layout->count;
    unpacking->dims[1] = !scores ? layout->columns : top ? top : layout->count;
    return STATUS_OK;
}

Range unpacked_range(const Unpacking *unpacking, size_t row) {
    const Range rows = unpacking->layout->content == CKKS_SCORES
                           ? (Range){row, 1}
                           : packed_vectors(unpacking->parameters, unpacking->layout, row);
    return (Range){rows.first * unpacking->dims[1], rows.count * unpacking->dims[1]};
}

// Under a wrong key, or after damage to any word, the coefficients are uniform, and slots come out
// some sqrt(degree / 6) times larger than any that was encrypted can be.
static Status check_plausible(const Unpacking *unpacking, size_t row, const double *slots) {
    const CkksLayout *layout = unpacking->layout;
    const size_t each = ckks_slots(unpacking->parameters);
    const double limit = 2 * ckks_capacity(unpacking->parameters, layout->limbs, layout->scale);
    for (size_t i = 0; i < layout->columns * each; i++)
        REQUIRE(fabs(slots[i]) < limit,
                "%s: ciphertext %zu decrypts to noise under %s: a wrong key was used, the file is "
                "damaged, or its values overflowed the modulus",
                unpacking->name, row * layout->columns + i / each, unpacking->key_name);
    return STATUS_OK;
}

static void unpack_vectors(const Unpacking *unpacking, size_t row, const double *slots,
                           double *values) {
    const size_t each = ckks_slots(unpacking->parameters), dim = unpacking->layout->columns;
    const size_t count = packed_vectors(unpacking->parameters, unpacking->layout, row).count;
#pragma omp parallel for if (count > TILE)
    for (size_t first = 0; first < count; first += TILE)
        for (size_t d = 0; d < dim; d++)
            for (size_t i = first; i < min_size(first + TILE, count); i++)
                values[i * dim + d] = slots[d * each + i];
}

Status unpack_row(const Unpacking *unpacking, size_t row, const double *slots, double *values,
                  int64_t *indices) {
    const CkksLayout *layout = unpacking->layout;
    TRY(check_plausible(unpacking, row, slots));
    if (layout->content != CKKS_SCORES)
        unpack_vectors(unpacking, row, slots, values);
    else if (!unpacking->top)
        memcpy(values, slots, layout->count * sizeof *values);
    else
        top_scores(indices, unpacking->top, slots, layout->count);
    for (size_t i = 0; i < unpacking->top; i++)
        values[i] = slots[indices[i]];
    return STATUS_OK;
}
