// ResNet-18, with its batch normalisations folded into the convolutions.
#include <math.h>

#include "bench/sketch.h"

enum { SIDE = 224, CLASSES = 1000, SCALE = 8, WEIGHT_SCALE = 15 };

static Name convolution(Sketch *sketch, Name x, int in, int out, int taps, int stride) {
    const Name kernel = sketch_weight(sketch, WEIGHT_SCALE, 1 / (taps * sqrt(in)),
                                      "shape=%d,%d,%d,%d bits=16", out, in, taps, taps);
    const Name bias = sketch_weight(sketch, SCALE + WEIGHT_SCALE, 0.1, "shape=%d bits=32", out);
    const int pad = taps / 2;
    return sketch_add(sketch, "conv", "%s %s %s strides=%d,%d pads=%d,%d,%d,%d dilations=1,1", x,
                      kernel, bias, stride, stride, pad, pad, pad, pad);
}

static Name relu(Sketch *sketch, Name x) {
    return sketch_add(sketch, "relu", "%s scale=%d bits=16", x, SCALE);
}

// 3 x 3 with stride 2, of [64, side, side].
static Name max_pool(Sketch *sketch, Name x, int side) {
    x = sketch_add(sketch, "pad", "%s pads=0,1,1,0,0,0", x);
    for (int vertical = 0; vertical < 2; vertical++) {
        Name best = NULL;
        for (int tap = 0; tap < 3; tap++) {
            const Name next =
                vertical
                    ? sketch_add(sketch, "slice", "%s starts=0,%d,0 steps=1,2,1 shape=64,%d,%d", x,
                                 tap, side / 2, side / 2)
                    : sketch_add(sketch, "slice", "%s starts=0,0,%d steps=1,1,2 shape=64,%d,%d", x,
                                 tap, side + 1, side / 2);
            best = best ? sketch_add(sketch, "maximum", "%s %s", best, next) : next;
        }
        x = best;
    }
    return x;
}

static Name residual_block(Sketch *sketch, Name x, int in, int out) {
    const int stride = out / in;
    Name y = relu(sketch, convolution(sketch, x, in, out, 3, stride));
    y = convolution(sketch, y, out, out, 3, 1);
    const Name shortcut = stride > 1 ? convolution(sketch, x, in, out, 1, stride) : x;
    return relu(sketch, sketch_add(sketch, "add", "%s %s", y, shortcut));
}

Status bench_prove_resnet18(Bench *bench) {
    Sketch sketch = {bench->arena, bench->seed};
    Name x = sketch_add(&sketch, "input", "shape=3,%d,%d scale=%d bits=16", SIDE, SIDE, SCALE);
    x = max_pool(&sketch, relu(&sketch, convolution(&sketch, x, 3, 64, 7, 2)), SIDE / 2);
    int channels = 64;
    for (int block = 0; block < 8; block++) {
        const int out = 64 << (block / 2);
        x = residual_block(&sketch, x, channels, out);
        channels = out;
    }
    x = sketch_add(&sketch, "sum", "%s axes=1,2", x);
    const Name share = sketch_number(&sketch, 1.0 / 49, 21);
    x = sketch_add(&sketch, "mul", "%s %s", x, share);
    x = sketch_rescale(&sketch, sketch_add(&sketch, "reshape", "%s shape=%d", x, channels), 9, 16);
    const Name w =
        sketch_weight(&sketch, WEIGHT_SCALE, 0.05, "shape=%d,%d bits=16", CLASSES, channels);
    const Name b = sketch_weight(&sketch, 24, 0.1, "shape=%d bits=32", CLASSES);
    sketch_add(&sketch, "output", "%s", sketch_add(&sketch, "linear", "%s %s %s", x, w, b));
    const int64_t reach = 2 << SCALE;
    return bench_sketch(bench, &sketch, (SketchJob){bench_size(bench, 1), -reach, reach, false});
}
