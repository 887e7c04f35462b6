#include "output/stream.h"

#include <stdio.h>
#include <string.h>

#include "cluster/phases.h"
#include "kernels/arith/scalar.h"
#include "kernels/slab.h"

// Pinning memory is slow, so there are few slabs, and each is opened when it is first needed.
enum { SLABS = 3, SLAB_BYTES = 24 << 20, PART_ELEMENTS = 1 << 16 };
// A download goes in pieces, so that the host copies one while the next is on the bus.
enum { DOWNLOAD_PIECE_BYTES = 16 << 20, COPY_BYTES = 1 << 20 };
_Static_assert(STREAM_ROUND_BYTES <= (size_t)SLABS * SLAB_BYTES, "a round's result fits the slabs");

typedef struct {
    Slab slab;
    StreamSink sink;
    Range range;
} Delivery;

struct Stream {
    Cluster *cluster;
    Device *device;
    const char *phase;
    Slab inputs[SLABS];
    Delivery results[SLABS];
    size_t sent, fetched, taken; // counts of slabs so far; the last two agree on all ranks
};

static void close_stream(void *object) {
    Stream *stream = object;
    Device *device = stream->device;
    for (size_t i = 0; i < SLABS; i++) {
        device->kernels->slab->close(device, &stream->inputs[i]);
        device->kernels->slab->close(device, &stream->results[i].slab);
    }
}

Stream *stream_open(Arena *arena, Cluster *cluster, const char *phase) {
    Stream *stream = ARENA_ALLOC(arena, Stream, 1);
    *stream = (Stream){.cluster = cluster, .device = cluster->device, .phase = phase};
    arena_defer(arena, close_stream, stream);
    cluster_phase(cluster, phase);
    return stream;
}

Stream *stream_open_alone(Arena *arena, Device *device) {
    const Cluster alone = cluster_alone(device);
    return stream_open(arena, arena_copy(arena, &alone, sizeof alone), "");
}

// Leaves the slab to the host, with room for `bytes`.
static Status claim(Device *device, Slab *slab, size_t bytes) {
    KERNEL(device, slab, wait, slab);
    if (slab->bytes < bytes) {
        KERNEL(device, slab, close, slab);
        KERNEL(device, slab, open, slab, min_size(pow2(lg_ceil(bytes)), SLAB_BYTES));
    }
    return device->status == STATUS_OK ? STATUS_OK : device_wait(device);
}

typedef struct {
    const StreamSource *source;
    Range range;
    void *host;
} Reading;

static Status read_range(void *context) {
    const Reading *reading = context;
    const StreamSource *source = reading->source;
    const Range range = reading->range;
    TRY(array_read(source->array, source->as, range.first, range.count, reading->host));
    return source->check ? source->check(source->context, reading->host, range.first, range.count)
                         : STATUS_OK;
}

static Reading part_of(Reading whole, size_t part) {
    const size_t first = max_size(whole.range.first, part * PART_ELEMENTS);
    const size_t end = min_size(whole.range.first + whole.range.count, (part + 1) * PART_ELEMENTS);
    return (Reading){.source = whole.source,
                     .range = {first, end - first},
                     .host = (char *)whole.host +
                             (first - whole.range.first) * element_bytes(whole.source->as)};
}

// The first part that fails speaks, whichever thread had it.
Status stream_read_to_host(const StreamSource *source, Range range, void *host) {
    Reading whole = {.source = source, .range = range, .host = host};
    const size_t first = range.first / PART_ELEMENTS;
    const size_t end = div_ceil(range.first + range.count, PART_ELEMENTS);
    if (end <= first + 1 || !array_allow_threads(source->array))
        return read_range(&whole);
    size_t failed = end;
    Status status = STATUS_OK;
    char message[STATUS_MESSAGE_BYTES];
#pragma omp parallel for schedule(dynamic)
    for (size_t i = first; i < end; i++) {
        Reading part = part_of(whole, i);
        const Status own = guarded(read_range, &part);
#pragma omp critical(stream_failure)
        if (own != STATUS_OK && i < failed) {
            failed = i;
            status = own;
            snprintf(message, sizeof message, "%s", status_message());
        }
    }
    return status == STATUS_OK ? status : FAIL(status, "%s", message);
}

