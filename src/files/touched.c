#include "files/touched.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static _Thread_local Touched *watching;

static int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

FileState file_state(const char *path) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return (FileState){0};
    return (FileState){.bytes = facts.st_size,
                       .modified = nanoseconds(facts.st_mtim),
                       .inode = (int64_t)facts.st_ino,
                       .changed = nanoseconds(facts.st_ctim)};
}

bool file_state_equal(FileState a, FileState b) {
    return a.bytes == b.bytes && a.modified == b.modified && a.inode == b.inode;
}

static const char *real_path(Arena *arena, const char *path) {
    char *real = realpath(path, NULL);
    arena_defer(arena, free, real);
    return real;
}

const char *path_resolve(Arena *arena, const char *path) {
    const char *whole = real_path(arena, path);
    if (whole)
        return whole;
    const char *directory = real_path(arena, dirname(arena_printf(arena, "%s", path)));
    return directory ? arena_printf(arena, "%s/%s", directory[1] ? directory : "",
                                    basename(arena_printf(arena, "%s", path)))
                     : path;
}

bool paths_name_one_file(const char *a, const char *b) {
    struct stat first, second;
    if (stat(a, &first) == 0 && stat(b, &second) == 0)
        return first.st_dev == second.st_dev && first.st_ino == second.st_ino;
    Arena arena = {0};
    const bool same = strcmp(path_resolve(&arena, a), path_resolve(&arena, b)) == 0;
    arena_free(&arena);
    return same;
}

static void release(void *touched) {
    free(((Touched *)touched)->items);
}

Touched *touched_new(Arena *arena) {
    Touched *touched = ARENA_ALLOC(arena, Touched, 1);
    touched->arena = arena;
    arena_defer(arena, release, touched);
    return touched;
}

Touched *touched_watch(Touched *touched) {
    Touched *before = watching;
    watching = touched;
    return before;
}

static Touch *find(const char *path) {
    const int64_t inode = file_state(path).inode;
    for (size_t i = 0; i < watching->count; i++) {
        Touch *touch = &watching->items[i];
        if (strcmp(touch->path, path) == 0 ||
            (inode && touch->before.inode == inode && paths_name_one_file(touch->path, path)))
            return touch;
    }
    return NULL;
}

static Touch *find_or_add(const char *path) {
    Touch *touch = find(path);
    if (touch)
        return touch;
    const Touch added = {arena_printf(watching->arena, "%s", path), file_state(path)};
    const size_t index = LIST_PUSH(*watching, added);
    return &watching->items[index];
}

void touched_note_read(const char *path) {
    if (watching)
        find_or_add(path)->read = true;
}

void touched_note_read_earlier(const char *path, FileState state) {
    if (!watching || touched_read_as(path))
        return;
    Touch *touch = find_or_add(path);
    touch->before = state;
    touch->read = true;
}

void touched_note_written(const char *path) {
    if (watching)
        find_or_add(path)->written = true;
}

const char *touched_read_as(const char *path) {
    const Touch *touch = watching ? find(path) : NULL;
    return touch && touch->read ? touch->path : NULL;
}

void file_state_put(Bytes *bytes, FileState state) {
    const int64_t numbers[] = {state.bytes, state.modified, state.inode, state.changed};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        fields_put_number(bytes, numbers[i]);
}

FileState file_state_take(Fields *fields) {
    FileState state;
    state.bytes = fields_number(fields);
    state.modified = fields_number(fields);
    state.inode = fields_number(fields);
    state.changed = fields_number(fields);
    return state;
}

void touch_put(Bytes *bytes, const Touch *touch) {
    fields_put_text(bytes, touch->path);
    file_state_put(bytes, touch->before);
    fields_put_number(bytes, touch->read);
    fields_put_number(bytes, touch->written);
}

Touch touch_take(Fields *fields) {
    Touch touch = {.path = fields_text(fields)};
    touch.before = file_state_take(fields);
    touch.read = fields_number(fields);
    touch.written = fields_number(fields);
    return touch;
}
