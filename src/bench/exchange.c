#include "bench/workload.h"
#include "cluster/probe.h"

Status bench_all_to_all(Bench *bench) {
    const size_t size = (size_t)bench->cluster->size;
    Probe probe = probe_begin(bench->cluster, bench_size(bench, 64 << 20) / size);
    while (bench_next(bench))
        cluster_all_to_all(bench->cluster, probe.to, probe.from, probe.block_bytes);
    summary_real(bench->summary, "gigabytes_a_second_a_rank",
                 1e-9 * (double)(probe.block_bytes * size) / bench_median_seconds(bench));
    bench->checked = probe_end(&probe);
    return STATUS_OK;
}
