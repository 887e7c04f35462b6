#include <math.h>
#include <openssl/crypto.h>
#include <string.h>
#include <unistd.h>

#include "bench/self_test.h"
#include "cli/command.h"
#include "cluster/job.h"
#include "cluster/phases.h"
#include "cluster/probe.h"
#include "cluster/shared_file.h"
#include "cluster/site.h"

enum { SMALL_BYTES = 8, LARGE_BYTES = 32 << 20, FILE_WORDS = 1 << 18, MAX_REPEATS = 50 };
static const double EXCHANGE_SECONDS = 0.3;

static void describe_ranks(Call *call, const SiteRank *seats) {
    const Cluster *cluster = call->cluster;
    Summary *summary = call->summary;
    summary_text(summary, "backend", "%s",
                 cluster->device->backend == BACKEND_CUDA ? "cuda" : "cpu");
    if (cluster->device->backend == BACKEND_CPU && device_gpu_count() == 0)
        summary_text(summary, "no_gpu", "%s", device_gpu_absence());
    summary_begin_list(summary, "ranks");
    for (int rank = 0; rank < cluster->size; rank++) {
        const Device *device = &seats[rank].device;
        summary_begin_object(summary, NULL);
        summary_count(summary, "rank", (uint64_t)rank);
        summary_text(summary, "host", "%s", seats[rank].host);
        summary_text(summary, "device", "%s", device->name);
        if (device->backend == BACKEND_CUDA) {
            summary_count(summary, "gpu", (uint64_t)device->ordinal);
            summary_hex(summary, "uuid", device->uuid, sizeof device->uuid);
        }
        summary_bytes(summary, "memory_bytes", device->capacity);
        summary_count(summary, "cores", (uint64_t)seats[rank].cores);
        summary_bytes(summary, "host_memory_bytes", seats[rank].host_bytes);
        summary_end(summary);
    }
    summary_end(summary);
}

static void describe_versions(Summary *summary) {
    const JobVersions job = job_versions();
    const char *const versions[][2] = {{"tessera", TESSERA_VERSION},
                                       {"mpi", job.mpi},
                                       {"nccl", job.nccl},
                                       {"cuda_runtime", job.cuda_runtime},
                                       {"cuda_driver", job.cuda_driver},
                                       {"hdf5", store_library_version(summary->arena)},
                                       {"openssl", OpenSSL_version(OPENSSL_VERSION)}};
    summary_begin_object(summary, "versions");
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        summary_text(summary, versions[i][0], "%s", *versions[i][1] ? versions[i][1] : "none");
    summary_end(summary);
}

static Status test_kernels(Call *call) {
    const char *const *names = NULL;
    TRY(cluster_agree(call->cluster, self_test(call->arena, call->cluster->device, &names)));
    summary_begin_list(call->summary, "kernels_checked");
    for (; *names; names++)
        summary_text(call->summary, NULL, "%s", *names);
    summary_end(call->summary);
    return STATUS_OK;
}

typedef void Collective(Cluster *, void *to, const void *from, size_t bytes);

static double fastest_seconds(Collective *collective, const Probe *probe) {
    const double first = clock_seconds();
    double fastest = INFINITY;
    for (int repeat = 0; repeat < MAX_REPEATS; repeat++) {
        if (cluster_any(probe->cluster, repeat > 1 && clock_seconds() - first > EXCHANGE_SECONDS))
            break;
        const double start = clock_seconds();
        collective(probe->cluster, probe->to, probe->from, probe->block_bytes);
        phases_settle(probe->cluster);
        fastest = fmin(fastest, clock_seconds() - start);
    }
    return fastest;
}

// Of about `bytes` a rank. `gather_seconds` may be NULL.
static Status time_exchange(Cluster *cluster, size_t bytes, double *seconds,
                            double *gather_seconds) {
    Probe probe = probe_begin(cluster, bytes / (size_t)cluster->size);
    if (gather_seconds)
        *gather_seconds = fastest_seconds(cluster_all_gather, &probe);
    *seconds = fastest_seconds(cluster_all_to_all, &probe);
    const bool right = probe_end(&probe);
    TRY(cluster_agree(cluster, device_wait(cluster->device)));
    return cluster_agree(
        cluster, right ? STATUS_OK : FAIL(STATUS_FAILED, "an all-to-all delivered wrong data"));
}

static Status test_exchange(Call *call) {
    Cluster *cluster = call->cluster;
    double small = 0, large = 0, gather = 0;
    TRY(time_exchange(cluster, SMALL_BYTES, &small, &gather));
    TRY(time_exchange(cluster, LARGE_BYTES, &large, NULL));
    summary_begin_object(call->summary, "all_to_all");
    summary_text(call->summary, "transport", "%s",
                 cluster->size == 1                         ? "none, with one rank"
                 : cluster->device->backend == BACKEND_CUDA ? "NCCL"
                                                            : "MPI");
    summary_flag(call->summary, "checked", true);
    summary_real(call->summary, "latency_us", 1e6 * small);
    summary_real(call->summary, "gigabytes_a_second_a_rank", 1e-9 * LARGE_BYTES / large);
    summary_end(call->summary);
    summary_real(call->summary, "all_gather_latency_us", 1e6 * gather);
    return STATUS_OK;
}

