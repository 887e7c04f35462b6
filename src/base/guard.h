// What happens when the program cannot go on: memory has run out, or an invariant is broken.
#pragma once

#include "base/status.h"

#ifdef __cplusplus
extern "C" {
#endif

// Runs `work`, and returns STATUS_FAILED at once if this thread calls `fatal` meanwhile. The work
// must hold no lock, and keep what it allocates in arenas that its caller frees.
Status guarded(Status (*work)(void *), void *context);

// Ends the innermost `guarded` with this message. Outside one, it removes unfinished files and ends
// the process with STATUS_FAILED.
void fatal(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

// For an invariant on which soundness, secrecy or users' files rest. It is checked in every build.
#define ENSURE(condition, why)                                                                     \
    ((condition) ? (void)0 : fatal("internal error in %s: %s", __func__, why))

// For any other invariant. It is checked in builds with TESSERA_CHECKS, which the tests use.
#ifdef TESSERA_CHECKS
#define ASSERT(condition) ENSURE(condition, #condition)
#else
#define ASSERT(condition) ((void)sizeof(!(condition)))
#endif

#ifdef __cplusplus
}
#endif
