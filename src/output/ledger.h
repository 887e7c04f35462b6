// The sums of what each rank has written to a file, until they become its /run/checksums.
#pragma once

#include "files/checksums.h"
#include "output/output.h"

// Every call takes a NULL ledger, which keeps nothing.
typedef struct Ledger Ledger;
Ledger *ledger_new(Arena *arena);

// Called by all ranks, in the same order; only rank 0's `bytes` counts. Gives the dataset's number.
size_t ledger_declare(Ledger *ledger, const char *dataset, size_t bytes);
// No byte may be recorded twice.
void ledger_record(Ledger *ledger, size_t dataset, size_t offset, const void *data, size_t bytes);
// Collective. Writes the blocks' sums.
void ledger_write(Ledger *ledger, Cluster *cluster, Output *output);
