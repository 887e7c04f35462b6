// One element of each operation on leaves in kernels/fractions.h.
//
// An operation cuts a tree's leaves into up to 32 equal slots, and its element i joins leaf i of
// each. It goes by tiles: runs of elements over which no slot leaves its block. Within a tile most
// denominators differ from a constant only by small integers, so that their products and folds take
// a fraction of the multiplications that extension elements would.
#pragma once

#include "kernels/fraction_steps.h"

enum { MAX_SLOTS = 4 << LEAF_FOLDS };

// A slot's leaves from the start of a tile on. With keys they are 1 / (base + x + beta y), where x
// and y are the flipped key and value. With neither keys nor a block they are 0 / base.
typedef struct {
    Values keys, values;
    Ext base;
    const LeafBlock *block; // if they have no such form, as in a table
    size_t skip, length;    // the block's leaves before them, and how many have this form
} LeafRun;

// INT32_MAX - value, which is never negative.
SCALAR uint32_t flip(int32_t value) {
    return (uint32_t)value ^ INT32_MAX;
}

SCALAR uint32_t load_flipped(Values values, size_t i) {
    return values.data ? flip((int32_t)values_load(values, i)) : 0;
}

SCALAR bool block_is_regular(const LeafBlock *block) {
    return block->keys.data && !block->padded && block->keys.type <= VALUES_INT32 &&
           (!block->values.data || block->values.type <= VALUES_INT32);
}

SCALAR LeafRun leaf_run(const LeafSet *leaves, size_t first) {
    const LeafBlock *block = leaves->blocks, *last = block + leaves->block_count - 1;
    for (size_t count = leaves->block_count; count > 1; count -= count / 2)
        if (block[count / 2].first <= first)
            block += count / 2;
    LeafRun run = {.base = leaves->alpha, .skip = first - block->first};
    if (run.skip >= block->shard.count) {
        run.length = block < last ? block[1].first - first : SIZE_MAX;
        return run;
    }
    run.length = block->shard.count - run.skip;
    if (!block_is_regular(block)) {
        run.block = block;
        return run;
    }
    run.keys = values_from(block->keys, run.skip);
    run.base = ext_sub(block->offset, ext_of(INT32_MAX));
    if (block->values.data) {
        run.values = values_from(block->values, run.skip);
        run.base = ext_sub(run.base, ext_scale(leaves->beta, INT32_MAX));
    }
    return run;
}

typedef struct {
    int32_t numerator;
    Ext denominator;
} Leaf;

SCALAR Leaf irregular_leaf(const LeafSet *leaves, const LeafBlock *block, size_t i) {
    const size_t position = shard_position(&block->shard, i);
    Leaf leaf = {0, leaves->alpha};
    if (block->padded && !shard_contains(&block->shard, position))
        return leaf;
    leaf.numerator = block->keys.data ? 1 : -block->counts[i];
    leaf.denominator =
        ext_sub(block->offset,
                block->keys.data ? ext_of_signed(values_load(block->keys, i)) : ext_of(position));
    if (block->values.data)
        leaf.denominator = ext_sub(
            leaf.denominator, block->values.type == VALUES_EXT
                                  ? values_load_ext(block->values, i)
                                  : ext_scale(leaves->beta, values_load_field(block->values, i)));
    return leaf;
}

// base + x + beta y, from the flipped key and value.
SCALAR Ext regular_denominator(Ext base, Ext beta, uint32_t x, bool has_value, uint32_t y) {
    if (has_value) {
        ExtSum sum = ext_sum_of(base);
        ext_sum_add_narrow(&sum, beta, y);
        base = ext_sum_reduce(sum);
    }
    base.c[0] = gl_add(base.c[0], x);
    return base;
}

SCALAR Leaf leaf_at(const LeafSet *leaves, const LeafRun *run, size_t j) {
    if (run->block)
        return irregular_leaf(leaves, run->block, run->skip + j);
    const Leaf leaf = {run->keys.data != NULL,
                       regular_denominator(run->base, leaves->beta, load_flipped(run->keys, j),
                                           run->values.data, load_flipped(run->values, j))};
    return leaf;
}

SCALAR void write_leaves_at(const WriteLeavesJob *job, size_t i) {
    const LeafRun run = leaf_run(&job->leaves, i);
    const Leaf leaf = leaf_at(&job->leaves, &run, 0);
    job->layer[i] = ext_of_signed(leaf.numerator);
    job->layer[job->count + i] = leaf.denominator;
}