// Each rank reads what the next one wrote, so that its own cache cannot answer.
static Status read_back(Arena *arena, const Cluster *cluster, const char *path, uint64_t *words) {
    const size_t first = (size_t)((cluster->rank + 1) % cluster->size) * FILE_WORDS;
    Array array;
    shared_file_look_again(path);
    if (array_open(arena, path, NULL, &array) != STATUS_OK ||
        array_read(&array, ELEMENT_U64, first, FILE_WORDS, words) != STATUS_OK)
        return FAIL(
            STATUS_FAILED,
            "%s; all nodes must share the directory, and NFS must not be mounted with nocto",
            status_message());
    for (size_t i = 0; i < FILE_WORDS; i++)
        if (words[i] != ~(first + i))
            return FAIL(STATUS_FAILED, "%s does not hold what was written; try --io rank0", path);
    return STATUS_OK;
}

static Status write_words(Call *call, const char *path, uint64_t *words) {
    const size_t first = (size_t)call->cluster->rank * FILE_WORDS;
    const size_t count = (size_t)call->cluster->size * FILE_WORDS;
    for (size_t i = 0; i < FILE_WORDS; i++)
        words[i] = ~(first + i);
    const OutputSpec spec = {path, "tessera-doctor", 1, .keep_existing = true};
    Output *output;
    TRY(output_create(call->arena, call->run, spec, &output));
    const OutputArray array = output_declare(output, "/values", ELEMENT_U64, 1, &count);
    TRY(output_write(&array, first, FILE_WORDS, words));
    return output_commit(output);
}

static Status test_files(Call *call) {
    Cluster *cluster = call->cluster;
    const char *directory = option_text(call->options, "input");
    int id = getpid();
    cluster_host_broadcast(cluster, &id, sizeof id);
    const char *path = arena_printf(call->arena, "%s/tessera-doctor-%d.h5", directory, id);
    uint64_t *words = ARENA_ALLOC(call->arena, uint64_t, FILE_WORDS);
    // A node that has seen the name missing must still find the file, as a job's next step has to.
    TRY(cluster_agree(cluster, access(path, F_OK) == 0
                                   ? FAIL(STATUS_BAD_INPUT, "%s is in the way; remove it", path)
                                   : STATUS_OK));
    const double start = clock_seconds();
    TRY(write_words(call, path, words));
    const double seconds = clock_seconds() - start;
    Arena reading = {0};
    const Status read = read_back(&reading, cluster, path, words);
    arena_free(&reading);
    const Status status = cluster_agree(cluster, read);
    if (cluster->rank == 0)
        unlink(path);
    TRY(status);
    summary_begin_object(call->summary, "files");
    summary_text(call->summary, "directory", "%s", directory);
    const bool parallel = cluster->size > 1 && !call->run->through_rank0 &&
                          shared_file_suits_mpi(path_resolve(call->arena, path));
    summary_text(call->summary, "io", "%s", parallel ? "mpi" : "rank0");
    summary_flag(call->summary, "checked", true);
    summary_real(call->summary, "megabytes_a_second", 8e-6 * FILE_WORDS * cluster->size / seconds);
    summary_end(call->summary);
    return STATUS_OK;
}

static Status run(Call *call) {
    const SiteRank *ranks = site_survey(call->arena, call->cluster);
    describe_ranks(call, ranks);
    describe_versions(call->summary);
    summary_begin_list(call->summary, "warnings");
    for (const char **warning = site_warnings(call->arena, ranks, call->cluster->size); *warning;
         warning++)
        summary_text(call->summary, NULL, "%s", *warning);
    summary_end(call->summary);
    Status status = test_kernels(call);
    if (status == STATUS_OK)
        status = test_exchange(call);
    if (status == STATUS_OK)
        status = test_files(call);
    // What was found before a failure is what a site's staff will ask for.
    if (status != STATUS_OK && call->cluster->rank == 0 && !option_given(call->options, "json"))
        summary_print(call->summary, false, stdout);
    return status;
}

static const Option options[] = {
    {"input", OPTION_PATH, "DIR", "where to test writing", .fallback = ".", .positional = true},
    {0}};

const Command doctor_command = {
    .name = "doctor",
    .purpose = "Test a site: ranks, GPUs, libraries, kernels, exchanges and shared files",
    .details = "Start it as you would start a job, under srun or mpirun.",
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
};
