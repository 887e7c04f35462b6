// Giving a claim its samples.
#pragma once

#include "cluster/cluster.h"
#include "files/samples.h"

// Opens the array, and sets the claim's count of samples, and for prompts its ports.
Status inputs_open(Arena *arena, const char *spec, size_t generate, Samples *samples, Claim *claim);
Status inputs_take(Arena *arena, Arrays given, size_t generate, Samples *samples, Claim *claim);
Status inputs_read_public(Arena *arena, const Cluster *cluster, const Samples *samples,
                          Claim *claim);
// Opens `labels` unless it is NULL, checks this rank's part of the samples, and has the claim read
// them from `samples`, which must outlive it.
Status inputs_keep_private(Arena *arena, const Cluster *cluster, const char *labels,
                           Samples *samples, Claim *claim);
