// Text that may come from anyone, on its way to a terminal.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    uint32_t code; // the byte itself, if it begins no well-formed sequence
    size_t bytes;
    // Not if it is ill-formed, controls a terminal, reorders or breaks lines, or cannot be seen.
    bool is_printable;
} Character;

// The first of a text that is not empty. C0 80 stands for U+0000, which a C string cannot hold.
Character unicode_next(const char *text);
// At least the columns that a terminal gives a printable character.
static inline size_t unicode_columns(Character character) {
    return character.code < 0x1100 || (character.code >= 0x2010 && character.code < 0x2028) ? 1 : 2;
}
// Puts a question mark in place of each byte of what is not printable.
void unicode_mask_unprintable(char *text);
