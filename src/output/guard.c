#include "output/guard.h"

#include <string.h>
#include <unistd.h>

#include "base/watchdog.h"
#include "files/kinds.h"
#include "files/models.h"

// What to call the file if it cannot be made again, or else NULL. A damaged key still counts, so
// no more of it is read than is needed.
static const char *irreplaceable(Arena *arena, const char *path, const char **format) {
    StoreFile file;
    const char *command;
    Touched *touched = touched_watch(NULL); // looking at it does not make it an input
    const Status opened = store_open_any(arena, path, &file);
    touched_watch(touched);
    if (opened != STATUS_OK || store_text(&file, "/", "format", format) != STATUS_OK)
        return NULL;
    if (strcmp(*format, MODEL_FORMAT) == 0 &&
        store_text(&file, "/run", "command", &command) == STATUS_OK &&
        strcmp(command, "train") == 0)
        return "a trained model";
    return file_kind(*format).irreplaceable;
}

static Status guard_contents(Arena *arena, const char *path, const char *format,
                             Replacing replacing) {
    watchdog_begin(path);
    const char *found = NULL, *what = irreplaceable(arena, path, &found);
    watchdog_end();
    if (!what)
        return STATUS_OK;
    const bool is_like = format && strcmp(found, format) == 0;
    REQUIRE(is_like && replacing.replace_like,
            "%s is %s, which cannot be made again; name another file for the result%s", path, what,
            is_like ? ", or give --force to replace it" : "");
    return STATUS_OK;
}

Status guard_replacement(const char *path, const char *format, Replacing replacing) {
    if (replacing.succeeds) {
        REQUIRE(file_state_equal(*replacing.succeeds, file_state(path)),
                "%s was changed by another command while this one ran, and is left as that one "
                "made it",
                path);
        return STATUS_OK;
    }
    if (access(path, F_OK) != 0)
        return STATUS_OK;
    Arena arena = {0};
    const Status status = replacing.force || replacing.keep_existing
                              ? STATUS_OK
                              : guard_contents(&arena, path, format, replacing);
    arena_free(&arena);
    TRY(status);
    REQUIRE(replacing.force || !replacing.keep_existing,
            "%s exists, and is not replaced without --force; move it, or choose another name",
            path);
    const char *input = touched_read_as(path);
    REQUIRE(!input, "%s is an input of this command, and would be lost; choose another name",
            input);
    return STATUS_OK;
}
