// A lineage of true and foreign files in any order, one of which may be changed.
#include "files/lineage.h"
#include "tests/fuzz/fuzz.h"

enum { TRUE_LINKS = 2, MAX_FILES = 7 };

// The true lineage comes first, with its latest link first. seeds.py names the files by number.
static const char *const FILES[] = {"tuning.h5", "tuned.pub.h5", "first.h5",       "chat.pub.h5",
                                    "steps.h5",  "next.pub.h5",  "retuned.pub.h5", "requests.h5"};

static Status verify_with(Arena *arena, const char *const *files, size_t count,
                          Verified *verified) {
    const VerifyRequest request = {"answers.h5",  "retuned.pub.h5", .min_bits = DEFAULT_MIN_BITS,
                                   .within = 100, .lineage = files, .lineage_count = count};
    return verify_files(arena, &request, verified);
}

static const Lineage *true_lineage(void) {
    static Arena arena;
    static Verified verified;
    if (!verified.lineage)
        fuzz_require(verify_with(&arena, FILES, (size_t)2 * TRUE_LINKS, &verified) == STATUS_OK,
                     "the true lineage does not verify");
    return verified.lineage;
}

// It may begin at a later model, and then its verdict names that one as the base.
static bool ends_true_lineage(Arena *arena, const Lineage *lineage) {
    bool same = lineage->count <= TRUE_LINKS;
    for (size_t back = 1; same && back <= lineage->count; back++)
        same = same_statement(arena, &true_lineage()->links[TRUE_LINKS - back].verified,
                              &lineage->links[lineage->count - back].verified);
    return same;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    Arena arena = {0};
    Script script = {data, size};
    const char *files[MAX_FILES];
    const size_t count = 1 + script_take(&script, 1) % MAX_FILES;
    for (size_t i = 0; i < count; i++)
        files[i] = FILES[script_take(&script, 1) % COUNT_OF(FILES)];
    const char **changed = &files[script_take(&script, 1) % count];
    *changed = edited_copy(&arena, *changed, &script);
    Verified verified;
    if (verify_with(&arena, files, count, &verified) == STATUS_OK)
        fuzz_require(ends_true_lineage(&arena, verified.lineage), "another lineage was accepted");
    arena_free(&arena);
    return 0;
}
