// What the libFuzzer targets share. They run in the directory that seeds.py fills.
#pragma once

#include "files/proofs.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A crash, which libFuzzer reports with its input.
_Noreturn void fuzz_fail(const char *what);
static inline void fuzz_require(bool holds, const char *what) {
    if (!holds)
        fuzz_fail(what);
}

// The fuzzer's bytes, which go on as zeros.
typedef struct {
    const uint8_t *at;
    size_t left;
} Script;
uint64_t script_take(Script *script, size_t bytes);

// A file of this process that holds `bytes`, and is gone when the arena is freed.
const char *scratch_file(Arena *arena, const void *bytes, size_t count);

// A true proof, and the files that it is checked with.
typedef struct {
    VerifyRequest request;
    Verified verified;
    const uint8_t *proof;
} Example;
const Example *script_example(Script *script);
bool same_statement(Arena *arena, const Verified *a, const Verified *b);
// Runs `verify`, which may accept only what the example proves.
void verify_like(const Example *example, const VerifyRequest *request);

// A copy of an HDF5 file, with the changes that the script asks for. They go through the library,
// so the file stays well-formed and its content reaches Tessera's own checks.
const char *edited_copy(Arena *arena, const char *path, Script *script);
