// Users' text: guessing what was meant, and keeping it text in a shell script.
#pragma once

#include "base/memory.h"
#include "base/status.h"

// Start from {word}, and offer every valid word.
typedef struct {
    const char *word, *best;
    size_t distance;
} Nearest;
void nearest_offer(Nearest *nearest, const char *candidate);

// As in "1 step" and "2 steps".
const char *text_counted(Arena *arena, size_t count, const char *noun);

// One word to a POSIX shell, whatever it holds.
const char *shell_quote(Arena *arena, const char *text);
const char *shell_line(Arena *arena, const char *const *words);

// In one pass, so that what is put in is never itself replaced.
typedef struct {
    const char *mark, *text;
} Replacement;
const char *text_replace(Arena *arena, const char *text, const Replacement *replacements,
                         size_t count);
