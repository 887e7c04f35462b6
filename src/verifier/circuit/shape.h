// Where the elements of a padded tensor lie.
#pragma once

#include "verifier/circuit/circuit.h"

// A run of axes taken as one.
typedef struct {
    int first, count;
    size_t extent; // positions up to the last that is in bounds
    size_t stride;
} AxisRun;

bool shape_equal(const Shape *a, const Shape *b);
// The lowest bit of a position that belongs to the axis.
unsigned shape_shift(const Shape *shape, int axis);
// Positions, padding included.
size_t shape_size(const Shape *shape);
size_t shape_elements(const Shape *shape);
// The elements at lower positions.
size_t shape_elements_before(const Shape *shape, size_t position);
AxisRun shape_run(const Shape *shape, int first, int count);
void shape_append(Shape *to, const Shape *from, AxisRun run);

// An operand of a contraction.
typedef struct {
    AxisRun batch, free, summed;
} OperandRuns;
OperandRuns operand_runs(const Shape *operand, Contraction how, bool is_b);

// The axis of the view that alone drives the source axis, and with stride 1; otherwise -1.
int view_sole_driver(const View *view, int source_axis);
// The same, if it also has the source axis's size and shows it unmoved.
int view_twin_axis(const View *view, const Shape *source, int source_axis);

// Coordinates of a first axis.
typedef struct {
    int64_t first, count;
} Rows;
// At least one of the source's rows, and among them all that the view reads.
Rows view_source_rows(const View *view, const Shape *source);
