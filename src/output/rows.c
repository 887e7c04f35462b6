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

Status rows_load(Cluster *cluster, const RowJob *job, Range range, uint64_t *host,
                 uint64_t *words) {
    cluster_phase(cluster, "read");
    Status status = array_read(job->input, ELEMENT_U64, range.first, range.count, host);
    if (status == STATUS_OK && job->check)
        status = job->check(job->context, host, range.first, range.count);
    TRY(cluster_agree(cluster, status));
    device_copy(cluster->device, words, host, range.count * sizeof *host);
    cluster_phase(cluster, "compute");
    return STATUS_OK;
}

Status rows_save(Cluster *cluster, const OutputArray *output, Range range, uint64_t *host,
                 const uint64_t *words) {
    cluster_phase(cluster, "write");
    device_download(cluster->device, host, words, range.count * sizeof *host);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    return output_write(output, range.first, range.count, host);
}

Status rows_stream(Arena *arena, Cluster *cluster, const RowJob *job, const OutputArray *output) {
    const size_t most = min_size(job->chunk_rows, cluster_range(cluster, job->rows).count);
    const size_t room = most * max_size(job->in_words, job->out_words);
    uint64_t *words = DEVICE_ALLOC(cluster->device, uint64_t, room);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    uint64_t *host = ARENA_ALLOC(arena, uint64_t, room);
    const size_t chunks = cluster_chunk_count(cluster, job->rows, job->chunk_rows);
    for (size_t chunk = 0; chunk < chunks; chunk++) {
        const Range rows = cluster_chunk(cluster, job->rows, job->chunk_rows, chunk);
        const Range in = {rows.first * job->in_words, rows.count * job->in_words};
        const Range out = {rows.first * job->out_words, rows.count * job->out_words};
        TRY(rows_load(cluster, job, in, host, words));
        TRY(job->work(job->context, words, rows));
        if (output)
            TRY(rows_save(cluster, output, out, host, words));
        log_progress(job->what, chunk + 1, chunks);
    }
    device_free(cluster->device, words);
    return cluster_agree(cluster, device_wait(cluster->device));
}
