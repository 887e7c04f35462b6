// The one path between files and a device, for data in bulk.
//
// To its user it is sequential: read into device memory, queue some work, write from device memory.
// Each takes effect in queue order, so one buffer serves every round. Underneath, the stages
// overlap. The host's threads read the next round into slabs while the device works, slabs cross
// the bus beside the kernels, a result is written only once its slab is needed again, and the disk
// takes it while the host goes on.
#pragma once

#include "output/output.h"

// A round whose input and result are each within this size leaves the device no gap.
#define STREAM_ROUND_BYTES ((size_t)64 << 20)

typedef struct Stream Stream;

// Until the arena is freed. The host's time goes to the phases "read" and "write", and the rest,
// waiting for the device included, to `phase`.
Stream *stream_open(Arena *arena, Cluster *cluster, const char *phase);
// For one device, with no other ranks and no phases.
Stream *stream_open_alone(Arena *arena, Device *device);

typedef struct {
    const Array *array;
    Element as;
    // Optional. Refuses the array's elements [first, first + count). Threads call it side by side,
    // on parts of a range that are cut at multiples of 2^16 elements of the array.
    Status (*check)(void *context, const void *values, size_t first, size_t count);
    void *context;
} StreamSource;

// As `array_read`, by all the host's threads where the array's storage allows it. Not collective.
Status stream_read_to_host(const StreamSource *source, Range range, void *host);
// The same, to device memory.
Status stream_read(Stream *stream, const StreamSource *source, Range range, void *to);

typedef struct {
    size_t element_bytes;
    // Takes elements [first, first + count), in the order in which they were given. All ranks call
    // it equally often, some with no elements.
    Status (*take)(void *context, const void *values, size_t first, size_t count);
    void *context;
} StreamSink;

// The rest are collective. From device memory to a sink or an array, which must stay in place
// until the stream is settled. A failure may be that of an earlier call.
Status stream_deliver(Stream *stream, StreamSink sink, Range range, const void *from);
Status stream_write(Stream *stream, const OutputArray *array, Range range, const void *from);
// To host memory, where all the host's threads share the copy and its page faults. It settles the
// stream, and takes the same count of bytes on every rank.
Status stream_download(Stream *stream, void *host, const void *from, size_t bytes);
// Finishes every write so far. It does not wait for work that was queued after them.
Status stream_settle(Stream *stream);
