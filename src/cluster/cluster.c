#include "cluster/cluster.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "cluster/phases.h"
#include "cluster/transport.h"
#include "kernels/arith/scalar.h"

Cluster cluster_alone(Device *device) {
    return cluster_dry(device, 1);
}

Cluster cluster_dry(Device *device, int size) {
    return (Cluster){.size = size, .lg_size = lg_ceil((uint64_t)size), .device = device};
}

Status cluster_require_power_of_two(const Cluster *cluster, const char *what) {
    if (is_pow2((uint64_t)cluster->size))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s needs a power of two of ranks, not %d; start %zu or %zu",
                what, cluster->size, pow2(cluster->lg_size - 1), pow2(cluster->lg_size));
}

static Cluster *part_of(Cluster *whole, Cluster *part, int colour, int rank, int size) {
    if (size == whole->size)
        return whole;
    if (part->size == 0) {
        *part = cluster_dry(whole->device, size);
        part->rank = rank;
        if (size > 1)
            whole->transport->connect_part(whole, colour, part);
    }
    part->phases = whole->phases;
    return part;
}

Teams cluster_teams(Cluster *cluster, int size) {
    ASSERT(is_pow2((uint64_t)size) && cluster->size % size == 0);
    if (size == cluster->size)
        return (Teams){.team = cluster};
    Transport *transport = cluster->transport;
    if (!transport->parts)
        transport->parts = host_alloc(TEAM_SIZES, sizeof *transport->parts);
    Cluster *parts = transport->parts[lg_ceil((uint64_t)size)];
    const int team = cluster->rank / size, place = cluster->rank % size;
    Teams teams = {.team = part_of(cluster, &parts[0], team, place, size)};
    teams.whole = cluster;
    teams.across = part_of(cluster, &parts[1], place, team, cluster->size / size);
    return teams;
}

static void move_counters(Cluster *to, Cluster *from) {
    if (to == from)
        return;
    to->counters.collectives += from->counters.collectives;
    to->counters.all_to_alls += from->counters.all_to_alls;
    to->counters.bytes_sent += from->counters.bytes_sent;
    to->counters.sharded_rounds += from->counters.sharded_rounds;
    to->counters.cells += from->counters.cells;
    from->counters = (ClusterCounters){0};
}

void cluster_collect_counters(Teams teams) {
    if (!teams.across)
        return;
    move_counters(teams.whole, teams.team);
    move_counters(teams.whole, teams.across);
}

static void count_exchange(Cluster *cluster, const Exchange *exchange) {
    if (cluster->size == 1)
        return;
    ClusterCounters *counters = &cluster->counters;
    for (size_t i = 0; i < exchange->parcel_count; i++)
        counters->bytes_sent += exchange->parcels[i].is_sent ? exchange->parcels[i].bytes : 0;
    counters->collectives++;
    counters->all_to_alls += exchange->pattern == EXCHANGE_ALL_TO_ALL;
    if (exchange->pattern == EXCHANGE_BROADCAST)
        counters->bytes_sent += cluster->rank == 0 ? exchange->bytes : 0;
    else
        counters->bytes_sent += exchange->bytes * (uint64_t)(cluster->size - 1);
}

// With nobody to talk to, every other rank is taken to hold what this one holds.
static void mirror_on_device(Cluster *cluster, const Exchange *exchange) {
    const size_t all = exchange->bytes * (size_t)cluster->size;
    if (exchange->pattern == EXCHANGE_ALL_TO_ALL)
        device_copy(cluster->device, exchange->to, exchange->from, all);
    if (exchange->pattern != EXCHANGE_ALL_GATHER)
        return;
    device_copy(cluster->device, exchange->to, exchange->from, exchange->bytes);
    for (size_t done = exchange->bytes; done < all; done *= 2)
        device_copy(cluster->device, (char *)exchange->to + done, exchange->to,
                    min_size(done, all - done));
}

void cluster_device_exchange(Cluster *cluster, const Exchange *exchange) {
    count_exchange(cluster, exchange);
    if (!cluster->transport) {
        mirror_on_device(cluster, exchange);
        return;
    }
    // Waiting first keeps queued work out of the communication time, and a failed rank's
    // placeholders out of the exchange.
    if (device_wait(cluster->device) != STATUS_OK)
        cluster->transport->abort(cluster, STATUS_FAILED);
    const double start = clock_seconds();
    if (exchange->bytes || exchange->parcel_count)
        cluster->transport->device_exchange(cluster, exchange);
    phases_add_communication(cluster, clock_seconds() - start);
}

