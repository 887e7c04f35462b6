// Random circuits of every kind of tensor. Their outputs must equal plain loops over dense arrays,
// their proofs must verify, and the bytes must be those of one CPU rank.
// formats: 1
// ranks: 2 4 8
#include "prover/commitment.h"
#include "tests/support/circuits.h"
#include "tests/support/harness.h"

typedef struct {
    Tensor tensor;
    Shape shape;
    int64_t *expected;
} Known;

typedef struct {
    Circuit *circuit;
    uint64_t random;
    CommitmentId named;
    size_t count;
    Known results[64];
    int64_t *outputs[64];
} Builder;

static int64_t draw(Builder *builder, int64_t bound) {
    return test_draw(&builder->random, bound);
}

static Shape draw_shape(Builder *builder, int rank) {
    static const int64_t sizes[] = {1, 2, 3, 5, 8, 11};
    Shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = sizes[draw(builder, COUNT_OF(sizes))];
    return shape;
}

static Known expect(Builder *builder, Tensor tensor) {
    const Shape shape = circuit_shape(builder->circuit, tensor);
    return (Known){tensor, shape, ARENA_ALLOC(test_arena(), int64_t, shape_elements(&shape))};
}

static Known fresh(Builder *builder, Shape shape) {
    int64_t *values = ARENA_ALLOC(test_arena(), int64_t, shape_elements(&shape));
    for (size_t i = 0; i < shape_elements(&shape); i++)
        values[i] = draw(builder, 32) - 16;
    const int64_t kind = draw(builder, 3);
    return (Known){kind == 0 ? circuit_public(builder->circuit, shape, (Bounds){-16, 15}, values)
                             : test_digit(builder->circuit, kind == 1 ? ADVICE : builder->named,
                                          shape, values, 5),
                   shape, values};
}

// Often an earlier result, so that relations rest on products and on other segments.
static Known any(Builder *builder) {
    if (builder->count && draw(builder, 2)) {
        const Known earlier = builder->results[draw(builder, (int64_t)builder->count)];
        const Bounds bounds = circuit_bounds(builder->circuit, earlier.tensor);
        if (bounds.low > -100000 && bounds.high < 100000 && shape_elements(&earlier.shape) < 2000)
            return earlier;
    }
    return fresh(builder, draw_shape(builder, 1 + (int)draw(builder, 3)));
}

static Known make_product(Builder *builder) {
    const Known a = any(builder), b = fresh(builder, a.shape);
    const Term terms[] = {{circuit_product(builder->circuit, a.tensor, b.tensor), 3},
                          {a.tensor, -2}};
    const Known result = expect(builder, circuit_linear(builder->circuit, terms, 2, 7));
    for (size_t i = 0; i < shape_elements(&a.shape); i++)
        result.expected[i] = 3 * a.expected[i] * b.expected[i] - 2 * a.expected[i] + 7;
    return result;
}

static Known make_contraction(Builder *builder) {
    enum { BATCH, M, K, N };
    Shape runs[4], shapes[2] = {0};
    size_t size[4];
    for (int run = 0; run < 4; run++)
        runs[run] = draw_shape(builder, (int)draw(builder, run == K ? 3 : 2));
    if (runs[BATCH].rank + runs[K].rank == 0)
        runs[M] = runs[N] = draw_shape(builder, 1);
    const Contraction how = {runs[BATCH].rank, runs[K].rank, draw(builder, 2), draw(builder, 2)};
    const int orders[2][3] = {{BATCH, how.a_transposed ? K : M, how.a_transposed ? M : K},
                              {BATCH, how.b_transposed ? N : K, how.b_transposed ? K : N}};
    for (int i = 0; i < 6; i++) {
        const Shape *run = &runs[orders[i / 3][i % 3]];
        shape_append(&shapes[i / 3], run, shape_run(run, 0, run->rank));
        size[orders[i / 3][i % 3]] = shape_elements(run);
    }
    const Known a = fresh(builder, shapes[0]), b = fresh(builder, shapes[1]);
    const Known result =
        expect(builder, circuit_contract(builder->circuit, a.tensor, b.tensor, how));
    for (size_t i = 0; i < shape_elements(&result.shape); i++) {
        const size_t n = i % size[N], m = i / size[N] % size[M], batch = i / size[N] / size[M];
        const int64_t *left = a.expected + batch * size[M] * size[K];
        const int64_t *right = b.expected + batch * size[K] * size[N];
        for (size_t k = 0; k < size[K]; k++)
            result.expected[i] += left[how.a_transposed ? k * size[M] + m : m * size[K] + k] *
                                  right[how.b_transposed ? n * size[K] + k : k * size[N] + n];
    }
    return result;
}

