// Committed tensors, and the relations that hold them in place.
#include "verifier/circuit/parts.h"
#include "verifier/circuit/shape.h"

enum { MAX_TABLES = 1 << 12 }; // a verifier's work grows with their square
enum { RECENT_DIGITS = 16 };

static Segment *current_segment(Circuit *circuit) {
    return &circuit->segments.items[circuit->segments.count - 1];
}

// The counts need no range: any field elements would do in their place.
static void add_lookup(Circuit *circuit, Tensor values, int64_t rows, Lookup lookup) {
    Segment *segment = current_segment(circuit);
    while (lookup.table < segment->tables.count &&
           (segment->tables.items[lookup.table].values != values ||
            segment->tables.items[lookup.table].rows != rows))
        lookup.table++;
    if (lookup.table == MAX_TABLES)
        circuit_refuse(circuit, "a segment would have over 2^12 tables; make it smaller");
    if (lookup.table == segment->tables.count) {
        const TensorInfo counts = {.kind = TENSOR_COUNTS, .shape = {1, {rows}}, .stack = ADVICE};
        LIST_PUSH(segment->tables, (Table){values, circuit_add(circuit, counts), rows});
    }
    LIST_PUSH(segment->lookups, lookup);
}

// 0 <= digit - low < 2^bits.
static void add_range_lookup(Circuit *circuit, Tensor digit, Bounds bounds) {
    add_lookup(circuit, NO_TENSOR, bounds.high - bounds.low + 1,
               (Lookup){.key = digit, .key_offset = -bounds.low});
}

void circuit_end_segment(Circuit *circuit) {
    Segment *segment = current_segment(circuit);
    for (size_t i = 0; i < segment->unchecked.count; i++)
        if (segment->unchecked.items[i])
            add_range_lookup(circuit, segment->unchecked.items[i],
                             circuit_bounds(circuit, segment->unchecked.items[i]));
    segment->unchecked.count = 0;
}

static bool ranges_proved(const Circuit *circuit, CommitmentId id) {
    return id != ADVICE && circuit->stacks.items[id].spec.ranges_proved;
}

static Tensor commit(Circuit *circuit, CommitmentId into, TensorInfo info, bool counts_toward_cut) {
    const size_t cells = shape_size(&info.shape);
    if (counts_toward_cut)
        circuit_count_toward_cut(circuit, cells);
    circuit->cells += cells;
    info.stack = into;
    return circuit_add(circuit, info);
}

static TensorInfo cells_of(const Circuit *circuit, Tensor source, Bounds bounds) {
    return (TensorInfo){.kind = TENSOR_CELLS,
                        .shape = circuit_shape(circuit, source),
                        .bounds = bounds,
                        .input_count = 1,
                        .inputs = {source}};
}

// A data set, or one weight, can be larger than a segment. Its range is then checked a run of rows
// at a time, and a segment may start at each.
static void check_range_in_runs(Circuit *circuit, Tensor digit, size_t most_cells) {
    const Bounds bounds = circuit_bounds(circuit, digit);
    View run = {.shape = circuit_shape(circuit, digit)};
    for (int axis = 0; axis < run.shape.rank; axis++) {
        run.axes[axis].source_axis = axis;
        run.axes[axis].stride = 1;
    }
    const size_t rows = (size_t)run.shape.dims[0];
    const size_t most = max_size(1, most_cells >> shape_shift(&run.shape, 0));
    for (size_t first = 0; first < rows && !circuit->refusal; first += most) {
        run.source[0].offset = (int64_t)first;
        run.shape.dims[0] = (int64_t)min_size(most, rows - first);
        circuit_allow_cut(circuit);
        circuit_allow_fork(circuit, EDGE_FRESH);
        circuit_count_toward_cut(circuit, shape_size(&run.shape));
        add_range_lookup(circuit, circuit_view(circuit, digit, &run), bounds);
    }
}

static TensorInfo digit_of(const Circuit *circuit, Tensor source, unsigned shift, unsigned bits,
                           DigitKind kind) {
    const int64_t rows = (int64_t)pow2(bits), low = kind == DIGIT_TOP_SIGNED ? -rows / 2 : 0;
    TensorInfo info = cells_of(circuit, source, (Bounds){low, low + rows - 1});
    info.as.digit.shift = shift;
    info.as.digit.masked = kind == DIGIT_INNER;
    return info;
}

Tensor circuit_digit(Circuit *circuit, CommitmentId into, Tensor source, unsigned shift,
                     unsigned bits, DigitKind kind) {
    const Format *format = circuit->format;
    if (bits < 1 || (int)bits > (into == ADVICE ? format->wide_digit_bits : format->digit_bits) ||
        shift > 63 || into < ADVICE || into >= circuit->named_stacks)
        return circuit_refuse(circuit, "a digit has an impossible width, place or commitment");
    const TensorInfo info = digit_of(circuit, source, shift, bits, kind);
    const size_t limit = max_size(circuit->segment_cells, format->min_split_cells);
    const bool checked = !ranges_proved(circuit, into);
    const bool in_runs = checked && into != ADVICE && shape_size(&info.shape) > limit;
    const Tensor digit = commit(circuit, into, info, checked && !in_runs);
    if (digit && in_runs)
        check_range_in_runs(circuit, digit, limit / format->runs_per_segment);
    else if (digit && into == ADVICE && format->keys_imply_ranges)
        LIST_PUSH(current_segment(circuit)->unchecked, digit);
    else if (digit && checked)
        add_range_lookup(circuit, digit, info.bounds);
    return digit;
}

