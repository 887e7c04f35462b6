// Each tensor, proof and fraction kernel runs on the same memory on the back end under test and on
// one CPU thread, and must leave the same bytes.
#include <omp.h>

#include "executor/shares.h"
#include "kernels/fractions.h"
#include "kernels/ntt.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

enum { REGION_WORDS = 3 << 16, FIELD_REGIONS = 4, SMALL = FIELD_REGIONS, ZEROS, REGIONS };

// The first regions hold field elements, edge values among them; SMALL holds int32_t under 100.
typedef struct {
    Device *device;
    uint64_t *words;
} World;

static void *region(const World *world, size_t index) {
    return world->words + index * REGION_WORDS;
}

static Values values(const World *world, size_t index, ValueType type) {
    return (Values){region(world, index), type};
}

static const Ext some = {{0x123456789abcdef, GL_P - 1, 0xfedcba9876543210}};

// Rank 1 of 2.
static Shard some_shard(void) {
    const Cluster cluster = {.rank = 1, .size = 2, .lg_size = 1};
    return shard_of(&cluster, &(Shape){3, {37, 5, 100}});
}

// Equal sums may be split into halves differently.
static void settle_tallies(const World *world, size_t count) {
    for (Tally *at = region(world, ZEROS); count-- > 0; at++) {
        Tally tally, settled = {{0}};
        device_download(world->device, &tally, at, sizeof tally);
        tally_add(&settled, tally_total(&tally));
        device_copy(world->device, at, &settled, sizeof settled);
    }
}

static void linear(const World *w, int variant) {
    const Shard shard = some_shard();
    KERNEL(w->device, tensor, linear,
           &(LinearJob){shard.count,
                        shard,
                        values(w, 0, variant % 2),
                        {values(w, 1, VALUES_INT64), values(w, 2, VALUES_INT32)},
                        {-3, 1LL << 40},
                        variant,
                        2});
}

static void view(const World *w, int variant) {
    const Shard shard = some_shard();
    KERNEL(
        w->device, tensor, view,
        &(ViewJob){shard.count,
                   shard,
                   values(w, 0, VALUES_INT64),
                   values(w, 1, variant % 2),
                   {1, 0, 0},
                   {-1, 2, 1},
                   2,
                   {{-2, 90, 64, 100, variant < 2 ? NULL : region(w, SMALL)}, {40, 30, 1, 0, NULL}},
                   variant % 2});
}

static void compact(const World *w, int variant) {
    KERNEL(w->device, tensor, compact,
           &(CompactJob){37 * 5 * 100, some_shard(), values(w, 0, VALUES_INT64),
                         values(w, 1, variant % 2)});
}

static void expand(const World *w, int variant) {
    KERNEL(w->device, tensor, expand,
           &(ExpandJob){9000, some_shard(), values(w, 0, variant % 2),
                        values(w, 1, variant == 1 ? VALUES_INT16 : VALUES_INT64), 500, 1024,
                        variant < 2 ? 9000 : 4500});
}

static void pairwise(const World *w, int variant) {
    KERNEL(w->device, tensor, pairwise,
           &(PairwiseJob){9999, variant, values(w, 0, VALUES_INT64), values(w, 1, VALUES_INT64),
                          values(w, 2, VALUES_INT32)});
}

static void greater(const World *w, int variant) {
    KERNEL(w->device, tensor, pairwise,
           &(PairwiseJob){9999, PAIR_GREATER, values(w, 0, VALUES_INT64), values(w, 1, variant % 2),
                          values(w, 2, variant / 2)});
}

static void maximum(const World *w, int variant) {
    const Shard shard = shard_whole(&(Shape){3, {37, 1, 100}});
    KERNEL(w->device, tensor, maximum,
           &(MaximumJob){shard.count,
                         shard,
                         values(w, 0, VALUES_INT64),
                         values(w, SMALL, VALUES_INT32),
                         {12, 7, 0},
                         0,
                         1,
                         variant < 2 ? 30 : 1000,
                         variant % 2});
}

