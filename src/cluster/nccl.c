// The NCCL transport, for device memory, on the device's own stream.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/transport.h"

struct Nccl {
    ncclComm_t communicator;
};

static void check(Cluster *cluster, ncclResult_t result) {
    if (result != ncclSuccess)
        cluster->transport->abort(cluster,
                                  FAIL(STATUS_FAILED, "NCCL: %s: %s; NCCL_DEBUG=WARN says more",
                                       ncclGetErrorString(result), ncclGetLastError(NULL)));
}

// A stream that waits for a lost peer never ends, so it is polled beside NCCL's own error.
static void await(Cluster *cluster) {
    const double start = clock_seconds();
    cudaError_t state;
    while ((state = cudaStreamQuery(cluster->device->stream)) == cudaErrorNotReady) {
        ncclResult_t error;
        check(cluster, ncclCommGetAsyncError(cluster->transport->nccl->communicator, &error));
        check(cluster, error);
        cluster->transport->idle(cluster, start, true);
    }
    if (state != cudaSuccess)
        cluster->transport->abort(cluster, FAIL(STATUS_FAILED, "CUDA, during an exchange: %s",
                                                cudaGetErrorString(state)));
}

static void all_to_all(Cluster *cluster, const Exchange *exchange) {
    ncclComm_t communicator = cluster->transport->nccl->communicator;
    cudaStream_t stream = cluster->device->stream;
    check(cluster, ncclGroupStart());
    for (int peer = 0; peer < cluster->size; peer++) {
        const size_t bytes = exchange->bytes, at = (size_t)peer * bytes;
        check(cluster, ncclSend((const char *)exchange->from + at, bytes, ncclUint8, peer,
                                communicator, stream));
        check(cluster,
              ncclRecv((char *)exchange->to + at, bytes, ncclUint8, peer, communicator, stream));
    }
    check(cluster, ncclGroupEnd());
}

static void trade(Cluster *cluster, const Exchange *exchange) {
    ncclComm_t communicator = cluster->transport->nccl->communicator;
    cudaStream_t stream = cluster->device->stream;
    check(cluster, ncclGroupStart());
    for (const Parcel *at = exchange->parcels; at < exchange->parcels + exchange->parcel_count;
         at++)
        check(cluster,
              at->is_sent
                  ? ncclSend(at->memory, at->bytes, ncclUint8, at->peer, communicator, stream)
                  : ncclRecv(at->memory, at->bytes, ncclUint8, at->peer, communicator, stream));
    check(cluster, ncclGroupEnd());
}

static void nccl_exchange(Cluster *cluster, const Exchange *exchange) {
    ncclComm_t communicator = cluster->transport->nccl->communicator;
    cudaStream_t stream = cluster->device->stream;
    if (exchange->pattern == EXCHANGE_ALL_TO_ALL)
        all_to_all(cluster, exchange);
    else if (exchange->pattern == EXCHANGE_TRADE)
        trade(cluster, exchange);
    else if (exchange->pattern == EXCHANGE_ALL_GATHER)
        check(cluster, ncclAllGather(exchange->from, exchange->to, exchange->bytes, ncclUint8,
                                     communicator, stream));
    else
        check(cluster, ncclBroadcast(exchange->from, exchange->to, exchange->bytes, ncclUint8, 0,
                                     communicator, stream));
    await(cluster);
}

// NCCL refuses two ranks on one GPU of one host, so each poses as a host, and they use sockets.
static void pose_as_host(const Cluster *cluster) {
    char name[32];
    snprintf(name, sizeof name, "tessera-rank-%d", cluster->rank);
    setenv("NCCL_HOSTID", name, 1);
    setenv("NCCL_IB_DISABLE", "1", 0);
    if (cluster->transport->local_size == cluster->size)
        setenv("NCCL_SOCKET_IFNAME", "lo", 0);
}

// NCCL connects peers inside the first call that needs them, where no deadline reaches. Making
// those calls now, with every rank known to be here, also keeps that time out of the work's.
static void connect_peers(Cluster *cluster) {
    const size_t bytes = 16, all = bytes * (size_t)cluster->size;
    char *memory = DEVICE_ALLOC(cluster->device, char, 2 * all);
    device_zero(cluster->device, memory, 2 * all);
    cluster_all_gather(cluster, memory + all, memory, bytes);
    cluster_all_to_all(cluster, memory + all, memory, bytes);
    device_free(cluster->device, memory);
}

Status nccl_start(Cluster *cluster, bool shared_gpus) {
    if (shared_gpus)
        pose_as_host(cluster);
    ncclUniqueId id;
    if (cluster->rank == 0)
        check(cluster, ncclGetUniqueId(&id));
    cluster_host_broadcast(cluster, &id, sizeof id);
    struct Nccl *nccl = cluster->transport->nccl = HOST_ALLOC(struct Nccl, 1);
    check(cluster, ncclCommInitRank(&nccl->communicator, cluster->size, id, cluster->rank));
    cluster->transport->device_exchange = nccl_exchange;
    connect_peers(cluster);
    return cluster_agree(cluster, device_wait(cluster->device));
}

void nccl_stop(Cluster *cluster) {
    if (cluster->transport->nccl)
        ncclCommDestroy(cluster->transport->nccl->communicator);
    free(cluster->transport->nccl);
    cluster->transport->nccl = NULL;
}

void nccl_versions(JobVersions *versions) {
    int nccl = 0, driver = 0;
    ncclGetVersion(&nccl);
    cudaDriverGetVersion(&driver);
    snprintf(versions->nccl, sizeof versions->nccl, "%d.%d.%d", nccl / 10000, nccl / 100 % 100,
             nccl % 100);
    snprintf(versions->cuda_runtime, sizeof versions->cuda_runtime, "%d.%d", CUDART_VERSION / 1000,
             CUDART_VERSION / 10 % 100);
    if (driver)
        snprintf(versions->cuda_driver, sizeof versions->cuda_driver, "%d.%d", driver / 1000,
                 driver / 10 % 100);
}
