// What must be known of a file by its format alone.
#pragma once

#include <stdbool.h>

typedef struct {
    const char *format;
    // What messages call it, if it cannot be made again; otherwise NULL.
    const char *irreplaceable;
    // Nothing else would notice damage to it. Proofs and what they name are checked by `verify`.
    bool checksummed;
} FileKind;

// All false and NULL for a format that needs no care.
FileKind file_kind(const char *format);