static void digits(const World *w, int variant) {
    LinearJob job = {.count = some_shard().count,
                     .shard = some_shard(),
                     .out = variant % 2 ? values(w, 2, VALUES_INT64) : (Values){0},
                     .terms = {values(w, 1, VALUES_INT64)},
                     .coefficients = {1},
                     .term_count = 1,
                     .digit_count = 1 + variant};
    for (unsigned d = 0; d < LINEAR_JOB_DIGITS; d++)
        job.digits[d] = (Digit){{(int32_t *)region(w, 0) + d * job.count, d % 2},
                                16 * d,
                                d < 3 ? 0xffff : -1,
                                -30000,
                                60000,
                                {region(w, ZEROS), (4ULL - d) << 40}};
    KERNEL(w->device, tensor, linear, &job);
}

static void table(const World *w, int variant) {
    const Shard shard = some_shard();
    KERNEL(w->device, tensor, table,
           &(TableJob){shard.count,
                       shard,
                       values(w, 0, VALUES_INT64),
                       values(w, 1, VALUES_INT32),
                       values(w, SMALL, VALUES_INT32),
                       10,
                       6,
                       variant % 2,
                       98 + variant,
                       {region(w, ZEROS), 0}});
}

static void restride(const World *w, int variant) {
    KERNEL(w->device, tensor, restride,
           &(RestrideJob){7 * 9 * 200,
                          region(w, 0),
                          region(w, 1),
                          value_bytes(variant),
                          9,
                          200,
                          {1800, 200, 1},
                          {1, 7, 64}});
    KERNEL(w->device, tensor, restride,
           &(RestrideJob){2 * 48 * 50,
                          region(w, 2),
                          region(w, 1),
                          value_bytes(variant),
                          48,
                          50,
                          {2400, 50, 1},
                          {2400, 1, 48}});
}

static void sum_blocks(const World *w, int variant) {
    const ValueType type = variant == VALUES_FIELD ? VALUES_EXT : variant;
    KERNEL(w->device, tensor, sum_blocks,
           &(SumBlocksJob){5000, 4, values(w, 0, type), values(w, 1, type)});
}

static void histogram(const World *w, int variant) {
    const Values keys = values(w, variant % 2 ? SMALL : 1, VALUES_INT32);
    const int64_t offset = variant < 2 ? 5 : 24570;
    const LookupKeys lookups[] = {{0, some_shard(), true, keys, offset},
                                  {5, shard_whole(&(Shape){1, {4097}}), false, keys, 2 * offset}};
    const HistogramJob job = {device_alloc_copy(w->device, lookups, sizeof lookups), 2, 7,
                              variant < 2 ? 90 : 1 << 16, region(w, ZEROS)};
    KERNEL(w->device, tensor, histogram, &job);
    device_free(w->device, job.lookups);
}

static void matmul(const World *w, int variant) {
    const size_t batches = variant < 2 ? 2 : 40, m = 70, n = 67, k = variant < 2 ? 300 : 9;
    KERNEL(
        w->device, tensor, matmul,
        &(MatmulJob){{values(w, 0, VALUES_INT64), m * n, n, 1},
                     {values(w, 1, variant % 2), m * k, variant % 2 ? k : 1, variant % 2 ? 1 : m},
                     {values(w, 2, VALUES_INT32), n * k, variant % 2 ? 1 : n, variant % 2 ? k : 1},
                     batches,
                     m,
                     n,
                     k});
}

// Terms reach 99 x 2^31, and sums 2^46, so a float anywhere would show.
static void matmul_in_doubles(const World *w, int variant) {
    const size_t m = 150, n = 67, k = variant == 1 ? 9 : 301;
    const bool a_along = variant % 2, b_along = variant / 2;
    KERNEL(w->device, tensor, matmul,
           &(MatmulJob){{values(w, 0, VALUES_INT64), m * n, n, 1},
                        {values(w, 1, VALUES_INT32), m * k, a_along ? k : 1, a_along ? 1 : m},
                        {values(w, SMALL, VALUES_INT32), n * k, b_along ? 1 : n, b_along ? k : 1},
                        3,
                        m,
                        n,
                        k,
                        true});
}

