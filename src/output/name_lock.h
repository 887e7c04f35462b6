// The right to write under one name: a lock on the file NAME.partial-lock, which its holder
// removes.
//
// The system releases the lock of a process that is killed, so its next holder knows that any
// NAME.partial-… is left over. The lock is not on the result itself, where MPI-IO takes its own.
// Where a file system has no locks, a run takes over from any other: that one's unfinished files
// are removed, and it fails when it comes to name them.
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "base/status.h"

#define PARTIAL_INFIX ".partial-"
#define LOCK_SUFFIX PARTIAL_INFIX "lock"

typedef struct NameLock NameLock;

// Waits a few seconds for another holder, if `patient`. `shown` is the name for messages. The lock
// is given up with the arena at the latest, and its file is then left as it is.
Status name_lock_take(Arena *arena, const char *target, const char *shown, bool patient,
                      NameLock **lock);
void name_lock_give_up(NameLock *lock);
// Removes the lock's file, and gives the lock up. It takes NULL, and may be called again.
void name_lock_remove(NameLock *lock);
// Removes the unfinished files that earlier holders left.
void name_lock_sweep(const NameLock *lock);

// A note in the lock's file, which outlives a holder that is killed. Only this user's is read.
Bytes *name_lock_read_note(Arena *arena, const NameLock *lock);
// False, with errno set, unless the note is on disk.
bool name_lock_write_note(const NameLock *lock, const Bytes *note);

// With errno's cause. A full disk is a failure, and anything else is a wrong path.
Status cannot_write(const char *shown);
