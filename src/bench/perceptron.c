// The two workloads that zkDL runs.
#include <math.h>

#include "bench/sketch.h"

static Status bench_perceptron(Bench *bench, const int *widths, int layers, size_t samples,
                               bool trains) {
    Sketch sketch = {bench->arena, bench->seed};
    // Training leaves activations room to grow, and needs fine weights.
    const int activation_bits = trains ? 21 : 16, activation_scale = trains ? 12 : 10;
    const int weight_scale = trains ? 24 : 16;
    const char *weight = trains ? "bits=28 trainable=1" : "bits=16";
    const char *bias = trains ? weight : "bits=32";
    Name x = sketch_add(&sketch, "input", "shape=%d scale=%d bits=%d", widths[0], activation_scale,
                        activation_bits);
    for (int i = 0; i < layers; i++) {
        const int in = widths[i], out = widths[i + 1];
        const Name w =
            sketch_weight(&sketch, weight_scale, sqrt(2.0 / in), "shape=%d,%d %s", out, in, weight);
        const Name b = sketch_weight(&sketch, 24, 0.05, "shape=%d %s", out, bias);
        x = sketch_add(&sketch, "linear", "%s %s %s", x, w, b);
        if (i + 1 < layers)
            x = sketch_add(&sketch, "relu", "%s scale=%d bits=%d", x, activation_scale,
                           activation_bits);
    }
    sketch_add(&sketch, "output", "%s gradient_scale=16 gradient_bits=32 update_shift=16", x);
    const int64_t one = (int64_t)1 << activation_scale;
    return bench_sketch(bench, &sketch, (SketchJob){bench_size(bench, samples), -one, one, trains});
}

Status bench_train_mlp(Bench *bench) {
    static const int widths[] = {1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024, 1024};
    return bench_perceptron(bench, widths, (int)COUNT_OF(widths) - 1, 64, true);
}

Status bench_prove_mlp(Bench *bench) {
    static const int widths[] = {784, 1000, 1773, 1773, 1773, 1773, 1773, 1124, 1000};
    return bench_perceptron(bench, widths, (int)COUNT_OF(widths) - 1, 256, false);
}
