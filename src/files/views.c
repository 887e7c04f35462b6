// Arrays whose values are not simply the stored ones, in the stored order.
#include <stdlib.h>
#include <string.h>

#include "files/source.h"
#include "kernels/arith/scalar.h"

enum { MAX_MARKS = 8 };

typedef struct {
    ArraySource source;
    Array stored;
    // netCDF's
    double scale, offset;
    bool is_packed;
    _Alignas(long double) char marks[MAX_MARKS]
                                    [sizeof(long double)]; // stored values that mean "missing"
    size_t mark_count;
} View;

static View *view_of(Arena *arena, Array *array,
                     Status (*fetch)(const Array *, size_t, size_t, void *)) {
    View *view = ARENA_ALLOC(arena, View, 1);
    view->stored = *array;
    view->source = (ArraySource){.fetch = fetch, .stored = &view->stored};
    array->source = &view->source;
    return view;
}

// ---- One sample without its first axis ----

static Status fetch_stored(const Array *array, size_t first, size_t count, void *to) {
    const Array *stored = array->source->stored;
    return stored->source->fetch(stored, first, count, to);
}

void array_as_one_sample(Arena *arena, Array *array) {
    if (array->rank == ARRAY_MAX_RANK)
        return;
    view_of(arena, array, fetch_stored);
    memmove(array->dims + 1, array->dims, array->rank++ * sizeof *array->dims);
    array->dims[0] = array->rows = 1;
    array->row_length = array->count;
}

// ---- MATLAB, which stores an array with its axes reversed ----

static void reverse(size_t *values, unsigned count) {
    for (unsigned low = 0; 2 * low + 1 < count; low++) {
        const size_t value = values[low];
        values[low] = values[count - 1 - low];
        values[count - 1 - low] = value;
    }
}

static Status fetch_reversed_box(const Array *array, ArrayBox box, char *to) {
    const size_t width = element_bytes(array->element);
    ArrayBox stored = box;
    reverse(stored.start, array->rank);
    reverse(stored.lengths, array->rank);
    char *values = host_alloc(box.count, width);
    const Status status = hdf5_read_box(array->source->stored, &stored, values);
    for (size_t i = 0; i < box.count; i++) {
        size_t rest = i, place = 0;
        for (unsigned axis = array->rank; axis-- > 0; rest /= box.lengths[axis])
            place = place * box.lengths[axis] + rest % box.lengths[axis];
        memcpy(to + i * width, values + place * width, width);
    }
    free(values);
    return status;
}

static Status fetch_reversed(const Array *array, size_t first, size_t count, void *to) {
    for (size_t done = 0; done < count;) {
        const ArrayBox box = array_longest_box(array, first + done, count - done);
        TRY(fetch_reversed_box(array, box, (char *)to + done * element_bytes(array->element)));
        done += box.count;
    }
    return STATUS_OK;
}

static bool is_matlab_number(const char *kind) {
    return strcmp(kind, "double") == 0 || strcmp(kind, "single") == 0 ||
           strcmp(kind, "logical") == 0 || strncmp(kind, "int", 3) == 0 ||
           strncmp(kind, "uint", 4) == 0;
}

static Status view_matlab(const StoreFile *file, const char *path, Array *array) {
    const char *kind;
    TRY(store_text(file, path, "MATLAB_class", &kind));
    REQUIRE(is_matlab_number(kind),
            "%s is a MATLAB %.32s, not a numeric array; save it after double()", array->name, kind);
    REQUIRE(!store_has_attribute(file, path, "MATLAB_empty"), "%s is an empty MATLAB array",
            array->name);
    view_of(file->arena, array, fetch_reversed);
    reverse(array->dims, array->rank);
    return array_measure(array);
}

// ---- netCDF, which packs reals into integers and marks those that are missing ----

static Status check_present(const View *view, size_t first, size_t count, const char *values) {
    const size_t width = element_bytes(view->stored.element);
    for (size_t i = 0; view->mark_count && i < count; i++)
        for (size_t mark = 0; mark < view->mark_count; mark++)
            REQUIRE(memcmp(values + i * width, view->marks[mark], width) != 0,
                    "%s: sample %zu has a missing value (its _FillValue or missing_value); fill it "
                    "in, or leave the sample out",
                    view->stored.name, (first + i) / view->stored.row_length);
    return STATUS_OK;
}

