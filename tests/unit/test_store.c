// ranks: 3
#include <glob.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/signals.h"
#include "files/checksums.h"
#include "output/checkpoint.h"
#include "tests/support/harness.h"

static const size_t DIMS[] = {5, 3, 4};
enum { COUNT = 60 };

static Output *create(Arena *arena, const char *name, Audience audience, bool through_rank0) {
    const Run run = {test_cluster(), "test", "tessera test /home/ada",
                     .through_rank0 = through_rank0};
    Output *output;
    assert_ok(
        output_create(arena, &run, (OutputSpec){test_path(name), "test", 2, audience}, &output));
    return output;
}

static StoreFile open_test_file(const char *name) {
    StoreFile file;
    assert_ok(store_open(test_arena(), test_path(name), "test", 2, &file));
    return file;
}

// Ends with a collective, so that no rank makes another file while one still looks.
static size_t files_matching(const char *pattern) {
    glob_t found;
    cluster_any(test_cluster(), false);
    const size_t count = glob(test_path(pattern), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    globfree(&found);
    cluster_any(test_cluster(), false);
    return count;
}

static void write_cube(const char *name, bool through_rank0) {
    Cluster *cluster = test_cluster();
    int32_t values[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = 1000 * i - 7;
    Output *output = create(test_arena(), name, AUDIENCE_OWNER, through_rank0);
    const OutputArray cube = output_declare(output, "/a/cube", ELEMENT_I32, 3, DIMS);
    for (size_t i = 0; i < cluster_chunk_count(cluster, COUNT - 1, 19); i++) {
        const Range part = cluster_chunk(cluster, COUNT - 1, 19, i);
        assert_ok(output_write(&cube, part.first, part.count, values + part.first));
    }
    output_put_vector(output, "/between", ELEMENT_I32, 2, values);
    assert_ok(
        output_write(&cube, COUNT - 1, cluster->rank == cluster->size - 1, values + COUNT - 1));
    assert_int_equal(files_matching(name), 0);
    assert_ok(output_commit(output));
}

static void every_range_reads_back_what_the_ranks_wrote(void **state) {
    (void)state;
    for (int through_rank0 = 0; through_rank0 < 2; through_rank0++) {
        const char *name = through_rank0 ? "relayed.h5" : "parallel.h5";
        write_cube(name, through_rank0);
        Array array;
        assert_ok(array_open(test_arena(), test_path(name), "cube", &array));
        for (size_t first = 0; first <= COUNT; first += 1 + (size_t)through_rank0 * 6)
            for (size_t count = 0; first + count <= COUNT; count += 5) {
                double got[COUNT];
                assert_ok(array_read(&array, ELEMENT_F64, first, count, got));
                for (size_t i = 0; i < count; i++)
                    assert_true(got[i] == 1000 * (double)(first + i) - 7);
            }
        assert_fails(array_read(&array, ELEMENT_I32, COUNT, 1, NULL), STATUS_BAD_INPUT, "only 60");
        assert_fails(array_open(test_arena(), test_path(name), NULL, &array), STATUS_BAD_INPUT,
                     "several datasets (/a/cube, /between)");
    }
}

static void values_convert_exactly_or_are_refused(void **state) {
    (void)state;
    Output *output = create(test_arena(), "values.h5", AUDIENCE_OWNER, false);
    output_put_vector(output, "odd", ELEMENT_U64, 2, (uint64_t[]){1ULL << 63, (1ULL << 53) + 1});
    output_put_vector(output, "whole", ELEMENT_F64, 2, (double[]){-0x1p63, 3});
    output_put_vector(output, "edge", ELEMENT_F64, 1, (double[]){0x1p64});
    output_put_vector(output, "half", ELEMENT_F32, 1, (float[]){0.5f});
    output_put_vector(output, "nan", ELEMENT_F64, 2, (double[]){0, NAN});
    output_integer(output, "/group", "depth", -3);
    assert_ok(output_commit(output));
    const StoreFile file = open_test_file("values.h5");
    int64_t to[2];
    assert_ok(store_read(&file, "whole", ELEMENT_I64, 2, to));
    assert_true(to[0] == INT64_MIN && to[1] == 3);
    const struct {
        const char *dataset;
        Element as;
        size_t count;
        const char *message;
    } refused[] = {{"odd", ELEMENT_F64, 2, "[1] (sample 1) is a number that float64"},
                   {"odd", ELEMENT_I64, 2, "9223372036854775808, outside"},
                   {"whole", ELEMENT_U64, 2, "outside 0 to"},
                   {"edge", ELEMENT_U64, 1, "outside"},
                   {"half", ELEMENT_I64, 1, "whole number"},
                   {"nan", ELEMENT_F64, 2, "NaN"},
                   {"nan", ELEMENT_F64, 1, "1 are expected"},
                   {"absent", ELEMENT_U8, 1, "missing"}};
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_fails(store_read(&file, refused[i].dataset, refused[i].as, refused[i].count, to),
                     STATUS_BAD_INPUT, refused[i].message);
    void *loaded;
    assert_fails(store_load(&file, "odd", ELEMENT_U64, 1, &loaded, NULL), STATUS_BAD_INPUT,
                 "limit");
    assert_fails(store_integer(&file, "/group", "depth", 0, 9, to), STATUS_BAD_INPUT, "is -3");
    StoreFile other;
    assert_fails(store_open(test_arena(), file.path, "test", 1, &other), STATUS_BAD_INPUT, "newer");
    assert_fails(store_open(test_arena(), file.path, "key", 2, &other), STATUS_BAD_INPUT, "'key'");
}

static void the_audience_sets_the_mode_and_what_run_tells(void **state) {
    (void)state;
    umask(022);
    for (Audience audience = AUDIENCE_OWNER; audience <= AUDIENCE_HIDING; audience++) {
        const char *name = arena_printf(test_arena(), "audience%d.h5", audience);
        assert_ok(output_commit(create(test_arena(), name, audience, false)));
        const StoreFile file = open_test_file(name);
        struct stat facts;
        assert_int_equal(stat(file.path, &facts), 0);
        assert_int_equal(facts.st_mode & 0777, audience == AUDIENCE_SECRET ? 0600 : 0644);
        const bool own = audience == AUDIENCE_OWNER || audience == AUDIENCE_SECRET;
        assert_int_equal(store_has_attribute(&file, "/run", "command_line"), own);
        assert_int_equal(store_has_attribute(&file, "/run", "hosts"), own);
        assert_int_equal(store_has(&file, "/run/peak_host_bytes"), audience != AUDIENCE_HIDING);
    }
}

static void files_are_named_all_or_none(void **state) {
    (void)state;
    Arena arena = {0};
    const Run run = {test_cluster()};
    const OutputSpec key = {test_path("pair-key.h5"), "test", 2, .keep_existing = true};
    Output *pair[2] = {create(&arena, "pair-public.h5", AUDIENCE_OTHERS, false)};
    assert_ok(output_create(&arena, &run, key, &pair[1]));
    Output *twin;
    assert_fails(output_create(&arena, &run, key, &twin), STATUS_BAD_INPUT, "the same file");
    if (test_cluster()->rank == 0) // another program, which knows of no locks
        assert_int_equal(fclose(fopen(key.path, "w")), 0);
    assert_fails(output_commit_all(pair, 2), STATUS_BAD_INPUT, "pair-key.h5 exists");
    arena_free(&arena);
    assert_fails(output_create(&arena, &run, key, &pair[1]), STATUS_BAD_INPUT, "exists");
    arena_free(&arena);
    assert_int_equal(files_matching("pair-*"), 1);
}

static void a_checkpoint_serves_only_its_own_job(void **state) {
    (void)state;
    Arena arena = {0};
    const Run run = {test_cluster()};
    const char *directory = test_path("saved");
    Checkpoint checkpoint, other;
    StoreFile file;
    Output *output;
    bool found;
    assert_ok(checkpoint_open(&run, directory, blake2s("a", 1), false, &checkpoint));
    assert_ok(checkpoint_find(&arena, &checkpoint, "part-0", &file, &found));
    assert_false(found);
    assert_ok(checkpoint_create(&arena, &checkpoint, "part-0", &output));
    assert_ok(output_commit(output));
    assert_ok(checkpoint_pause(&checkpoint));

    signals_install();
    if (run.cluster->rank == run.cluster->size - 1)
        raise(SIGUSR1);
    assert_fails(checkpoint_pause(&checkpoint), STATUS_CHECKPOINT, "resume");
    assert_fails(checkpoint_open(&run, directory, blake2s("b", 1), false, &other), STATUS_BAD_INPUT,
                 "another job");
    assert_ok(checkpoint_open(&run, directory, blake2s("a", 1), false, &checkpoint));
    assert_ok(checkpoint_find(&arena, &checkpoint, "part-0", &file, &found));
    struct stat facts;
    assert_true(found && stat(file.path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    assert_int_equal(files_matching("saved/*"), 1);
    checkpoint_remove(&checkpoint);
    assert_int_equal(files_matching("saved"), 0);
    arena_free(&arena);
}

// Three blocks and a bit, in pieces that end inside words and come last first.
static void checksums_hold_in_any_order_and_catch_a_flipped_bit(void **state) {
    (void)state;
    enum {
        BYTES = 3 * CHECKSUM_BLOCK_BYTES + 5,
        PIECE = 100003,
        FLIPPED = 2 * CHECKSUM_BLOCK_BYTES
    };
    Cluster *cluster = test_cluster();
    uint8_t *values = ARENA_ALLOC(test_arena(), uint8_t, BYTES);
    BlockSum expected[4] = {BLOCK_SUM_START, BLOCK_SUM_START, BLOCK_SUM_START, BLOCK_SUM_START};
    for (size_t i = 0; i < BYTES; i++) {
        values[i] = (uint8_t)(i * i >> 5);
        const uint64_t part = (uint64_t)values[i] << 8 * (i % 4);
        expected[i / CHECKSUM_BLOCK_BYTES].plain += part;
        expected[i / CHECKSUM_BLOCK_BYTES].weighted += (i % CHECKSUM_BLOCK_BYTES / 4 + 1) * part;
    }
    const OutputSpec spec = {test_path("summed.h5"), "tessera-checkpoint", 1};
    Output *output;
    assert_ok(output_create(test_arena(), &(Run){cluster}, spec, &output));
    const OutputArray written = output_declare(output, "/a/b", ELEMENT_U8, 1, &(size_t){BYTES});
    for (size_t i = cluster_chunk_count(cluster, BYTES, PIECE); i-- > 0;) {
        const Range part = cluster_chunk(cluster, BYTES, PIECE, i);
        assert_ok(output_write(&written, part.first, part.count, values + part.first));
    }
    assert_ok(output_commit(output));

    Arena arena = {0};
    StoreFile file;
    Array array;
    BlockSum stored[4];
    assert_ok(store_open(&arena, spec.path, spec.format, 1, &file));
    assert_ok(store_read(&file, CHECKSUMS_GROUP "/a/b", ELEMENT_U64, 8, stored));
    assert_memory_equal(stored, expected, sizeof stored);
    assert_ok(store_read(&file, "/a/b", ELEMENT_U8, BYTES, values));
    arena_free(&arena);
    cluster_any(cluster, false);
    if (cluster->rank == 0) {
        FILE *raw = fopen(spec.path, "r+b");
        assert_int_equal(fseek(raw, (long)written.offset + FLIPPED, SEEK_SET), 0);
        assert_true(fputc(values[FLIPPED] ^ 1, raw) != EOF && fclose(raw) == 0);
    }
    cluster_any(cluster, false);
    assert_ok(store_open(&arena, spec.path, spec.format, 1, &file));
    assert_ok(store_array(&file, "/a/b", &array));
    assert_ok(array_read(&array, ELEMENT_U8, 7, FLIPPED - 7, values));
    assert_fails(array_read(&array, ELEMENT_U8, FLIPPED + 9, 1, values), STATUS_BAD_INPUT,
                 "checksum");
    arena_free(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_range_reads_back_what_the_ranks_wrote),
        cmocka_unit_test(values_convert_exactly_or_are_refused),
        cmocka_unit_test(the_audience_sets_the_mode_and_what_run_tells),
        cmocka_unit_test(checksums_hold_in_any_order_and_catch_a_flipped_bit),
        cmocka_unit_test(files_are_named_all_or_none),
        cmocka_unit_test(a_checkpoint_serves_only_its_own_job),
    };
    return RUN_ON_HOST(tests);
}