// The operations, as constants, so that each compiles on its own. Adding leaves takes the slots of
// a first round over pairs.
typedef struct {
    bool in_pairs;
    unsigned folds;
} LeafKind;

SCALAR unsigned leaf_slots(LeafKind kind) {
    return 4U << kind.folds << kind.in_pairs;
}

// From its top bit down, a slot's number has the leaf's place in a pair, if there are pairs, the
// half, the variables that are bound, and the end.
SCALAR unsigned slot_of(LeafKind kind, unsigned half, unsigned bound, unsigned end) {
    return (half << kind.folds | bound) << 1 | end;
}

enum { STAGED_LEAVES = MAX_SLOTS << FRACTION_MAX_LG_LOW };

typedef struct {
    LeafRun runs[MAX_SLOTS];
    // Over pairs, each pair's sum where both flipped keys are zero. Over leaves, see `fold_leaves`.
    Fraction constants[4 << PAIR_FOLDS];
    // Flipped, for a stage of the tile. A slot without keys has zeros.
    uint32_t keys[STAGED_LEAVES], values[STAGED_LEAVES];
} LeafTile;

SCALAR unsigned stage_length(LeafKind kind) {
    return STAGED_LEAVES / leaf_slots(kind);
}

// Of a slot's j-th leaf in the tile.
SCALAR unsigned staged_place(LeafKind kind, unsigned slot, unsigned j) {
    return slot * stage_length(kind) + j % stage_length(kind);
}

// Element i of a tree, which is the j-th of its tile, in the stage that the tile now holds.
typedef struct {
    const LeafTile *tile;
    LeafKind kind;
    uint32_t keyed, valued, irregular; // a bit for each slot whose run has keys, values or a block
    size_t tree, i;
    unsigned j;
} LeafSpot;

SCALAR Ext staged_denominator(const LeafSpot *at, unsigned slot, Ext base, Ext beta) {
    const unsigned place = staged_place(at->kind, slot, at->j);
    const bool has_value = at->valued >> slot & 1;
    return regular_denominator(base, beta, at->tile->keys[place], has_value,
                               has_value ? at->tile->values[place] : 0);
}

// A back end opens every slot of a tile, from element i of a tree on, and then sets its constants.
SCALAR void tile_open_slot(LeafTile *tile, const LeafSet *leaves, LeafKind kind, size_t tree,
                           size_t i, unsigned slot) {
    const size_t slot_length = pow2(leaves->lg_width) / leaf_slots(kind);
    tile->runs[slot] = leaf_run(leaves, (tree << leaves->lg_width) + slot * slot_length + i);
}

SCALAR unsigned tile_constants(LeafKind kind) {
    return kind.in_pairs ? leaf_slots(kind) / 2 : 4;
}

// ---- Over pairs ----

SCALAR void tile_set_pair(LeafTile *tile, LeafKind kind, unsigned pair) {
    const Ext a = tile->runs[pair].base, b = tile->runs[pair + leaf_slots(kind) / 2].base;
    tile->constants[pair].p = ext_add(a, b);
    tile->constants[pair].q = ext_mul(a, b);
}

RARE_SCALAR Fraction irregular_pair(const LeafSet *leaves, const LeafRun *a, const LeafRun *b,
                                    size_t j) {
    const Leaf left = leaf_at(leaves, a, j), right = leaf_at(leaves, b, j);
    ExtSum numerator = ext_sum_of(ext_of(0));
    ext_sum_add_scaled(&numerator, right.denominator, gl_from_signed(left.numerator));
    ext_sum_add_scaled(&numerator, left.denominator, gl_from_signed(right.numerator));
    const Fraction sum = {ext_sum_reduce(numerator), ext_mul(left.denominator, right.denominator)};
    return sum;
}

