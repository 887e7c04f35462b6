#include "files/samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files/ordinals.h"
#include "verifier/lowering/lower.h"

// Whether the array's axes from `from` on are the port's, but for those of size 1.
static bool has_shape_from(const Array *array, unsigned from, const Node *port) {
    bool matches = (from ? array->row_length : array->count) == node_elements(port);
    int axis = 0;
    for (unsigned given = from; matches && given < array->rank; given++) {
        if (array->dims[given] == 1)
            continue;
        while (axis < port->rank && port->dims[axis] == 1)
            axis++;
        matches = axis < port->rank && array->dims[given] == (size_t)port->dims[axis++];
    }
    return matches;
}

void port_allow_one_sample(Arena *arena, const Node *port, Array *array) {
    if ((array->rank == 0 || array->rows != 1) && has_shape_from(array, 0, port))
        array_as_one_sample(arena, array);
}

static Status admit_input(Arena *arena, size_t input, Nodes ports, Samples *samples) {
    Array *array = &samples->arrays[input];
    if (input < ports.count)
        port_allow_one_sample(arena, ports.at[input], array);
    REQUIRE(array->rank > 0 && array->count > 0, "%s holds no samples", array->name);
    REQUIRE(array->rows == samples->arrays[0].rows, "%s has %zu samples, but %s has %zu",
            array->name, array->rows, samples->arrays[0].name, samples->arrays[0].rows);
    samples->count = array->rows;
    return STATUS_OK;
}

static Status open_inputs(Arena *arena, const char *spec, const Graph *graph, Nodes ports,
                          bool trusted, Samples *samples) {
    const Nodes inputs = graph->inputs;
    samples->graph = graph;
    for (size_t i = 0; i < inputs.count; i++) {
        Array *array = &samples->arrays[i];
        const char *name = inputs.at[i]->name;
        const bool alone = inputs.count == 1;
        TRY(trusted ? (alone ? array_open : array_open_named)(arena, spec, name, array)
                    : array_open_untrusted(arena, spec, name, alone, CLAIM_MAX_VALUES, array));
        TRY(admit_input(arena, i, ports, samples));
    }
    return STATUS_OK;
}

Status samples_take(Arena *arena, Arrays given, const Graph *graph, Nodes ports, Samples *samples) {
    const Nodes inputs = graph->inputs;
    REQUIRE(given.count == inputs.count, "the model has %zu inputs, and was given %zu",
            inputs.count, given.count);
    samples->graph = graph;
    for (size_t i = 0; i < inputs.count; i++) {
        const Array *array = given.at, *end = array + given.count;
        while (inputs.count > 1 && array < end && strcmp(array->name, inputs.at[i]->name) != 0)
            array++;
        REQUIRE(array < end, "no array is named for the input \"%s\"", inputs.at[i]->name);
        samples->arrays[i] = *array;
        TRY(admit_input(arena, i, ports, samples));
    }
    return STATUS_OK;
}

Status samples_open(Arena *arena, const char *spec, const Graph *graph, Nodes ports,
                    Samples *samples) {
    return open_inputs(arena, spec, graph, ports, true, samples);
}

Status samples_open_untrusted(Arena *arena, const char *spec, const Graph *graph, Nodes ports,
                              Samples *samples) {
    return open_inputs(arena, spec, graph, ports, false, samples);
}

unsigned port_dims(const Node *port, size_t samples, size_t dims[ARRAY_MAX_RANK]) {
    dims[0] = samples;
    for (int axis = 0; axis < port->rank; axis++)
        dims[axis + 1] = (size_t)port->dims[axis];
    return (unsigned)port->rank + 1;
}

Status port_check_shape(Arena *arena, const Array *array, const Node *port) {
    size_t dims[ARRAY_MAX_RANK];
    const unsigned rank = port_dims(port, 0, dims);
    REQUIRE(has_shape_from(array, 1, port),
            "%s has the shape %s, but \"%s\" takes samples of shape %s along its first axis",
            array->name, dims_text(arena, array->rank, array->dims), port->name,
            dims_text(arena, rank - 1, dims + 1));
    return STATUS_OK;
}

Status samples_check_shapes(Arena *arena, const Samples *samples, Nodes ports) {
    for (size_t i = 0; i < ports.count; i++)
        TRY(port_check_shape(arena, &samples->arrays[i], ports.at[i]));
    return STATUS_OK;
}