static int64_t view_element(const View *view, const Known *source, size_t element) {
    int64_t at[TENSOR_MAX_RANK] = {0}, from = 0;
    for (int axis = view->shape.rank - 1; axis >= 0; element /= (size_t)view->shape.dims[axis--])
        if (view->axes[axis].source_axis != BROADCAST)
            at[view->axes[axis].source_axis] +=
                view->axes[axis].stride * (int64_t)(element % (size_t)view->shape.dims[axis]);
    for (int s = 0; s < source->shape.rank; s++) {
        at[s] += view->source[s].offset;
        if (view->source[s].index)
            at[s] = at[s] >= 0 && at[s] < 6 ? view->source[s].index[at[s]] : -1;
        if (at[s] < 0 || at[s] >= source->shape.dims[s])
            return 0;
        from = from * source->shape.dims[s] + at[s];
    }
    return source->expected[from];
}

static Known make_view(Builder *builder) {
    static const int32_t index[6] = {0, 1, -1, 7, 0, 2};
    static const int64_t strides[] = {1, 1, 1, 2, -1}, offsets[] = {0, 0, 0, 0, 2, -1};
    const Known source = any(builder);
    View view = {.shape = draw_shape(builder, 1 + (int)draw(builder, 3))};
    for (int axis = 0; axis < view.shape.rank; axis++) {
        view.axes[axis].source_axis = (int)draw(builder, source.shape.rank + 1) - 1;
        view.axes[axis].stride = strides[draw(builder, COUNT_OF(strides))];
    }
    for (int s = 0; s < source.shape.rank; s++) {
        view.source[s].offset = offsets[draw(builder, COUNT_OF(offsets))];
        view.source[s].index = draw(builder, 5) ? NULL : index;
        view.source[s].index_count = COUNT_OF(index);
    }
    const Known result = expect(builder, circuit_view(builder->circuit, source.tensor, &view));
    for (size_t i = 0; i < shape_elements(&view.shape); i++)
        result.expected[i] = view_element(&view, &source, i);
    return result;
}

static Known make_lookup(Builder *builder) {
    const Known key = fresh(builder, draw_shape(builder, 1 + (int)draw(builder, 2)));
    Shape rows = draw_shape(builder, 1 + (int)draw(builder, 2));
    rows.dims[0] = 32 + draw(builder, 3);
    const Known table = fresh(builder, rows);
    const Tensor row = circuit_linear(builder->circuit, &(Term){key.tensor, 1}, 1, 16);
    const Known result = expect(builder, circuit_lookup(builder->circuit, table.tensor, row));
    const size_t keys = shape_elements(&key.shape), width = shape_elements(&result.shape) / keys;
    for (size_t i = 0; i < keys * width; i++)
        result.expected[i] =
            table.expected[(size_t)(key.expected[i % keys] + 16) * width + i / keys];
    return result;
}

static Known make_merge(Builder *builder) {
    const Known source = any(builder);
    const Shape shape = {
        2, {source.shape.dims[0], (int64_t)shape_elements(&source.shape) / source.shape.dims[0]}};
    return (Known){circuit_pin(builder->circuit, source.tensor, shape), shape, source.expected};
}

static Known make_maximum(Builder *builder) {
    const Known source = fresh(builder, draw_shape(builder, 1 + (int)draw(builder, 3)));
    const int axis = (int)draw(builder, source.shape.rank);
    const bool position = draw(builder, 2);
    const Tensor hint = circuit_hint_maximum(builder->circuit, source.tensor, axis, position);
    const Known result =
        expect(builder, circuit_digit(builder->circuit, ADVICE, hint, 0, 6, DIGIT_TOP_SIGNED));
    size_t inner = 1;
    for (int a = axis + 1; a < source.shape.rank; a++)
        inner *= (size_t)source.shape.dims[a];
    const size_t length = (size_t)source.shape.dims[axis];
    for (size_t i = 0; i < shape_elements(&result.shape); i++) {
        const int64_t *line = source.expected + i / inner * length * inner + i % inner;
        size_t best = 0;
        for (size_t k = 1; k < length; k++)
            best = line[k * inner] > line[best * inner] ? k : best;
        result.expected[i] = position ? (int64_t)best : line[best * inner];
    }
    return result;
}

