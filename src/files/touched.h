// Which files a command has read and written, whether or not an option names them.
#pragma once

#include <stdbool.h>

#include "base/fields.h"

// One version of a file. All zero if there is no such file.
typedef struct {
    int64_t bytes, modified, inode; // times are in nanoseconds
    int64_t changed;                // which a rename or a new link moves too
} FileState;

FileState file_state(const char *path);
// Whether it is the same file, as far as can be told across a rename.
bool file_state_equal(FileState a, FileState b);
bool paths_name_one_file(const char *a, const char *b);
// Absolute, with links followed. Only its directory need exist; otherwise it is `path` itself.
const char *path_resolve(Arena *arena, const char *path);

typedef struct {
    const char *path;
    FileState before; // when it was first read, or before it was replaced
    bool read, written;
} Touch;

typedef struct {
    Arena *arena;
    Touch *items;
    size_t count, capacity;
} Touched;

Touched *touched_new(Arena *arena);
// From now on this thread's notes go there, or with NULL nowhere. Returns where they went before.
Touched *touched_watch(Touched *touched);
// `store_require_file` calls the first, and src/output the second, before the file is replaced.
void touched_note_read(const char *path);
void touched_note_written(const char *path);
// For a file that another process read, when it was in that state.
void touched_note_read_earlier(const char *path, FileState state);
// The name under which the file was read; NULL if it was not.
const char *touched_read_as(const char *path);

void file_state_put(Bytes *bytes, FileState state);
FileState file_state_take(Fields *fields);
void touch_put(Bytes *bytes, const Touch *touch);
Touch touch_take(Fields *fields);
