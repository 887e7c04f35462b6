// What the files behind backward.h share. A gradient has the axes of its node's value, and is exact
// until a node's `gradient` attribute rounds it.
#pragma once

#include "verifier/lowering/backward.h"

// The gradients of some samples' summed loss, on their way back through the graph.
typedef struct {
    Lowering *lowering;
    const bool *reached; // as `backward_nodes`
    bool has_formats;    // some node has a `gradient` attribute
    int lg_loss_scale;
    Value *gradients; // by node, and empty until the first share arrives
    size_t waiting;   // the computed nodes whose gradients have yet to pass them

    const int64_t *exponentials; // the loss's table
    struct SlopeTable *slopes;   // attention's
    double mean;                 // what turns the summed loss into the step's mean
    Bytes *loss_terms;
} Pass;

// ---- backward.c ----

static inline bool pass_reaches(const Pass *pass, const Node *node) {
    return pass->reached[node->index];
}
// Adds a share to the node's gradient, after summing it over the axes that the node's value lacks.
void pass_give(Pass *pass, const Node *node, Value share);
// The four numbers of a `gradient` attribute. The last two are for a tensor inside the node's rule.
enum { GRADIENT_SCALE, GRADIENT_BITS, INNER_SCALE, INNER_BITS };
// Rounds a gradient to the pair of the node's attribute that starts at `pair`.
Value pass_round(const Pass *pass, const Node *node, int pair, Value gradient);

// ---- gradient_rules.c ----

// The node to which this operand's share of the gradient goes. That is the operand itself; or NULL
// if the result does not move with it, as a comparison's does not; or the input of a norm.
const Node *gradient_receiver(const Node *node, int operand);
// Refuses a node that lacks what its rule needs.
Status gradient_check(const Node *node, const bool *reached);
// Gives each operand that a gradient reaches its share.
void gradient_through(Pass *pass, const Node *node, Value gradient);

// x `units` / 2^scale.
Value value_scaled(Circuit *circuit, Value x, int64_t units, int scale);
// x / count, by a multiplier of 16 bits.
Value value_over(Circuit *circuit, Value x, size_t count);
// Row i of the result is row `index[i]` of `x`, or zero if that is -1.
Value value_gather(Circuit *circuit, Value x, int axis, const int32_t *index, size_t count);
// Bits along a new axis, which are 1 at `key` alone. So 0 <= key < size.
Value value_one_hot(Lowering *lowering, Value key, int axis, int64_t size);
// The fall of the exponent from one row of a table of exponentials to the next: `units` / 2^scale.
enum { TABLE_STEP_BITS = 16 };
typedef struct {
    int64_t units;
    int scale;
} TableStep;
TableStep table_step(const Node *table);

// ---- attention_gradient.c ----

void attention_gradient(Pass *pass, const Node *node, Value gradient);

// ---- loss_gradients.c ----

Status loss_gradient_check(const Claim *claim);
// Each gives the gradient of the summed loss to a node, and notes the loss's terms.
void squared_error_gradient(Pass *pass, Value targets);
void distribution_gradient(Pass *pass, Value targets);
// The node whose value `class_gradient` takes: the logits, or the input of a frozen head, which it
// then lowers itself.
const Node *class_gradient_node(const Graph *graph, const bool *reached);
// Returns the gradient at `x`, which is some tokens of that node's value.
Value class_gradient(Pass *pass, Value x, Value classes);
