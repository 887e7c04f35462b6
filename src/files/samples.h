// Users' arrays of samples, and the fixed-point integers that stand for them.
#pragma once

#include "files/store.h"
#include "verifier/claim.h"

typedef struct {
    const Graph *graph;
    Array arrays[GRAPH_MAX_PORTS], labels;
    size_t count;
} Samples;

// Finds an array for each of the graph's inputs. Their shapes are not checked yet. `ports` are
// the inputs if a sample's shape is known, and none for prompts, which have any length.
Status samples_open(Arena *arena, const char *spec, const Graph *graph, Nodes ports,
                    Samples *samples);
// The same with arrays that are open, each with its input's name unless there is only one.
typedef struct {
    const Array *at;
    size_t count;
} Arrays;
Status samples_take(Arena *arena, Arrays given, const Graph *graph, Nodes ports, Samples *samples);
// For a verifier: see `array_open_untrusted`.
Status samples_open_untrusted(Arena *arena, const char *spec, const Graph *graph, Nodes ports,
                              Samples *samples);
// Axes of size 1 do not count.
Status port_check_shape(Arena *arena, const Array *array, const Node *port);
// A single sample may lack its first axis.
void port_allow_one_sample(Arena *arena, const Node *port, Array *array);
Status samples_check_shapes(Arena *arena, const Samples *samples, Nodes ports);
// Elements from `first` on, as the port's integers. Refuses one that does not fit.
Status port_quantise(const Array *array, const Node *port, size_t first, size_t count,
                     int64_t *values);
// The other way, in place: unless the port is of integers, they become doubles.
void port_dequantise(const Node *port, int64_t *values, size_t count);
// Quantises `count` samples into new arrays.
Status samples_read(Arena *arena, const Samples *samples, size_t first, size_t count, Ports *ports);
// Adds labels: class numbers or target vectors.
Status samples_open_labels(Arena *arena, const char *spec, Samples *samples);

// Reads and quantises private samples as the prover asks for them.
Secrets samples_secrets(const Samples *samples);
// Reads through some of the claim's private samples, and refuses what proving would. The gradient
// of cross-entropy is `softmax - target` only for a distribution, so it checks for that too.
Status samples_check_private(const Samples *samples, const Claim *claim, size_t first,
                             size_t count);

void ports_allocate(Arena *arena, Ports *ports, size_t samples);
// [samples, the port's shape].
unsigned port_dims(const Node *port, size_t samples, size_t dims[ARRAY_MAX_RANK]);
// A dataset that must have exactly that shape, and only values on the port's grid.
Status port_read_exact(const StoreFile *file, const char *group, const Node *port, size_t samples,
                       int64_t **values);
