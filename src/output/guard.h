// What a result may replace. analysis/tessera/result_file.py has the same rules.
#pragma once

#include "base/status.h"
#include "files/touched.h"

// With {0}, a result replaces any file but an input and one that cannot be made again.
typedef struct {
    bool keep_existing; // it replaces nothing, as for keys
    bool replace_like;  // it may replace any file of its own format
    bool force;         // it may replace anything but an input
    // If not NULL, it is the next version of an input, and replaces only this one.
    const FileState *succeeds;
} Replacing;

// `format` is the result's, or NULL if it is no file of ours.
Status guard_replacement(const char *path, const char *format, Replacing replacing);
