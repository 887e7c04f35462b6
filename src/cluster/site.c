#include "cluster/site.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "cluster/transport.h"
#include "kernels/arith/scalar.h"

static const size_t LITTLE_HOST_BYTES = (size_t)4 << 30;

static size_t count_in(const char *variable) {
    const char *count = getenv(variable);
    return count ? strtoull(count, NULL, 10) : 0;
}

int site_gpus_granted(void) {
    return (int)count_in("SLURM_GPUS_ON_NODE");
}

// Slurm sets one of these, in MiB, or none if the job may have all of the node's memory.
static size_t within_grant(size_t bytes) {
    const size_t mebibytes = count_in("SLURM_MEM_PER_NODE") +
                             count_in("SLURM_MEM_PER_CPU") * count_in("SLURM_CPUS_ON_NODE") +
                             count_in("SLURM_MEM_PER_GPU") * count_in("SLURM_GPUS_ON_NODE");
    return mebibytes ? min_size(bytes, mebibytes << 20) : bytes;
}

const SiteRank *site_survey(Arena *arena, Cluster *cluster) {
    const Transport *transport = cluster->transport;
    SiteRank mine = {.device = *cluster->device,
                     .cores = transport ? transport->cores : omp_get_num_procs(),
                     .gpus_granted = site_gpus_granted(),
                     .ranks_on_host = transport ? transport->local_size : 1};
    host_name(mine.host);
    Device cpu;
    if (device_open(&cpu, BACKEND_CPU, 0) == STATUS_OK) {
        mine.host_bytes = within_grant(cpu.capacity) / (size_t)mine.ranks_on_host;
        device_close(&cpu);
    }
    SiteRank *ranks = ARENA_ALLOC(arena, SiteRank, (size_t)cluster->size);
    cluster_host_all_gather(cluster, ranks, &mine, sizeof mine);
    return ranks;
}

typedef struct {
    Arena *arena;
    const SiteRank *rank, *first;
    bool on_gpu, has_peers;
} Look;

// Each of these describes its problem, or gives NULL.

static const char *idle_gpus(Look look) {
    if (!look.on_gpu && look.rank->gpus_granted)
        return "Slurm gave it GPUs, but it runs on the CPU; --backend cuda says why";
    return look.rank->ranks_on_host < look.rank->gpus_granted
               ? "its node has more GPUs than ranks; start one rank per GPU, with srun or mpirun"
               : NULL;
}

static const char *one_core(Look look) {
    return look.on_gpu && look.has_peers && look.rank->cores < 2
               ? "it shares one core with NCCL's thread; give srun --cpus-per-task=2 or more, or "
                 "mpirun --bind-to none"
               : NULL;
}

static const char *little_memory(Look look) {
    return look.rank->host_bytes < LITTLE_HOST_BYTES
               ? "it has under 4 GiB of host memory; ask Slurm for more with --mem"
               : NULL;
}

static const char *another_gpu(Look look) {
    return look.on_gpu && strcmp(look.rank->device.name, look.first->device.name) != 0
               ? "its GPU is not of the same model as rank 0's, and the slowest sets the pace; "
                 "choose one model with --constraint"
               : NULL;
}

static const char *slow_doubles(Look look) {
    return look.rank->device.slow_doubles
               ? "its GPU is slow in double precision, which TFHE's bootstrap needs; proofs use "
                 "integers there instead"
               : NULL;
}

static const char *compiled_late(Look look) {
    return look.rank->device.compiled_late
               ? arena_printf(look.arena,
                              "the driver has to compile the kernels for its GPU; build with "
                              "-DCMAKE_CUDA_ARCHITECTURES=%d",
                              look.rank->device.capability)
               : NULL;
}

const char **site_warnings(Arena *arena, const SiteRank *ranks, int count) {
    static const char *(*const problems[])(Look) = {idle_gpus,   one_core,     little_memory,
                                                    another_gpu, slow_doubles, compiled_late};
    const char **warnings = ARENA_ALLOC(arena, const char *, COUNT_OF(problems) + 1);
    for (size_t kind = 0, found = 0; kind < COUNT_OF(problems); kind++)
        for (int i = 0; i < count; i++) {
            const bool on_gpu = ranks[i].device.backend == BACKEND_CUDA;
            const char *problem =
                problems[kind]((Look){arena, ranks + i, ranks, on_gpu, count > 1});
            if (problem) {
                warnings[found++] =
                    arena_printf(arena, "rank %d on %s: %s", i, ranks[i].host, problem);
                break;
            }
        }
    return warnings;
}
