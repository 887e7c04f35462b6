// An array that a caller of the library holds, behind the interface of those in files.
#include <string.h>

#include "files/source.h"

typedef struct {
    ArraySource source;
    const char *values;
} MemorySource;

static Status fetch(const Array *array, size_t first, size_t count, void *to) {
    const size_t each = element_bytes(array->element);
    memcpy(to, ((const MemorySource *)array->source)->values + first * each, count * each);
    return STATUS_OK;
}

Status array_in_memory(Arena *arena, const void *values, Array *array) {
    MemorySource *source = ARENA_ALLOC(arena, MemorySource, 1);
    *source = (MemorySource){{.fetch = fetch}, values};
    array->source = &source->source;
    return array_measure(array);
}
