#include "tfhe/stream.h"

#include "base/log.h"
#include "output/rows.h"

enum { WAVES_A_CHUNK = 4 };

size_t ciphertext_chunk(Cluster *cluster, size_t samples, size_t words, size_t wave, size_t width) {
    size_t chunk = min_size(WAVES_A_CHUNK * wave / width, rows_a_chunk(cluster, words));
    chunk = max_size(1, min_size(chunk, div_ceil(samples, (size_t)cluster->size)));
    cluster_host_broadcast(cluster, &chunk, sizeof chunk);
    return chunk;
}

typedef struct {
    Range all, mine; // samples; none in a round that is not under way
    uint64_t *in, *out;
    uint64_t *tags; // of the inputs, on the host
} Round;

typedef struct {
    const CiphertextStream *stream;
    Cluster *cluster;
    Device *courier; // the same device, with a queue of its own
    uint64_t *host;
    Round rounds[2];
} Pipeline;

// Tells a saved result's input from another by mistake, at a small part of the cost of a hash.
static uint64_t tag_of(const uint64_t *words, size_t count) {
    uint64_t tag = 0;
    for (size_t w = 0; w < count; w++)
        tag += words[w] * (2 * w + 1);
    return tag;
}

static const char *part_name(Arena *arena, size_t first) {
    return arena_printf(arena, "from-%zu", first);
}

static Status read_inputs(const Pipeline *pipeline, Range samples, uint64_t *tags) {
    const CiphertextStream *stream = pipeline->stream;
    const size_t words = stream->in_words;
    TRY(array_read(stream->input, ELEMENT_U64, samples.first * words, samples.count * words,
                   pipeline->host));
    for (size_t s = 0; stream->checkpoint.directory && s < samples.count; s++)
        tags[s] = tag_of(pipeline->host + s * words, words);
    return STATUS_OK;
}

// Leaves the part's results for `range` in `pipeline->host`.
static Status read_saved(const Pipeline *pipeline, const Array saved[2], size_t first,
                         Range range) {
    const CiphertextStream *stream = pipeline->stream;
    uint64_t *tags = pipeline->rounds[0].tags, *saved_tags = pipeline->rounds[1].tags;
    TRY(read_inputs(pipeline, (Range){first + range.first, range.count}, tags));
    TRY(array_read(&saved[0], ELEMENT_U64, range.first, range.count, saved_tags));
    for (size_t s = 0; s < range.count; s++)
        if (tags[s] != saved_tags[s])
            return FAIL(STATUS_BAD_INPUT,
                        "%s holds the checkpoint of another job, whose ciphertexts differ from %s; "
                        "name another directory, or remove this one to start again",
                        stream->checkpoint.directory, stream->input->name);
    return array_read_rows(&saved[1], ELEMENT_U64, range.first, range.count, pipeline->host);
}

// Copies the part that starts at sample `first` to the output, and gives its length, or zero.
static Status restore_part(Arena *arena, const Pipeline *pipeline, size_t first, size_t *count) {
    const CiphertextStream *stream = pipeline->stream;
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
    for (size_t i = 0; i < cluster_chunk_count(pipeline->cluster, *count, stream->chunk); i++) {
        const Range range = cluster_chunk(pipeline->cluster, *count, stream->chunk, i);
        TRY(cluster_agree(pipeline->cluster, read_saved(pipeline, saved, first, range)));
        TRY(output_write(&stream->output, (first + range.first) * stream->out_words,
                         range.count * stream->out_words, pipeline->host));
    }
    return STATUS_OK;
}

static Status restore(const Pipeline *pipeline, size_t *done) {
    for (size_t count = 1; count && *done < pipeline->stream->samples; *done += count) {
        Arena arena = {0};
        const Status status = restore_part(&arena, pipeline, *done, &count);
        arena_free(&arena);
        TRY(status);
    }
    if (*done)
        log_note("resuming after %zu samples", *done);
    return STATUS_OK;
}

static Status save_part(Arena *arena, const Pipeline *pipeline, const Round *round) {
    const size_t words = pipeline->stream->out_words, first = round->mine.first - round->all.first;
    const size_t dims[] = {round->all.count, words};
    Output *part;
    TRY(checkpoint_create(arena, &pipeline->stream->checkpoint, part_name(arena, round->all.first),
                          &part));
    const OutputArray tags = output_declare(part, "/tags", ELEMENT_U64, 1, dims);
    const OutputArray results = output_declare(part, "/results", ELEMENT_U64, 2, dims);
    TRY(output_write(&tags, first, round->mine.count, round->tags));
    TRY(output_write(&results, first * words, round->mine.count * words, pipeline->host));
    return output_commit(part);
}

