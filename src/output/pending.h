// A file that is written under a temporary name, beside the one that it will get. Nothing here is
// collective. Every result goes through it, and so past the guard.
#pragma once

#include "output/guard.h"
#include "output/name_lock.h"

typedef struct {
    const char *path;
    const char *format; // NULL if it is no file of ours
    Replacing replacing;
    bool secret; // mode 600
    bool unseen; // mode 600 until it is certain to get its name
    bool
        scratch; // part of a checkpoint, whose directory is tidied as a whole: no lock, and no note
} PendingSpec;

typedef struct {
    PendingSpec spec;
    const char *target; // with symbolic links followed
    const char *temporary, *lock_path;
    NameLock *lock;
    unsigned mode; // to get with its name; 0 to keep its own
    bool settled;  // it has its name, or a plan answers for it
} PendingFile;

// Takes the name, deals with what a killed run left under it, and asks the guard. Unless the file
// is settled by then, it is removed with the arena, or by a signal that ends the program.
// STATUS_BAD_INPUT if nothing can be written there. `completion` may be NULL; see together.h.
struct Completion;
Status pending_name(Arena *arena, PendingSpec spec, struct Completion *completion,
                    PendingFile **file);
// Creates the temporary file, empty. Others can learn its name before it exists.
Status pending_touch(PendingFile *file);
Status pending_flush(const PendingFile *file);
// Asks the guard again, since the work may have taken hours.
Status pending_approve(const PendingFile *file);
void pending_settle(PendingFile *file);
// Gives one flushed file its name.
Status pending_publish(PendingFile *file);
// Fills a touched file with these bytes, flushes it, and gives it its name.
Status pending_publish_bytes(PendingFile *file, const Bytes *bytes);

// Makes a name last through a power cut, on the file systems that can.
void flush_directory_of(const char *path);
