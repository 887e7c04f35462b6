#include "tfhe/stream.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "output/rows.h"

enum { WAVES_A_CHUNK = 4 };
// Of work in one part of a checkpoint. Each part is a file to make and sync, and a request to stop
// waits for the part under way.
static const double PART_SECONDS = 10;

size_t ciphertext_chunk(Cluster *cluster, size_t samples, size_t words, size_t wave, size_t width) {
    size_t chunk = min_size(WAVES_A_CHUNK * wave / width, rows_a_chunk(cluster, words));
    chunk = max_size(1, min_size(chunk, div_ceil(samples, (size_t)cluster->size)));
    cluster_host_broadcast(cluster, &chunk, sizeof chunk);
    return chunk;
}

// Some rounds that are saved together.
typedef struct {
    Arena *arena;
    Range samples;  // of all ranks; none before the first round
    Output *output; // NULL if it is not saved
    OutputArray tags, results;
} Part;

typedef struct {
    const CiphertextStream *job;
    Cluster *cluster;
    Stream *stream;
    uint64_t *in, *out; // a chunk, on the device
    size_t first_tagged;
    uint64_t *tags; // of a chunk's inputs, from that sample on
    Part part;      // of the round whose results are on their way
} Pipeline;

// A sample's tag is the sum of word w times 2 w + 1. It tells a saved result's input from another
// by mistake, at a small part of the cost of a hash.
static Status add_to_tags(void *context, const void *values, size_t first, size_t count) {
    const Pipeline *pipeline = context;
    const size_t length = pipeline->job->in_words;
    const uint64_t *words = values;
    for (size_t at = first; at < first + count;) {
        const size_t sample = at / length, end = min_size(first + count, (sample + 1) * length);
        uint64_t sum = 0;
        for (; at < end; at++)
            sum += words[at - first] * (2 * (at - sample * length) + 1);
#pragma omp atomic
        pipeline->tags[sample - pipeline->first_tagged] += sum;
    }
    return STATUS_OK;
}

static const char *part_name(Arena *arena, size_t first) {
    return arena_printf(arena, "from-%zu", first);
}

static Status read_inputs(Pipeline *pipeline, Range samples) {
    const CiphertextStream *job = pipeline->job;
    const StreamSource source = {.array = job->input,
                                 .as = ELEMENT_U64,
                                 .check = job->checkpoint.directory ? add_to_tags : NULL,
                                 .context = pipeline};
    pipeline->first_tagged = samples.first;
    memset(pipeline->tags, 0, samples.count * sizeof *pipeline->tags);
    return stream_read(pipeline->stream, &source,
                       (Range){samples.first * job->in_words, samples.count * job->in_words},
                       pipeline->in);
}

// Leaves the part's results for `range` in `results`.
static Status read_saved(Pipeline *pipeline, const Array saved[2], size_t first, Range range,
                         uint64_t *results) {
    const CiphertextStream *job = pipeline->job;
    uint64_t *saved_tags = results;
    TRY(read_inputs(pipeline, (Range){first + range.first, range.count}));
    TRY(array_read(&saved[0], ELEMENT_U64, range.first, range.count, saved_tags));
    for (size_t s = 0; s < range.count; s++)
        if (pipeline->tags[s] != saved_tags[s])
            return FAIL(STATUS_BAD_INPUT,
                        "%s holds the checkpoint of another job, whose ciphertexts differ from %s; "
                        "name another directory, or remove this one to start again",
                        job->checkpoint.directory, job->input->name);
    return array_read_rows(&saved[1], ELEMENT_U64, range.first, range.count, results);
}

// Copies the part that starts at sample `first` to the output, and gives its length, or zero.
static Status restore_part(Arena *arena, Pipeline *pipeline, size_t first, size_t *count) {
    const CiphertextStream *stream = pipeline->job;
    StoreFile part;
    Array saved[2];
    bool found;
    *count = 0;
    TRY(checkpoint_find(arena, &stream->checkpoint, part_name(arena, first), &part, &found));
    if (!found)
        return STATUS_OK;
    TRY(store_array(&part, "/tags", &saved[0]));
    TRY(store_array(&part, "/results", &saved[1]));
    *count = saved[0].count;
    if (*count > stream->samples - first || saved[1].rows != *count ||
        saved[1].row_length != stream->out_words)
        return FAIL(STATUS_BAD_INPUT, "%s is damaged; remove it", part.path);
    uint64_t *results = ARENA_ALLOC(arena, uint64_t, stream->chunk * stream->out_words);
    for (size_t i = 0; i < cluster_chunk_count(pipeline->cluster, *count, stream->chunk); i++) {
        const Range range = cluster_chunk(pipeline->cluster, *count, stream->chunk, i);
        TRY(cluster_agree(pipeline->cluster, read_saved(pipeline, saved, first, range, results)));
        TRY(output_write(&stream->output, (first + range.first) * stream->out_words,
                         range.count * stream->out_words, results));
    }
    return STATUS_OK;
}

static Status restore(Pipeline *pipeline, size_t *done) {
    for (size_t count = 1; count && *done < pipeline->job->samples; *done += count) {
        Arena arena = {0};
        const Status status = restore_part(&arena, pipeline, *done, &count);
        arena_free(&arena);
        TRY(status);
    }
    if (*done)
        log_note("resuming after %zu samples", *done);
    return STATUS_OK;
}

