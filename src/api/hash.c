#include "api/context.h"
#include "hash/scalar_field.h"
#include "kernels/ntt.h"

struct TesseraHasher {
    TesseraContext *context;
    FieldName field;
    Poseidon256Tables tables;
};

static Status make_spec(Arena *arena, const TesseraPoseidon *given, Poseidon256Spec *spec) {
    if ((unsigned)given->field > TESSERA_BN254)
        return FAIL(STATUS_BAD_INPUT, "field is %d; expected TESSERA_BLS12_381 or TESSERA_BN254",
                    (int)given->field);
    if ((unsigned)given->variant > TESSERA_CIRCOM)
        return FAIL(STATUS_BAD_INPUT, "variant is %d; expected TESSERA_ICICLE or TESSERA_CIRCOM",
                    (int)given->variant);
    const FieldName field = given->field == TESSERA_BN254 ? FIELD_BN254 : FIELD_BLS12_381;
    const PoseidonVariant variant =
        given->variant == TESSERA_CIRCOM ? VARIANT_CIRCOM : VARIANT_ICICLE;
    if (!given->round_constants && !given->mds && !given->full_rounds && !given->partial_rounds)
        return poseidon256_standard(arena, field, variant, given->arity, spec);
    TRY(poseidon256_layout(field, variant, given->arity, spec));
    const size_t row = spec->width * U256_WORDS;
    TRY(expect_words("round_constants", given->round_constants, given->round_constant_words,
                     given->full_rounds + given->partial_rounds, row));
    TRY(expect_words("mds", given->mds, given->mds_words, spec->width, row));
    spec->full_rounds = given->full_rounds;
    spec->partial_rounds = given->partial_rounds;
    spec->constants = given->round_constants;
    spec->matrix = given->mds;
    return STATUS_OK;
}

static Status make_hasher(Arena *arena, TesseraContext *context, const TesseraPoseidon *poseidon,
                          TesseraHasher **hasher) {
    if (!poseidon || !hasher)
        return FAIL(STATUS_BAD_INPUT, "%s is NULL; expected a pointer",
                    hasher ? "poseidon" : "hasher");
    TRY(context_enter(context, 0, 0, context ? context->own_stream : NULL));
    Poseidon256Spec spec;
    TRY(make_spec(arena, poseidon, &spec));
    if (poseidon->tag)
        spec.tag = u256_load(poseidon->tag);
    TesseraHasher made = {context, spec.field};
    TRY(poseidon256_open(&context->device, &spec, &made.tables));
    *hasher = arena_copy(&context->arena, &made, sizeof made);
    return context_leave(context, 0);
}

TesseraStatus tessera_hasher(TesseraContext *context, const TesseraPoseidon *poseidon,
                             TesseraHasher **hasher) {
    Arena arena = {0};
    const Status status = make_hasher(&arena, context, poseidon, hasher);
    arena_free(&arena);
    return (TesseraStatus)status;
}

// Digest i becomes input i mod arity of aligned state i / arity.
static void loop_back(Device *device, uint64_t *states, const uint64_t *digests, size_t count,
                      size_t arity) {
    const size_t whole = count / arity, inputs = arity * U256_WORDS, state = inputs + U256_WORDS;
    const NttMove move = {
        .extent = {1, whole, inputs}, .to = {0, state, 1}, .from = {0, inputs, 1}};
    KERNEL(device, ntt, move, states + U256_WORDS, digests, move);
    device_copy(device, states + whole * state + U256_WORDS, digests + whole * inputs,
                count % arity * sizeof(U256));
}

// Names an element that the batch, which has just been queued, finds unreduced.
static Status check_elements(const TesseraHasher *hasher, const Poseidon256Batch *batch,
                             size_t skipped) {
    Device *device = &hasher->context->device;
    uint64_t invalid, elements[POSEIDON256_MAX_WIDTH * U256_WORDS];
    device_download(device, &invalid, batch->invalid, sizeof invalid);
    if (!invalid)
        return STATUS_OK;
    const size_t first = (invalid - 1) * batch->stride, arity = (size_t)hasher->tables.width - 1;
    device_zero(device, batch->invalid, sizeof invalid);
    device_download(device, elements, batch->inputs + first * U256_WORDS, arity * sizeof(U256));
    return scalar_field_check(hasher->field, elements, arity, "inputs", first + skipped);
}

static Status run(const TesseraHasher *hasher, Staged inputs, Staged digests, size_t count,
                  unsigned flags) {
    TesseraContext *context = hasher->context;
    const size_t arity = (size_t)hasher->tables.width - 1,
                 skipped = flags & TESSERA_ALIGNED ? 1 : 0;
    const size_t stride = arity + (flags & TESSERA_STATES ? 1 : 0);
    const bool async = flags & TESSERA_ASYNC;
    const Poseidon256Batch batch = {.inputs = inputs.words + skipped * U256_WORDS,
                                    .count = count,
                                    .stride = stride,
                                    .digests = digests.words,
                                    .invalid = context->invalid + async};
    KERNEL(&context->device, poseidon256, hash, &hasher->tables, batch);
    const Status status = async ? STATUS_OK : check_elements(hasher, &batch, skipped);
    const bool loop = flags & TESSERA_LOOP && status == STATUS_OK;
    if (loop)
        loop_back(&context->device, inputs.words, digests.words, count, arity);
    unstage(context, inputs, loop ? div_ceil(count, arity) * stride * U256_WORDS : 0);
    unstage(context, digests, status == STATUS_OK ? count * U256_WORDS : 0);
    TRY(context_leave(context, flags));
    return status;
}

static Status hash(const TesseraHasher *hasher, uint64_t *inputs, size_t input_words,
                   uint64_t *digests, size_t digest_words, unsigned flags, void *stream) {
    if (!hasher)
        return FAIL(STATUS_BAD_INPUT, "hasher is NULL; expected one from tessera_hasher");
    TesseraContext *context = hasher->context;
    TRY(context_enter(context, flags,
                      TESSERA_ASYNC | TESSERA_STATES | TESSERA_ALIGNED | TESSERA_LOOP, stream));
    if (flags & (TESSERA_ALIGNED | TESSERA_LOOP) && !(flags & TESSERA_STATES))
        return FAIL(STATUS_BAD_INPUT, "TESSERA_%s describes states; expected TESSERA_STATES too",
                    flags & TESSERA_LOOP ? "LOOP" : "ALIGNED");
    const size_t count = div_ceil(digest_words, U256_WORDS);
    const size_t stride = (size_t)hasher->tables.width - (flags & TESSERA_STATES ? 0 : 1);
    TRY(expect_words("digests", digests, digest_words, count, U256_WORDS));
    TRY(expect_words("inputs", inputs, input_words, count, stride * U256_WORDS));
    if (count == 0)
        return STATUS_OK;
    TRY(expect_apart("inputs", inputs, input_words, "digests", digests, digest_words));
    TRY(expect_resident(context, "inputs", inputs, flags));
    TRY(expect_resident(context, "digests", digests, flags));
    const Staged staged = stage(context, inputs, input_words, input_words);
    return run(hasher, staged, stage(context, digests, digest_words, 0), count, flags);
}

TesseraStatus tessera_hash(const TesseraHasher *hasher, uint64_t *inputs, size_t input_words,
                           uint64_t *digests, size_t digest_words, unsigned flags, void *stream) {
    return (TesseraStatus)hash(hasher, inputs, input_words, digests, digest_words, flags, stream);
}
