#include "base/unicode.h"

#include <string.h>

#include "base/memory.h"

// Unicode's controls, separators of lines, and the characters that it lets a display ignore.
static const uint32_t
    UNPRINTABLE[][2] = {{0, 0x1f},          {0x7f, 0x9f},      {0xad, 0xad},     {0x34f, 0x34f},
                        {0x61c, 0x61c},     {0x115f, 0x1160},  {0x17b4, 0x17b5}, {0x180b, 0x180f},
                        {0x200b, 0x200f},   {0x2028, 0x202e},  {0x2060, 0x206f}, {0x3164, 0x3164},
                        {0xfe00, 0xfe0e}, // U+FE0F, which is part of many emoji, is let through
                        {0xfeff, 0xfeff},   {0xffa0, 0xffa0},  {0xfff0, 0xfffb}, {0x1bca0, 0x1bca3},
                        {0x1d173, 0x1d17a}, {0xe0000, 0xe0fff}};

// The length of the well-formed UTF-8 sequence at `text`, or 0.
static size_t sequence_length(const unsigned char *text) {
    const unsigned lead = text[0];
    if (lead < 0x80)
        return 1;
    if (lead == 0xc0 && text[1] == 0x80)
        return 2;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    const size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    const unsigned low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
    const unsigned high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < length; i++)
        if (text[i] < (i == 1 ? low : 0x80) || text[i] > (i == 1 ? high : 0xbf))
            return 0;
    return length;
}

Character unicode_next(const char *text) {
    const unsigned char *at = (const unsigned char *)text;
    const size_t length = sequence_length(at);
    if (!length)
        return (Character){*at, 1, false};
    Character character = {length == 1 ? *at : *at & (0x7fU >> length), length, true};
    for (size_t i = 1; i < length; i++)
        character.code = character.code << 6 | (at[i] & 0x3fU);
    for (size_t i = 0; i < COUNT_OF(UNPRINTABLE) && character.code >= UNPRINTABLE[i][0]; i++)
        character.is_printable &= character.code > UNPRINTABLE[i][1];
    return character;
}

void unicode_mask_unprintable(char *text) {
    while (*text) {
        const Character character = unicode_next(text);
        if (!character.is_printable)
            memset(text, '?', character.bytes);
        text += character.bytes;
    }
}