SCALAR Fraction pair_at(const LeafSet *leaves, const LeafSpot *at, unsigned half, unsigned bound,
                        unsigned end) {
    const unsigned a = slot_of(at->kind, half, bound, end), b = a + leaf_slots(at->kind) / 2;
    const uint32_t both = 1U << a | 1U << b;
    const LeafRun *runs = at->tile->runs;
    Fraction sum = at->tile->constants[a];
    if ((at->keyed & ~at->valued & both) == both) {
        // (A + x)(B + z) = A B + A z + B x + x z
        const uint32_t x = at->tile->keys[staged_place(at->kind, a, at->j)];
        const uint32_t z = at->tile->keys[staged_place(at->kind, b, at->j)];
        ExtSum product = ext_sum_of(sum.q);
        ext_sum_add_narrow(&product, runs[a].base, z);
        ext_sum_add_narrow(&product, runs[b].base, x);
        gl_sum_add_narrow(&product.c[0], x, z);
        sum.q = ext_sum_reduce(product);
        sum.p.c[0] = gl_add(sum.p.c[0], (uint64_t)x + z);
        return sum;
    }
    if (at->irregular & both)
        return irregular_pair(leaves, &runs[a], &runs[b], at->j);
    const Ext left = staged_denominator(at, a, runs[a].base, leaves->beta);
    const Ext right = staged_denominator(at, b, runs[b].base, leaves->beta);
    sum.p = ext_add(at->keyed >> a & 1 ? right : ext_of(0), at->keyed >> b & 1 ? left : ext_of(0));
    sum.q = ext_mul(left, right);
    return sum;
}

SCALAR void add_leaves_step(const AddLeavesJob *job, const LeafSpot *at) {
    const size_t width = pow2(job->leaves.lg_width - 3), nodes = job->leaves.trees * width;
    Fraction ends[2];
    UNROLL
    for (unsigned end = 0; end < 2; end++) {
        ends[end] = fraction_add(pair_at(&job->leaves, at, 0, 0, end),
                                 pair_at(&job->leaves, at, 1, 0, end));
        fraction_store(job->second + (2 * at->tree + end) * width + at->i, 2 * nodes, ends[end]);
    }
    fraction_store(job->third + at->tree * width + at->i, nodes, fraction_add(ends[0], ends[1]));
}

SCALAR void pair_step(const LeafPassJob *job, const LeafSpot *at, Ext weight, Ext sums[2]) {
    const FractionKind round = {at->kind.folds > 0, true};
    Fraction ends[2][2];
    UNROLL
    for (unsigned end = 0; end < 2; end++) {
        UNROLL
        for (unsigned half = 0; half < 2; half++) {
            ends[end][half] = pair_at(&job->leaves, at, half, 0, end);
            if (round.fold)
                ends[end][half] = fraction_line(
                    ends[end][half], pair_at(&job->leaves, at, half, 1, end), job->round.pass.r);
        }
        finish_end(&job->round, round, at->tree, end, at->i, ends[end]);
    }
    add_pair(&job->round, round, ends, weight, sums);
}

// ---- Over leaves ----
//
// With s = p / lambda and u = q + s, p0 q1 + (p1 + lambda q1) q0 = lambda (u0 u1 - s0 s1). Unless
// a slot is irregular, s is constant over a tile, and a round takes one product where a layer's
// takes three.

// Sets the folded s and u of a half and an end, but for the integers and the irregular slots.
SCALAR void tile_set_folded(LeafTile *tile, const LeafPassJob *job, LeafKind kind, unsigned group) {
    Ext s = ext_of(0);
    ExtSum q = ext_sum_of(ext_of(0));
    NO_UNROLL
    for (unsigned bound = 0; bound < 1U << kind.folds; bound++) {
        const LeafRun *run = &tile->runs[slot_of(kind, group / 2, bound, group % 2)];
        if (run->keys.data)
            s = ext_add(s, job->numerator_weights[bound]);
        if (!run->block)
            ext_sum_add_product(&q, run->base, job->weights[bound]);
    }
    tile->constants[group].p = s;
    tile->constants[group].q = ext_add(ext_sum_reduce(q), s);
}

// Adds to the folded s and u those of the irregular slots among every second from `runs` on.
RARE_SCALAR Fraction fold_irregular(const LeafPassJob *job, const LeafRun *runs, unsigned folds,
                                    size_t j, Fraction folded) {
    NO_UNROLL
    for (size_t bound = 0; bound < 1U << folds; bound++) {
        const LeafRun *run = &runs[2 * bound];
        if (!run->block)
            continue;
        const Leaf leaf = irregular_leaf(&job->leaves, run->block, run->skip + j);
        const Ext s = ext_scale(job->numerator_weights[bound], gl_from_signed(leaf.numerator));
        folded.p = ext_add(folded.p, s);
        folded.q = ext_mul_add(leaf.denominator, job->weights[bound], ext_add(folded.q, s));
    }
    return folded;
}

