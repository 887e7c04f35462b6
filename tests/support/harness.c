#include "tests/support/harness.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cluster/job.h"

enum { EXIT_SKIPPED = 77 };

static Cluster cluster;
static Device device, oracle;
static Arena arena;
static char directory[1024];
static bool skipped;
char test_several_ranks;

Cluster *test_cluster(void) {
    return &cluster;
}

Device *test_device(void) {
    return &device;
}

Device *test_oracle(void) {
    return &oracle;
}

const Format *test_format(void) {
    const char *version = getenv("TEST_FORMAT");
    const Format *format =
        version ? format_of((unsigned)strtoul(version, NULL, 10)) : FORMAT_LATEST;
    assert_non_null(format);
    return format;
}

Arena *test_arena(void) {
    return &arena;
}

const char *test_path(const char *name) {
    return arena_printf(&arena, "%s/%s", directory, name);
}

void test_skip(const char *file, int line) {
    skipped = true;
    _skip(file, line);
    abort();
}

FILE *test_open_vector(const char *name) {
    const char *vectors = getenv("TESSERA_VECTORS");
    const char *path = arena_printf(&arena, "%s/%s", vectors ? vectors : "../shared/vectors", name);
    FILE *file = fopen(path, "rb");
    if (!file) {
        print_message("skipped: cannot open %s\n", path);
        skip();
    }
    return file;
}

void test_check_status(Status got, Status expected, const char *text, const char *file, int line) {
    if (got == expected && strstr(status_message(), text))
        return;
    print_error("expected status %d \"%s\", got %d \"%s\"\n", expected, text, got,
                got == STATUS_OK ? "" : status_message());
    _fail(file, line);
    abort();
}

static void remove_tree(const char *path) {
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            remove_tree(arena_printf(&arena, "%s/%s", path, entry->d_name));
    if (listing)
        closedir(listing);
    remove(path);
}

static Status start(bool cuda) {
    TRY(job_start(&cluster));
    TRY(job_open_device(&cluster, cuda ? CHOOSE_CUDA : CHOOSE_CPU, true, &device));
    TRY(device_open(&oracle, BACKEND_CPU, 0));
    const char *parent = getenv("TMPDIR");
    snprintf(directory, sizeof directory, "%s/tessera-test-XXXXXX", parent ? parent : "/tmp");
    if (cluster.rank == 0 && !mkdtemp(directory))
        return FAIL(STATUS_FAILED, "cannot make %s", directory);
    cluster_host_broadcast(&cluster, directory, sizeof directory);
    cluster.counters = (ClusterCounters){0};
    return STATUS_OK;
}

static bool is_chosen(const struct CMUnitTest *test) {
    const char *filter = getenv("TEST_FILTER");
    if (test->initial_state == &test_several_ranks && cluster.size == 1)
        return false;
    return !filter || fnmatch(filter, test->name, 0) == 0;
}

int test_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count) {
    const bool cuda = argc == 3 && strcmp(argv[1], "--backend") == 0 && !strcmp(argv[2], "cuda");
    if (cuda && device_gpu_count() == 0) {
        puts("skipped: no GPU");
        return EXIT_SKIPPED;
    }
    if (start(cuda) != STATUS_OK) {
        fprintf(stderr, "%s\n", status_message());
        return 1;
    }
    // A rank that went on to its next test would leave the others waiting in this one.
    if (cluster.size > 1)
        setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (cluster.rank > 0 && !freopen("/dev/null", "w", stdout))
        return 1;
    struct CMUnitTest *chosen = ARENA_ALLOC(&arena, struct CMUnitTest, count);
    size_t chosen_count = 0;
    for (size_t i = 0; i < count; i++)
        if (is_chosen(&tests[i]))
            chosen[chosen_count++] = tests[i];
    const int failures = _cmocka_run_group_tests("tests", chosen, chosen_count, NULL, NULL);
    job_conclude(&cluster, STATUS_OK);
    if (cluster.rank == 0)
        remove_tree(directory);
    arena_free(&arena);
    device_close(&oracle);
    job_stop(&cluster);
    if (failures != 0)
        return 1;
    return skipped || chosen_count == 0 ? EXIT_SKIPPED : 0;
}
