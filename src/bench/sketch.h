// Models with random weights, for the proving workloads. Their scales and widths follow what
// `tessera import` chooses for trained models of the same shapes.
#pragma once

#include "bench/workload.h"
#include "verifier/claim.h"

typedef const char *Name;

// A graph's text under way. Start from {arena, seed}.
typedef struct {
    Arena *arena;
    Seed seed;
    Bytes text;
    LIST(struct SketchLine) lines;
} Sketch;

// Appends a line, and returns the name that it gave the tensor.
Name sketch_add(Sketch *sketch, const char *op, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
// Uniform, with the given standard deviation as a real number. `attributes` has all but the scale.
Name sketch_weight(Sketch *sketch, int scale, double deviation, const char *attributes, ...)
    __attribute__((format(printf, 4, 5)));
// `values` belongs to the arena.
Name sketch_constant(Sketch *sketch, const char *shape, int scale, const int64_t *values);
Name sketch_number(Sketch *sketch, double value, int scale);
Name sketch_rescale(Sketch *sketch, Name x, int scale, int bits);

typedef struct {
    size_t samples;
    int64_t least_input, greatest_input;
    bool trains; // one step, on all the samples
} SketchJob;

// Commits to the model, times its proofs with hiding on, and verifies the last.
Status bench_sketch(Bench *bench, Sketch *sketch, SketchJob job);
