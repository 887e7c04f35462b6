// What a workload is given. A workload, listed in workloads.def, is:
//
//     set up;  while (bench_next(bench)) { one run }  check the result;  bench->checked = true;
//
// It adds any figures of its own to `bench->summary`.
#pragma once

#include "base/log.h"
#include "base/random.h"
#include "bench/bench.h"
#include "proving/projection.h"

typedef struct {
    const BenchRequest *request;
    Arena *arena;
    Summary *summary;
    Cluster *cluster;
    const char *name;
    Seed seed;    // for random data; the same on every rank
    bool checked; // a workload that leaves this false has failed
    struct BenchClock *clock;
    Timeline timeline;            // of the last proof, if it had forks
    const Projection *projection; // in place of any run
} Bench;

// Collective. Ends the run under way, once the device and all ranks are done, and says whether to
// make another. The first run warms up, and is not counted.
bool bench_next(Bench *bench);
// Collective. Leaves out of this run's time what it has done so far, such as restoring its input.
void bench_restart_clock(Bench *bench);
// Takes so long off this rank's time for the run under way.
void bench_leave_out(Bench *bench, double seconds);
// Of the runs so far.
double bench_median_seconds(const Bench *bench);
// The value of --size, or else `standard`. The workload's line says what it counts.
size_t bench_size(Bench *bench, size_t standard);

#define WORKLOAD(name, function, purpose) Status function(Bench *bench);
#include "bench/workloads.def"
#undef WORKLOAD
