// Files that belong together, such as a key and its public file, get their names together.
//
// No system call renames several files at once. So once all are on disk, a plan of the renames goes
// into the lock file of each, and only then is any renamed. Whoever next takes one of those names
// finds the plan and carries it out. Nothing is ever undone, since a key that has its name may have
// been used. If the finder is the same command on the same inputs, there is nothing left for it to
// do but to report what the first run would have. Nothing here is collective.
#pragma once

#include "base/summary.h"
#include "kernels/arith/blake2s.h"
#include "output/pending.h"

// The end of one execution of a command, from its last file to its summary.
typedef struct Completion {
    Arena *arena;   // frees none of the waiting files before `together_close`
    Digest command; // of its name and options
    Touched *touched;
    Summary *summary;
    const char *checkpoint; // a directory that has served, once the files have their names
    bool has_waiting;       // on every rank
    PendingFile **waiting;  // on rank 0
    size_t waiting_count;
    // An earlier run had done all the work. The three fields above `has_waiting` are now that
    // run's, and this one is unwinding with a failure that means nothing.
    bool found_done;
    const char **planned; // the names whose lock files hold the plan
    size_t planned_count;
} Completion;

// Names the waiting files, if there are any. After a failure, either nothing has changed or the
// same command will complete the step. Signals that end the program wait for the last rename.
Status together_publish(Completion *completion);
// Forgets the plan. Call it last of all: from here on, the same command does its work again.
void together_close(Completion *completion);

// Carries out any plan in a lock that was just taken. `completion` may be NULL.
Status together_recover(NameLock *lock, const char *target, Completion *completion);
// The same, and removes what is left over, for a name that is not about to be written.
Status together_tidy(const char *path, Completion *completion);
