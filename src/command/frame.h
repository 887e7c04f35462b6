// Finding a command and executing it, for `main` and for the steps of a job file.
#pragma once

#include "command/command.h"

extern const Option common_options[];
bool option_is_common(const Option *option);
bool option_affects_result(const Option *option);

typedef struct {
    const Command *command;
    Options options;
    // For a step of a job. The first three are as in `Run`.
    const char *label;
    size_t step;
    bool owns_checkpoint;
    Summary *collector; // if not NULL, takes the summary in place of standard output
    // If not NULL, it is called on rank 0 once the results have their names. Until it has
    // succeeded, the same command can complete itself.
    Status (*record)(void *context, const Touched *touched);
    void *context;
} Invocation;

// Finds the command in a list that ends with NULL, and gives it its options, none of them set.
Status invocation_begin(Arena *arena, const Command *const *commands, const char *name,
                        Invocation *invocation);
// What can be checked without reading a file.
Status invocation_check(const Invocation *invocation);
bool command_uses_ranks(const Command *command);
// Collective over `world`, which has no device. Rank 0 prints the summary, but not the message.
Status invocation_execute(const Invocation *invocation, Cluster *world);
