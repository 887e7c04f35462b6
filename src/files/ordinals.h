// The integers of a `float32` input: the count of float32s from zero to a number, with its sign.
#pragma once

#include <float.h>
#include <math.h>
#include <string.h>

#include "verifier/lowering/operator.h"

static inline bool port_takes_ordinals(const Node *port) {
    return port->op == &float32_operator;
}

// Of the nearest float32. False if that is not finite.
static inline bool ordinal_of(double real, int64_t *ordinal) {
    const float size = (float)fabs(real);
    uint32_t bits;
    memcpy(&bits, &size, sizeof bits);
    *ordinal = real < 0 ? -(int64_t)bits : bits;
    return size <= FLT_MAX;
}

// The number that one of a port's integers stands for. `step` is 2^-scale.
static inline double port_real(const Node *port, int64_t value, double step) {
    if (!port_takes_ordinals(port))
        return (double)value * step;
    const uint32_t bits = (uint32_t)(value < 0 ? -value : value);
    float size;
    memcpy(&size, &bits, sizeof size);
    return value < 0 ? -size : size;
}
