#include <string.h>

#include "cli/command.h"
#include "command/frame.h"
#include "command/programs.h"

static bool is_for_python(const Option *option) {
    return !option_is_common(option) || !strcmp(option->name, "json") ||
           !strcmp(option->name, "seed") || !strcmp(option->name, "force");
}

Status call_python(Call *call, const char *subcommand) {
    TRY(run_python(call->arena, subcommand, options_arguments(call->options, is_for_python),
                   call->summary->collected));
    call->summary->silent = true;
    return STATUS_OK;
}
