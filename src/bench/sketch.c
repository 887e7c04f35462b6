#include "bench/sketch.h"

#include <math.h>
#include <omp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/samples.h"
#include "proving/proving.h"
#include "verifier/lowering/operator.h"
#include "verifier/statement.h"

struct SketchLine {
    const int64_t *values; // of a constant
    int64_t reach;         // a weight lies within +-reach
};

enum { LINE_BYTES = 256 };

static Name add_line(Sketch *sketch, const char *op, const char *rest, struct SketchLine line) {
    const Name name = arena_printf(sketch->arena, "t%zu", LIST_PUSH(sketch->lines, line));
    const char *text = arena_printf(sketch->arena, "%s %s %s\n", op, name, rest);
    bytes_append(&sketch->text, text, strlen(text));
    return name;
}

Name sketch_add(Sketch *sketch, const char *op, const char *format, ...) {
    char rest[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(rest, sizeof rest, format, arguments);
    va_end(arguments);
    return add_line(sketch, op, rest, (struct SketchLine){0});
}

Name sketch_weight(Sketch *sketch, int scale, double deviation, const char *attributes, ...) {
    char rest[LINE_BYTES];
    va_list arguments;
    va_start(arguments, attributes);
    (void)vsnprintf(rest, sizeof rest, attributes, arguments);
    va_end(arguments);
    return add_line(sketch, "weight", arena_printf(sketch->arena, "%s scale=%d", rest, scale),
                    (struct SketchLine){.reach = llrint(ldexp(sqrt(3) * deviation, scale))});
}

Name sketch_constant(Sketch *sketch, const char *shape, int scale, const int64_t *values) {
    return add_line(sketch, "constant",
                    arena_printf(sketch->arena, "shape=%s scale=%d", shape, scale),
                    (struct SketchLine){.values = values});
}

Name sketch_number(Sketch *sketch, double value, int scale) {
    const int64_t integer = llrint(ldexp(value, scale));
    return sketch_constant(sketch, "", scale, arena_copy(sketch->arena, &integer, sizeof integer));
}

Name sketch_rescale(Sketch *sketch, Name x, int scale, int bits) {
    return sketch_add(sketch, "rescale", "%s scale=%d bits=%d", x, scale, bits);
}

// Numbers `first` on of a stream.
static void fill_random(const Seed *seed, uint64_t stream, Bounds bounds, size_t first,
                        size_t count, int64_t *values) {
    enum { WORDS = sizeof(RandomBlock) / sizeof(uint32_t) };
    const uint64_t choices = (uint64_t)(bounds.high - bounds.low + 1);
#pragma omp parallel for
    for (size_t start = first - first % WORDS; start < first + count; start += WORDS) {
        uint32_t words[WORDS];
        const RandomBlock block = chacha_block(seed, stream, start / WORDS);
        memcpy(words, &block, sizeof words);
        for (size_t i = max_size(start, first); i < min_size(start + WORDS, first + count); i++)
            values[i - first] = bounds.low + (int64_t)(words[i - start] * choices >> 32);
    }
}

static Status read_constant(void *sketch, const Node *constant, const int64_t **values) {
    *values = ((Sketch *)sketch)->lines.items[constant->index].values;
    return STATUS_OK;
}

static Status read_weight(const void *source, const Node *weight, size_t first, size_t count,
                          int64_t *values) {
    const Sketch *sketch = source;
    const int64_t reach = sketch->lines.items[weight->index].reach;
    fill_random(&sketch->seed, weight->index, (Bounds){-reach, reach}, first, count, values);
    return STATUS_OK;
}

static Status describe_job(Bench *bench, Sketch *sketch, const Graph *graph, SketchJob job,
                           Claim *claim) {
    const Binding hiding =
        binding_for_budget(FORMAT_LATEST, bench->request->no_hiding ? 0 : DEFAULT_BUDGET);
    *claim = claim_about(FORMAT_LATEST, job.trains ? CLAIM_TRAINING : CLAIM_INFERENCE, graph,
                         graph_digest(bench->arena, graph), hiding);
    claim->segment_cells = bench->request->segment_cells;
    claim->weights = (Secrets){read_weight, sketch};
    claim->samples = claim->batch = job.samples;
    if (job.trains) {
        claim->bindings[ROLE_NEW_MODEL] = hiding;
        claim->bindings[ROLE_DATA] = binding_for_one_proof(claim->format);
        claim->labelled = true;
        claim->steps = 1;
        claim->learning_rate = 0.01;
    } else {
        TRY(claim_choose_batch(claim, claim->segment_cells));
    }
    return claim_check(bench->arena, claim);
}

// `source` is two arrays: the inputs, then the targets.
static Status read_data(const void *source, const Node *port, size_t first, size_t count,
                        int64_t *values) {
    const int64_t *const *arrays = source;
    memcpy(values, arrays[port->op == &output_operator] + first, count * sizeof *values);
    return STATUS_OK;
}

static int64_t *draw_port(Sketch *sketch, const Node *port, size_t samples, Bounds bounds) {
    int64_t *values = ARENA_ALLOC(sketch->arena, int64_t, samples * node_elements(port));
    fill_random(&sketch->seed, port->index, bounds, 0, samples * node_elements(port), values);
    return values;
}

static void draw_data(Sketch *sketch, SketchJob job, Claim *claim) {
    const Node *input = claim->graph->inputs.at[0], *output = claim->graph->outputs.at[0];
    int64_t *inputs =
        draw_port(sketch, input, job.samples, (Bounds){job.least_input, job.greatest_input});
    if (job.trains) {
        const int64_t one = (int64_t)1 << output->attributes.gradient_scale;
        const int64_t *arrays[] = {inputs,
                                   draw_port(sketch, output, job.samples, (Bounds){-one, one})};
        claim->data =
            (Secrets){read_data, arena_copy(sketch->arena, (const void *)arrays, sizeof arrays)};
    } else {
        claim->inputs.values[0] = inputs;
        ports_allocate(sketch->arena, &claim->outputs, job.samples);
    }
}

// Only the model's commitment is kept from one proof to the next.
static Status time_proofs(Bench *bench, Claim *claim, Openers *openers, Bytes *proof) {
    for (uint64_t run = 0; bench_next(bench); run++) {
        const Seed fresh = seed_derive(&bench->seed, "run", &run, sizeof run);
        Openers own = {.made = {[ROLE_MODEL] = openers->made[ROLE_MODEL]}};
        for (int role = 0; role < ROLES; role++)
            own.seeds[role] = seed_derive(&fresh, "commitment", &role, sizeof role);
        proof->count = 0;
        const Status status =
            claim_prove(bench->cluster, claim, &own, (ProverInputs){.mask_seed = fresh}, proof);
        own.made[ROLE_MODEL] = NULL;
        openers_free(&own);
        TRY(status);
    }
    return STATUS_OK;
}

// As `commit` does it, with the range proof and its larger segments.
static Status commit_model(Bench *bench, Claim *claim, PublicModel *shown, Openers *openers) {
    const double start = clock_seconds();
    openers->seeds[ROLE_MODEL] = seed_derive(&bench->seed, "model", "", 0);
    const Edition first = {claim->bindings[ROLE_MODEL], 2 * claim->segment_cells};
    TRY(edition_prove(bench->arena, bench->cluster, shown, first, claim->weights, openers,
                      &bench->seed));
    claim->bindings[ROLE_MODEL] = shown->editions->binding;
    claim->subject = shown->editions->id;
    summary_real(bench->summary, "model_commitment_s", clock_seconds() - start);
    summary_bytes(bench->summary, "range_proof_bytes", shown->editions->proof_bytes);
    return STATUS_OK;
}

static Status verify_last(Bench *bench, const Claim *claim, const PublicModel *shown,
                          const Bytes *proof) {
    Summary *summary = bench->summary;
    const int threads = omp_get_max_threads();
    omp_set_num_threads(1); // an auditor's time is stated for one core
    const double start = clock_seconds();
    double bits = INFINITY;
    const bool holds =
        claim_verify(claim, DEFAULT_MIN_BITS, proof->items, proof->count, &bits) == STATUS_OK &&
        editions_verify(shown, DEFAULT_MIN_BITS, &bits) == STATUS_OK;
    summary_real(summary, "verify_s", clock_seconds() - start);
    omp_set_num_threads(threads);
    if (!holds)
        return FAIL(STATUS_FAILED, "the proof does not verify: %s", status_message());
    summary_bytes(summary, "proof_bytes", proof->count);
    summary_real(summary, "security_bits", bits);
    bench->checked = true;

    Forecast forecast;
    TRY(claim_forecast(claim, bench->cluster->size, &forecast));
    summary_count(summary, "weight_cells", forecast.weight_cells);
    summary_count(summary, "cells", forecast.cells);
    summary_bytes(summary, "planned_peak_bytes", forecast.peak_bytes);
    return STATUS_OK;
}

Status bench_sketch(Bench *bench, Sketch *sketch, SketchJob job) {
    Arena *arena = sketch->arena;
    arena_defer(arena, free, sketch->text.items);
    arena_defer(arena, free, sketch->lines.items);
    TRY(cluster_require_power_of_two(bench->cluster, "a proof"));
    Graph graph;
    Claim claim;
    TRY(graph_parse(arena, (const char *)sketch->text.items, sketch->text.count, read_constant,
                    sketch, &graph));
    TRY(describe_job(bench, sketch, &graph, job, &claim));
    TRY(claim_check_memory(bench->cluster, &claim));
    draw_data(sketch, job, &claim);

    Openers *openers = openers_new(arena);
    Edition first;
    PublicModel shown = {"the model", &graph, claim.subject, &first, 0};
    TRY(commit_model(bench, &claim, &shown, openers));
    Bytes proof = {0};
    const Status status = time_proofs(bench, &claim, openers, &proof);
    arena_defer(arena, free, proof.items);
    TRY(status);
    return verify_last(bench, &claim, &shown, &proof);
}