static void weigh(const World *w, int variant) {
    static const ValueType types[] = {VALUES_INT16, VALUES_INT64, VALUES_EXT};
    WeighJob job = {9999, region(w, 0), {0}, 9000, {0}, some, (unsigned)variant, 1, 1};
    if (variant < 3)
        job.source = values(w, variant == 2 ? 0 : 1, types[variant]);
    if (variant > 0)
        job.weights = (ClaimTerm){
            variant > 1 ? region(w, 2) : NULL, region(w, 3), 0, variant > 1 ? 30 : 1, 100, 7};
    KERNEL(w->device, proof, weigh, &job);
}

static void multiply_vectors(const World *w, int variant) {
    const VectorProduct products[] = {{0, region(w, 1), region(w, 2), 0, SIZE_MAX, 700, 0},
                                      {700, region(w, 2), region(w, 3), 5, 31, 29, 5},
                                      {1701, region(w, 3), region(w, 1), 0, 0, 1, 0}};
    const MultiplyVectorsJob job = {500 + 600 * variant, region(w, 0),
                                    device_alloc_copy(w->device, products, sizeof products), 3};
    KERNEL(w->device, proof, multiply_vectors, &job);
    device_free(w->device, job.products);
}

// In one part, in parts shorter than a tile, and in longer ones.
static TableForm some_claims(const World *w, int variant) {
    static const size_t parts[] = {1, 3, 5, 8}, lengths[] = {32768, 16, 4096, 4096};
    const ClaimTerm terms[] = {{region(w, 1), region(w, 2), 8, 300, 100, 7},
                               {region(w, 2), region(w, 3), 0, 1, 9000, 14},
                               {region(w, 3), region(w, 1), 50000, 5000, 1, 0}};
    const ClaimSpan spans[] = {{0, 0, 2}, {5, 0, 1}, {19, 1, 1}, {24, 2, 3}};
    return (TableForm){
        device_keep(w->device, test_arena(), device_alloc_copy(w->device, spans, sizeof spans)),
        device_keep(w->device, test_arena(), device_alloc_copy(w->device, terms, sizeof terms)),
        COUNT_OF(spans),
        parts[variant],
        lengths[variant],
        1,
        1};
}

static void cross_parts(const World *w, int variant) {
    const TableForm weights = some_claims(w, variant);
    KERNEL(w->device, proof, cross_parts,
           &(CrossPartsJob){weights, region(w, 0), weights.parts * weights.part_length - 7,
                            region(w, ZEROS)});
    settle_tallies(w, weights.parts * weights.parts);
}

static void fold_parts(const World *w, int variant) {
    FoldPartsJob job = {some_claims(w, variant), {some}, region(w, 0)};
    for (size_t part = 1; part < MAX_PARTS; part++)
        job.factors[part] = ext_mul(job.factors[part - 1], some);
    KERNEL(w->device, proof, fold_parts, &job);
}

static void add_scaled(const World *w, int variant) {
    KERNEL(w->device, proof, add_scaled,
           &(AddScaledJob){9999, region(w, 0), values(w, 1, variant), some});
}

static void spread(const World *w, int variant) {
    KERNEL(w->device, proof, spread,
           &(SpreadJob){5 << 10, region(w, 0), 4096, 10, values(w, 1, variant), 4500});
}

static void random_rows(const World *w, int variant) {
    const size_t rows = 3 + variant;
    KERNEL(
        w->device, proof, random,
        &(RandomJob){
            3000 * div_ceil(rows, RANDOM_GROUP_ROWS), region(w, 0), 4096, rows, 3000, 1, 2, {{7}}});
}