static Status begin_round(const Pipeline *pipeline, Round *round, Range all) {
    round->all = all;
    round->mine = cluster_range(pipeline->cluster, all.count);
    round->mine.first += all.first;
    TRY(read_inputs(pipeline, round->mine, round->tags));
    device_copy(pipeline->courier, round->in, pipeline->host,
                round->mine.count * pipeline->stream->in_words * sizeof *round->in);
    TRY(device_wait(pipeline->courier));
    TRY(device_wait(pipeline->cluster->device)); // the round before, which is about to be fetched
    if (round->mine.count)
        pipeline->stream->work(pipeline->stream->context, round->out, round->in, round->mine);
    return STATUS_OK;
}

static Status end_round(const Pipeline *pipeline, const Round *round) {
    const CiphertextStream *stream = pipeline->stream;
    const size_t words = round->mine.count * stream->out_words;
    device_download(pipeline->courier, pipeline->host, round->out, words * sizeof *round->out);
    TRY(cluster_agree(pipeline->cluster, device_wait(pipeline->courier)));
    TRY(output_write(&stream->output, round->mine.first * stream->out_words, words,
                     pipeline->host));
    log_progress(stream->what, round->all.first + round->all.count, stream->samples);
    if (!stream->checkpoint.directory)
        return STATUS_OK;
    Arena arena = {0};
    const Status status = save_part(&arena, pipeline, round);
    arena_free(&arena);
    return status;
}

// A request to stop lets the round under way finish, and starts no other.
static Status run_rounds(Pipeline *pipeline, size_t next) {
    const CiphertextStream *stream = pipeline->stream;
    for (size_t turn = 0;; turn++) {
        Round *round = &pipeline->rounds[turn % 2], *before = &pipeline->rounds[(turn + 1) % 2];
        size_t count =
            min_size(stream->chunk * (size_t)pipeline->cluster->size, stream->samples - next);
        if (checkpoint_stop_requested(&stream->checkpoint))
            count = 0;
        TRY(cluster_agree(pipeline->cluster, begin_round(pipeline, round, (Range){next, count})));
        if (before->all.count)
            TRY(end_round(pipeline, before));
        if (count == 0)
            return next < stream->samples ? checkpoint_pause(&stream->checkpoint) : STATUS_OK;
        next += count;
    }
}

static void close_courier(void *courier) {
    device_close(courier);
}

static Status open_pipeline(Arena *arena, Pipeline *pipeline) {
    Device *device = pipeline->cluster->device;
    const CiphertextStream *stream = pipeline->stream;
    const size_t in = stream->chunk * stream->in_words, out = stream->chunk * stream->out_words;
    for (Round *round = pipeline->rounds; round < pipeline->rounds + 2; round++) {
        round->in = device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, in));
        round->out = device_keep(device, arena, DEVICE_ALLOC(device, uint64_t, out));
        round->tags = ARENA_ALLOC(arena, uint64_t, stream->chunk);
    }
    TRY(device_wait(device));
    pipeline->host = ARENA_ALLOC(arena, uint64_t, max_size(in, out));
    pipeline->courier = ARENA_ALLOC(arena, Device, 1);
    arena_defer(arena, close_courier, pipeline->courier);
    return device_open(pipeline->courier, device->backend, device->ordinal);
}

Status stream_ciphertexts(Arena *arena, Cluster *cluster, const CiphertextStream *stream,
                          StreamReport *report) {
    Pipeline pipeline = {.stream = stream, .cluster = cluster};
    size_t restored = 0;
    TRY(cluster_agree(cluster, open_pipeline(arena, &pipeline)));
    TRY(restore(&pipeline, &restored));
    cluster_phase(cluster, "stream");
    const double start = clock_seconds();
    TRY(run_rounds(&pipeline, restored));
    const double seconds = clock_seconds() - start;
    cluster_phase(cluster, "write");
    TRY(output_commit(stream->output.output));
    checkpoint_remove(&stream->checkpoint);
    *report = (StreamReport){.samples = stream->samples, .restored = restored, .seconds = seconds};
    return STATUS_OK;
}