void cluster_host_exchange(Cluster *cluster, const Exchange *exchange) {
    count_exchange(cluster, exchange);
    if (!exchange->bytes && !exchange->parcel_count)
        return;
    if (cluster->transport) {
        const double start = clock_seconds();
        cluster->transport->host_exchange(cluster, exchange);
        phases_add_communication(cluster, clock_seconds() - start);
    } else if (exchange->pattern == EXCHANGE_ALL_GATHER) {
        for (size_t rank = 0; rank < (size_t)cluster->size; rank++)
            memcpy((char *)exchange->to + rank * exchange->bytes, exchange->from, exchange->bytes);
    }
}

void cluster_all_gather(Cluster *cluster, void *to, const void *from, size_t bytes) {
    cluster_device_exchange(cluster, &(Exchange){EXCHANGE_ALL_GATHER, to, from, bytes});
}

void cluster_all_to_all(Cluster *cluster, void *to, const void *from, size_t bytes) {
    cluster_device_exchange(cluster, &(Exchange){EXCHANGE_ALL_TO_ALL, to, from, bytes});
}

void cluster_broadcast(Cluster *cluster, void *memory, size_t bytes) {
    cluster_device_exchange(cluster, &(Exchange){EXCHANGE_BROADCAST, memory, memory, bytes});
}

void cluster_host_all_gather(Cluster *cluster, void *to, const void *from, size_t bytes) {
    cluster_host_exchange(cluster, &(Exchange){EXCHANGE_ALL_GATHER, to, from, bytes});
}

void cluster_host_broadcast(Cluster *cluster, void *memory, size_t bytes) {
    cluster_host_exchange(cluster, &(Exchange){EXCHANGE_BROADCAST, memory, memory, bytes});
}

void cluster_sign_message(const Cluster *cluster) {
    char host[HOST_NAME_BYTES];
    host_name(host);
    status_describe("rank %d on %s: %s", cluster->transport->whole->rank, host, status_message());
}

Status cluster_agree(Cluster *cluster, Status status) {
    uint8_t mine = (uint8_t)status, *all = HOST_ALLOC(uint8_t, (size_t)cluster->size);
    cluster_host_all_gather(cluster, all, &mine, 1);
    int first = 0, failures = 0;
    for (int rank = cluster->size; rank-- > 0;)
        if (all[rank] != STATUS_OK) {
            first = rank;
            failures++;
        }
    status = (Status)all[first];
    free(all);
    if (status == STATUS_OK || !cluster->transport)
        return status;

    if (cluster->rank == first && status == STATUS_FAILED && failures < cluster->size)
        cluster_sign_message(cluster);
    char message[STATUS_MESSAGE_BYTES] = "";
    snprintf(message, sizeof message, "%s", status_message());
    if (first != 0 && (cluster->rank == 0 || cluster->rank == first))
        cluster_host_trade(
            cluster, &(Parcel){first - cluster->rank, cluster->rank != 0, message, sizeof message},
            1);
    cluster_host_broadcast(cluster, message, sizeof message);
    return FAIL(status, "%s", message);
}

bool cluster_any(Cluster *cluster, bool condition) {
    uint8_t mine = condition, *all = HOST_ALLOC(uint8_t, (size_t)cluster->size);
    cluster_host_all_gather(cluster, all, &mine, 1);
    const bool any = memchr(all, 1, (size_t)cluster->size) != NULL;
    free(all);
    return any;
}

Range cluster_range(const Cluster *cluster, size_t total) {
    const size_t rank = (size_t)cluster->rank, size = (size_t)cluster->size;
    const size_t each = total / size, longer = total % size;
    return (Range){rank * each + min_size(rank, longer), each + (rank < longer)};
}

size_t cluster_chunk_count(const Cluster *cluster, size_t total, size_t chunk) {
    return div_ceil(div_ceil(total, (size_t)cluster->size), chunk);
}

Range cluster_chunk(const Cluster *cluster, size_t total, size_t chunk, size_t index) {
    const Range part = cluster_range(cluster, total);
    const size_t skipped = min_size(index * chunk, part.count);
    return (Range){part.first + skipped, min_size(chunk, part.count - skipped)};
}