static void build(Builder *builder, bool hiding, uint64_t segment_cells) {
    static Known (*const makers[])(Builder *) = {make_product, make_contraction, make_contraction,
                                                 make_view,    make_view,        make_lookup,
                                                 make_merge,   make_maximum};
    builder->circuit = circuit_new(test_arena(), test_format(), segment_cells);
    builder->named = circuit_commitment(builder->circuit, (CommitmentSpec){.openings = 2 * hiding});
    for (; builder->count < COUNT_OF(builder->results); builder->count++) {
        const Known result = makers[builder->count % COUNT_OF(makers)](builder);
        builder->results[builder->count] = result;
        builder->outputs[builder->count] = expect(builder, result.tensor).expected;
        circuit_output(builder->circuit, result.tensor, builder->outputs[builder->count]);
        circuit_allow_cut(builder->circuit);
    }
    assert_ok(circuit_finish(builder->circuit));
}

static void assert_outputs(const Builder *builder) {
    for (size_t i = 0; i < builder->count; i++) {
        const size_t bytes = shape_elements(&builder->results[i].shape) * sizeof(int64_t);
        assert_memory_equal(builder->outputs[i], builder->results[i].expected, bytes);
    }
}

static void check(uint64_t seed, bool hiding, uint64_t segment_cells, unsigned lg_gather) {
    Builder builder = {.random = seed << 32};
    build(&builder, hiding, segment_cells);
    TestProof proof = {
        {builder.circuit, "random", 6, hiding}, {.lg_gather = lg_gather}, {{{0}}}, {0}};
    // The proof under test also streams its codeword, which the plain one keeps.
    Commitment **named = &proof.inputs.commitments[builder.named];
    assert_ok(
        commitment_create(test_cluster(), builder.circuit, builder.named, &(Seed){{0}}, named));
    commitment_drop_codeword(*named);
    const ClusterCounters before = test_cluster()->counters;
    assert_ok(test_prove(test_cluster(), &proof));
    assert_outputs(&builder);
    commitment_free(*named);
    assert_int_equal(test_device()->bytes_held, 0);
    if (test_cluster()->size > 1) {
        assert_true(test_cluster()->counters.sharded_rounds > before.sharded_rounds);
        assert_true(test_cluster()->counters.all_to_alls > before.all_to_alls);
    }
    if (test_cluster()->rank == 0) {
        assert_ok(test_verify(&proof));
        assert_true(proof.proof.count <= statement_estimate(test_arena(), &proof.statement).bytes);
        Cluster alone = cluster_alone(test_oracle());
        TestProof plain = {.statement = proof.statement};
        assert_ok(test_prove(&alone, &plain));
        assert_int_equal(proof.proof.count, plain.proof.count);
        assert_memory_equal(proof.proof.items, plain.proof.items, plain.proof.count);
    }
}

static void one_segment(void **state) {
    (void)state;
    check(1, false, UINT64_MAX, 1);
}

static void hiding_segments(void **state) {
    (void)state;
    check(2, true, 15000, 0);
}

// Running costs little beside proving, so it takes more circuits. Ranks that share a GPU pay
// dearly for each exchange.
static void outputs_of_more_circuits(void **state) {
    (void)state;
    const bool slow_exchanges = test_cluster()->size > 1 && test_device()->backend == BACKEND_CUDA;
    for (uint64_t seed = 3; seed < (slow_exchanges ? 3 : 12); seed++) {
        Builder builder = {.random = seed << 32};
        build(&builder, false, UINT64_MAX);
        assert_ok(circuit_run(test_cluster(), builder.circuit, NULL));
        assert_outputs(&builder);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(outputs_of_more_circuits),
        cmocka_unit_test(one_segment),
        cmocka_unit_test(hiding_segments),
    };
    return RUN_ON_BACKEND(tests);
}
