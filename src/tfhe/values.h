// Checking and naming the clear values that users give.
#pragma once

#include "base/memory.h"
#include "kernels/arith/torus.h"

static inline bool is_integer_below(double value, size_t limit) {
    return value >= 0 && value < (double)limit && value == round_to_even(value);
}

// Names a value for a message: "sample 7", or "sample 7, value 2" where a sample has several.
static inline const char *name_value(Arena *arena, size_t index, size_t width) {
    return width == 1 ? arena_printf(arena, "sample %zu", index)
                      : arena_printf(arena, "sample %zu, value %zu", index / width, index % width);
}
