// Turns a crash or an endless loop of HDF5 on a damaged file into an error that names the file.
//
// HDF5 1.10 trusts its own structures, and checksums can only be reached through them. One flipped
// bit in a group's "undefined" address makes a read near 2^64 wrap round, and one in the heap of
// strings can make it loop. A child process would survive that, but forking a rank that holds
// gigabytes is slow, so only files from strangers are read that way.
#pragma once

// For a program's main thread. Elsewhere, and so in a library, the other calls do nothing.
void watchdog_enable(void);
// A crash, or seconds of computing, between the two ends the process as bad input. They may nest.
void watchdog_begin(const char *path);
void watchdog_end(void);