// Three trees of 2^13 leaves, with blocks of every kind. Some lie at odd places, as on many ranks.
static LeafSet some_leaves(const World *w, int variant) {
    const Values wide = values(w, 1, VALUES_INT32), narrow = values(w, 2, VALUES_INT16), none = {0};
    const Shard padded = shard_whole(&(Shape){2, {5, 100}});
    LeafBlock blocks[] = {
        {0, shard_whole(&(Shape){1, {5000}}), false, wide},
        {5120, shard_whole(&(Shape){1, {4096}}), false, narrow, none},
        {9216, shard_whole(&(Shape){1, {3001}}), false, narrow, wide},
        {12217, shard_whole(&(Shape){1, {4167}}), false, wide, narrow},
        {16384, padded, true, wide, narrow},
        {17024, shard_whole(&(Shape){1, {900}}), false, values(w, 3, VALUES_INT64)},
        {18432, shard_whole(&(Shape){1, {1000}}), false, none, wide, region(w, SMALL)},
        {19456, padded, true, none, values(w, 3, VALUES_EXT), region(w, SMALL)}};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i].offset = ext_scale(some, i + 1);
    const size_t count = COUNT_OF(blocks) - 2 * (size_t)variant;
    const void *listed =
        device_keep(w->device, test_arena(), device_alloc_copy(w->device, blocks, sizeof blocks));
    return (LeafSet){listed, count, 3, 13, ext_mul(some, some), ext_neg(some)};
}

static void write_leaves(const World *w, int variant) {
    KERNEL(w->device, fraction, write_leaves,
           &(WriteLeavesJob){3 << 13, region(w, 0), some_leaves(w, variant)});
}

static void add_leaves(const World *w, int variant) {
    KERNEL(w->device, fraction, add_leaves,
           &(AddLeavesJob){region(w, 0), region(w, ZEROS), some_leaves(w, variant)});
}

static void add_fractions(const World *w, int variant) {
    KERNEL(w->device, fraction, add_fractions,
           &(AddFractionsJob){3 << 4 * variant, 4 * variant, region(w, 0), region(w, 1)});
}

static void eq_tables(const World *w, int variant) {
    EqTablesJob job = {2 << 4 * variant, region(w, 0), some, {some}};
    for (size_t bit = 1; bit < MAX_EQ_BITS; bit++)
        job.coordinates[bit] = ext_mul(job.coordinates[bit - 1], some);
    KERNEL(w->device, fraction, eq_tables, &job);
}

static void place(const World *w, int variant) {
    const size_t places[] = {4095, 0, 77, 1000};
    const PlaceJob job = {1 + variant, region(w, 0), 4096,
                          device_alloc_copy(w->device, places, sizeof places), region(w, 1)};
    KERNEL(w->device, proof, place, &job);
    device_free(w->device, job.places);
}

static void add_reversed(const World *w, int variant) {
    KERNEL(w->device, proof, add_reversed,
           &(AddReversedJob){5000, region(w, 0), some, region(w, 1), 14, 1000 * (size_t)variant});
}

static void bind(const World *w, int variant) {
    const size_t free_count = variant < 2 ? 3 : 1000;
    KERNEL(w->device, proof, bind,
           &(BindJob){region(w, 0), values(w, 1, variant % 3), region(w, 2), 3, 50, free_count, 64,
                      50 * free_count, variant % 2 ? 1 : free_count, variant % 2 ? 50 : 1});
}

// Long rows of narrow integers, as a weight matrix has.
static void bind_rows(const World *w, int variant) {
    const size_t batches = 1 + variant / 2, kept = variant < 2 ? 500 : 129, free_count = 700;
    KERNEL(w->device, proof, bind,
           &(BindJob){region(w, 0), values(w, 1, variant % 2 ? VALUES_INT16 : VALUES_INT32),
                      region(w, 2), batches, kept, free_count, 512, kept * free_count, 1, kept});
}

// Along the contiguous axis, in fours and not, and with so many terms that blocks share an output.
static void bind_columns(const World *w, int variant) {
    const size_t kept = variant < 2 ? 77 : 17,
                 free_count = (variant < 2 ? 1000 : 20000) + variant / 3;
    KERNEL(w->device, proof, bind,
           &(BindJob){region(w, 0), values(w, 1, variant % 2), region(w, 2), kept, 1, free_count, 1,
                      free_count, 0, 1});
    KERNEL(w->device, proof, bind,
           &(BindJob){(Ext *)region(w, 0) + 100, values(w, 1, variant % 2), region(w, 2), 3, kept,
                      free_count / 5, 128, kept * 4000, 4000 / (variant < 2 ? 4 : 1), 1});
}

