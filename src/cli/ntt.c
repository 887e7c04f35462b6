#include <inttypes.h>

#include "cli/rows.h"
#include "kernels/arith/goldilocks.h"
#include "ntt/negacyclic.h"
#include "ntt/transform.h"

typedef struct {
    Call *call;
    Array input;
    size_t rows, n;
    Output *output;
    Transform transform;
    Negacyclic ring; // with --negacyclic
} Job;

static Status open_input(Job *job) {
    Array *input = &job->input;
    TRY(array_open(job->call->arena, option_text(job->call->options, "input"), "values", input));
    if (input->rank != 1 && input->rank != 2)
        return FAIL(STATUS_BAD_INPUT, "%s has the shape %s; expected [n] or [batch, n]",
                    input->name, dims_text(job->call->arena, input->rank, input->dims));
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
    Cluster alone = cluster_alone(job->call->cluster->device);
    if (rows.count)
        transform_run(&alone, &job->transform, words, rows.count);
    return STATUS_OK;
}

// Each row in turn, over all the ranks.
static Status spread_rows(Job *job, const RowJob *rows, const OutputArray *values) {
    Call *call = job->call;
    Cluster *cluster = call->cluster;
    const size_t ranks = (size_t)cluster->size, in = rows->in_words / ranks,
                 out = rows->out_words / ranks;
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, out);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    uint64_t *host = ARENA_ALLOC(call->arena, uint64_t, out);
    for (size_t row = 0; row < job->rows; row++) {
        const size_t block = row * ranks + transform_input_block(cluster, &job->transform);
        TRY(rows_load(call, rows, (Range){block * in, in}, host, words));
        transform_run(cluster, &job->transform, words, 1);
        TRY(rows_save(call, values, (Range){(row * ranks + (size_t)cluster->rank) * out, out}, host,
                      words));
        log_progress(rows->what, row + 1, job->rows);
    }
    device_free(cluster->device, words);
    return STATUS_OK;
}

static Status run_goldilocks(Job *job) {
    Call *call = job->call;
    const Options *options = call->options;
    job->transform = (Transform){.generator = option_number(options, "generator"),
                                 .shift = option_number(options, "coset"),
                                 .inverse = option_given(options, "inverse"),
                                 .bit_reversed = option_choice(options, "order") == 1};
    if (transform_check(&job->transform, job->n, option_number(options, "blowup")) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", job->input.name, status_message());
    if (job->input.rank == 1)
        TRY(cluster_require_power_of_two(call->cluster, "a single ntt"));
    const size_t length = job->n << job->transform.lg_blowup;
    const OutputArray values = declare_values(job, length);
    const RowJob rows = {.what = "transforming",
                         .input = &job->input,
                         .rows = job->rows,
                         .chunk_rows = rows_a_chunk(call->cluster, length),
                         .in_words = job->n,
                         .out_words = length,
                         .context = job,
                         .work = transform_rows};
    summary_count(call->summary, "points", length);
    if (job->rows < (size_t)call->cluster->size &&
        transform_can_spread(call->cluster, &job->transform))
        return spread_rows(job, &rows, &values);
    return rows_stream(call, &rows, &values);
}

static Status check_residues(void *context, const uint64_t *words, size_t first, size_t count) {
    const Job *job = context;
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
    negacyclic_run(job->call->cluster->device, &job->ring, words, rows.count,
                   option_given(job->call->options, "inverse"));
    return STATUS_OK;
}

static Status run_negacyclic(Job *job) {
    Call *call = job->call;
    const uint64_t q = option_number(call->options, "modulus");
    if (negacyclic_check(job->n, q) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s: %s", job->input.name, status_message());
    const OutputArray values = declare_values(job, job->n);
    const RowJob rows = {.what = "transforming",
                         .input = &job->input,
                         .rows = job->rows,
                         .chunk_rows = rows_a_chunk(call->cluster, job->n),
                         .in_words = job->n,
                         .out_words = job->n,
                         .context = job,
                         .check = check_residues,
                         .work = negacyclic_rows};
    summary_count(call->summary, "points", job->n);
    summary_count(call->summary, "root", negacyclic_root(job->n, q));
    job->ring = negacyclic_open(call->cluster->device, job->n, q);
    const Status status = rows_stream(call, &rows, &values);
    negacyclic_close(call->cluster->device, &job->ring);
    return status;
}

static Status check(const Options *options) {
    static const char *const goldilocks_only[] = {"generator", "coset", "blowup", "order"};
    const bool negacyclic = option_given(options, "negacyclic");
    if (negacyclic != option_given(options, "modulus"))
        return FAIL(STATUS_BAD_INPUT, "--negacyclic and --modulus go together");
    for (size_t i = 0; negacyclic && i < COUNT_OF(goldilocks_only); i++)
        TRY(option_refuse(options, goldilocks_only[i], "Goldilocks, not --negacyclic"));
    return STATUS_OK;
}

static Status run(Call *call) {
    Job job = {.call = call};
    TRY(cluster_agree(call->cluster, open_input(&job)));
    const OutputSpec spec = {
        .path = option_text(call->options, "output"), .format = "tessera-ntt", .version = 1};
    TRY(output_create(call->arena, call->run, spec, &job.output));
    summary_text(call->summary, "output", "%s", spec.path);
    summary_count(call->summary, "transforms", job.rows);
    TRY(option_given(call->options, "negacyclic") ? run_negacyclic(&job) : run_goldilocks(&job));
    return output_commit(job.output);
}

static const Option options[] = {
    {"input", OPTION_INPUT, "X", "words, [n] or [batch, n]", .required = true, .positional = true},
    {"output", OPTION_OUTPUT, "FILE", "gets /values", .required = true},
    {"inverse", OPTION_FLAG, .help = "from values to coefficients"},
    {"generator", OPTION_NUMBER, "G",
     "of the multiplicative group; 0xc65c18b67785d900 for Plonky2 v1", .fallback = "7"},
    {"coset", OPTION_NUMBER, "S", "the values are at S times the roots of unity", .fallback = "1"},
    {"blowup", OPTION_NUMBER, "B", "evaluate at B times as many points as there are coefficients",
     .fallback = "1"},
    {"order", OPTION_CHOICE, "natural|bit-reversed",
     "of the values, whether they come out or go in", .fallback = "natural"},
    {"negacyclic", OPTION_FLAG, .help = "SEAL's transform, modulo X^n + 1 and --modulus"},
    {"modulus", OPTION_NUMBER, "Q", .help = "a prime of up to 60 bits that is 1 modulo 2 n"},
    {0}};

const Command ntt_command = {
    .name = "ntt",
    .purpose = "Transform polynomials between coefficients and values",
    .details = "The field is Goldilocks, and words are reduced into it. A single transform is "
               "spread over\n"
               "the ranks; a batch is dealt out to them.",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
