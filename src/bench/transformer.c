// GPT-2 and Llama, from tokens to the token that the model puts after each.
#include <math.h>

#include "bench/sketch.h"

enum {
    HEAD_WIDTH = 64,
    SCALE = 9, // of activations
    WEIGHT_SCALE = 15,
    EXPONENT_STEP_SCALE = 8,
    // Scores have twice SCALE, and stand for sqrt(HEAD_WIDTH) = 2^3 times the exponent.
    SCORE_SHIFT = 2 * SCALE + 3 - EXPONENT_STEP_SCALE,
    ROTATION_SCALE = 19,
};

typedef struct {
    int layers, width, hidden, heads, key_heads, vocabulary;
    int residual_bits; // outlier channels make these wide
    bool is_llama;     // RMSNorm, rotary embeddings, a gated SiLU and no biases
} Architecture;

typedef struct {
    Sketch *sketch;
    Architecture is;
    int tokens;
    Name causal_mask, long_exponentials, short_exponentials, activation;
    Name cosines, signed_sines, swapped_halves;
} Transformer;

static double gelu(double x) {
    return x / 2 * (1 + erf(x / sqrt(2)));
}

static double silu(double x) {
    return x / (1 + exp(-x));
}

static double decay(double x) {
    return exp(-x);
}

static Name table_of(Sketch *sketch, double (*function)(double), int first, int rows, int key_scale,
                     int scale) {
    int64_t *values = ARENA_ALLOC(sketch->arena, int64_t, (size_t)rows);
    for (int i = 0; i < rows; i++)
        values[i] = llrint(ldexp(function(ldexp(first + i, -key_scale)), scale));
    return sketch_constant(sketch, arena_printf(sketch->arena, "%d", rows), scale, values);
}

static void add_rotations(Transformer *model) {
    Sketch *sketch = model->sketch;
    const size_t count = (size_t)model->tokens * HEAD_WIDTH, half = HEAD_WIDTH / 2;
    int64_t *cosines = ARENA_ALLOC(sketch->arena, int64_t, count);
    int64_t *sines = ARENA_ALLOC(sketch->arena, int64_t, count);
    int64_t *swapped = ARENA_ALLOC(sketch->arena, int64_t, HEAD_WIDTH);
    for (size_t i = 0; i < count; i++) {
        const size_t token = i / HEAD_WIDTH, channel = i % HEAD_WIDTH;
        const double angle = (double)token * pow(500000, -(double)(channel % half) / (double)half);
        cosines[i] = llrint(ldexp(cos(angle), ROTATION_SCALE));
        sines[i] = llrint(ldexp(channel < half ? -sin(angle) : sin(angle), ROTATION_SCALE));
        swapped[channel] = (int64_t)(channel ^ half);
    }
    const char *shape = arena_printf(sketch->arena, "%d,%d", model->tokens, HEAD_WIDTH);
    model->cosines = sketch_constant(sketch, shape, ROTATION_SCALE, cosines);
    model->signed_sines = sketch_constant(sketch, shape, ROTATION_SCALE, sines);
    model->swapped_halves =
        sketch_constant(sketch, arena_printf(sketch->arena, "%d", HEAD_WIDTH), 0, swapped);
}

static void add_constants(Transformer *model) {
    Sketch *sketch = model->sketch;
    const size_t tokens = (size_t)model->tokens;
    int64_t *mask = ARENA_ALLOC(sketch->arena, int64_t, tokens * tokens);
    for (size_t i = 0; i < tokens * tokens; i++)
        mask[i] = i % tokens <= i / tokens;
    model->causal_mask =
        sketch_constant(sketch, arena_printf(sketch->arena, "%zu,%zu", tokens, tokens), 0, mask);
    const int room = 30 - (int)lg_ceil(tokens + 1), scale = room < 18 ? room : 18;
    model->long_exponentials = table_of(sketch, decay, 0, 1 << 16, EXPONENT_STEP_SCALE, scale);
    model->short_exponentials = table_of(sketch, decay, 0, 1 << 12, EXPONENT_STEP_SCALE, scale);
    model->activation = table_of(sketch, model->is.is_llama ? silu : gelu, -(1 << 15), 1 << 16,
                                 SCALE, model->is.is_llama ? SCALE : 12);
    if (model->is.is_llama)
        add_rotations(model);
}

