// Arrays, whatever file they are in: finding them, and converting their elements exactly.
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files/source.h"
#include "files/touched.h"
#include "kernels/arith/scalar.h"

_Static_assert(LDBL_MANT_DIG >= 64, "long double carries every 64-bit integer between types");

#define MAX_ELEMENTS ((size_t)1 << 48)
enum { FETCH_ELEMENTS = 1 << 18, CONVERT_ELEMENTS = 512 };

#define EACH_ELEMENT(X)                                                                            \
    X(ELEMENT_U8, uint8_t, "uint8", 0, UINT8_MAX)                                                  \
    X(ELEMENT_U16, uint16_t, "uint16", 0, UINT16_MAX)                                              \
    X(ELEMENT_U32, uint32_t, "uint32", 0, UINT32_MAX)                                              \
    X(ELEMENT_U64, uint64_t, "uint64", 0, UINT64_MAX)                                              \
    X(ELEMENT_I8, int8_t, "int8", INT8_MIN, INT8_MAX)                                              \
    X(ELEMENT_I16, int16_t, "int16", INT16_MIN, INT16_MAX)                                         \
    X(ELEMENT_I32, int32_t, "int32", INT32_MIN, INT32_MAX)                                         \
    X(ELEMENT_I64, int64_t, "int64", INT64_MIN, INT64_MAX)                                         \
    X(ELEMENT_F32, float, "float32", -FLT_MAX, FLT_MAX)                                            \
    X(ELEMENT_F64, double, "float64", -DBL_MAX, DBL_MAX)                                           \
    X(ELEMENT_LONG_DOUBLE, long double, "longdouble", -LDBL_MAX, LDBL_MAX)

static const struct {
    const char *name;
    size_t bytes;
    long double min, max;
} elements[] = {
#define DESCRIBE(element, type, name, min, max) [element] = {name, sizeof(type), min, max},
    EACH_ELEMENT(DESCRIBE)};

size_t element_bytes(Element element) {
    return elements[element].bytes;
}

const char *element_name(Element element) {
    return elements[element].name;
}

static void widen(Element from, const void *values, size_t count, long double *wide) {
#define WIDEN(element, type, ...)                                                                  \
    case element:                                                                                  \
        for (size_t i = 0; i < count; i++)                                                         \
            wide[i] = ((const type *)values)[i];                                                   \
        break;
    switch (from) { EACH_ELEMENT(WIDEN) }
}

// Returns how many values fitted before the first that does not. NaN fails the range test.
static size_t narrow(Element as, const long double *wide, size_t count, bool may_round, void *to) {
    size_t i = 0;
#define NARROW(element, type, name, min, max)                                                      \
    case element:                                                                                  \
        while (i < count && wide[i] >= (min) && wide[i] <= (max) &&                                \
               ((((type *)to)[i] = (type)wide[i]) == wide[i] || may_round))                        \
            i++;                                                                                   \
        break;
    switch (as) { EACH_ELEMENT(NARROW) }
    return i;
}

static Status refuse_element(const Array *array, Element as, size_t index, long double value) {
    Arena arena = {0};
    size_t position[ARRAY_MAX_RANK];
    for (unsigned axis = array->rank; axis-- > 0; index /= array->dims[axis])
        position[axis] = index % array->dims[axis];
    const char *fault;
    if (!isfinite(value))
        fault = isnan(value) ? "NaN; every value must be finite"
                             : "infinite; every value must be finite";
    else if (value < elements[as].min || value > elements[as].max)
        fault = arena_printf(&arena, "%.20Lg, outside %.20Lg to %.20Lg", value, elements[as].min,
                             elements[as].max);
    else if (element_is_integer(as))
        fault = arena_printf(&arena, "%.17Lg, where a whole number is needed", value);
    else
        fault = arena_printf(&arena, "a number that %s cannot hold exactly", element_name(as));
    status_describe("%s: element %s (sample %zu) is %s", array->name,
                    dims_text(&arena, array->rank, position), array->rank ? position[0] : 0, fault);
    arena_free(&arena);
    return STATUS_BAD_INPUT;
}