Status stream_read(Stream *stream, const StreamSource *source, Range range, void *to) {
    Device *device = stream->device;
    const size_t width = element_bytes(source->as);
    for (size_t done = 0; done < range.count;) {
        const size_t first = range.first + done, most = SLAB_BYTES / width - first % PART_ELEMENTS;
        const Range piece = {first, min_size(most, range.count - done)};
        Slab *slab = &stream->inputs[stream->sent++ % SLABS];
        TRY(claim(device, slab, piece.count * width));
        phases_switch(stream->cluster, "read");
        const Status status = stream_read_to_host(source, piece, slab->host);
        phases_switch(stream->cluster, stream->phase);
        TRY(status);
        KERNEL(device, slab, send, slab, (char *)to + done * width, piece.count * width);
        done += piece.count;
    }
    return STATUS_OK;
}

static Status take_oldest(Stream *stream) {
    Delivery *oldest = &stream->results[stream->taken++ % SLABS];
    TRY(cluster_agree(stream->cluster, claim(stream->device, &oldest->slab, 0)));
    phases_switch(stream->cluster, "write");
    const Status status = oldest->sink.take(oldest->sink.context, oldest->slab.host,
                                            oldest->range.first, oldest->range.count);
    phases_switch(stream->cluster, stream->phase);
    return status;
}

Status stream_deliver(Stream *stream, StreamSink sink, Range range, const void *from) {
    Device *device = stream->device;
    const size_t width = sink.element_bytes;
    for (size_t done = 0; cluster_any(stream->cluster, done < range.count);) {
        if (stream->fetched - stream->taken == SLABS)
            TRY(take_oldest(stream));
        Delivery *next = &stream->results[stream->fetched++ % SLABS];
        next->sink = sink;
        next->range = (Range){range.first + done, min_size(SLAB_BYTES / width, range.count - done)};
        const size_t bytes = next->range.count * width;
        // A failure sticks to the device, and all ranks learn of it when the slab is taken.
        if (bytes && claim(device, &next->slab, bytes) == STATUS_OK)
            KERNEL(device, slab, fetch, &next->slab, (const char *)from + done * width, bytes);
        done += next->range.count;
    }
    return STATUS_OK;
}

static Status write_elements(void *array, const void *values, size_t first, size_t count) {
    return output_write(array, first, count, values);
}

Status stream_write(Stream *stream, const OutputArray *array, Range range, const void *from) {
    const StreamSink sink = {
        .element_bytes = array->element_bytes, .take = write_elements, .context = (void *)array};
    return stream_deliver(stream, sink, range, from);
}

static Status copy_out(void *host, const void *bytes, size_t first, size_t count) {
#pragma omp parallel for if (count > COPY_BYTES)
    for (size_t at = 0; at < count; at += COPY_BYTES)
        memcpy((char *)host + first + at, (const char *)bytes + at,
               min_size(COPY_BYTES, count - at));
    return STATUS_OK;
}

Status stream_download(Stream *stream, void *host, const void *from, size_t bytes) {
    const StreamSink sink = {.element_bytes = 1, .take = copy_out, .context = host};
    for (size_t at = 0; at < bytes; at += DOWNLOAD_PIECE_BYTES)
        TRY(stream_deliver(stream, sink, (Range){at, min_size(DOWNLOAD_PIECE_BYTES, bytes - at)},
                           (const char *)from + at));
    return stream_settle(stream);
}

Status stream_settle(Stream *stream) {
    while (stream->taken < stream->fetched)
        TRY(take_oldest(stream));
    return STATUS_OK;
}
