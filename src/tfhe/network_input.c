#include "tfhe/network_input.h"

#include <math.h>

#include "tfhe/values.h"

// A box that is one bound on all magnitudes is stored as that bound.
static Status read_box(const StoreFile *store, size_t width, TfheBox *box) {
    double *low = ARENA_ALLOC(store->arena, double, 2 * width), *high = low + width, limit;
    *box = (TfheBox){low, high};
    if (store_has(store, "/input/low")) {
        TRY(store_read(store, "/input/low", ELEMENT_F64, width, low));
        return store_read(store, "/input/high", ELEMENT_F64, width, high);
    }
    TRY(store_real(store, "/input", "limit", &limit));
    for (size_t i = 0; i < width; i++) {
        low[i] = -limit;
        high[i] = limit;
    }
    return STATUS_OK;
}

Status tfhe_samples_open(const TfheFile *model, const char *spec, Array *samples,
                         TfheEncoding *encoding, TfheBox *box) {
    const StoreFile *store = &model->store;
    const char *name;
    TRY(tfhe_encoding_read(store, "/input", encoding));
    TRY(read_box(store, encoding->width, box));
    TRY(store_text(store, "/input", "name", &name));
    if (!encoding->scale)
        return FAIL(STATUS_BAD_INPUT, "%s has no /input/scale; import the model again",
                    store->path);
    TRY(array_open(store->arena, spec, name, samples));
    if (samples->count == encoding->width && samples->rank <= encoding->rank && samples->rows != 1)
        array_as_one_sample(store->arena, samples);
    if (samples->row_length != encoding->width)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s, and %s takes samples of %s",
                    samples->name, dims_text(store->arena, samples->rank, samples->dims),
                    store->path, dims_text(store->arena, encoding->rank, encoding->dims));
    return STATUS_OK;
}

Status tfhe_samples_encode(Arena *arena, const Array *samples, const TfheEncoding *encoding,
                           const TfheBox *box, size_t index, double value, uint64_t *plaintext) {
    const size_t i = index % encoding->width;
    const double turns = (value - encoding->offset[i]) / encoding->scale[i];
    if (!(value >= box->low[i] && value <= box->high[i] && fabs(turns) < 0.5))
        return FAIL(STATUS_BAD_INPUT,
                    "%s: %s is too %s: the model takes from %.10g to %.10g there; scale it as the "
                    "calibration samples were, or import again with samples like it",
                    samples->name, name_value(arena, index, encoding->width),
                    value < box->low[i] ? "small" : "large", box->low[i], box->high[i]);
    *plaintext = torus_from_real(turns);
    return STATUS_OK;
}
