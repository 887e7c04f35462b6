// NumPy's .npy format, versions 1 to 3: a magic string, a Python dictionary, then the elements.
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "files/source.h"
#include "kernels/arith/scalar.h"

static const char MAGIC[] = {'\x93', 'N', 'U', 'M', 'P', 'Y'};
enum { MAX_HEADER_BYTES = 1 << 16 };

typedef struct {
    ArraySource source;
    FILE *file;
    size_t file_bytes, data_offset, stored_bytes;
    bool swapped, half, fortran;
    char *mapped; // the whole file, when it is in Fortran order
} Npy;

bool npy_is(const char *path) {
    char start[sizeof MAGIC] = "";
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    const size_t bytes = fread(start, 1, sizeof start, file);
    fclose(file);
    return bytes && memcmp(start, MAGIC, bytes) == 0;
}

static float float_from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, mantissa = bits & 1023;
    const float size = exponent == 31 ? (mantissa ? NAN : INFINITY)
                       : exponent     ? ldexpf((float)(mantissa + 1024), exponent - 25)
                                      : ldexpf((float)mantissa, -24);
    return bits >> 15 ? -size : size;
}

static void make_native(const Npy *npy, char *values, size_t count) {
    for (size_t i = 0; npy->swapped && i < count; i++)
        for (char *low = values + i * npy->stored_bytes, *high = low + npy->stored_bytes - 1;
             low < high; low++, high--) {
            const char byte = *low;
            *low = *high;
            *high = byte;
        }
    for (size_t i = count; npy->half && i-- > 0;) { // backwards, since they grow in place
        uint16_t bits;
        memcpy(&bits, values + i * sizeof bits, sizeof bits);
        const float value = float_from_half(bits);
        memcpy(values + i * sizeof value, &value, sizeof value);
    }
}

static void gather_fortran(const Array *array, const Npy *npy, size_t first, size_t count,
                           char *to) {
    for (size_t i = 0; i < count; i++) {
        size_t rest = first + i, stored = 0;
        for (unsigned axis = array->rank; axis-- > 0; rest /= array->dims[axis])
            stored = stored * array->dims[axis] + rest % array->dims[axis];
        memcpy(to + i * npy->stored_bytes,
               npy->mapped + npy->data_offset + stored * npy->stored_bytes, npy->stored_bytes);
    }
}

static Status fetch(const Array *array, size_t first, size_t count, void *to) {
    const Npy *npy = (const Npy *)array->source;
    if (npy->mapped)
        gather_fortran(array, npy, first, count, to);
    else
        TRY(array_read_stored(array, fileno(npy->file),
                              npy->data_offset + first * npy->stored_bytes,
                              count * npy->stored_bytes, to));
    make_native(npy, to, count);
    return STATUS_OK;
}

static bool allow_threads(const Array *array) {
    (void)array;
    return true;
}

// What follows `key` and its colon, or "".
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    at = at ? strchr(at, ':') : NULL;
    return at ? at + 1 + strspn(at + 1, " ") : "";
}

static Status parse_type(const char *text, Npy *npy, Array *array) {
    const bool quoted = (*text == '\'' || *text == '"') && strlen(text) > 3;
    const char kind = (char)(quoted ? text[2] : '\0');
    const size_t bytes = npy->stored_bytes = quoted ? strtoul(text + 3, NULL, 10) : 0;
    npy->swapped = quoted && text[1] == '>';
    npy->half = kind == 'f' && bytes == 2;
    if ((kind == 'u' || kind == 'i' || kind == 'b') && is_pow2(bytes) && bytes <= 8)
        array->element = (kind == 'i' ? ELEMENT_I8 : ELEMENT_U8) + lg_ceil(bytes);
    else if (kind == 'f' && (bytes == 2 || bytes == 4 || bytes == 8))
        array->element = bytes == 8 ? ELEMENT_F64 : ELEMENT_F32;
    else if (kind == 'f' && bytes == sizeof(long double))
        array->element = ELEMENT_LONG_DOUBLE;
    else
        return FAIL(STATUS_BAD_INPUT,
                    "%s holds %s, not real numbers; save it again after astype() to an integer or "
                    "floating-point type",
                    array->name,
                    kind == 'c'                  ? "complex numbers"
                    : kind == 'O'                ? "Python objects"
                    : kind == 'U' || kind == 'S' ? "text"
                                                 : "records or another special type");
    return STATUS_OK;
}

