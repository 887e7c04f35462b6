#include "cluster/peers.h"

#include "base/log.h"
#include "cluster/phases.h"
#include "cluster/transport.h"

void cluster_trade(Cluster *cluster, const Parcel *parcels, size_t count) {
    cluster_device_exchange(cluster,
                            &(Exchange){EXCHANGE_TRADE, .parcels = parcels, .parcel_count = count});
}

void cluster_host_trade(Cluster *cluster, const Parcel *parcels, size_t count) {
    cluster_host_exchange(cluster,
                          &(Exchange){EXCHANGE_TRADE, .parcels = parcels, .parcel_count = count});
}

void cluster_notify(Cluster *cluster, Notice notice) {
    cluster->transport->notify(cluster, notice);
}

bool cluster_take_notice(Cluster *cluster, Notice *notice) {
    return cluster->transport->take_notice(cluster, notice);
}

void cluster_poll(Cluster *cluster, bool (*is_done)(void *context), void *context) {
    const double start = clock_seconds();
    while (!is_done(context))
        cluster->transport->idle(cluster, start, true);
    phases_add_communication(cluster, clock_seconds() - start);
}

void cluster_meet(Cluster *cluster, Errand errand) {
    if (cluster->transport)
        cluster->transport->meet(cluster, errand);
}

Bytes *cluster_collect(Arena *arena, Cluster *cluster, const Bytes *own, bool everywhere) {
    Bytes *all = arena_bytes(arena);
    bytes_append(all, own->items, own->count);
    if (!cluster->transport)
        return all;
    const size_t ranks = (size_t)cluster->size;
    size_t *lengths = ARENA_ALLOC(arena, size_t, ranks), total = 0;
    cluster_host_all_gather(cluster, lengths, &own->count, sizeof *lengths);
    for (size_t rank = 0; rank < ranks; rank++)
        total += lengths[rank];
    all->count = everywhere || cluster->rank == 0 ? total : 0;
    all->items = list_reserve(all->items, &all->capacity, all->count + 1, 1);
    Parcel *parcels = ARENA_ALLOC(arena, Parcel, ranks);
    parcels[0] = (Parcel){0, true, own->items, own->count};
    for (size_t rank = 1, at = lengths[0]; cluster->rank == 0 && rank < ranks;
         at += lengths[rank++])
        parcels[rank - 1] = (Parcel){(int)rank, false, all->items + at, lengths[rank]};
    cluster_host_trade(cluster, parcels, cluster->rank == 0 ? ranks - 1 : 1);
    if (everywhere)
        cluster_host_broadcast(cluster, all->items, total);
    return all;
}
