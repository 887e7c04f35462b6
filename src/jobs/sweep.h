// The `sweep` key of a job file.
#pragma once

#include "jobs/job_file.h"
#include "jobs/yaml_file.h"

typedef struct {
    SweepPoint *points;
    size_t count;
    uint64_t threads, most_ranks;
} Sweep;

Status sweep_read(const YamlFile *file, const yaml_node_t *node, Sweep *sweep);
// Replaces $ranks and $size.
const char *sweep_expand(Arena *arena, const SweepPoint *point, const char *text);
// Gives a step of a point what a study needs: its size, its timings, a result and a label.
Status sweep_complete_step(const SweepPoint *point, size_t index, Invocation *invocation);
