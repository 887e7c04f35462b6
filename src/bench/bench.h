// Times a standard workload on random data, and checks its result. workloads.def lists them.
#pragma once

#include "base/summary.h"
#include "output/output.h"

enum { BENCH_MAX_RUNS = 1000 };

typedef struct {
    const char *name;
    size_t size;  // 0 for the workload's own
    size_t runs;  // 0 for as many as take about 2 s, from 3 to 21
    int share_of; // if not 0, one rank's share of so many is timed, unchecked, for a projection
    // For the workloads that prove.
    size_t prompts;    // 0 for one
    int project;       // if not 0, nothing runs, and the time on so many ranks is projected
    const char *times; // to project from; may be NULL
    bool no_hiding;
    size_t segment_cells, fork_cells;
    const char *output; // may be NULL
} BenchRequest;

Status bench_check_name(const char *name);
// Collective. Each workload has figures of its own, so the result is a summary.
Status bench_run(Arena *arena, const Run *run, const BenchRequest *request, Summary *summary);
