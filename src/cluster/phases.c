#include "cluster/phases.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

static void charge_time(Phases *phases) {
    const double now = clock_seconds();
    if (phases->count && !phases->stopped)
        phases->list[phases->current].seconds += now - phases->since;
    phases->since = now;
}

void phases_settle(Cluster *cluster) {
    if (!cluster->phases)
        return;
    Device *device = cluster->device;
    if (device && device_is_live(device)) // a failure stays on the device, for its next wait
        device->kernels->memory->wait(device);
    charge_time(cluster->phases);
}

void cluster_phase(Cluster *cluster, const char *name) {
    phases_settle(cluster);
    phases_switch(cluster, name);
}

void phases_switch(Cluster *cluster, const char *name) {
    Phases *phases = cluster->phases;
    if (!phases)
        return;
    log_phase(name);
    charge_time(phases);
    Phase *phase = phases->list;
    while (phase < phases->list + phases->count &&
           strncmp(phase->name, name, sizeof phase->name - 1) != 0)
        phase++;
    if (phase == phases->list + MAX_PHASES)
        snprintf((--phase)->name, sizeof phase->name, "other");
    else if (phase == phases->list + phases->count)
        snprintf(phases->list[phases->count++].name, sizeof phase->name, "%s", name);
    phases->current = (size_t)(phase - phases->list);
    if (cluster->device)
        device_mark(cluster->device, name);
}

void phases_add_communication(Cluster *cluster, double seconds) {
    if (cluster->phases && !cluster->phases->stopped)
        cluster->phases->list[cluster->phases->current].communication_seconds += seconds;
}

void phases_reset(Cluster *cluster) {
    cluster->counters = (ClusterCounters){0};
    if (cluster->device)
        cluster->device->peak_bytes = cluster->device->bytes_held;
    phases_settle(cluster);
    for (size_t i = 0; cluster->phases && i < MAX_PHASES; i++)
        cluster->phases->list[i].seconds = cluster->phases->list[i].communication_seconds = 0;
}

void host_name(char name[HOST_NAME_BYTES]) {
    memset(name, 0, HOST_NAME_BYTES);
    gethostname(name, HOST_NAME_BYTES - 1);
}