static Status damaged(const Array *array) {
    return FAIL(STATUS_BAD_INPUT, "%s has a truncated or damaged .npy header; save it again",
                array->name);
}

static Status parse_shape(const char *text, Array *array) {
    if (*text++ != '(')
        return damaged(array);
    while (*(text += strspn(text, " ,L")) != ')') {
        if (*text < '0' || *text > '9')
            return damaged(array);
        if (array->rank == ARRAY_MAX_RANK)
            return FAIL(STATUS_BAD_INPUT, "%s has more than %d axes", array->name, ARRAY_MAX_RANK);
        char *end;
        array->dims[array->rank++] = strtoull(text, &end, 10);
        text = end;
    }
    return array_measure(array);
}

static Status read_header(Arena *arena, Npy *npy, Array *array) {
    uint8_t start[sizeof MAGIC + 2];
    uint32_t length = 0;
    if (fread(start, sizeof start, 1, npy->file) != 1)
        return damaged(array);
    const unsigned version = start[sizeof MAGIC];
    const size_t length_bytes = version == 1 ? 2 : 4;
    if (version < 1 || version > 3 || fread(&length, length_bytes, 1, npy->file) != 1 ||
        length > MAX_HEADER_BYTES)
        return damaged(array);
    char *header = arena_alloc(arena, length + 1, 1);
    if (fread(header, length, 1, npy->file) != 1)
        return damaged(array);
    npy->data_offset = sizeof start + length_bytes + length;
    const char *order = value_of(header, "fortran_order"), *type = value_of(header, "descr");
    npy->fortran = strncmp(order, "True", 4) == 0;
    if (!*type || (!npy->fortran && strncmp(order, "False", 5) != 0))
        return damaged(array);
    TRY(parse_type(type, npy, array));
    return parse_shape(value_of(header, "shape"), array);
}

static void close_npy(void *object) {
    const Npy *npy = object;
    if (npy->mapped)
        munmap(npy->mapped, npy->file_bytes);
    fclose(npy->file);
}

Status npy_open(Arena *arena, const char *path, Array *array) {
    Npy *npy = ARENA_ALLOC(arena, Npy, 1);
    npy->source = (ArraySource){.fetch = fetch, .allow_threads = allow_threads};
    *array = (Array){.name = path, .source = &npy->source};
    TRY(store_require_file(path, &npy->file_bytes));
    if (!(npy->file = fopen(path, "rbe")))
        return FAIL(STATUS_BAD_INPUT, "cannot read %s: %s", path, strerror(errno));
    arena_defer(arena, close_npy, npy);
    TRY(read_header(arena, npy, array));
    const size_t needed = npy->data_offset + array->count * npy->stored_bytes;
    if (npy->file_bytes < needed)
        return FAIL(STATUS_BAD_INPUT,
                    "%s is truncated: it has %zu bytes, and its shape %s needs %zu", path,
                    npy->file_bytes, dims_text(arena, array->rank, array->dims), needed);
    if (npy->file_bytes > needed)
        return FAIL(STATUS_BAD_INPUT,
                    "%s has %zu bytes after its array, as when several are saved to one file; "
                    "concatenate them and save once",
                    path, npy->file_bytes - needed);
    if (npy->fortran) {
        void *mapped = mmap(NULL, npy->file_bytes, PROT_READ, MAP_PRIVATE, fileno(npy->file), 0);
        if (mapped == MAP_FAILED)
            return FAIL(STATUS_BAD_INPUT, "cannot map %s: %s", path, strerror(errno));
        npy->mapped = mapped;
    }
    return STATUS_OK;
}
