// What moves bytes between ranks, for this folder alone. The collectives reach it through
// pointers, so a program that never starts a job links neither MPI nor NCCL.
#pragma once

#include "cluster/job.h"
#include "cluster/peers.h"

typedef enum {
    EXCHANGE_ALL_GATHER,
    EXCHANGE_ALL_TO_ALL,
    EXCHANGE_BROADCAST,
    EXCHANGE_TRADE, // of parcels; only the ranks that have any call
} Pattern;

typedef struct {
    Pattern pattern;
    void *to;
    const void *from;
    size_t bytes; // of one block
    const Parcel *parcels;
    size_t parcel_count;
} Exchange;

enum { TEAM_SIZES = 31 };

typedef struct Transport {
    // Both return once the data has arrived.
    void (*host_exchange)(Cluster *, const Exchange *);
    void (*device_exchange)(Cluster *, const Exchange *);
    // As peers.h has them.
    void (*notify)(Cluster *, Notice);
    bool (*take_notice)(Cluster *, Notice *);
    void (*meet)(Cluster *, Errand);
    // One turn of a polling loop that began at `start`: gives the core away, and ends the job once
    // the deadline has passed.
    void (*idle)(Cluster *, double start, bool may_sleep);
    // Ends the job with this thread's message, whatever the other ranks are doing.
    void (*abort)(Cluster *, Status) __attribute__((noreturn));

    // Opening and closing are collective. Failures describe only their cause.
    Status (*file_open)(const char *path, void **file);
    Status (*file_write)(void *file, uint64_t offset, const void *data, size_t bytes);
    Status (*file_close)(void *file, bool keep);

    // Collective. Connects the ranks of one colour, in their order; `part` has its rank and size.
    void (*connect_part)(Cluster *whole, int colour, Cluster *part);

    Cluster *whole;     // all ranks of the job, for whom a rank that fails speaks
    void *communicator; // MPI's
    // By the logarithm of a team's size: a team and the ranks across, once they are asked for.
    Cluster (*parts)[2];
    int local_rank, local_size; // among the ranks of this host
    int cores;                  // this rank's fair share
    double deadline_s;
    size_t max_message_bytes;
    struct Nccl *nccl;
} Transport;

// Run, count and time an exchange.
void cluster_device_exchange(Cluster *cluster, const Exchange *exchange);
void cluster_host_exchange(Cluster *cluster, const Exchange *exchange);
// Puts this rank and its host before the message.
void cluster_sign_message(const Cluster *cluster);

Status mpi_start(Cluster *cluster, int expected_size);
Status mpi_conclude(Cluster *cluster, Status status);
void mpi_connect_part(Cluster *whole, int colour, Cluster *part);
void mpi_disconnect_part(Cluster *part);
void mpi_stop(Cluster *cluster);
void mpi_version(char *text, size_t bytes);

Status nccl_start(Cluster *cluster, bool shared_gpus);
void nccl_stop(Cluster *cluster);
void nccl_versions(JobVersions *versions);