static void bind_many(const World *w, int variant) {
    static const size_t rows[] = {1, 5000, 300, 2, 20000}, columns[] = {3000, 64, 1024, 6, 1};
    BindJob jobs[COUNT_OF(rows)];
    Ext *out = region(w, ZEROS);
    for (size_t i = 0; i < COUNT_OF(jobs); out += columns[i++])
        jobs[i] = (BindJob){out,
                            values_from(values(w, 1, variant % 2), (size_t)variant / 2),
                            region(w, 2),
                            1,
                            columns[i],
                            rows[i],
                            0,
                            0,
                            1,
                            columns[i]};
    KERNEL(w->device, proof, bind_many, jobs, COUNT_OF(jobs));
}

static void take_blocks(const World *w, int variant) {
    const size_t blocks[] = {5, 0, 3}, columns = COUNT_OF(blocks) << variant;
    const TakeBlocksJob job = {7 * columns,
                               columns,
                               region(w, 0),
                               region(w, 1),
                               100,
                               64,
                               device_alloc_copy(w->device, blocks, sizeof blocks),
                               (unsigned)variant};
    KERNEL(w->device, proof, take_blocks, &job);
    device_free(w->device, job.blocks);
}

static void block_remainders(const World *w, int variant) {
    const size_t blocks[] = {5, 0, 63, 62}, columns = COUNT_OF(blocks) << variant;
    const BlockRemaindersJob job = {
        7 * columns,
        {7 * columns, columns, region(w, 0), region(w, 1), 100, 64 << variant,
         device_alloc_copy(w->device, blocks, sizeof blocks), (unsigned)variant},
        6,
        (unsigned)variant + 1,
        gl_root_of_unity(GL_GENERATOR, 6 + (unsigned)variant)};
    KERNEL(w->device, proof, block_remainders, &job);
    device_free(w->device, job.take.blocks);
}

// The last row is short, and every row goes on past its cells. Only whole transforms are canonical.
static void encode(const World *w, int variant) {
    const unsigned lg_n = variant < 2 ? 9 : 15;
    const NttCells cells = {values(w, 1, variant % 2), lg_n - 1, (3 << (lg_n - 1)) - 77};
    KERNEL(w->device, ntt, encode, (NttRows){region(w, 0), 3, lg_n}, cells, pow2(lg_n - 1) + 50,
           gl_root_of_unity(GL_GENERATOR, lg_n), 0);
}

static void dot(const World *w, int variant) {
    KERNEL(w->device, proof, dot,
           &(DotJob){1 + 9000 * variant, region(w, 0), region(w, 1), region(w, ZEROS)});
    settle_tallies(w, 1);
}

static Pass some_pass(const World *w, int variant, size_t count) {
    return (Pass){count, variant > 0, variant != 1, some, region(w, ZEROS)};
}

static void product_pass(const World *w, int variant) {
    KERNEL(w->device, proof, product_pass,
           &(ProductPassJob){some_pass(w, variant, variant == 3 ? 1 : 8192), region(w, 0),
                             region(w, 1), variant == 2 ? 30000 : 15000, variant == 0});
    settle_tallies(w, 3);
}

static FractionPassJob some_round(const World *w, Pass pass, bool mixes) {
    const unsigned lg_low = (unsigned)min_size(lg_ceil(pass.count), FRACTION_MAX_LG_LOW);
    return (FractionPassJob){pass,         region(w, 0), 3,      4096, some,
                             region(w, 1), region(w, 2), lg_low, mixes};
}

static void fraction_pass(const World *w, int variant) {
    for (int mixes = 0; mixes < 2; mixes++) {
        const FractionPassJob job =
            some_round(w, some_pass(w, variant, variant == 3 ? 2 : 1024), mixes);
        KERNEL(w->device, fraction, fraction_pass, &job);
        settle_tallies(w, 6);
    }
}