// Reals are read into the memory of the integers that will replace them.
_Static_assert(sizeof(double) == sizeof(int64_t), "one takes the place of the other");
static double real_at(const int64_t *values, size_t index) {
    double real;
    memcpy(&real, &values[index], sizeof real);
    return real;
}

static Status to_ordinals(const Array *array, size_t first, size_t count, int64_t *values) {
    for (size_t i = 0; i < count; i++) {
        const double real = real_at(values, i);
        REQUIRE(ordinal_of(real, &values[i]), "%s, sample %zu: %g is too large for float32",
                array->name, (first + i) / array->row_length, real);
    }
    return STATUS_OK;
}

Status port_quantise(const Array *array, const Node *port, size_t first, size_t count,
                     int64_t *values) {
    TRY(array_read(array, ELEMENT_F64, first, count, values));
    if (port_takes_ordinals(port))
        return to_ordinals(array, first, count, values);
    const double unit = ldexp(1, port->scale), half = ldexp(1, (int)port->attributes.bits - 1);
    const int64_t vocabulary = port->attributes.vocabulary;
    for (size_t i = 0; i < count; i++) {
        const double real = real_at(values, i), rounded = rint(real * unit);
        REQUIRE(!vocabulary || (real >= 0 && real < (double)vocabulary),
                "%s, sample %zu: the model has tokens 0 to %lld, not %g", array->name,
                (first + i) / array->row_length, (long long)vocabulary - 1, real);
        REQUIRE(rounded >= -half && rounded < half,
                "%s, sample %zu: %g is past the width of \"%s\", which takes values under %g in "
                "size; scale the data as the calibration data was, or import the model again",
                array->name, (first + i) / array->row_length, real, port->name, half / unit);
        REQUIRE(!port->attributes.integer || rounded == real,
                "%s, sample %zu: \"%s\" takes whole numbers, not %g", array->name,
                (first + i) / array->row_length, port->name, real);
        values[i] = (int64_t)rounded;
    }
    return STATUS_OK;
}

// Exact, since no value has over 54 bits.
void port_dequantise(const Node *port, int64_t *values, size_t count) {
    const double step = ldexp(1, -port->scale);
    for (size_t i = 0; i < count && !port->attributes.integer; i++) {
        const double real = port_real(port, values[i], step);
        memcpy(&values[i], &real, sizeof real);
    }
}

void ports_allocate(Arena *arena, Ports *ports, size_t samples) {
    for (size_t i = 0; i < ports->nodes.count; i++)
        ports->values[i] = ARENA_ALLOC(arena, int64_t, samples * node_elements(ports->nodes.at[i]));
}

Status samples_read(Arena *arena, const Samples *samples, size_t first, size_t count,
                    Ports *ports) {
    ports_allocate(arena, ports, count);
    for (size_t i = 0; i < ports->nodes.count; i++) {
        const size_t length = samples->arrays[i].row_length;
        TRY(port_quantise(&samples->arrays[i], ports->nodes.at[i], first * length, count * length,
                          ports->values[i]));
    }
    return STATUS_OK;
}

static bool holds_classes(const Array *labels, const Node *port) {
    return labels->row_length == 1 && node_elements(port) > 1;
}

Status samples_open_labels(Arena *arena, const char *spec, Samples *samples) {
    const Node port = training_targets(samples->graph);
    Array *array = &samples->labels;
    TRY(array_open(arena, spec, port.name, array));
    if (samples->count == 1 && array->rank == 0)
        array_as_one_sample(arena, array);
    else if (samples->count == 1)
        port_allow_one_sample(arena, &port, array);
    REQUIRE(array->rank > 0 && array->rows == samples->count, "%s has %zu labels for %zu samples",
            array->name, array->rows, samples->count);
    if (!holds_classes(array, &port))
        return port_check_shape(arena, array, &port);
    REQUIRE(port.scale + 2 <= port.attributes.bits, "the model's gradient_bits cannot hold a 1");
    return STATUS_OK;
}

// The class numbers go to the front of `values`, and are spread out from the back.
static Status read_classes(const Array *array, const Node *port, size_t first, size_t count,
                           int64_t *values) {
    const size_t classes = node_elements(port), first_sample = first / classes;
    const size_t rows = (first + count - 1) / classes + 1 - first_sample;
    TRY(array_read_rows(array, ELEMENT_I64, first_sample, rows, values));
    for (size_t i = 0; i < rows; i++)
        REQUIRE(values[i] >= 0 && (size_t)values[i] < classes,
                "%s, sample %zu: the model has classes 0 to %zu, not %lld", array->name,
                first_sample + i, classes - 1, (long long)values[i]);
    for (size_t i = count; i-- > 0;) {
        const size_t number = (size_t)values[(first + i) / classes - first_sample];
        values[i] = (int64_t)((first + i) % classes == number) << port->scale;
    }
    return STATUS_OK;
}

