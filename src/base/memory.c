#include "base/memory.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// An allocation follows its entry, so that there is no moment at which nothing owns it.
struct ArenaEntry {
    struct ArenaEntry *older;
    void (*release)(void *); // NULL for an allocation
    void *object;
    max_align_t allocation[];
};

static void *granted(void *memory, size_t count, size_t size) {
    if (!memory)
        fatal("out of host memory (%zu x %zu bytes); ask for more memory per rank", count, size);
    return memory;
}

void *host_alloc(size_t count, size_t size) {
    return granted(calloc(count ? count : 1, size ? size : 1), count, size);
}

static struct ArenaEntry *push(Arena *arena, struct ArenaEntry *entry) {
    entry->older = arena->newest;
    return arena->newest = entry;
}

void arena_defer(Arena *arena, void (*release)(void *), void *object) {
    struct ArenaEntry *entry = calloc(1, sizeof *entry);
    if (!entry)
        release(object);
    entry = push(arena, granted(entry, 1, sizeof *entry));
    entry->release = release;
    entry->object = object;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    const bool fits = size == 0 || count <= (SIZE_MAX - sizeof(struct ArenaEntry)) / size;
    void *entry = fits ? calloc(1, sizeof(struct ArenaEntry) + count * size) : NULL;
    return push(arena, granted(entry, count, size))->allocation;
}

void *arena_copy(Arena *arena, const void *source, size_t bytes) {
    void *copy = arena_alloc(arena, bytes, 1);
    return bytes ? memcpy(copy, source, bytes) : copy;
}

char *arena_vprintf(Arena *arena, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
    va_end(measured);
    char *text = arena_alloc(arena, bytes, 1);
    vsnprintf(text, bytes, format, arguments);
    return text;
}

char *arena_printf(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = arena_vprintf(arena, format, arguments);
    va_end(arguments);
    return text;
}

void arena_free(Arena *arena) {
    while (arena->newest) {
        struct ArenaEntry *entry = arena->newest;
        arena->newest = entry->older;
        if (entry->release)
            entry->release(entry->object);
        free(entry);
    }
}

static void release_child(void *child) {
    arena_free(child);
}

Arena *arena_child(Arena *parent) {
    Arena *child = ARENA_ALLOC(parent, Arena, 1);
    arena_defer(parent, release_child, child);
    return child;
}

void *list_reserve(void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity)
        return items;
    const size_t more = 2 * needed + 2;
    items = granted(reallocarray(items, more, size), more, size);
    *capacity = more;
    return items;
}

static void release_bytes(void *bytes) {
    free(((Bytes *)bytes)->items);
}

Bytes *arena_bytes(Arena *arena) {
    Bytes *bytes = ARENA_ALLOC(arena, Bytes, 1);
    arena_defer(arena, release_bytes, bytes);
    return bytes;
}

void bytes_append(Bytes *bytes, const void *data, size_t count) {
    bytes->items = list_reserve(bytes->items, &bytes->capacity, bytes->count + count, 1);
    if (count)
        memcpy(bytes->items + bytes->count, data, count);
    bytes->count += count;
}
