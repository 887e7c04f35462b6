#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/arith/scalar.h"

enum { MAX_COMPARED = 64 };

// Levenshtein's, one row at a time.
static size_t edit_distance(const char *a, const char *b) {
    const size_t width = min_size(strlen(b), MAX_COMPARED);
    size_t row[MAX_COMPARED + 1] = {0};
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; a[i] && i < MAX_COMPARED; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            const size_t replaced = diagonal + (tolower((unsigned char)a[i]) != b[j - 1]);
            diagonal = row[j];
            row[j] = min_size(replaced, 1 + min_size(row[j], row[j - 1]));
        }
    }
    return row[width];
}

void nearest_offer(Nearest *nearest, const char *candidate) {
    const bool abbreviated = strlen(nearest->word) > 2 && strstr(candidate, nearest->word);
    const size_t distance = abbreviated ? 1 : edit_distance(nearest->word, candidate);
    if (!nearest->best || distance < nearest->distance)
        *nearest = (Nearest){nearest->word, candidate, distance};
}

const char *text_counted(Arena *arena, size_t count, const char *noun) {
    return arena_printf(arena, "%zu %s%s", count, noun, count == 1 ? "" : "s");
}

const char *shell_quote(Arena *arena, const char *text) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
    if (*text && text[strspn(text, plain)] == '\0')
        return text;
    char *quoted = arena_alloc(arena, 4 * strlen(text) + 3, 1), *end = quoted;
    *end++ = '\'';
    for (; *text; text++)
        if (*text == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *text;
    *end = '\'';
    return quoted;
}

const char *shell_line(Arena *arena, const char *const *words) {
    const char *line = "";
    for (; *words; words++)
        line = arena_printf(arena, "%s%s%s", line, *line ? " " : "", shell_quote(arena, *words));
    return line;
}

const char *text_replace(Arena *arena, const char *text, const Replacement *replacements,
                         size_t count) {
    Bytes result = {0};
    while (*text) {
        const Replacement *found = replacements;
        while (found < replacements + count && strncmp(text, found->mark, strlen(found->mark)) != 0)
            found++;
        if (found == replacements + count) {
            bytes_append(&result, text++, 1);
        } else {
            bytes_append(&result, found->text, strlen(found->text));
            text += strlen(found->mark);
        }
    }
    bytes_append(&result, "", 1);
    arena_defer(arena, free, result.items);
    return (const char *)result.items;
}
