// A file that exists already, into which every rank writes its own bytes. Every call is
// collective and its status agreed; a message gives the cause, and leaves the name to the caller.
#pragma once

#include "cluster/cluster.h"

// Start from {0}, which is closed.
typedef struct {
    Cluster *cluster;
    void *parallel; // the MPI-IO handle; NULL when rank 0 writes for all
    int descriptor; // rank 0's, when it does
} SharedFile;

Status shared_file_open(Cluster *cluster, const char *path, bool through_rank0, SharedFile *file);
Status shared_file_write(SharedFile *file, uint64_t offset, const void *data, size_t bytes);
// The other ranks' writes are on disk after this; rank 0's own may still need an fsync.
Status shared_file_close(SharedFile *file);
// Closes a file that is not wanted, with no exchange beyond MPI's own.
void shared_file_abandon(SharedFile *file);

// Not collective. Call it before looking for a file that another node may have made. NFS goes on
// saying that a name is missing, for up to a minute, unless its directory is opened again.
void shared_file_look_again(const char *path);
// If not, rank 0 writes the file for all.
bool shared_file_suits_mpi(const char *path);
