#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier): for sync_file_range
#include "cluster/shared_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "cluster/transport.h"
#include "kernels/arith/scalar.h"

enum { RELAY_BYTES = 16 << 20, EARLY_FLUSH_BYTES = 1 << 20 };

static Status system_failure(void) {
    return FAIL(STATUS_FAILED, "%s", strerror(errno));
}

void shared_file_look_again(const char *path) {
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s%s", *path == '/' ? "" : "./", path);
    for (char *slash = directory; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        const int descriptor = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (descriptor >= 0)
            close(descriptor);
        *slash = '/';
    }
}

// ROMIO takes what comes before a colon for the name of a file system.
bool shared_file_suits_mpi(const char *path) {
    return !strchr(path, ':');
}

Status shared_file_open(Cluster *cluster, const char *path, bool through_rank0, SharedFile *file) {
    *file = (SharedFile){.descriptor = -1};
    if (cluster->transport && !through_rank0 && shared_file_suits_mpi(path)) {
        shared_file_look_again(path);
        // MPI's open is collective, and need not return if only some ranks can see the file.
        Status status = cluster_agree(cluster, access(path, W_OK) ? system_failure() : STATUS_OK);
        if (status == STATUS_OK)
            status = cluster_agree(cluster, cluster->transport->file_open(path, &file->parallel));
        if (status != STATUS_OK)
            return FAIL(status, "%s; use a directory that all nodes share, or --io rank0",
                        status_message());
    } else {
        if (cluster->rank == 0)
            file->descriptor = open(path, O_WRONLY | O_CLOEXEC);
        const bool failed = cluster->rank == 0 && file->descriptor < 0;
        TRY(cluster_agree(cluster, failed ? system_failure() : STATUS_OK));
    }
    file->cluster = cluster;
    return STATUS_OK;
}

static Status write_fully(int descriptor, uint64_t offset, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t written =
            pwrite(descriptor, data + done, bytes - done, (off_t)(offset + done));
        if (written < 0)
            return system_failure();
        done += (size_t)written;
    }
    // The disk starts now, beside the work that follows. It is a hint: the last fsync tells of
    // errors.
    if (bytes >= EARLY_FLUSH_BYTES)
        sync_file_range(descriptor, (off_t)offset, (off_t)bytes, SYNC_FILE_RANGE_WRITE);
    return STATUS_OK;
}

typedef struct {
    uint64_t offset, bytes;
} Extent;

// Called by rank 0 and `peer`. Rank 0 takes all that is sent even once a write has failed.
static Status relay(SharedFile *file, int peer, Extent extent, const char *data, Status status) {
    const bool receiving = file->cluster->rank == 0;
    char *buffer = receiving ? HOST_ALLOC(char, min_size(extent.bytes, RELAY_BYTES)) : NULL;
    for (size_t done = 0; done < extent.bytes; done += RELAY_BYTES) {
        const size_t bytes = min_size(RELAY_BYTES, extent.bytes - done);
        const char *from = receiving ? buffer : data + done;
        cluster_host_trade(file->cluster,
                           &(Parcel){receiving ? peer : 0, !receiving, (char *)from, bytes}, 1);
        if (receiving && status == STATUS_OK)
            status = write_fully(file->descriptor, extent.offset + done, buffer, bytes);
    }
    free(buffer);
    return status;
}

static Status write_through_rank0(SharedFile *file, Extent mine, const void *data) {
    Cluster *cluster = file->cluster;
    Extent *extents = HOST_ALLOC(Extent, (size_t)cluster->size);
    cluster_host_all_gather(cluster, extents, &mine, sizeof mine);
    Status status = STATUS_OK;
    if (cluster->rank == 0)
        status = write_fully(file->descriptor, mine.offset, data, mine.bytes);
    for (int peer = 1; cluster->transport && peer < cluster->size; peer++)
        if (cluster->rank == 0 || cluster->rank == peer)
            status = relay(file, peer, extents[peer], data, status);
    free(extents);
    return status;
}

Status shared_file_write(SharedFile *file, uint64_t offset, const void *data, size_t bytes) {
    Cluster *cluster = file->cluster;
    return cluster_agree(cluster,
                         file->parallel
                             ? cluster->transport->file_write(file->parallel, offset, data, bytes)
                             : write_through_rank0(file, (Extent){offset, bytes}, data));
}

static Status close_file(SharedFile *file, bool keep) {
    const SharedFile closing = *file;
    *file = (SharedFile){0};
    if (closing.parallel)
        return closing.cluster->transport->file_close(closing.parallel, keep);
    return closing.descriptor >= 0 && close(closing.descriptor) != 0 && keep ? system_failure()
                                                                             : STATUS_OK;
}

Status shared_file_close(SharedFile *file) {
    Cluster *cluster = file->cluster;
    return cluster ? cluster_agree(cluster, close_file(file, true)) : STATUS_OK;
}

void shared_file_abandon(SharedFile *file) {
    if (file->cluster)
        close_file(file, false);
}