// Weights come this way, by the billion, and every one fits.
static void extend(Element from, const void *values, size_t count, int64_t *to) {
#define EXTEND(element, type, ...)                                                                 \
    case element:                                                                                  \
        for (size_t i = 0; i < count; i++)                                                         \
            to[i] = (int64_t)((const type *)values)[i];                                            \
        break;
    switch (from) { EACH_ELEMENT(EXTEND) }
}

// Vectors come this way, by the billion. False if one is not finite.
static bool copy_reals(Element from, const void *values, size_t count, double *to) {
    bool finite = true;
    for (size_t i = 0; i < count; i++) {
        to[i] = from == ELEMENT_F32 ? ((const float *)values)[i] : ((const double *)values)[i];
        finite &= fabs(to[i]) <= DBL_MAX;
    }
    return finite;
}

Status array_convert(const Array *array, size_t first, size_t count, const void *from, Element as,
                     void *to) {
    if (as == ELEMENT_I64 && element_is_integer(array->element) && array->element != ELEMENT_U64) {
        extend(array->element, from, count, to);
        return STATUS_OK;
    }
    if (as == ELEMENT_F64 && (array->element == ELEMENT_F32 || array->element == ELEMENT_F64) &&
        copy_reals(array->element, from, count, to))
        return STATUS_OK;
    const bool may_round = !element_is_integer(array->element) && !element_is_integer(as);
    long double wide[CONVERT_ELEMENTS];
    for (size_t done = 0; done < count; done += CONVERT_ELEMENTS) {
        const size_t step = min_size(CONVERT_ELEMENTS, count - done);
        widen(array->element, (const char *)from + done * element_bytes(array->element), step,
              wide);
        const size_t fitted =
            narrow(as, wide, step, may_round, (char *)to + done * element_bytes(as));
        if (fitted < step)
            return refuse_element(array, as, first + done + fitted, wide[fitted]);
    }
    return STATUS_OK;
}

Status array_read(const Array *array, Element as, size_t first, size_t count, void *to) {
    if (first > array->count || count > array->count - first)
        return FAIL(STATUS_BAD_INPUT, "%s has only %zu elements, where %zu are needed", array->name,
                    array->count, first + count);
    if (as == array->element && element_is_integer(as))
        return count ? array->source->fetch(array, first, count, to) : STATUS_OK;
    char *stored = host_alloc(min_size(count, FETCH_ELEMENTS), element_bytes(array->element));
    Status status = STATUS_OK;
    for (size_t done = 0; done < count && status == STATUS_OK; done += FETCH_ELEMENTS) {
        const size_t step = min_size(FETCH_ELEMENTS, count - done);
        status = array->source->fetch(array, first + done, step, stored);
        if (status == STATUS_OK)
            status = array_convert(array, first + done, step, stored, as,
                                   (char *)to + done * element_bytes(as));
    }
    free(stored);
    return status;
}

bool array_allow_threads(const Array *array) {
    return array->source->allow_threads && array->source->allow_threads(array);
}

Status array_read_stored(const Array *array, int descriptor, size_t offset, size_t bytes,
                         void *to) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t got =
            pread(descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        REQUIRE(got > 0, "cannot read %s: %s", array->name,
                got ? strerror(errno) : "it was truncated while in use");
        done += (size_t)got;
    }
    return STATUS_OK;
}

Status array_read_rows(const Array *array, Element as, size_t first, size_t rows, void *to) {
    return array_read(array, as, first * array->row_length, rows * array->row_length, to);
}

Status array_load(Arena *arena, const Array *array, Element as, size_t max_count, void *values) {
    if (array->count > max_count)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu elements, past the limit of %zu", array->name,
                    array->count, max_count);
    if (array->hollow)
        return FAIL(STATUS_BAD_INPUT, "%s declares far more than its file holds", array->name);
    void *memory = calloc(max_size(array->count, 1), element_bytes(as));
    if (!memory)
        return FAIL(STATUS_FAILED, "there is not enough memory to load %s", array->name);
    arena_defer(arena, free, memory);
    memcpy(values, &memory, sizeof memory);
    return array_read(array, as, 0, array->count, memory);
}

