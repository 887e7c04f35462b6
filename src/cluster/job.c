#include "cluster/job.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/phases.h"
#include "cluster/room.h"
#include "cluster/site.h"
#include "cluster/transport.h"

static void connect_part(Cluster *whole, int colour, Cluster *part) {
    mpi_connect_part(whole, colour, part);
#ifdef TESSERA_CUDA
    if (whole->transport->nccl && nccl_start(part, false) != STATUS_OK)
        whole->transport->abort(whole, STATUS_FAILED);
#endif
}

static void disconnect_parts(Transport *transport) {
    for (size_t i = 0; transport->parts && i < 2 * (size_t)TEAM_SIZES; i++) {
        Cluster *part = &transport->parts[i / 2][i % 2];
        if (!part->transport)
            continue;
#ifdef TESSERA_CUDA
        nccl_stop(part);
#endif
        mpi_disconnect_part(part);
    }
    free(transport->parts);
    transport->parts = NULL;
}

Status job_start(Cluster *cluster) {
    const Launch launch = launch_from_environment();
    *cluster = cluster_alone(NULL);
    if (launch.size <= 1)
        return STATUS_OK;
    cluster->rank = launch.rank;
    if (launch.lacks_process_manager)
        return FAIL(STATUS_BAD_INPUT,
                    "srun started %d tasks that MPI cannot connect; use srun --mpi=pmix",
                    launch.size);
    TRY(mpi_start(cluster, launch.size));
    cluster->transport->connect_part = connect_part;
    if (!getenv("OMP_NUM_THREADS"))
        omp_set_num_threads(cluster->transport->cores);
    return STATUS_OK;
}

Status job_conclude(Cluster *cluster, Status status) {
    return cluster->transport ? mpi_conclude(cluster, status) : status;
}

void job_stop(Cluster *cluster) {
    job_close_device(cluster);
    if (cluster->transport)
        mpi_stop(cluster);
}

typedef struct {
    unsigned char uuid[16];
    char host[HOST_NAME_BYTES];
} Seat;

// Counts the ranks on this rank's GPU, itself included.
static Status check_seats(Cluster *cluster, int visible, bool share_gpu, size_t *sharers) {
    Seat mine, *seats = HOST_ALLOC(Seat, (size_t)cluster->size);
    memcpy(mine.uuid, cluster->device->uuid, sizeof mine.uuid);
    host_name(mine.host);
    cluster_host_all_gather(cluster, seats, &mine, sizeof mine);
    int other = -1;
    *sharers = 1;
    for (int rank = cluster->size; rank-- > 0;)
        if (rank != cluster->rank && memcmp(&seats[rank], &mine, sizeof mine) == 0) {
            other = rank;
            ++*sharers;
        }
    free(seats);
    const int local_size = cluster->transport->local_size;
    if (other >= 0 && !share_gpu)
        return FAIL(
            STATUS_BAD_INPUT,
            "ranks %d and %d have the same GPU on %s, where %d ranks see %d; start one rank "
            "per GPU (Slurm: --gpus-per-node=N --ntasks-per-node=N --gpu-bind=none), or "
            "pass --share-gpu or --backend cpu",
            cluster->rank, other, mine.host, local_size, visible);
    if (other < 0 && visible < local_size)
        log_warning("each rank sees only its own GPU, which can stop NCCL from connecting them; "
                    "use --gpus-per-node and --gpu-bind=none, not --gpus-per-task");
    return STATUS_OK;
}

static Status open_gpu(Cluster *cluster, int visible, Device *device) {
    if (visible > 0) {
        const int local_rank = cluster->transport ? cluster->transport->local_rank : 0;
        return device_open(device, BACKEND_CUDA, local_rank % visible);
    }
#ifdef TESSERA_CUDA
    return FAIL(STATUS_FAILED,
                "no usable GPU (%s): check nvidia-smi and CUDA_VISIBLE_DEVICES, ask the "
                "scheduler for GPUs, or pass --backend cpu",
                device_gpu_absence());
#else
    return device_open(device, BACKEND_CUDA, 0);
#endif
}

static Status connect_gpus(Cluster *cluster, int visible, bool share_gpu) {
    size_t sharers;
    TRY(cluster_agree(cluster, check_seats(cluster, visible, share_gpu, &sharers)));
    cluster->device->capacity -= room_for_nccl(cluster->device->capacity);
    cluster->device->capacity /= sharers;
#ifdef TESSERA_CUDA
    TRY(nccl_start(cluster, share_gpu));
#endif
    return STATUS_OK;
}

Status job_open_device(Cluster *cluster, BackendChoice choice, bool share_gpu, Device *device) {
    const int visible = choice == CHOOSE_CPU ? 0 : device_gpu_count();
    // One GPU anywhere decides for CUDA: a node that has lost its GPUs is then an error, and not a
    // reason for the whole job to crawl.
    const bool cuda = cluster_any(cluster, visible > 0 || choice == CHOOSE_CUDA);
    if (!cuda && choice == CHOOSE_AUTO && site_gpus_granted())
        log_warning("the job was given GPUs, but runs on the CPU: %s", device_gpu_absence());
    *device = (Device){.status = STATUS_FAILED}; // not live until it is opened
    Status status = cluster_agree(cluster, cuda ? open_gpu(cluster, visible, device)
                                                : device_open(device, BACKEND_CPU, 0));
    cluster->device = device;
    if (status == STATUS_OK && cluster->transport) {
        cluster->transport->device_exchange = cluster->transport->host_exchange;
        if (cuda)
            status = connect_gpus(cluster, visible, share_gpu);
        else
            device->capacity /= (size_t)cluster->transport->local_size;
    }
    if (status != STATUS_OK)
        job_close_device(cluster);
    return status;
}

void job_close_device(Cluster *cluster) {
    if (!cluster->device)
        return;
    if (cluster->transport)
        disconnect_parts(cluster->transport);
#ifdef TESSERA_CUDA
    if (cluster->transport)
        nccl_stop(cluster);
#endif
    device_mark(cluster->device, NULL);
    device_close(cluster->device);
    cluster->device = NULL;
}

JobVersions job_versions(void) {
    JobVersions versions = {0};
    mpi_version(versions.mpi, sizeof versions.mpi);
#ifdef TESSERA_CUDA
    nccl_versions(&versions);
#endif
    return versions;
}
