// The ranks of a job, each with its device, and the exchanges between them.
//
// Every rank calls every collective, in the same order. A collective does not fail: if a rank's
// device has failed, or an exchange breaks or passes its deadline, the whole job ends there with
// one message and STATUS_FAILED. With one rank a collective is a copy.
#pragma once

#include <stdint.h>

#include "kernels/kernels.h"

// What a run did on this rank, for the /run group.
typedef struct {
    uint64_t collectives, all_to_alls, bytes_sent;
    uint64_t sharded_rounds; // sumcheck rounds that exchanged partial sums
    uint64_t cells;          // committed cells that this rank held
} ClusterCounters;

typedef struct {
    void (*run)(void *context); // may be NULL
    void *context;
} Errand;

typedef struct {
    int rank, size;
    unsigned lg_size; // rounded up
    Device *device;
    ClusterCounters counters;
    struct Transport *transport; // NULL when alone or dry
    struct Phases *phases;       // NULL when nothing is timed
    Errand errand;               // see `cluster_run_errand`
} Cluster;

// A cluster of one, with no MPI behind it and nothing to close.
Cluster cluster_alone(Device *device);
// Rank 0 of `size` ranks on a dry device: collectives are counted, and move nothing.
// On a live device it times one rank's share, taking the others to hold the same data.
Cluster cluster_dry(Device *device, int size);
// `what` is such as "a single ntt".
Status cluster_require_power_of_two(const Cluster *cluster, const char *what);
// If so, values are not those of a real run, and mean nothing.
static inline bool cluster_is_simulated(const Cluster *cluster) {
    return cluster->size > 1 && !cluster->transport;
}

// The ranks in equal teams of consecutive ranks.
typedef struct {
    Cluster *team; // this rank's
    // The ranks at this rank's place in every team, in the teams' order; NULL if there is one team.
    Cluster *across;
    Cluster *whole; // all ranks, if there is an `across`
    // If it is over 1, no team can hold a model's weights, and at least so many hold them together.
    size_t least_crew;
} Teams;
// `size` is a power of two that divides the count of ranks. The result lasts as long as the device.
Teams cluster_teams(Cluster *cluster, int size);
// Moves what the teams have counted to the cluster's own counters.
void cluster_collect_counters(Teams teams);

// Ends the phase under way and charges the time from here on to `name`, a string literal.
// Time adds up over phases of the same name.
void cluster_phase(Cluster *cluster, const char *name);

// Device memory, in queue order; `from` and `to` do not overlap.
// `to` gets every rank's `bytes`, in rank order.
void cluster_all_gather(Cluster *cluster, void *to, const void *from, size_t bytes);
// Block q of `from` goes to rank q, and block q of `to` comes from it; a block is `bytes` long.
void cluster_all_to_all(Cluster *cluster, void *to, const void *from, size_t bytes);
// From rank 0, in place.
void cluster_broadcast(Cluster *cluster, void *memory, size_t bytes);

// Host memory.
void cluster_host_all_gather(Cluster *cluster, void *to, const void *from, size_t bytes);
void cluster_host_broadcast(Cluster *cluster, void *memory, size_t bytes);

// Every rank's bytes, of any lengths, end to end in rank order: on rank 0, or `everywhere`.
Bytes *cluster_collect(Arena *arena, Cluster *cluster, const Bytes *own, bool everywhere);

// Gives every rank the status and message of the lowest rank that failed, or STATUS_OK.
Status cluster_agree(Cluster *cluster, Status status);
// Whether it holds on any rank.
bool cluster_any(Cluster *cluster, bool condition);

// This rank's part when `total` independent items are dealt out in contiguous ranges.
Range cluster_range(const Cluster *cluster, size_t total);

// For working through that part in chunks of at most `chunk` items, in step with the other ranks:
// all ranks get the same number of chunks, of which the last may be empty.
size_t cluster_chunk_count(const Cluster *cluster, size_t total, size_t chunk);
Range cluster_chunk(const Cluster *cluster, size_t total, size_t chunk, size_t index);
