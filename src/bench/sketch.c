#include "bench/sketch.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/splitmix.h"
#include "command/programs.h"
#include "files/examples.h"
#include "files/samples.h"
#include "verifier/lowering/operator.h"

static Status read_sketch(Arena *arena, const char *path, Sketch *sketch) {
    StoreFile file;
    TRY(store_open(arena, path, "tessera-sketch", MODEL_VERSION, &file));
    TRY(model_read_graph(&file, &sketch->model));
    const Graph *graph = &sketch->model.graph;
    int64_t *in_order = ARENA_ALLOC(arena, int64_t, graph->weights.count);
    TRY(store_read(&file, "/reaches", ELEMENT_I64, graph->weights.count, in_order));
    sketch->reaches = ARENA_ALLOC(arena, int64_t, graph->nodes.count);
    for (size_t i = 0; i < graph->weights.count; i++)
        sketch->reaches[graph->weights.at[i]->index] = in_order[i];
    int64_t least, greatest;
    TRY(store_integer(&file, "/", "least_input", INT32_MIN, INT32_MAX, &least));
    TRY(store_integer(&file, "/", "greatest_input", least, INT32_MAX, &greatest));
    sketch->inputs = (Bounds){least, greatest};
    return STATUS_OK;
}

// Each rank has its own file, since ranks need not share a temporary directory.
static Status make_sketch(Arena *arena, const char *name, size_t tokens, Sketch *sketch) {
    const char *directory = getenv("TMPDIR");
    char *path = arena_printf(arena, "%s/tessera-sketch-XXXXXX", directory ? directory : "/tmp");
    const int descriptor = mkstemp(path);
    if (descriptor < 0)
        return FAIL(STATUS_FAILED, "cannot create %s: %s", path, strerror(errno));
    close(descriptor);
    const char *const arguments[] = {name, arena_printf(arena, "%zu", tokens), path, NULL};
    Status status = run_python(arena, "sketch", arguments, true);
    if (status == STATUS_OK)
        status = read_sketch(arena, path, sketch);
    unlink(path);
    return status;
}

Status sketch_open(Bench *bench, const char *name, size_t tokens, Sketch *sketch) {
    sketch->seed = bench->seed;
    return cluster_agree(bench->cluster, make_sketch(bench->arena, name, tokens, sketch));
}

// Numbers `first` on of a stream, into `wide`, or into `narrow` if that is not NULL. They guard
// nothing, and drawing billions of them from a cipher would take longer than proving them.
static void fill_random(const Seed *seed, uint64_t stream, Bounds bounds, size_t first,
                        size_t count, int64_t *wide, int16_t *narrow) {
    const Seed own = seed_derive(seed, "sketch", &stream, sizeof stream);
    uint64_t start;
    memcpy(&start, &own, sizeof start);
    const uint64_t choices = (uint64_t)(bounds.high - bounds.low + 1);
    const int64_t least = (int64_t)bounds.low;
#pragma omp parallel for
    for (size_t i = 0; i < count; i++) {
        const uint64_t word = splitmix64(start + first + i) >> 32;
        const int64_t value = least + (int64_t)(word * choices >> 32);
        if (narrow)
            narrow[i] = (int16_t)value;
        else
            wide[i] = value;
    }
}

static Status draw_weight(const Sketch *sketch, const Node *weight, size_t first, size_t count,
                          int64_t *wide, int16_t *narrow) {
    const int64_t reach = sketch->reaches[weight->index];
    fill_random(&sketch->seed, weight->index, (Bounds){-reach, reach}, first, count, wide, narrow);
    return STATUS_OK;
}

static Status read_weight(const void *sketch, const Node *weight, size_t first, size_t count,
                          int64_t *values) {
    return draw_weight(sketch, weight, first, count, values, NULL);
}

static Status read_narrow_weight(const void *sketch, const Node *weight, size_t first, size_t count,
                                 int16_t *values) {
    return draw_weight(sketch, weight, first, count, NULL, values);
}

// As in an imported model's file, they are int16 if all of them have at most 16 bits.
Secrets sketch_weights(const Sketch *sketch) {
    const Nodes weights = sketch->model.graph.weights;
    bool narrow = true;
    for (size_t i = 0; i < weights.count; i++)
        narrow &= weights.at[i]->attributes.bits <= 16;
    return (Secrets){
        .read = read_weight, .source = sketch, .read_narrow = narrow ? read_narrow_weight : NULL};
}

// `source` is two arrays: the inputs, then the targets.
static Status read_data(const void *source, const Node *port, size_t first, size_t count,
                        int64_t *values) {
    const int64_t *const *arrays = source;
    memcpy(values, arrays[port->op == &output_operator] + first, count * sizeof *values);
    return STATUS_OK;
}

static int64_t *draw_port(Arena *arena, const Sketch *sketch, const Node *port, size_t samples,
                          Bounds bounds) {
    int64_t *values = ARENA_ALLOC(arena, int64_t, samples * node_elements(port));
    fill_random(&sketch->seed, port->index, bounds, 0, samples * node_elements(port), values, NULL);
    return values;
}

void sketch_draw_data(Arena *arena, const Sketch *sketch, Claim *claim) {
    const Node *input = claim->inputs.nodes.at[0], *output = claim->graph->outputs.at[0];
    if (claim->lines) {
        const Line line = claim->lines[0];
        const size_t count = claim->samples * (line.prompt + line.answer);
        examples_set(arena, claim->samples, line,
                     draw_port(arena, sketch, input, count, sketch->inputs), claim);
        return;
    }
    int64_t *inputs = draw_port(arena, sketch, input, claim->samples, sketch->inputs);
    if (claim->kind == CLAIM_TRAINING) {
        const int64_t one = (int64_t)1 << output->attributes.gradient_scale;
        const int64_t *arrays[] = {
            inputs, draw_port(arena, sketch, output, claim->samples, (Bounds){-one, one})};
        claim->data = (Secrets){read_data, arena_copy(arena, (const void *)arrays, sizeof arrays)};
    } else {
        claim->inputs.values[0] = inputs;
        ports_allocate(arena, &claim->outputs, claim->samples);
    }
}