const char *dims_text(Arena *arena, unsigned rank, const size_t *dims) {
    const char *text = "";
    for (unsigned axis = 0; axis < rank; axis++)
        text = arena_printf(arena, "%s%s%zu", text, axis ? ", " : "", dims[axis]);
    return arena_printf(arena, "[%s]", text);
}

Status array_measure(Array *array) {
    size_t bound = 1; // an empty axis must not excuse the others
    array->rows = array->rank ? array->dims[0] : 1;
    array->row_length = 1;
    for (unsigned axis = 0; axis < array->rank; axis++) {
        const size_t length = max_size(1, array->dims[axis]);
        if (length > (MAX_ELEMENTS - 1) / bound)
            return FAIL(STATUS_BAD_INPUT, "%s claims 2^48 elements or more", array->name);
        bound *= length;
        array->row_length *= axis ? array->dims[axis] : 1;
    }
    array->count = array->rows * array->row_length;
    return STATUS_OK;
}

bool file_starts_with(const char *path, const char *magic) {
    char start[64] = "";
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    const size_t bytes = fread(start, 1, sizeof start, file);
    (void)fclose(file);
    return bytes >= strlen(magic) && memcmp(start, magic, strlen(magic)) == 0;
}

Status store_require_file(const char *path, size_t *bytes) {
    struct stat facts;
    if (stat(path, &facts) != 0 || access(path, R_OK) != 0)
        return FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(facts.st_mode))
        return FAIL(STATUS_BAD_INPUT, "%s is %s; name a file", path,
                    S_ISDIR(facts.st_mode) ? "a directory" : "a pipe or a device");
    REQUIRE(facts.st_size >= 1024 || !file_starts_with(path, "version https://git-lfs"),
            "%s is a Git LFS pointer, and not the file itself; fetch it with `git lfs pull`", path);
    touched_note_read(path);
    *bytes = (size_t)facts.st_size;
    return *bytes ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "%s is empty", path);
}

// A file's own name may hold a colon, so the file is the longest part that exists.
const char *array_spec_file(Arena *arena, const char *spec) {
    char *path = arena_printf(arena, "%s", spec);
    for (char *colon; access(path, F_OK) != 0; *colon = '\0')
        if (!(colon = strrchr(path, ':')))
            return spec;
    return path;
}

Status npy_open_spec(Arena *arena, const char *spec, const char *path, const char *name,
                     bool any_name, Array *array) {
    if (spec[strlen(path)])
        return FAIL(STATUS_BAD_INPUT, "%s holds one unnamed array; leave out '%s'", path,
                    spec + strlen(path));
    if (!any_name)
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds one unnamed array, but several are needed; save them in an HDF5 "
                    "file, with this one called '%s'",
                    path, name);
    return npy_open(arena, arena_printf(arena, "%s", path), array);
}

static Status open_spec(Arena *arena, const char *spec, const char *name, bool any_name,
                        Array *array) {
    const char *path = array_spec_file(arena, spec);
    const char *object = spec[strlen(path)] ? spec + strlen(path) + 1 : NULL;
    size_t bytes;
    TRY(store_require_file(path, &bytes));
    if (npy_is(path))
        return npy_open_spec(arena, spec, path, name, any_name, array);
    StoreFile file;
    TRY(store_open_any(arena, path, &file));
    return hdf5_find_array(&file, object && *object ? object : "/", name, any_name, array);
}

Status array_open(Arena *arena, const char *spec, const char *name, Array *array) {
    return open_spec(arena, spec, name, true, array);
}

Status array_open_named(Arena *arena, const char *spec, const char *name, Array *array) {
    return open_spec(arena, spec, name, false, array);
}
