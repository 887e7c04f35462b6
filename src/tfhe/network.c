#include "tfhe/network.h"

typedef struct {
    Device *device;
    const TfheNetwork *network;
    const TfheEvaluator *evaluator;
    const uint64_t *in;
    size_t samples;
} Pass;

static uint64_t *results_of(const Pass *pass, size_t layer) {
    return pass->evaluator->held +
           pass->network->layers[layer].place * pass->samples * pass->evaluator->words;
}

static const uint64_t *source_of(const Pass *pass, size_t source) {
    return source ? results_of(pass, source - 1) : pass->in;
}

static void add_up(const Pass *pass, size_t number, uint64_t *sums) {
    const TfheLayer *layer = &pass->network->layers[number];
    const size_t words = pass->evaluator->words;
    if (layer->dense) {
        const TfheLinear linear = {.weights = layer->dense,
                                   .bias = layer->bias,
                                   .inputs = tfhe_source_width(pass->network, number),
                                   .outputs = layer->width,
                                   .words = words};
        KERNEL(pass->device, tfhe, linear, &linear, sums, source_of(pass, number), pass->samples);
    }
    for (size_t i = 0; i < layer->term_count; i++) {
        const TfheConvolution job = {
            .term = layer->terms[i].stencils,
            .bias = i ? NULL : layer->bias,
            .out = sums,
            .in = source_of(pass, layer->terms[i].source),
            .words = words,
            .count = tfhe_convolution_items(pass->samples * layer->width, words)};
        KERNEL(pass->device, tfhe, convolve, &job);
    }
}

void tfhe_network_run(Device *device, const TfheNetwork *network, const TfheEvaluator *evaluator,
                      uint64_t *out, const uint64_t *in, size_t samples) {
    const Pass pass = {device, network, evaluator, in, samples};
    for (size_t i = 0; i < network->layer_count; i++) {
        uint64_t *sums = i + 1 == network->layer_count ? out : results_of(&pass, i);
        add_up(&pass, i, sums);
        if (network->layers[i].tables.count)
            evaluator->activate(evaluator->context, i, sums, samples * network->layers[i].width);
    }
}
