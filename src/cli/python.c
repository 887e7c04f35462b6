#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "command/frame.h"
#include "command/programs.h"

static const char *python_interpreter(void) {
    const char *chosen = getenv("TESSERA_PYTHON");
    if (chosen && *chosen)
        return chosen;
    return access(TESSERA_PYTHON, X_OK) == 0 ? TESSERA_PYTHON : "python3";
}

static bool is_for_python(const Option *option) {
    return !option_is_common(option) || !strcmp(option->name, "json") ||
           !strcmp(option->name, "seed");
}

Status call_python(Call *call, const char *subcommand) {
    const char *inherited = getenv("PYTHONPATH");
    const char *search =
        arena_printf(call->arena, "PYTHONPATH=%s%s%s", resource_path(call->arena, "python"),
                     inherited ? ":" : "", inherited ? inherited : "");
    // A safe path keeps the working directory's files from standing in for modules.
    const char *const start[] = {"env", search,    "PYTHONSAFEPATH=1", python_interpreter(),
                                 "-m",  "tessera", subcommand};
    const char **own = options_arguments(call->options, is_for_python);
    const char **arguments =
        ARENA_ALLOC(call->arena, const char *, COUNT_OF(start) + call->options->count + 1);
    memcpy(arguments, start, sizeof start);
    for (size_t i = 0; own[i]; i++)
        arguments[COUNT_OF(start) + i] = own[i];
    int code = 0;
    TRY(run_program(&(Program){arguments, .output_to_log = call->summary->collected}, &code));
    call->summary->silent = code == STATUS_OK;
    if (code == STATUS_OK || code == STATUS_BAD_INPUT || code == STATUS_FAILED)
        return FAIL(code, "%s", ""); // Python has said why
    return FAIL(STATUS_FAILED,
                "%s failed (status %d). If a module is missing, `pip install %s`, or set "
                "TESSERA_PYTHON to an interpreter that has it",
                python_interpreter(), code, resource_path(call->arena, "python"));
}