// Gives s and u in the places of p and q.
SCALAR Fraction fold_leaves(const LeafPassJob *job, const LeafSpot *at, unsigned half,
                            unsigned end) {
    const LeafKind kind = at->kind;
    const unsigned first = slot_of(kind, half, 0, end);
    Fraction folded = at->tile->constants[2 * half + end];
    if (kind.folds == 0) { // the one weight is 1
        folded.q = staged_denominator(at, first, folded.q, job->leaves.beta);
    } else {
        ExtSum sum = ext_sum_of(folded.q);
        const unsigned bounds = 1U << kind.folds; // UBSan's check of a shift would undo UNROLL
        UNROLL
        for (unsigned bound = 0; bound < bounds; bound++) {
            const unsigned slot = first + 2 * bound, place = staged_place(kind, slot, at->j);
            ext_sum_add_narrow(&sum, job->weights[bound], at->tile->keys[place]);
            if (at->valued >> slot & 1)
                ext_sum_add_narrow(&sum, job->value_weights[bound], at->tile->values[place]);
        }
        folded.q = ext_sum_reduce(sum);
    }
    return at->irregular ? fold_irregular(job, &at->tile->runs[first], kind.folds, at->j, folded)
                         : folded;
}

// -s0 s1 at 0, or at infinity, from the s of each half and end.
SCALAR Ext numerators_term(const Fraction folded[4], bool at_infinity) {
    const Ext s0 = at_infinity ? ext_sub(folded[0].p, folded[1].p) : ext_neg(folded[0].p);
    return ext_mul(s0, at_infinity ? ext_sub(folded[3].p, folded[2].p) : folded[2].p);
}

// Once the other constants are set. It is the numerators' term of a tile that is not irregular.
SCALAR void tile_set_terms(LeafTile *tile, bool at_infinity) {
    tile->constants[4 + at_infinity].p = numerators_term(tile->constants, at_infinity);
}

// The sums lack their factor of lambda.
SCALAR void leaf_step(const LeafPassJob *job, const LeafSpot *at, Ext weight, Ext sums[2]) {
    Fraction folded[4];
    UNROLL
    for (unsigned group = 0; group < 4; group++) {
        const Fraction own = folded[group] = fold_leaves(job, at, group / 2, group % 2);
        if (at->kind.folds < LEAF_FOLDS)
            continue;
        // p0 = lambda s0, and p1 + lambda q1 = lambda u1.
        const Fraction stored = {ext_mul(group / 2 ? own.q : own.p, job->round.lambda),
                                 ext_sub(own.q, own.p)};
        fraction_store(layer_place(&job->round, at->tree, group / 2, group % 2, at->i),
                       layer_numerators(&job->round), stored);
    }
    UNROLL
    for (unsigned rises = at->kind.folds == 0; rises < 2; rises++) {
        const Ext u0 = rises ? ext_sub(folded[1].q, folded[0].q) : folded[0].q;
        const Ext u1 = rises ? ext_sub(folded[3].q, folded[2].q) : folded[2].q;
        const Ext term =
            at->irregular ? numerators_term(folded, rises) : at->tile->constants[4 + rises].p;
        sums[rises] = ext_mul_add(ext_mul_add(u0, u1, term), weight, sums[rises]);
    }
}

// ---- Over either ----

// Then comes `tile_set_terms`, over leaves.
SCALAR void tile_set_constant(LeafTile *tile, const LeafPassJob *job, LeafKind kind,
                              unsigned index) {
    if (kind.in_pairs)
        tile_set_pair(tile, kind, index);
    else
        tile_set_folded(tile, job, kind, index);
}

// Adds `weight` x the element to the two sums.
SCALAR void leaf_pass_step(const LeafPassJob *job, const LeafSpot *at, Ext weight, Ext sums[2]) {
    if (at->kind.in_pairs)
        pair_step(job, at, weight, sums);
    else
        leaf_step(job, at, weight, sums);
}

// What the sums are still to be multiplied by, with the other factor of eq.
SCALAR Ext leaf_pass_factor(const LeafPassJob *job, Ext eq) {
    return job->in_pairs ? eq : ext_mul(eq, job->round.lambda);
}
