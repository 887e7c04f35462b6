// What the program's commands share. They are listed in commands.def.
#pragma once

#include "command/command.h"

// Ends with NULL.
extern const Command *const all_commands[];

#define COMMAND(name) extern const Command name##_command;
#include "cli/commands.def"
#undef COMMAND

// Runs `python -m tessera SUBCOMMAND` with the command's own options as they were given (and
// --json and --seed), and returns its exit status. Python prints its own summary and messages.
Status call_python(Call *call, const char *subcommand);

// Adds to `tessera info` what is particular to a format. They are listed in formats.def.
#define FORMAT(format, describe) Status describe(const StoreFile *file, Summary *summary);
#include "cli/formats.def"
#undef FORMAT
