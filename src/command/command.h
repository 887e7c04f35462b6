// What a command declares, and what it is given. They are listed in cli/commands.def.
#pragma once

#include "base/log.h"
#include "base/random.h"
#include "base/summary.h"
#include "command/options.h"
#include "output/output.h"

// Under a launcher, the first two start no MPI, and run on rank 0 alone unless
// the command gives a verdict.
typedef enum {
    ON_HOST, // `cluster->device` is NULL
    ON_ONE_DEVICE,
    ON_ANY_RANKS,
    ON_POWER_OF_TWO_RANKS,
    ON_RANKS_WITHOUT_DEVICE,
} Placement;

// One execution of a command. It ends with the ranks agreeing on its status, rank 0 printing the
// summary or the message, and the arena being freed.
typedef struct {
    Arena *arena;
    const Options *options;
    Summary *summary;
    Cluster *cluster;
    const Run *run; // for `output_create`; `run->seeded` tells of --seed
} Call;

typedef struct {
    const char *name;
    const char *purpose; // one line
    const char *details; // for --help; may be NULL
    // Its own. Every command also takes those in `common_options`.
    const Option *options;
    Placement placement;
    // Its status 0 says that this very process checked something. So every process runs it,
    // whatever its rank, and a job never skips it.
    bool gives_verdict;
    Status (*run)(Call *);
    // Optional: refuses combinations of options before any work starts, reading no file.
    Status (*check)(const Options *);
} Command;
