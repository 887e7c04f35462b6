#include "ntt/ntt_file.h"

#include <inttypes.h>

#include "base/log.h"
#include "kernels/arith/goldilocks.h"
#include "ntt/negacyclic.h"
#include "output/rows.h"

typedef struct {
    Arena *arena;
    Cluster *cluster;
    const NttRequest *request;
    NttResult *result;
    Array input;
    size_t rows, n;
    Output *output;
    Stream *stream;
    Transform transform;
    Negacyclic ring; // with --negacyclic
} Job;

static Status open_input(Job *job) {
    Array *input = &job->input;
    TRY(array_open(job->arena, job->request->input, "values", input));
    if (input->rank != 1 && input->rank != 2)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; expected [n] or [batch, n]",
                    input->name, dims_text(job->arena, input->rank, input->dims));
    job->rows = input->rank == 2 ? input->dims[0] : 1;
    job->n = input->dims[input->rank - 1];
    return STATUS_OK;
}

// `/values`, in the input's shape but for the length of a row.
static OutputArray declare_values(Job *job, size_t length) {
    const size_t dims[2] = {job->rows, length};
    return output_declare(job->output, "/values", ELEMENT_U64, job->input.rank,
                          dims + 2 - job->input.rank);
}

static Status transform_rows(void *context, uint64_t *words, Range rows) {
    const Job *job = context;
    Cluster alone = cluster_alone(job->cluster->device);
    if (rows.count)
        transform_run(&alone, &job->transform, words, rows.count);
    return STATUS_OK;
}

// Each row in turn, over all the ranks.
static Status spread_rows(Job *job, const RowJob *rows, const OutputArray *values) {
    Cluster *cluster = job->cluster;
    const size_t ranks = (size_t)cluster->size, in = rows->in_words / ranks,
                 out = rows->out_words / ranks;
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, out);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    for (size_t row = 0; row < job->rows; row++) {
        const size_t block = row * ranks + transform_input_block(cluster, &job->transform);
        TRY(cluster_agree(cluster,
                          stream_read(job->stream, &rows->input, (Range){block * in, in}, words)));
        transform_run(cluster, &job->transform, words, 1);
        TRY(stream_write(job->stream, values,
                         (Range){(row * ranks + (size_t)cluster->rank) * out, out}, words));
        log_progress(rows->what, row + 1, job->rows);
    }
    device_free(cluster->device, words);
    return stream_settle(job->stream);
}

static Status run_goldilocks(Job *job) {
    job->transform = job->request->transform;
    if (transform_check(&job->transform, job->n, job->request->blowup) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", job->input.name, status_message());
    if (job->input.rank == 1)
        TRY(cluster_require_power_of_two(job->cluster, "a single ntt"));
    const size_t length = job->n << job->transform.lg_blowup;
    const OutputArray values = declare_values(job, length);
    const RowJob rows = {.what = "transforming",
                         .input = {.array = &job->input, .as = ELEMENT_U64},
                         .rows = job->rows,
                         .chunk_rows = rows_a_chunk(job->cluster, length),
                         .in_words = job->n,
                         .out_words = length,
                         .context = job,
                         .work = transform_rows};
    job->result->points = length;
    if (job->rows < (size_t)job->cluster->size &&
        transform_can_spread(job->cluster, &job->transform))
        return spread_rows(job, &rows, &values);
    return rows_stream(job->stream, job->cluster, &rows, &values);
}

static Status check_residues(void *context, const void *values, size_t first, size_t count) {
    const Job *job = context;
    const uint64_t *words = values;
    const size_t bad = first_unreduced(words, count, job->ring.modulus.q);
    if (bad == count)
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "%s: word %zu of polynomial %zu is %" PRIu64 ", not under the modulus %" PRIu64,
                job->input.name, (first + bad) % job->n, (first + bad) / job->n, words[bad],
                job->ring.modulus.q);
}

static Status negacyclic_rows(void *context, uint64_t *words, Range rows) {
    const Job *job = context;
    negacyclic_run(job->cluster->device, &job->ring, words, rows.count,
                   job->request->transform.inverse);
    return STATUS_OK;
}

static Status run_negacyclic(Job *job) {
    const uint64_t q = job->request->modulus;
    if (negacyclic_check(job->n, q) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", job->input.name, status_message());
    const OutputArray values = declare_values(job, job->n);
    const RowJob rows = {
        .what = "transforming",
        .input = {.array = &job->input, .as = ELEMENT_U64, .check = check_residues, .context = job},
        .rows = job->rows,
        .chunk_rows = rows_a_chunk(job->cluster, job->n),
        .in_words = job->n,
        .out_words = job->n,
        .context = job,
        .work = negacyclic_rows};
    job->result->points = job->n;
    job->result->root = negacyclic_root(job->n, q);
    job->ring = negacyclic_open(job->cluster->device, job->n, q);
    const Status status = rows_stream(job->stream, job->cluster, &rows, &values);
    negacyclic_close(job->cluster->device, &job->ring);
    return status;
}

Status ntt_file(Arena *arena, const Run *run, const NttRequest *request, NttResult *result) {
    Job job = {.arena = arena, .cluster = run->cluster, .request = request, .result = result};
    TRY(cluster_agree(run->cluster, open_input(&job)));
    const OutputSpec spec = {.path = request->output, .format = "tessera-ntt", .version = 1};
    TRY(output_create(arena, run, spec, &job.output));
    job.stream = stream_open(arena, run->cluster, "compute");
    result->transforms = job.rows;
    TRY(request->negacyclic ? run_negacyclic(&job) : run_goldilocks(&job));
    return output_commit(job.output);
}
