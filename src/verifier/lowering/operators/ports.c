// Where values enter and leave a graph.
#include "verifier/lowering/operator.h"

enum { OUTPUT_MAX_BITS = 54 }; // float64 holds these exactly

static Status infer_source(Node *node) {
    const Attributes *attributes = &node->attributes;
    REQUIRE(attributes->bits <= SOURCE_MAX_BITS, "it has over %d bits", SOURCE_MAX_BITS);
    REQUIRE(!attributes->integer || attributes->scale == 0, "an integer has scale 0");
    node->scale = (int)attributes->scale;
    return infer_shape(node);
}

// Its integers are ordinals, which the files turn float32 numbers into.
static Status infer_float32(Node *node) {
    node->attributes.bits = 32;
    return infer_shape(node);
}

static Status infer_output(Node *node) {
    infer_like(node, node->operands[0]);
    REQUIRE(!node->attributes.integer || node->scale == 0, "an integer has scale 0");
    return STATUS_OK;
}

static Value forward_output(Lowering *lowering, const Node *node) {
    return value_fit(lowering->circuit, operand_value(lowering, node, 0), OUTPUT_MAX_BITS, SIGNED);
}

const Operator input_operator = {
    .name = "input",
    .signature = "shape scale bits integer=0",
    .infer = infer_source,
};

const Operator float32_operator = {
    .name = "float32",
    .signature = "shape",
    .infer = infer_float32,
    .first_format = 2,
};

const Operator weight_operator = {
    .name = "weight",
    .signature = "shape scale bits trainable=0",
    .infer = infer_source,
};

const Operator constant_operator = {
    .name = "constant",
    .signature = "shape scale",
    .infer = infer_source,
};

const Operator output_operator = {
    .name = "output",
    .operands = 1,
    .signature = "integer=0 gradient_scale=16 gradient_bits=32 update_shift=32",
    .infer = infer_output,
    .forward = forward_output,
};
