// Work that may crash, loop or take all memory, done in a forked process that answers by a stream.
// It is safe in a library: the child runs none of the host's signal or exit handlers, and nothing
// depends on its exit status, which a host that ignores SIGCHLD never gets.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/status.h"

typedef struct {
    unsigned seconds; // of the processor, so that a busy machine refuses nothing
    size_t bytes;     // of address space, on top of what the process has
} ChildLimits;

typedef struct {
    int process, stream;
    int patience_ms; // for a child that is blocked, and so uses no processor time
    bool ended;      // its stream has
} Child;

// `child_finish` must follow a success.
Status child_start(ChildLimits limits, Status (*work)(void *), void *context, Child *child);
// False if the child ended or fell silent first.
bool child_receive(Child *child, void *to, size_t bytes);
// Kills the child, unless its stream has ended, and waits for it.
void child_finish(Child *child);

// These two are for `work`.
void child_send(const void *from, size_t bytes);
// Ends the child if it computes for this long before the next call, whatever its limits leave.
void child_allow(double seconds);
