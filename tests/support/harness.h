// What every unit test includes. Its `main` returns RUN_ON_BACKEND(tests) or RUN_ON_HOST(tests).
//
// A file that uses RUN_ON_BACKEND is two CTest entries: NAME on the CPU, and NAME.gpu, which is
// `NAME --backend cuda` and is skipped without a GPU. These lines in a file add more:
//
//     // ranks: 2 4        NAME.np2 and NAME.np4, under mpirun, and their GPU twins
//     // formats: 1        NAME.format1, on one CPU rank, in which test_format() is that format
//     // labels: slow
//     // wraps: f g        calls to f and g go to the test's __wrap_f and __wrap_g
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/memory.h"
#include "cluster/cluster.h"
#include "verifier/format.h"

// The ranks that the test was started on, with the back end under test as their device.
Cluster *test_cluster(void);
Device *test_device(void);
// A CPU device of this rank's own, to compare with.
Device *test_oracle(void);
// The latest proof format, or the one that TEST_FORMAT names.
const Format *test_format(void);
// Lasts until the program ends.
Arena *test_arena(void);
// In a directory that all ranks share, and that is removed at the end.
const char *test_path(const char *name);
// Opens one of other libraries' test vectors, which are not part of the repository. Skips the test
// if it is missing.
FILE *test_open_vector(const char *name);

// cmocka counts a skipped test as no failure, and says no more. With this, a program that skips any
// test and fails none is reported as skipped.
#undef skip
#define skip() test_skip(__FILE__, __LINE__)
_Noreturn void test_skip(const char *file, int line);

#define assert_ok(call) test_check_status(call, STATUS_OK, "", __FILE__, __LINE__)
// The call returns `status`, with a message that contains `text`.
#define assert_fails(call, status, text) test_check_status(call, status, text, __FILE__, __LINE__)
void test_check_status(Status got, Status expected, const char *text, const char *file, int line);

// In place of cmocka_unit_test, for a test that has no meaning on one rank and is no part of that
// entry.
#define ON_SEVERAL_RANKS(test) cmocka_unit_test_prestate(test, &test_several_ranks)
extern char test_several_ranks;

#define RUN_ON_BACKEND(tests) test_main(argc, argv, tests, COUNT_OF(tests))
#define RUN_ON_HOST(tests) test_main(0, NULL, tests, COUNT_OF(tests))
int test_main(int argc, char **argv, const struct CMUnitTest *tests, size_t count);
