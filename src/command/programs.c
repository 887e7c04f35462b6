#include "command/programs.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/signals.h"
#include "files/touched.h"

extern char **environ;

const char *program_path(Arena *arena) {
    char *path = arena_alloc(arena, PATH_MAX, 1);
    return readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? path : "tessera";
}

// Relative to the program, so that an installation can be moved.
const char *resource_path(Arena *arena, const char *name) {
    const char *directory = dirname(arena_printf(arena, "%s", program_path(arena)));
    const char *in_build_tree = arena_printf(arena, "%s/share/tessera/%s", directory, name);
    return access(in_build_tree, F_OK) == 0
               ? in_build_tree
               : arena_printf(arena, "%s/%s/%s", directory, TESSERA_RESOURCES, name);
}

// Returns an errno value.
static int spawn(const Program *program, FILE *input, pid_t *child) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (input)
        posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
    if (program->output_to_log)
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    sigset_t blocked;
    sigemptyset(&blocked);
    if (!program->takes_stop_requests)
        sigaddset(&blocked, SIGUSR1);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    const int error = posix_spawnp(child, program->arguments[0], &actions, &attributes,
                                   (char *const *)program->arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

Status run_program(const Program *program, int *exit_status) {
    FILE *input = program->input ? tmpfile() : NULL;
    pid_t child = 0;
    int ending = 0;
    fflush(stdout);
    const bool ready = !program->input ||
                       (input && fputs(program->input, input) >= 0 && !fseek(input, 0, SEEK_SET));
    log_child(true, program->reports ? fileno(program->reports) : -1);
    int error = ready ? spawn(program, input, &child) : errno;
    signals_forward_to(error ? 0 : child);
    if (!error && waitpid(child, &ending, 0) < 0)
        error = errno;
    signals_forward_to(0);
    log_child(false, -1);
    if (input)
        fclose(input);
    if (error)
        return FAIL(STATUS_FAILED, "cannot run %s: %s", program->arguments[0], strerror(error));
    if (WIFSIGNALED(ending))
        return FAIL(STATUS_FAILED, "%s was ended by a signal: %s", program->arguments[0],
                    strsignal(WTERMSIG(ending)));
    *exit_status = WEXITSTATUS(ending);
    return STATUS_OK;
}

static const char *python_interpreter(void) {
    const char *chosen = getenv("TESSERA_PYTHON");
    if (chosen && *chosen)
        return chosen;
    return access(TESSERA_PYTHON, X_OK) == 0 ? TESSERA_PYTHON : "python3";
}

static void close_file(void *file) {
    (void)fclose(file);
}

// It has no name, and a child process inherits its descriptor.
static Status open_shared_file(Arena *arena, FILE **file) {
    *file = tmpfile();
    if (!*file)
        return FAIL(STATUS_FAILED, "cannot make a temporary file: %s", strerror(errno));
    arena_defer(arena, close_file, *file);
    return STATUS_OK;
}

static void read_shared_file(FILE *file, Bytes *bytes) {
    char piece[1 << 12];
    for (ssize_t count;
         (count = pread(fileno(file), piece, sizeof piece, (off_t)bytes->count)) > 0;)
        bytes_append(bytes, piece, (size_t)count);
}

// As analysis/tessera/touched.py lists them.
static void note_touched(Arena *arena, FILE *list) {
    Bytes *bytes = arena_bytes(arena);
    read_shared_file(list, bytes);
    for (Fields fields = fields_of(bytes); fields.bytes_left && !fields.overrun;) {
        const bool was_read = strcmp(fields_text(&fields), "read") == 0;
        const char *path = fields_text(&fields);
        if (was_read)
            touched_note_read_earlier(path, file_state_take(&fields));
        else
            touched_note_written(path);
    }
}

Status run_python(Arena *arena, const char *subcommand, const char *const *own,
                  bool output_to_log) {
    const char *inherited = getenv("PYTHONPATH");
    const char *search = arena_printf(arena, "PYTHONPATH=%s%s%s", resource_path(arena, "python"),
                                      inherited ? ":" : "", inherited ? inherited : "");
    FILE *list, *reports;
    TRY(open_shared_file(arena, &list));
    TRY(open_shared_file(arena, &reports));
    const char *progress = arena_printf(arena, "TESSERA_PROGRESS=%d", fileno(reports));
    const char *touched = arena_printf(arena, "TESSERA_TOUCHED=%d", fileno(list));
    // A safe path keeps the working directory's files from standing in for modules.
    const char *const start[] = {
        "env", search,    touched,   progress, "PYTHONSAFEPATH=1", python_interpreter(),
        "-m",  "tessera", subcommand};
    size_t count = 0;
    while (own[count])
        count++;
    const char **arguments = ARENA_ALLOC(arena, const char *, COUNT_OF(start) + count + 1);
    memcpy(arguments, start, sizeof start);
    memcpy(arguments + COUNT_OF(start), own, count * sizeof *own);
    int code = 0;
    TRY(run_program(&(Program){arguments, .output_to_log = output_to_log, .reports = reports},
                    &code));
    note_touched(arena, list);
    if (code == STATUS_OK || code == STATUS_BAD_INPUT || code == STATUS_FAILED)
        return FAIL(code, "%s", ""); // Python has said why
    return FAIL(STATUS_FAILED,
                "%s could not start, or lacks a module (status %d); `pip install %s`, or set "
                "TESSERA_PYTHON to an interpreter that has the modules",
                python_interpreter(), code, resource_path(arena, "python"));
}

Status ask_python_about_text(Arena *arena, const Bytes *question, Bytes *reply) {
    FILE *file;
    TRY(open_shared_file(arena, &file));
    if (fwrite(question->items, 1, question->count, file) != question->count ||
        fseek(file, 0, SEEK_SET) != 0)
        return FAIL(STATUS_FAILED, "cannot write a temporary file: %s", strerror(errno));
    const char *const descriptor[] = {arena_printf(arena, "%d", fileno(file)), NULL};
    TRY(run_python(arena, "text", descriptor, true));
    read_shared_file(file, reply);
    return STATUS_OK;
}
