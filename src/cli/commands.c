#include "cli/command.h"

const Command *const all_commands[] = {
#define COMMAND(name) &name##_command,
#include "cli/commands.def"
    NULL};
