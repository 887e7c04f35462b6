// Exchanges between some of the ranks, while the others go on with their work. They fail as
// collectives do.
#pragma once

#include "cluster/cluster.h"

typedef struct {
    int peer;
    bool is_sent; // or else received
    void *memory;
    size_t bytes;
} Parcel;

// Returns once all have arrived. Two ranks list the parcels that go from one to the other in the
// same order. A parcel to this rank itself is not allowed.
void cluster_trade(Cluster *cluster, const Parcel *parcels, size_t count);
// The same in host memory.
void cluster_host_trade(Cluster *cluster, const Parcel *parcels, size_t count);

// A few words for a rank that need not be waiting for them.
typedef struct {
    int peer;
    uint64_t words[3];
} Notice;

void cluster_notify(Cluster *cluster, Notice notice);
// False if none has come.
bool cluster_take_notice(Cluster *cluster, Notice *notice);

// Returns once `is_done` does, which it asks again and again.
void cluster_poll(Cluster *cluster, bool (*is_done)(void *context), void *context);
// Collective. Waits for all ranks, and meanwhile runs the errand again and again.
void cluster_meet(Cluster *cluster, Errand errand);

// Long work calls this often, so that a rank which others are waiting for can serve them.
static inline void cluster_run_errand(const Cluster *cluster) {
    if (cluster->errand.run)
        cluster->errand.run(cluster->errand.context);
}
