// Host memory. Callers bound every size before they ask, so running out is not an input error: it
// is `fatal`. Bulk data lives in
// device memory, which can fail softly.
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/guard.h"

#ifdef __cplusplus
extern "C" {
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
    size_t first, count;
} Range;

static inline size_t range_end(Range range) {
    return range.first + range.count;
}

// Zeroed, never NULL; release with free().
void *host_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
#define HOST_ALLOC(type, count) ((type *)host_alloc(count, sizeof(type)))

// Owns allocations and handles until `arena_free`, so that TRY can return early. Start from {0}.
typedef struct {
    struct ArenaEntry *newest;
} Arena;

void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
#define ARENA_ALLOC(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))
void *arena_copy(Arena *arena, const void *source, size_t bytes) __attribute__((returns_nonnull));
char *arena_printf(Arena *arena, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
char *arena_vprintf(Arena *arena, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0), returns_nonnull));
// Calls `release(object)` at `arena_free`, newest first.
void arena_defer(Arena *arena, void (*release)(void *), void *object);
// Leaves the arena empty, and ready for more.
void arena_free(Arena *arena);
// An arena that may be freed sooner, and is freed with its parent at the latest.
Arena *arena_child(Arena *parent) __attribute__((returns_nonnull));

// A growing array. Start from {0}; release with free(list.items).
#define LIST(type)                                                                                 \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }
void *list_reserve(void *items, size_t *capacity, size_t needed, size_t size)
    __attribute__((returns_nonnull));
// Appends the value, which must not read from the list, and evaluates to its index.
#define LIST_PUSH(list, ...)                                                                       \
    ((list).items =                                                                                \
         list_reserve((list).items, &(list).capacity, (list).count + 1, sizeof *(list).items),     \
     (list).items[(list).count] = (__VA_ARGS__), (list).count++)

typedef LIST(uint8_t) Bytes;
// Empty, and freed with the arena however it has grown.
Bytes *arena_bytes(Arena *arena) __attribute__((returns_nonnull));
void bytes_append(Bytes *bytes, const void *data, size_t count);

#ifdef __cplusplus
}
#endif