static Name binary(const Transformer *model, const char *op, Name a, Name b) {
    return sketch_add(model->sketch, op, "%s %s", a, b);
}

static Name narrow(const Transformer *model, Name x) {
    return sketch_rescale(model->sketch, x, SCALE, 16);
}

static Name dense(const Transformer *model, Name x, int in, int out, int weight_scale) {
    Sketch *sketch = model->sketch;
    const Name w =
        sketch_weight(sketch, weight_scale, 1 / sqrt(in), "shape=%d,%d bits=16", out, in);
    const Name b =
        model->is.is_llama ? "" : sketch_weight(sketch, 22, 0.1, "shape=%d bits=32", out);
    return sketch_add(sketch, "linear", "%s %s %s", x, w, b);
}

// Exact: the caller rounds it.
static Name normalise(const Transformer *model, Name x) {
    Sketch *sketch = model->sketch;
    const int width = model->is.width;
    if (!model->is.is_llama) {
        const Name sum = sketch_add(sketch, "sum", "%s axes=1", x);
        const Name count = sketch_number(sketch, width, 0);
        x = binary(model, "sub", x,
                   sketch_add(sketch, "div", "%s %s scale=%d bits=%d", sum, count, SCALE,
                              model->is.residual_bits));
    }
    Name squares = sketch_add(sketch, "sum", "%s axes=1", binary(model, "mul", x, x));
    squares = binary(model, "add", squares, sketch_number(sketch, 1e-5 * width, 2 * SCALE));
    const Name norm = sketch_add(sketch, "sqrt", "%s scale=%d", squares, SCALE);
    const Name gain = sketch_number(sketch, sqrt(width), 18);
    const Name inverse = sketch_add(sketch, "div", "%s %s scale=20 bits=26", gain, norm);
    x = binary(model, "mul", x, inverse);
    if (!model->is.is_llama)
        x = narrow(model, x);
    x = binary(model, "mul", x, sketch_weight(sketch, 12, 1, "shape=%d bits=16", width));
    if (model->is.is_llama)
        return x;
    return binary(model, "add", x, sketch_weight(sketch, 15, 0.1, "shape=%d bits=16", width));
}

// [key heads, the heads that share each, tokens, HEAD_WIDTH]
static Name project_heads(const Transformer *model, Name x, int heads, bool rotates) {
    Sketch *sketch = model->sketch;
    x = narrow(model, dense(model, x, model->is.width, heads * HEAD_WIDTH, WEIGHT_SCALE));
    x = sketch_add(sketch, "reshape", "%s shape=%d,%d,%d,%d", x, model->tokens, model->is.key_heads,
                   heads / model->is.key_heads, HEAD_WIDTH);
    x = sketch_add(sketch, "transpose", "%s axes=1,2,0,3", x);
    if (!rotates)
        return x;
    const Name swapped = sketch_add(sketch, "take", "%s %s axis=3", x, model->swapped_halves);
    const Name turned = binary(model, "mul", swapped, model->signed_sines);
    return narrow(model, binary(model, "add", binary(model, "mul", x, model->cosines), turned));
}