// The bounds of `rest` keep it within half the field, so a residue in range is an integer in range.
void circuit_require_range(Circuit *circuit, Tensor rest, Tensor source, unsigned bits,
                           DigitKind kind) {
    if (bits < 1 || (int)bits > circuit->format->wide_digit_bits)
        circuit_refuse(circuit, "a digit has an impossible width");
    if (!circuit_admits(circuit, rest))
        return;
    const TensorInfo *input = tensor_info(circuit, rest);
    TensorInfo info = digit_of(circuit, rest, 0, bits, kind);
    info.kind = TENSOR_REMAINDER;
    info.depth = input->depth;
    info.paths = tensor_is_virtual(input) ? input->paths : 1;
    info.nesting = input->nesting + 1;
    info.as.digit.source = source;
    circuit_count_toward_cut(circuit, shape_size(&info.shape));
    const Tensor remainder = circuit_add(circuit, info);
    if (remainder)
        add_range_lookup(circuit, remainder, info.bounds);
}

// Commits `source` with no range check; the caller adds the relation that implies `bounds`.
static Tensor commit_copy(Circuit *circuit, Tensor source, Bounds bounds) {
    if (!bounds_fit_int32(bounds))
        return circuit_refuse(circuit, "a tensor is too wide for one cell");
    return commit(circuit, ADVICE, cells_of(circuit, source, bounds), true);
}

Tensor circuit_pin(Circuit *circuit, Tensor source, Shape shape) {
    const Tensor pinned = commit_copy(circuit, circuit_hint_reshape(circuit, source, shape),
                                      circuit_bounds(circuit, source));
    if (!pinned)
        return NO_TENSOR;
    View split = {.shape = circuit_shape(circuit, source)};
    int merged = shape.rank - 1;
    int64_t stride = 1;
    for (int axis = split.shape.rank - 1; axis >= 0; axis--) {
        for (; merged > 0 && stride == shape.dims[merged]; merged--)
            stride = 1;
        split.axes[axis].source_axis = merged;
        split.axes[axis].stride = stride;
        stride *= split.shape.dims[axis];
        if (shape.dims[merged] % stride != 0)
            return circuit_refuse(circuit, "a new shape does not merge whole axes");
    }
    // source = the new cells, seen in the source's shape. This alone binds the copy.
    circuit_require_equal(circuit, source, circuit_view(circuit, pinned, &split));
    return pinned;
}

// If the key is digit + c at every element, then 0 <= key < rows gives -c <= digit < rows - c. That
// may replace the digit's own check only if it lies within the digit's range. A key of any other
// form says nothing of a digit in it, which could then be any field element.
static void take_over_range_check(Circuit *circuit, int64_t rows, Lookup *lookup) {
    const TensorInfo *key = tensor_info(circuit, lookup->key);
    const bool is_offset =
        key->kind == TENSOR_LINEAR && key->input_count == 1 && key->as.linear.coefficients[0] == 1;
    const Tensor digit = is_offset ? key->inputs[0] : lookup->key;
    const int64_t offset = is_offset ? key->as.linear.constant : 0;
    const Bounds range = circuit_bounds(circuit, digit);
    // It would be among the last few, and a search of all could be made to take quadratic time.
    Segment *segment = current_segment(circuit);
    for (size_t i = segment->unchecked.count;
         i-- > 0 && i + RECENT_DIGITS >= segment->unchecked.count;)
        if (segment->unchecked.items[i] == digit && range.low + offset <= 0 &&
            range.high + offset >= rows - 1) {
            segment->unchecked.items[i] = NO_TENSOR;
            *lookup = (Lookup){.key = digit, .key_offset = offset, .value = lookup->value};
        }
}

Tensor circuit_lookup(Circuit *circuit, Tensor table, Tensor key) {
    if (!circuit_admits(circuit, table) || !circuit_admits(circuit, key))
        return NO_TENSOR;
    const Shape rows = circuit_shape(circuit, table), keys = circuit_shape(circuit, key);
    if (rows.rank > 2 || rows.rank - 1 + keys.rank > TENSOR_MAX_RANK)
        return circuit_refuse(circuit, "a lookup has too many axes");
    TensorInfo found = {
        .kind = TENSOR_TABLE_HINT, .is_hint = true, .input_count = 2, .inputs = {table, key}};
    shape_append(&found.shape, &rows, shape_run(&rows, 1, rows.rank - 1));
    shape_append(&found.shape, &keys, shape_run(&keys, 0, keys.rank));
    const Tensor value =
        commit_copy(circuit, circuit_add(circuit, found), circuit_bounds(circuit, table));
    // (key, value) is a row of the table. Until here, `value` is only a hint that was committed.
    if (!value)
        return NO_TENSOR;
    Lookup lookup = {.key = key, .value = value};
    take_over_range_check(circuit, rows.dims[0], &lookup);
    add_lookup(circuit, table, rows.dims[0], lookup);
    return value;
}

void circuit_require_zero(Circuit *circuit, Tensor tensor) {
    if (circuit_admits(circuit, tensor))
        LIST_PUSH(current_segment(circuit)->zeros, tensor);
}

void circuit_require_equal(Circuit *circuit, Tensor a, Tensor b) {
    circuit_require_zero(circuit, circuit_linear(circuit, (Term[]){{a, 1}, {b, -1}}, 2, 0));
}