static void pass_over_leaves(const World *w, bool in_pairs, unsigned folds, int variant) {
    LeafPassJob job = {some_round(w, some_pass(w, 2, 2048 >> folds >> in_pairs), true),
                       some_leaves(w, variant), in_pairs, folds};
    for (size_t i = 0; i < pow2(folds); i++) {
        job.weights[i] = folds ? ext_scale(some, i + 2) : ext_of(1);
        job.value_weights[i] = ext_mul(job.weights[i], job.leaves.beta);
        job.numerator_weights[i] = ext_mul(job.weights[i], ext_inverse(some));
    }
    KERNEL(w->device, fraction, leaf_pass, &job);
    settle_tallies(w, 6);
}

static void leaf_pass(const World *w, int variant) {
    pass_over_leaves(w, false, (unsigned)variant, 0);
}

static void pair_pass(const World *w, int variant) {
    pass_over_leaves(w, true, variant % 2, variant / 2);
}

static void grind(const World *w, int variant) {
    uint64_t nonce = 0;
    const GrindJob job = {{{variant}}, 10 + variant, &nonce};
    KERNEL(w->device, proof, grind, &job);
    for (uint64_t tried = 0; tried <= nonce; tried++)
        assert_int_equal(grind_succeeds(&job.state, tried, job.bits), tried == nonce);
    device_copy(w->device, region(w, 0), &nonce, sizeof nonce);
}

enum { WORLD_BYTES = sizeof(uint64_t) * REGIONS * REGION_WORDS };
static uint64_t start[REGIONS * REGION_WORDS], results[2][REGIONS * REGION_WORDS];

static void fill_start(void) {
    static const uint64_t edges[] = {0, 1, GL_P - 1, GL_EPSILON, 1ULL << 63, 5000};
    uint64_t random = 0;
    for (size_t i = 0; i < (size_t)FIELD_REGIONS * REGION_WORDS; i++) {
        const uint64_t word = (uint64_t)test_draw(&random, -1);
        start[i] =
            word % 8 ? gl_canonical(word * 0x9e3779b97f4a7c15) : edges[word / 8 % COUNT_OF(edges)];
    }
    for (size_t i = 0; i < REGION_WORDS; i++)
        start[(size_t)SMALL * REGION_WORDS + i] = start[i] % 100 << 32 | start[i] / 100 % 100;
}

typedef struct {
    void (*run)(const World *, int variant);
} Case;

static void compare(void **state) {
    for (int variant = 0; variant < 4; variant++) {
        for (int side = 0; side < 2; side++) {
            Device *device = side ? test_device() : test_oracle();
            const World world = {device, device_alloc_copy(device, start, WORLD_BYTES)};
            omp_set_num_threads(side ? 3 : 1);
            ((const Case *)*state)->run(&world, variant);
            device_download(device, results[side], world.words, WORLD_BYTES);
            device_free(device, world.words);
            assert_ok(device_wait(device));
        }
        assert_true(memcmp(results[0], start, WORLD_BYTES) != 0);
        assert_true(memcmp(results[0], results[1], WORLD_BYTES) == 0);
    }
}

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, compare, NULL, NULL, &(Case) {                                                      \
            name                                                                                   \
        }                                                                                          \
    }

int main(int argc, char **argv) {
    fill_start();
    const struct CMUnitTest tests[] = {
        CASE(linear),
        CASE(view),
        CASE(compact),
        CASE(expand),
        CASE(pairwise),
        CASE(greater),
        CASE(maximum),
        CASE(digits),
        CASE(table),
        CASE(restride),
        CASE(sum_blocks),
        CASE(histogram),
        CASE(matmul),
        CASE(matmul_in_doubles),
        CASE(weigh),
        CASE(multiply_vectors),
        CASE(cross_parts),
        CASE(fold_parts),
        CASE(add_scaled),
        CASE(spread),
        CASE(random_rows),
        CASE(write_leaves),
        CASE(add_leaves),
        CASE(leaf_pass),
        CASE(pair_pass),
        CASE(eq_tables),
        CASE(add_fractions),
        CASE(place),
        CASE(add_reversed),
        CASE(bind),
        CASE(bind_rows),
        CASE(bind_columns),
        CASE(bind_many),
        CASE(take_blocks),
        CASE(block_remainders),
        CASE(encode),
        CASE(dot),
        CASE(product_pass),
        CASE(fraction_pass),
        CASE(grind),
    };
    return RUN_ON_BACKEND(tests);
}
