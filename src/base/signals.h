// What the program does when it is signalled: SIGUSR1 asks it to stop at the next checkpoint, and
// a signal that ends it first removes its unfinished files.
#pragma once

#include <stdbool.h>

// For a program; a library leaves signals alone.
void signals_install(void);
bool signals_stop_requested(void);
// Until it is called with 0, this child process gets those signals too.
void signals_forward_to(int process);

// From here on SIGTERM ends the program with this status. A launcher sends it to the other ranks
// once one has exited with a failure, and would report the signal in place of their status.
void signals_keep_status(int status);

// Between these two, a first signal that would end the program waits.
void signals_hold(void);
void signals_release(void);

// The path must stay valid until it is forgotten.
void temporary_remember(const char *path);
void temporary_forget(const char *path);
// In a forked child, for they are its parent's.
void temporary_forget_all(void);
// Safe in a signal handler.
void temporary_remove_all(void);
