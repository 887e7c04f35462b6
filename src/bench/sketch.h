// A model with random weights, for the proving workloads. The importer's builders make its graph,
// in analysis/tessera/bench, and each weight is drawn from a seed whenever the prover reads it.
#pragma once

#include "bench/workload.h"
#include "files/models.h"

typedef struct {
    Model model;
    Seed seed;
    int64_t *reaches; // by node: a weight lies within +-reach
    Bounds inputs;
} Sketch;

// Collective. `name` is one of the models in analysis/tessera/bench/command.py.
Status sketch_open(Bench *bench, const char *name, size_t tokens, Sketch *sketch);
Secrets sketch_weights(const Sketch *sketch);
// Gives the claim random inputs, and targets if it trains.
void sketch_draw_data(Arena *arena, const Sketch *sketch, Claim *claim);
