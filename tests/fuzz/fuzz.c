#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "verifier/lowering/tune.h"

void fuzz_fail(const char *what) {
    (void)fprintf(stderr, "%s (the last message was: %s)\n", what, status_message());
    abort();
}

uint64_t script_take(Script *script, size_t bytes) {
    uint64_t value = 0;
    for (size_t i = 0; i < bytes && script->left; i++, script->left--)
        value |= (uint64_t)*script->at++ << 8 * i;
    return value;
}

static void remove_file(void *path) {
    unlink(path);
}

const char *scratch_file(Arena *arena, const void *bytes, size_t count) {
    char *path = arena_printf(arena, "scratch-XXXXXX");
    const int descriptor = mkstemp(path);
    fuzz_require(descriptor >= 0 && write(descriptor, bytes, count) == (ssize_t)count &&
                     close(descriptor) == 0,
                 "cannot write a scratch file");
    arena_defer(arena, remove_file, path);
    return path;
}

// In the order of seeds.py, which names them by number.
static Example examples[] = {
    {{"public.h5", "plain.pub.h5"}},
    {{"tokens.h5", "tokens.pub.h5"}},
    {{"private.h5", "renewed.pub.h5"}},
    {{"steps.h5", "plain.pub.h5", "next.pub.h5"}},
    {{"requests.h5", "chat.pub.h5", .within = 100}},
    {{"tuning.h5", "tuned.pub.h5", "retuned.pub.h5"}},
};

const Example *script_example(Script *script) {
    static Arena arena;
    Example *example = &examples[script_take(script, 1) % COUNT_OF(examples)];
    if (example->proof)
        return example;
    StoreFile file;
    example->request.min_bits = DEFAULT_MIN_BITS;
    fuzz_require(verify_files(&arena, &example->request, &example->verified) == STATUS_OK &&
                     store_open_any(&arena, example->request.proof, &file) == STATUS_OK &&
                     store_load(&file, "/proof", ELEMENT_U8, MAX_PROOF_BYTES,
                                (void *)&example->proof, NULL) == STATUS_OK,
                 "an example does not verify");
    return example;
}

static bool same_values(const Ports *a, const Ports *b, size_t samples) {
    bool same = a->nodes.count == b->nodes.count;
    for (size_t i = 0; same && i < a->nodes.count && a->values[i]; i++)
        same =
            b->values[i] && memcmp(a->values[i], b->values[i],
                                   samples * node_elements(a->nodes.at[i]) * sizeof(int64_t)) == 0;
    return same;
}

bool same_statement(Arena *arena, const Verified *a, const Verified *b) {
    const Claim *x = &a->claim, *y = &b->claim;
    return digest_equal(a->model_id, b->model_id) && digest_equal(a->data_id, b->data_id) &&
           digest_equal(a->new_model_id, b->new_model_id) &&
           digest_equal(graph_digest(arena, x->graph), graph_digest(arena, y->graph)) &&
           a->proof_bytes == b->proof_bytes && x->kind == y->kind && x->samples == y->samples &&
           x->batch == y->batch && x->steps == y->steps && x->loss == y->loss &&
           x->learning_rate == y->learning_rate && x->generated == y->generated &&
           digest_equal(tune_digest(x), tune_digest(y)) &&
           digest_equal(requests_tagged_digest(x->requests, x->within, x->nonce),
                        requests_tagged_digest(y->requests, y->within, y->nonce)) &&
           same_values(&x->inputs, &y->inputs, x->samples) &&
           same_values(&x->outputs, &y->outputs, x->samples);
}

void verify_like(const Example *example, const VerifyRequest *request) {
    Arena arena = {0};
    Verified verified;
    if (verify_files(&arena, request, &verified) == STATUS_OK)
        fuzz_require(same_statement(&arena, &example->verified, &verified),
                     "a changed claim was accepted");
    arena_free(&arena);
}
