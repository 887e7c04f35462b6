#include <inttypes.h>

#include "api/context.h"
#include "kernels/arith/goldilocks.h"
#include "ntt/negacyclic.h"
#include "ntt/transform.h"

static Status goldilocks(TesseraContext *context, TesseraNtt ntt, const uint64_t *input,
                         size_t input_words, uint64_t *output, size_t output_words, unsigned flags,
                         void *stream) {
    TRY(context_enter(context, flags, TESSERA_ASYNC | TESSERA_INVERSE | TESSERA_BIT_REVERSED,
                      stream));
    Transform transform = {.generator = ntt.generator ? ntt.generator : GL_GENERATOR,
                           .shift = ntt.coset ? ntt.coset : 1,
                           .inverse = flags & TESSERA_INVERSE,
                           .bit_reversed = flags & TESSERA_BIT_REVERSED};
    TRY(transform_check(&transform, ntt.n, max_size(1, ntt.blowup)));
    TRY(expect_words("input", input, input_words, ntt.batch, ntt.n));
    TRY(expect_words("output", output, output_words, ntt.batch, ntt.n << transform.lg_blowup));
    if (ntt.batch == 0)
        return STATUS_OK;
    if (input != output)
        TRY(expect_apart("input", input, input_words, "output", output, output_words));
    TRY(expect_resident(context, "input", input, flags));
    TRY(expect_resident(context, "output", output, flags));
    Cluster alone = cluster_alone(&context->device);
    const Staged staged = stage(context, output, output_words, 0);
    if (staged.words != input)
        device_copy(&context->device, staged.words, input, input_words * sizeof *input);
    transform_run(&alone, &transform, staged.words, ntt.batch);
    unstage(context, staged, output_words);
    return context_leave(context, flags);
}

TesseraStatus tessera_ntt(TesseraContext *context, TesseraNtt ntt, const uint64_t *input,
                          size_t input_words, uint64_t *output, size_t output_words, unsigned flags,
                          void *stream) {
    return (TesseraStatus)goldilocks(context, ntt, input, input_words, output, output_words, flags,
                                     stream);
}

// The context keeps a ring's tables. Later calls may use other streams, so the first one waits.
static Status find_ring(TesseraContext *context, size_t n, uint64_t modulus, Negacyclic *ring) {
    for (size_t i = 0; i < context->rings.count; i++) {
        *ring = context->rings.items[i];
        if (pow2(ring->lg_n) == n && ring->modulus.q == modulus)
            return STATUS_OK;
    }
    TRY(negacyclic_check(n, modulus));
    *ring = negacyclic_open(&context->device, n, modulus);
    LIST_PUSH(context->rings, *ring);
    return device_wait(&context->device);
}

static Status negacyclic(TesseraContext *context, size_t n, uint64_t modulus, uint64_t *polynomials,
                         size_t words, unsigned flags, void *stream) {
    Negacyclic ring;
    TRY(context_enter(context, flags, TESSERA_ASYNC | TESSERA_INVERSE, stream));
    TRY(find_ring(context, n, modulus, &ring));
    TRY(expect_words("polynomials", polynomials, words, div_ceil(words, n), n));
    TRY(expect_resident(context, "polynomials", polynomials, flags));
    const bool on_gpu = !on_host(context, polynomials);
    if (on_gpu && (uintptr_t)polynomials % 16 != 0)
        return FAIL(STATUS_BAD_INPUT, "polynomials is at %p; expected a multiple of 16 bytes",
                    (void *)polynomials);
    const size_t bad = on_gpu ? words : first_unreduced(polynomials, words, modulus);
    if (bad < words)
        return FAIL(STATUS_BAD_INPUT, "word %zu is %" PRIu64 "; expected one under %" PRIu64, bad,
                    polynomials[bad], modulus);
    const Staged staged = stage(context, polynomials, words, words);
    negacyclic_run(&context->device, &ring, staged.words, words / n, flags & TESSERA_INVERSE);
    unstage(context, staged, words);
    return context_leave(context, flags);
}

TesseraStatus tessera_negacyclic(TesseraContext *context, size_t n, uint64_t modulus,
                                 uint64_t *polynomials, size_t words, unsigned flags,
                                 void *stream) {
    return (TesseraStatus)negacyclic(context, n, modulus, polynomials, words, flags, stream);
}