static Status write_results(void *context, const void *words, size_t first, size_t count) {
    const Pipeline *pipeline = context;
    const Part *part = &pipeline->part;
    TRY(output_write(&pipeline->job->output, first, count, words));
    const size_t before = part->samples.first * pipeline->job->out_words;
    return part->output ? output_write(&part->results, first - before, count, words) : STATUS_OK;
}

// The last part is not saved, since the result itself is complete at the same moment.
static Status begin_part(Pipeline *pipeline, Range all) {
    const CiphertextStream *job = pipeline->job;
    Part *part = &pipeline->part;
    *part = (Part){.arena = part->arena, .samples = all};
    if (!job->checkpoint.directory || all.first + all.count == job->samples)
        return STATUS_OK;
    const size_t dims[] = {all.count, job->out_words};
    TRY(checkpoint_create(part->arena, &job->checkpoint, part_name(part->arena, all.first),
                          &part->output));
    part->tags = output_declare(part->output, "/tags", ELEMENT_U64, 1, dims);
    part->results = output_declare(part->output, "/results", ELEMENT_U64, 2, dims);
    return STATUS_OK;
}

// Writes the samples before `done`, and saves their part if they complete it.
static Status write_until(Pipeline *pipeline, size_t done) {
    Part *part = &pipeline->part;
    if (part->samples.count == 0)
        return STATUS_OK;
    TRY(stream_settle(pipeline->stream));
    log_progress(pipeline->job->what, done, pipeline->job->samples);
    if (done < part->samples.first + part->samples.count)
        return STATUS_OK;
    if (part->output)
        TRY(output_commit(part->output));
    arena_free(part->arena);
    return STATUS_OK;
}

// The round before is written once this one's work is queued.
static Status run_round(Pipeline *pipeline, Range part, Range all) {
    const CiphertextStream *job = pipeline->job;
    Range mine = cluster_range(pipeline->cluster, all.count);
    mine.first += all.first;
    TRY(cluster_agree(pipeline->cluster, read_inputs(pipeline, mine)));
    if (mine.count)
        job->work(job->context, pipeline->out, pipeline->in, mine);
    TRY(write_until(pipeline, all.first));
    if (all.first == part.first)
        TRY(begin_part(pipeline, part));
    if (pipeline->part.output)
        TRY(output_write(&pipeline->part.tags, mine.first - part.first, mine.count,
                         pipeline->tags));
    const StreamSink sink = {
        .element_bytes = sizeof *pipeline->out, .take = write_results, .context = pipeline};
    return stream_deliver(pipeline->stream, sink,
                          (Range){mine.first * job->out_words, mine.count * job->out_words},
                          pipeline->out);
}

// A part is half of the work so far, up to PART_SECONDS, so a short job can be stopped too.
static size_t part_rounds(Cluster *cluster, size_t done, double seconds) {
    size_t rounds = (size_t)fmax(1, (double)done * fmin(0.5, PART_SECONDS / seconds));
    cluster_host_broadcast(cluster, &rounds, sizeof rounds);
    return rounds;
}

// A request to stop lets the part under way finish, and starts no other.
static Status run_rounds(Pipeline *pipeline, size_t next) {
    const CiphertextStream *job = pipeline->job;
    const size_t a_round = job->chunk * (size_t)pipeline->cluster->size;
    const size_t first = next;
    const double start = clock_seconds();
    while (next < job->samples && !checkpoint_stop_requested(&job->checkpoint)) {
        const size_t rounds =
            part_rounds(pipeline->cluster, (next - first) / a_round, clock_seconds() - start);
        const Range part = {next, min_size(rounds * a_round, job->samples - next)};
        const size_t end = part.first + part.count;
        for (; next < end; next = min_size(next + a_round, end))
            TRY(run_round(pipeline, part, (Range){next, min_size(a_round, end - next)}));
    }
    TRY(write_until(pipeline, next));
    return next < job->samples ? checkpoint_pause(&job->checkpoint) : STATUS_OK;
}

static Status open_pipeline(Arena *arena, Pipeline *pipeline) {
    Device *device = pipeline->cluster->device;
    const CiphertextStream *job = pipeline->job;
    pipeline->in =
        device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, job->chunk * job->in_words));
    pipeline->out =
        device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, job->chunk * job->out_words));
    pipeline->tags = ARENA_ALLOC(arena, uint64_t, job->chunk);
    pipeline->part.arena = arena_child(arena);
    pipeline->stream = stream_open(arena, pipeline->cluster, "stream");
    return device_wait(device);
}

Status stream_ciphertexts(Arena *arena, Cluster *cluster, const CiphertextStream *stream,
                          StreamReport *report) {
    Pipeline pipeline = {.job = stream, .cluster = cluster};
    size_t restored = 0;
    TRY(cluster_agree(cluster, open_pipeline(arena, &pipeline)));
    TRY(restore(&pipeline, &restored));
    const double start = clock_seconds();
    TRY(run_rounds(&pipeline, restored));
    const double seconds = clock_seconds() - start;
    cluster_phase(cluster, "write");
    TRY(output_commit(stream->output.output));
    checkpoint_remove(&stream->checkpoint);
    *report = (StreamReport){.samples = stream->samples, .restored = restored, .seconds = seconds};
    return STATUS_OK;
}
