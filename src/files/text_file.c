#include "files/text_file.h"

#include <stdio.h>

#include "files/store.h"

Status text_file_read(Arena *arena, const char *path, size_t max_bytes, Bytes *text) {
    size_t bytes;
    TRY(store_require_file(path, &bytes));
    if (bytes > max_bytes)
        return FAIL(STATUS_BAD_INPUT, "%s has %zu bytes, past the limit of %zu", path, bytes,
                    max_bytes);
    *text = (Bytes){.items = arena_alloc(arena, bytes + 1, 1)};
    FILE *file = fopen(path, "rbe");
    if (file) {
        text->count = fread(text->items, 1, bytes, file);
        fclose(file);
    }
    return text->count == bytes ? STATUS_OK : FAIL(STATUS_BAD_INPUT, "cannot read %s", path);
}
