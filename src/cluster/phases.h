// Where one rank's time went.
#pragma once

#include "cluster/cluster.h"

enum { MAX_PHASES = 48, HOST_NAME_BYTES = 64 };

typedef struct {
    char name[32];
    double seconds;
    double communication_seconds; // the part spent in collectives, waiting for others included
} Phase;

// Start from {0}. Plain data, which ranks exchange.
typedef struct Phases {
    Phase list[MAX_PHASES]; // the last takes any overflow
    size_t count, current;
    double since;
    bool stopped; // no more time is added
} Phases;

// Waits for the device, and brings the phase under way up to date.
void phases_settle(Cluster *cluster);
// As `cluster_phase`, without waiting for the device: for the host's work beside its queue.
void phases_switch(Cluster *cluster, const char *name);
void phases_add_communication(Cluster *cluster, double seconds);
// Forgets the times and counters so far, and the device's peak. The phase under way goes on.
void phases_reset(Cluster *cluster);

void host_name(char name[HOST_NAME_BYTES]);