static Status read_secret(const void *source, const Node *port, size_t first, size_t count,
                          int64_t *values) {
    const Samples *samples = source;
    for (size_t i = 0; i < samples->graph->inputs.count; i++)
        if (samples->graph->inputs.at[i]->index == port->index)
            return port_quantise(&samples->arrays[i], port, first, count, values);
    return (holds_classes(&samples->labels, port) ? read_classes : port_quantise)(
        &samples->labels, port, first, count, values);
}

Secrets samples_secrets(const Samples *samples) {
    return (Secrets){read_secret, samples};
}

static Status check_probabilities(const Array *labels, const Node *port, size_t first, size_t rows,
                                  const int64_t *targets) {
    const size_t classes = node_elements(port);
    const double step = ldexp(1, -port->scale);
    // Room for labels that were saved as float16, and for our own rounding of each.
    const double slack = 0x1p-9 + (double)classes * step / 2;
    for (size_t row = 0; row < rows; row++) {
        double sum = 0;
        for (size_t i = 0; i < classes; i++) {
            REQUIRE(targets[row * classes + i] >= 0,
                    "%s, sample %zu: for cross-entropy no target may be negative", labels->name,
                    first + row);
            sum += (double)targets[row * classes + i] * step;
        }
        REQUIRE(fabs(sum - 1) <= slack,
                "%s, sample %zu: for cross-entropy the targets must sum to 1, not %g", labels->name,
                first + row, sum);
    }
    return STATUS_OK;
}

static Status check_port(const Samples *samples, const Node *port, bool probabilities, size_t first,
                         size_t count) {
    const size_t length = node_elements(port), most = div_ceil(1 << 18, length);
    int64_t *values = HOST_ALLOC(int64_t, most * length);
    Status status = STATUS_OK;
    for (size_t row = first; row < first + count && status == STATUS_OK; row += most) {
        const size_t rows = min_size(most, first + count - row);
        status = read_secret(samples, port, row * length, rows * length, values);
        if (status == STATUS_OK && probabilities)
            status = check_probabilities(&samples->labels, port, row, rows, values);
    }
    free(values);
    return status;
}

Status samples_check_private(const Samples *samples, const Claim *claim, size_t first,
                             size_t count) {
    for (size_t i = 0; i < claim->inputs.nodes.count; i++)
        TRY(check_port(samples, claim->inputs.nodes.at[i], false, first, count));
    if (!claim->labelled)
        return STATUS_OK;
    const Node targets = training_targets(claim->graph);
    return check_port(samples, &targets, claim->loss == LOSS_CROSS_ENTROPY, first, count);
}

Status port_read_exact(const StoreFile *file, const char *group, const Node *port, size_t samples,
                       int64_t **values) {
    Array array;
    size_t dims[ARRAY_MAX_RANK];
    const unsigned rank = port_dims(port, samples, dims);
    TRY(store_array(file, arena_printf(file->arena, "%s/%s", group, port->name), &array));
    REQUIRE(array.rank == rank && memcmp(array.dims, dims, rank * sizeof *dims) == 0,
            "%s should have the shape %s", array.name, dims_text(file->arena, rank, dims));
    // A wider type could hold a value that is not the proved one, and yet rounds to it.
    const Element element = port->attributes.integer ? ELEMENT_I64 : ELEMENT_F64;
    REQUIRE(array.element == element, "%s should be %s", array.name, element_name(element));
    TRY(array_load(file->arena, &array, element, CLAIM_MAX_VALUES, (void *)values));
    if (port->attributes.integer)
        return STATUS_OK;
    const double unit = ldexp(1, port->scale);
    for (size_t i = 0; i < array.count; i++) {
        const double real = real_at(*values, i);
        const bool is_negative_zero = real == 0 && signbit(real);
        int64_t *value = &(*values)[i];
        bool fits = fabs(real * unit) <= 0x1p53;
        *value = fits ? (int64_t)rint(real * unit) : 0;
        if (port_takes_ordinals(port))
            fits = ordinal_of(real, value);
        REQUIRE(fits && port_real(port, *value, 1 / unit) == real && !is_negative_zero,
                "%s, sample %zu: %.17g is no value of this tensor", array.name,
                i / array.row_length, real);
    }
    return STATUS_OK;
}
