#include "output/rows.h"

#include "base/log.h"
#include "kernels/arith/scalar.h"

// Enough to keep a device busy, and an eighth of its memory at most, on every rank.
size_t rows_a_chunk(Cluster *cluster, size_t words) {
    const Device *device = cluster->device;
    size_t chunk = pow2(25);
    while (cluster_any(cluster,
                       chunk > (device->backend == BACKEND_CPU ? pow2(20) : device->capacity / 64)))
        chunk /= 2;
    return max_size(1, chunk / max_size(1, words));
}

Status rows_stream(Stream *stream, Cluster *cluster, const RowJob *job, const OutputArray *output) {
    const size_t row_words = max_size(1, max_size(job->in_words, job->out_words));
    const size_t chunk_rows =
        max_size(1, min_size(job->chunk_rows, STREAM_ROUND_BYTES / sizeof(uint64_t) / row_words));
    const size_t most = min_size(chunk_rows, cluster_range(cluster, job->rows).count);
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, most * row_words);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    const size_t chunks = cluster_chunk_count(cluster, job->rows, chunk_rows);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        const Range rows = cluster_chunk(cluster, job->rows, chunk_rows, chunk);
        const Range in = {rows.first * job->in_words, rows.count * job->in_words};
        const Range out = {rows.first * job->out_words, rows.count * job->out_words};
        TRY(cluster_agree(cluster, stream_read(stream, &job->input, in, words)));
        TRY(job->work(job->context, words, rows));
        if (output)
            TRY(stream_write(stream, output, out, words));
        log_progress(job->what, chunk + 1, chunks);
    }
    device_free(cluster->device, words);
    TRY(stream_settle(stream));
    return cluster_agree(cluster, device_wait(cluster->device));
}