static Name attention(const Transformer *model, Name x, int layer) {
    Sketch *sketch = model->sketch;
    const Architecture *is = &model->is;
    const Name q = project_heads(model, x, is->heads, is->is_llama);
    const Name k = project_heads(model, x, is->key_heads, is->is_llama);
    const Name v = project_heads(model, x, is->key_heads, false);
    const Name scores =
        binary(model, "matmul", q, sketch_add(sketch, "transpose", "%s axes=0,1,3,2", k));
    // In a quarter of GPT-2's layers the scores spread too far for one digit.
    const bool spreads = !is->is_llama && layer % 4 == 3;
    const Name e = sketch_add(sketch, "exponentials", "%s %s %s axis=3 shift=%d bits=%d", scores,
                              spreads ? model->short_exponentials : model->long_exponentials,
                              model->causal_mask, SCORE_SHIFT, spreads ? 20 : 16);
    const Name total = sketch_add(sketch, "sum", "%s axes=3", e);
    x = sketch_add(sketch, "div", "%s %s scale=%d bits=16", binary(model, "matmul", e, v), total,
                   SCALE);
    x = sketch_add(sketch, "transpose", "%s axes=2,0,1,3", x);
    x = sketch_add(sketch, "reshape", "%s shape=%d,%d", x, model->tokens, is->width);
    return dense(model, x, is->width, is->width, WEIGHT_SCALE);
}

static Name feed_forward(const Transformer *model, Name x) {
    const Architecture *is = &model->is;
    const Name key = narrow(model, dense(model, x, is->width, is->hidden, WEIGHT_SCALE));
    Name y =
        sketch_add(model->sketch, "lookup", "%s %s first=%d", model->activation, key, -(1 << 15));
    if (is->is_llama) {
        const Name up = narrow(model, dense(model, x, is->width, is->hidden, WEIGHT_SCALE));
        y = sketch_rescale(model->sketch, binary(model, "mul", y, up), 12, 20);
    }
    return dense(model, y, is->hidden, is->width, 13);
}

static Name add_to_residual(const Transformer *model, Name x, Name change) {
    return sketch_rescale(model->sketch, binary(model, "add", x, change), SCALE,
                          model->is.residual_bits);
}

static Status bench_transformer(Bench *bench, Architecture is, size_t tokens) {
    enum { MAX_TOKENS = 4096 };
    tokens = bench_size(bench, tokens);
    if (tokens > MAX_TOKENS)
        return FAIL(STATUS_BAD_INPUT, "%s takes at most %d tokens", bench->name, MAX_TOKENS);
    Sketch sketch = {bench->arena, bench->seed};
    Transformer model = {&sketch, is, (int)tokens};
    const Name ids = sketch_add(&sketch, "input", "shape=%zu scale=0 bits=19 integer=1", tokens);
    add_constants(&model);
    const Name words =
        sketch_weight(&sketch, 14, 0.5, "shape=%d,%d bits=16", is.vocabulary, is.width);
    Name x = binary(&model, "lookup", words, ids);
    if (is.is_llama)
        x = narrow(&model, x);
    else
        x = add_to_residual(
            &model, x, sketch_weight(&sketch, 12, 0.1, "shape=%zu,%d bits=16", tokens, is.width));
    for (int layer = 0; layer < is.layers; layer++) {
        x = add_to_residual(&model, x,
                            attention(&model, narrow(&model, normalise(&model, x)), layer));
        x = add_to_residual(&model, x, feed_forward(&model, narrow(&model, normalise(&model, x))));
    }
    x = sketch_rescale(&sketch, normalise(&model, x), SCALE, is.is_llama ? 16 : 22);
    x = sketch_add(&sketch, "argmax", "%s axis=1", binary(&model, "linear", x, words));
    sketch_add(&sketch, "output", "%s integer=1", x);
    return bench_sketch(bench, &sketch, (SketchJob){1, 0, is.vocabulary - 1, false});
}

static const Architecture GPT2 = {12, 768, 3072, 12, 12, 50257, 24, false};

Status bench_prove_gpt2_128(Bench *bench) {
    return bench_transformer(bench, GPT2, 128);
}

Status bench_prove_gpt2_1024(Bench *bench) {
    return bench_transformer(bench, GPT2, 1024);
}

Status bench_prove_llama_1b(Bench *bench) {
    return bench_transformer(bench, (Architecture){16, 2048, 8192, 32, 8, 128256, 21, true}, 512);
}
