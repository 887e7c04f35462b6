// A file that is written under a temporary name, beside the one that it will get.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

typedef struct {
    const char *path;   // as the user named it
    const char *target; // with symbolic links followed
    const char *temporary;
    bool keep_existing;
} PendingFile;

// Creates the temporary file, empty. STATUS_BAD_INPUT if nothing can be written there.
Status pending_create(Arena *arena, const char *path, bool secret, bool keep_existing,
                      PendingFile *file);
// The same in two steps, so that others can learn the name before the file exists.
Status pending_name(Arena *arena, const char *path, bool keep_existing, PendingFile *file);
Status pending_touch(const PendingFile *file, bool secret);

Status pending_flush(const PendingFile *file);
// Takes the names that may not be replaced, all or none, and then renames the files in order.
Status pending_publish(PendingFile *const *files, size_t count);
