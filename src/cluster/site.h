// What the ranks were given to run on, and what about it would slow a job or end it later.
#pragma once

#include "cluster/cluster.h"
#include "cluster/phases.h"

typedef struct {
    char host[HOST_NAME_BYTES];
    Device device; // its pointers mean nothing on another rank
    // Its share of the host's.
    int cores;
    size_t host_bytes;
    int gpus_granted, ranks_on_host;
} SiteRank;

// The GPUs that Slurm gave this job on this node.
int site_gpus_granted(void);
// Collective. Every rank's, in order.
const SiteRank *site_survey(Arena *arena, Cluster *cluster);
// Each kind of problem once, for the first rank that has it, with its remedy. Ends with NULL.
const char **site_warnings(Arena *arena, const SiteRank *ranks, int count);
