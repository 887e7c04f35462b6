// What the decoder asks of a back end: a graph with tokens, evaluated for many tokens at once.
//
// Each token of a pass is a row, and has its values in its own row of a workspace. Tokens meet only
// through the cache, which keeps every attention's keys and values. All pointers are to device
// memory.
#pragma once

#include "kernels/tensor.h"

typedef enum {
    SPACE_FIXED, // the same for every token
    SPACE_ROWS,  // the TokenRow
    SPACE_BODY,
    SPACE_HEAD, // only the first rows of a pass have one
    SPACE_CACHE,
    SPACES,
} Space;

// What the host says of a token, and gets back.
typedef struct {
    int32_t token, place;
    int32_t first_position; // of its request in the cache, where place p is that plus p
    int64_t choice;
    uint64_t misfit; // the greatest `misfit_code` that was met, or 0
} TokenRow;

typedef struct {
    char *bases[SPACES];
    size_t row_bytes[SPACES];
    size_t positions; // in the cache
    size_t rows;
} Pass;

// An array of integers.
typedef struct {
    char *memory;  // in the fixed space
    size_t offset; // in a row of any other; in the cache, the bytes before it of each position
    uint8_t space;
    uint8_t bytes; // of an element: 2, 4, 8 or 16; 0 if there is no array
} Slot;

// Sends i to table[i], which is negative for no element, or without a table to i * stride.
typedef struct {
    const int32_t *table;
    uint32_t stride;
} IndexMap;

// Term j of element i is slot[elements(i) + terms(j)] << shift.
typedef struct {
    Slot slot;
    IndexMap elements, terms;
    unsigned shift;
} Operand;

// A matrix as a commitment holds it: runs of columns, each with its own padded rows.
enum { TABLE_MAX_PIECES = 4 };
typedef struct {
    struct {
        void *data;
        uint32_t end, stride; // the column after its last, and the elements from row to row
    } pieces[TABLE_MAX_PIECES];
    uint32_t rows, columns;
    uint8_t bytes;
} PiecedMatrix;

// docs/spec/operators.md has the rules. Operands are a, b and c.
typedef enum {
    STEP_MOVE, // a, or `constant` where it has no element
    STEP_ADD,
    STEP_SUBTRACT,
    STEP_MULTIPLY,
    STEP_LESS,
    STEP_GREATER,
    STEP_LESSER,
    STEP_ROUND,
    STEP_RELU,
    STEP_DIVIDE,
    STEP_ROOT,
    STEP_LOOKUP,      // `constant` is the first key
    STEP_EXPONENTIAL, // of a, under the mask b and the maximum c; `constant` is L
    STEP_KEEP_KEYS,   // into the cache, as [element, position]
    STEP_KEEP_VALUES, // as [position, element]
    STEP_ATTEND,      // of any width; a is the queries, and b and c are in the cache
    // These run over terms.
    STEP_SUM,     // of a, or of a b
    STEP_MAXIMUM, // of a, under the mask b
    STEP_ARGMAX,
} StepKind;

typedef enum {
    MISFIT_NONE,
    MISFIT_UNMASKED,
    MISFIT_WIDTH,
    MISFIT_DIVISOR,
    MISFIT_ROOT,
    MISFIT_INDEX,
    MISFIT_MASK,
    MISFIT_KINDS = 8,
} MisfitKind;

// An earlier node has the greater code, since the misfits after it may only follow from it.
SCALAR uint64_t misfit_code(uint32_t node, MisfitKind kind) {
    return (uint64_t)~node * MISFIT_KINDS + kind;
}

// Computes `count` elements of each row, in 128 bits.
typedef struct {
    StepKind kind;
    uint32_t node, count, terms;
    bool waits; // it uses what other elements of earlier steps made, or overwrites what they used
    int shift, bits;
    int64_t constant;
    Slot out;
    Operand operands[3];
    PiecedMatrix table;
    struct {
        uint32_t heads, groups, channels, value_channels;
    } attention; // `constant` is L
} Step;

// Up to three matrices that multiply one x: out[line, row] = the sum of x[line, k] matrix[row, k].
// Results are int64_t.
enum { PRODUCT_MAX_MATRICES = 3 };
typedef struct {
    Slot x, outs[PRODUCT_MAX_MATRICES];
    PiecedMatrix matrices[PRODUCT_MAX_MATRICES];
    unsigned x_bits, matrix_bits; // that they fit, with the sign
    uint32_t lines, count;
} ProductJob;

enum {
    RUN_MAX_STEPS = 48,
    // For `attend`: sums of 128 weighted values fit int64_t, and the queries fit shared memory.
    ATTEND_MAX_VALUE_BITS = 26,
    ATTEND_MAX_CHANNELS = 512,
};

struct DecodeKernels {
    void (*run)(Device *, const Pass *, const Step *steps, size_t count);
    void (*multiply)(Device *, const Pass *, const ProductJob *);
    // A STEP_ATTEND, in host memory, whose arrays are all int32_t and whose scores cannot misfit.
    void (*attend)(Device *, const Pass *, const Step *);
};

#ifdef __cplusplus
extern "C" {
#endif

// `multiply` for any types, by the tensor kernels' product.
void decode_multiply_plainly(Device *device, const Pass *pass, const ProductJob *job);
// Whether the job is one line of int32_t on int16_t, in pieces whose rows are whole `multiple`s.
bool decode_product_is_narrow(const ProductJob *job, unsigned multiple);

#ifdef __cplusplus
}
#endif