// In the precision of the attributes, rounding after each step, as NumPy does.
static Status unpack(const Array *array, size_t first, size_t count, const void *stored, void *to) {
    const View *view = (const View *)array->source;
    double *reals = HOST_ALLOC(double, count);
    const Status status = array_convert(&view->stored, first, count, stored, ELEMENT_F64, reals);
    for (size_t i = 0; i < count; i++) {
        const volatile double product = reals[i] * view->scale; // not fused with the sum
        if (array->element == ELEMENT_F32)
            ((float *)to)[i] = (float)product + (float)view->offset;
        else
            ((double *)to)[i] = product + view->offset;
    }
    free(reals);
    return status;
}

static Status fetch_netcdf(const Array *array, size_t first, size_t count, void *to) {
    const View *view = (const View *)array->source;
    void *stored = view->is_packed ? host_alloc(count, element_bytes(view->stored.element)) : to;
    Status status = fetch_stored(array, first, count, stored);
    if (status == STATUS_OK)
        status = check_present(view, first, count, stored);
    if (status == STATUS_OK && view->is_packed)
        status = unpack(array, first, count, stored, to);
    if (view->is_packed)
        free(stored);
    return status;
}

// A mark that the dataset's type cannot hold marks nothing, though HDF5 would clip it to fit.
static Status read_marks(const StoreFile *file, const char *path, const char *name, View *view) {
    if (!store_has_attribute(file, path, name))
        return STATUS_OK;
    Arena *arena = file->arena;
    const hid_t id =
        hdf5_keep(arena, H5Aopen_by_name(file->handle, path, name, H5P_DEFAULT, H5P_DEFAULT));
    const hssize_t count = H5Sget_simple_extent_npoints(hdf5_keep(arena, H5Aget_space(id)));
    long double values[MAX_MARKS / 2];
    if (count < 0 || count > MAX_MARKS / 2 || H5Aread(id, H5T_NATIVE_LDOUBLE, values) < 0)
        return store_refuse_attribute(file, path, name, "is not one number, nor a few");
    const Array given = {.name = name, .element = ELEMENT_LONG_DOUBLE};
    for (hssize_t i = 0; i < count; i++)
        view->mark_count += array_convert(&given, 0, 1, &values[i], view->stored.element,
                                          view->marks[view->mark_count]) == STATUS_OK;
    return STATUS_OK;
}

static Status read_factor(const StoreFile *file, const char *path, const char *name, double *value,
                          bool *is_single) {
    if (!store_has_attribute(file, path, name))
        return STATUS_OK;
    const hid_t id =
        hdf5_keep(file->arena, H5Aopen_by_name(file->handle, path, name, H5P_DEFAULT, H5P_DEFAULT));
    Element element;
    *is_single &=
        hdf5_classify(hdf5_keep(file->arena, H5Aget_type(id)), &element) && element == ELEMENT_F32;
    return store_real(file, path, name, value);
}

static Status view_netcdf(const StoreFile *file, const char *path, Array *array) {
    View *view = view_of(file->arena, array, fetch_netcdf);
    bool is_single = array->element == ELEMENT_F32 || element_bytes(array->element) <= 2;
    view->scale = 1;
    TRY(read_factor(file, path, "scale_factor", &view->scale, &is_single));
    TRY(read_factor(file, path, "add_offset", &view->offset, &is_single));
    view->is_packed = view->scale != 1 || view->offset != 0;
    if (view->is_packed)
        array->element = is_single ? ELEMENT_F32 : ELEMENT_F64;
    TRY(read_marks(file, path, "_FillValue", view));
    return read_marks(file, path, "missing_value", view);
}

Status view_as_saved(const StoreFile *file, const char *path, Array *array) {
    static const char *const netcdf[] = {"scale_factor", "add_offset", "_FillValue",
                                         "missing_value"};
    if (store_has_attribute(file, path, "MATLAB_class"))
        return view_matlab(file, path, array);
    REQUIRE(!store_has_attribute(file, path, "_Unsigned"),
            "%s has netCDF's _Unsigned attribute; save it in an unsigned type, without that",
            array->name);
    for (size_t i = 0; i < COUNT_OF(netcdf); i++)
        if (store_has_attribute(file, path, netcdf[i]))
            return view_netcdf(file, path, array);
    return STATUS_OK;
}
