#include "files/compare.h"

#include <math.h>

#include "files/ordinals.h"
#include "files/samples.h"

enum { PIECE_VALUES = 1 << 16 };

static Status check_size(Arena *arena, const Array *array, const Node *port, size_t samples) {
    TRY(as_rejection(port_check_shape(arena, array, port)));
    ACCEPT_IF(array->rows == samples, "the proof is of %zu samples, but %s has %zu", samples,
              array->name, array->rows);
    return STATUS_OK;
}

static Status compare_input(Arena *arena, const Array *array, const Node *port,
                            const int64_t *proved, InputRounding *rounding) {
    int64_t *given = ARENA_ALLOC(arena, int64_t, PIECE_VALUES);
    double *reals = ARENA_ALLOC(arena, double, PIECE_VALUES), error = 0, largest = 0;
    const double step = ldexp(1, -port->scale);
    for (size_t first = 0; first < array->count; first += PIECE_VALUES) {
        const size_t count = min_size(PIECE_VALUES, array->count - first);
        TRY(as_rejection(port_quantise(array, port, first, count, given)));
        TRY(array_read(array, ELEMENT_F64, first, count, reals));
        for (size_t i = 0; i < count; i++) {
            ACCEPT_IF(given[i] == proved[first + i],
                      "sample %zu of %s is not the one that was proved",
                      (first + i) / array->row_length, array->name);
            error = fmax(error, fabs(reals[i] - port_real(port, given[i], step)));
            largest = fmax(largest, fabs(reals[i]));
        }
    }
    rounding->error = fmax(rounding->error, error);
    rounding->share = fmax(rounding->share, error > 0 ? error / largest : 0);
    return STATUS_OK;
}

Status compare_inputs(Arena *arena, const char *spec, const Claim *claim, InputRounding *rounding) {
    REQUIRE(!claim->bindings[ROLE_DATA].present,
            "the proof's input is private, so it cannot be compared with %s; its owner can publish "
            "a commitment to it, for --data",
            spec);
    Samples samples;
    TRY(samples_open_untrusted(arena, spec, claim->graph, claim->inputs.nodes, &samples));
    *rounding = (InputRounding){0};
    for (size_t i = 0; i < claim->inputs.nodes.count; i++) {
        const Node *port = claim->inputs.nodes.at[i];
        TRY(check_size(arena, &samples.arrays[i], port, claim->samples));
        TRY(compare_input(arena, &samples.arrays[i], port, claim->inputs.values[i], rounding));
    }
    return STATUS_OK;
}

// In long double, which holds every stored value and every proved one exactly.
static Status compare_output(Arena *arena, const Array *array, const Node *port,
                             const int64_t *proved) {
    long double *given = ARENA_ALLOC(arena, long double, PIECE_VALUES);
    const long double step = ldexpl(1, -port->scale);
    const bool is_rounded = array->element == ELEMENT_F32 && !port->attributes.integer;
    for (size_t first = 0; first < array->count; first += PIECE_VALUES) {
        const size_t count = min_size(PIECE_VALUES, array->count - first);
        TRY(as_rejection(array_read(array, ELEMENT_LONG_DOUBLE, first, count, given)));
        for (size_t i = 0; i < count; i++) {
            const long double value = (long double)proved[first + i] * step;
            ACCEPT_IF(given[i] == (is_rounded ? (float)value : value),
                      "sample %zu of %s has %.17Lg, where %.17Lg was proved",
                      (first + i) / array->row_length, array->name, given[i], value);
        }
    }
    return STATUS_OK;
}

Status compare_outputs(Arena *arena, const char *spec, const Claim *claim) {
    const Nodes ports = claim->outputs.nodes;
    REQUIRE(ports.count > 0, "a proof of training has no outputs to compare with %s", spec);
    for (size_t i = 0; i < ports.count; i++) {
        Array array;
        TRY(array_open_untrusted(arena, spec, ports.at[i]->name, ports.count == 1, CLAIM_MAX_VALUES,
                                 &array));
        port_allow_one_sample(arena, ports.at[i], &array);
        TRY(check_size(arena, &array, ports.at[i], claim->samples));
        TRY(compare_output(arena, &array, ports.at[i], claim->outputs.values[i]));
    }
    return STATUS_OK;
}
