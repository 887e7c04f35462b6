#include "proving/losses.h"

#include <math.h>

#include "verifier/circuit/shape.h"
#include "verifier/lowering/tune.h"

// A tensor that the prover will bring to the host.
typedef struct {
    LossTerm term;
    int64_t *values;
    size_t count;
} Seen;

typedef struct {
    Seen *terms;
    size_t count;
    Seen outputs, targets; // in their place
} StepLoss;

typedef struct {
    LossWatcher watcher;
    Arena *arena;
    StepLoss *steps;
} Losses;

static Seen see(Losses *losses, Circuit *circuit, LossTerm term) {
    const Shape shape = circuit_shape(circuit, term.tensor);
    const size_t count = shape_elements(&shape);
    const Seen seen = {term, ARENA_ALLOC(losses->arena, int64_t, count), count};
    circuit_note(circuit, term.tensor, seen.values);
    return seen;
}

static void see_terms(LossWatcher *watcher, Lowering *lowering, LossHint hint) {
    Losses *losses = (Losses *)watcher;
    StepLoss *step = &losses->steps[lowering->step - 1];
    *step = (StepLoss){ARENA_ALLOC(losses->arena, Seen, hint.count), hint.count};
    for (size_t i = 0; i < hint.count; i++)
        step->terms[i] = see(losses, lowering->circuit, hint.terms[i]);
}

static Seen see_dense(Losses *losses, Lowering *lowering, Value x, size_t samples) {
    const Layout dense = layout_dense(lowering->graph->outputs.at[0], samples);
    const Wide wide = value_arrange(lowering->circuit, x, &dense).wide;
    return see(
        losses, lowering->circuit,
        (LossTerm){.tensor = wide_tensor(lowering->circuit, wide), .unit = ldexp(1, -x.scale)});
}

static void see_outputs(LossWatcher *watcher, Lowering *lowering, Value outputs, Value targets) {
    Losses *losses = (Losses *)watcher;
    const size_t samples = (size_t)targets.layout.dims[SAMPLE_AXIS];
    StepLoss *step = &losses->steps[lowering->step - 1];
    step->outputs = see_dense(losses, lowering, outputs, samples);
    step->targets = see_dense(losses, lowering, targets, samples);
}

void losses_watch(Arena *arena, Claim *claim) {
    Losses *losses = ARENA_ALLOC(arena, Losses, 1);
    *losses = (Losses){{see_terms, see_outputs}, arena, ARENA_ALLOC(arena, StepLoss, claim->steps)};
    claim->watcher = &losses->watcher;
}

static double real_at(const Seen *seen, size_t i) {
    return (double)seen->values[i] * seen->term.unit;
}

static double sample_loss(Loss loss, const StepLoss *step, Range range) {
    double largest = -INFINITY, sum = 0, total = 0;
    for (size_t i = range.first; i < range_end(range); i++)
        largest = fmax(largest, real_at(&step->outputs, i));
    for (size_t i = range.first; i < range_end(range); i++)
        sum += exp(real_at(&step->outputs, i) - largest);
    for (size_t i = range.first; i < range_end(range); i++) {
        const double output = real_at(&step->outputs, i), target = real_at(&step->targets, i);
        total += loss == LOSS_MSE ? pow(output - target, 2) / (double)range.count
                                  : target * (largest + log(sum) - output);
    }
    return total;
}

const double *losses_read(Arena *arena, const Claim *claim) {
    double *values = ARENA_ALLOC(arena, double, claim->steps);
    for (size_t s = 0; s < claim->steps; s++) {
        const StepLoss *step = &((const Losses *)claim->watcher)->steps[s];
        for (const Seen *at = step->terms; at < step->terms + step->count; at++)
            values[s] += loss_term_value(&at->term, at->values, at->count);
        const size_t each = step->outputs.count / claim->batch;
        for (size_t i = 0; each && i < claim->batch; i++)
            values[s] +=
                sample_loss(claim->loss, step, (Range){i * each, each}) / (double)claim->batch;
    }
    return values;
}
