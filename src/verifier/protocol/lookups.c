#include "verifier/protocol/lookups.h"

#include <stdlib.h>

#include "base/guard.h"
#include "verifier/protocol/sumcheck.h"

// If some lookup is not a row, the sum is a non-zero rational function of these challenges, since
// there are fewer than p lookups. Its numerator has degree at most leaves x (1 + LG_MAX_AXIS).
void lookups_begin(Protocol *protocol, Lookups *lookups) {
    Channel *channel = protocol_channel(protocol);
    *lookups = (Lookups){.columns.arena = protocol->segment.scratch,
                         .point.arena = protocol->segment.scratch};
    lookups->alpha = channel_challenge(channel);
    lookups->tau = channel_challenge(channel);
    lookups->beta = channel_challenge(channel);
    channel_challenges(channel, lookups->columns.coordinates, LG_MAX_AXIS);
}

LeafSource lookups_source(const Protocol *protocol, Lookups *lookups, const Block *block) {
    const Segment *segment = protocol_segment(protocol);
    const bool is_table = block->item >= segment->lookups.count;
    const Lookup lookup = is_table ? (Lookup){.table = block->item - segment->lookups.count}
                                   : segment->lookups.items[block->item];
    const Table *table = &segment->tables.items[lookup.table];
    const Ext constant =
        ext_add(ext_scale(lookups->tau, lookup.table + 1), ext_of_signed(lookup.key_offset));
    LeafSource source = {.key = lookup.key,
                         .counts = is_table ? table->counts : NO_TENSOR,
                         .values = is_table ? table->values : lookup.value,
                         .offset = ext_sub(lookups->alpha, constant),
                         .columns.scale = lookups->beta};
    const Shape *shape = &tensor_info(protocol->circuit, table->values)->shape;
    if (shape->rank == 2) {
        source.columns.rank = 1;
        source.columns.axes[0] = point_window(
            &lookups->columns, 0, lg_ceil((uint64_t)shape->dims[1]), 0, (size_t)shape->dims[1]);
    }
    return source;
}

// The denominator comes with its inverse, and again with the quotient, so that the checks are
// products of what was sent.
void lookups_sum_roots(Protocol *protocol, Lookups *lookups, const Ext *roots) {
    Messages *messages = &protocol->messages;
    const size_t trees = protocol_segment(protocol)->trees;
    Affine sum = affine_of(ext_of(0));
    for (size_t tree = 0; tree < trees; tree++) {
        const Ext denominator = roots ? roots[trees + tree] : ext_of(0);
        const Ext inverse = ext_inverse(denominator);
        const Pair unit = message_pair(messages, roots ? (Ext[]){denominator, inverse} : NULL);
        const Pair root = message_pair(
            messages, roots ? (Ext[]){denominator, ext_mul(roots[tree], inverse)} : NULL);
        // q (1 / q) = 1, so q is not zero.
        require_equal(messages, unit.product, affine_of(ext_of(1)),
                      "a lookup's denominator is zero");
        // Both pairs hold the same q. The second is (q, p / q), so its product is p.
        require_equal(messages, unit.left, root.left, "a lookup's denominators differ");
        lookups->numerators[tree] = root.product;
        lookups->denominators[tree] = root.left;
        sum = affine_add(messages, sum, ext_of(1), root.right);
    }
    // The sum over the trees of p / q = 0. That is, the sum over the lookups of 1 / (alpha - entry)
    // equals the sum over the tables' rows of count / (alpha - row).
    require_equal(messages, sum, affine_of(ext_of(0)), "a value is outside its range or table");
}

static Affine weigh_trees(Protocol *protocol, const Lookups *lookups, const Affine *values) {
    Affine sum = affine_of(ext_of(0));
    for (size_t tree = 0; tree < protocol_segment(protocol)->trees; tree++)
        sum = affine_add(&protocol->messages, sum, lookups->tree_weights[tree], values[tree]);
    return sum;
}

// The tree's number becomes the point's top coordinates.
void lookups_join_claims(Protocol *protocol, Lookups *lookups) {
    Ext *top = lookups->point.coordinates + lookups->level;
    channel_challenges(protocol_channel(protocol), top, LG_MAX_TREES);
    eq_window(lookups->tree_weights, top, LG_MAX_TREES, 0, MAX_TREES);
    lookups->lambda = channel_challenge(protocol_channel(protocol));
    const Affine numerators = weigh_trees(protocol, lookups, lookups->numerators);
    const Affine denominators = weigh_trees(protocol, lookups, lookups->denominators);
    lookups->claim = affine_add(&protocol->messages, numerators, lookups->lambda, denominators);
}

Ext lookups_round(Protocol *protocol, Lookups *lookups, unsigned variable,
                  const Ext polynomial[2]) {
    ASSERT(variable < lookups->level);
    Ext *coordinate = &lookups->point.coordinates[variable];
    return *coordinate =
               sumcheck_round_at(&protocol->messages, &lookups->claim, *coordinate, polynomial);
}

static Affine affine_line(Messages *messages, Affine at_zero, Affine at_one, Ext r) {
    return affine_add(messages, at_zero, r, affine_sub(messages, at_one, at_zero));
}

// p + lambda q = p0 q1 + (p1 + lambda q1) q0.
void lookups_descend(Protocol *protocol, Lookups *lookups, const Ext *ends) {
    Messages *messages = &protocol->messages;
    const size_t trees = protocol_segment(protocol)->trees;
    ASSERT(trees <= MAX_TREES && lookups->level < protocol_segment(protocol)->tree_height);
    Pair p0_q1[MAX_TREES], mixed_q0[MAX_TREES];
    Affine parents[MAX_TREES] = {0};
    for (size_t tree = 0; tree < trees; tree++) {
        const size_t p = 2 * tree, q = 2 * (trees + tree);
        p0_q1[tree] = message_pair(messages, ends ? (Ext[]){ends[p], ends[q + 1]} : NULL);
        mixed_q0[tree] = message_pair(messages, ends ? (Ext[]){ends[p + 1], ends[q]} : NULL);
        parents[tree] =
            affine_add(messages, p0_q1[tree].product, ext_of(1), mixed_q0[tree].product);
    }
    // claim = the sum over the trees of weight (p0 q1 + (p1 + lambda q1) q0).
    require_equal(messages, lookups->claim, weigh_trees(protocol, lookups, parents),
                  "a level of the lookup sum is wrong");
    // The children's claims lie on the lines p0 + r (p1 - p0) and q0 + r (q1 - q0).
    const Ext r = channel_challenge(&messages->channel);
    for (size_t tree = 0; tree < trees; tree++) {
        const Affine q1 = p0_q1[tree].right;
        const Affine p1 = affine_add(messages, mixed_q0[tree].left, ext_neg(lookups->lambda), q1);
        lookups->numerators[tree] = affine_line(messages, p0_q1[tree].left, p1, r);
        lookups->denominators[tree] = affine_line(messages, mixed_q0[tree].right, q1, r);
    }
    lookups->point.coordinates[lookups->level++] = r;
}

// What the verifier computes of a block's p + lambda q, less lambda alpha for each leaf in bounds.
static Ext known_part(const Lookups *lookups, const LeafSource *source, const Form *form) {
    const Ext constant = ext_mul_add(lookups->lambda, ext_sub(source->offset, lookups->alpha),
                                     ext_of(source->key ? 1 : 0));
    const Ext known = ext_mul(constant, form_total(form));
    if (source->key)
        return known;
    return ext_sub(known, ext_mul(lookups->lambda, vector_moment(form->axes[0])));
}

static void claim_values(Protocol *protocol, const LeafSource *source, const Form *leaves) {
    const Form *first = source->key ? &source->columns : leaves;
    const Form *second = source->key ? leaves : &source->columns;
    Form form = *first;
    form.scale = ext_mul(first->scale, second->scale);
    for (int axis = 0; axis < second->rank; axis++)
        form.axes[form.rank++] = second->axes[axis];
    equation_add(protocol, source->values, form);
}

// Every other leaf, padding too, is 0 / alpha.
void lookups_end(Protocol *protocol, Lookups *lookups) {
    const Segment *segment = protocol_segment(protocol);
    lookups_join_claims(protocol, lookups);
    equation_add_total(protocol, ext_of(1), lookups->claim);
    for (size_t tree = 0; tree < segment->trees; tree++)
        equation_add_known(protocol, ext_mul(lookups->tree_weights[tree],
                                             ext_mul(lookups->lambda, lookups->alpha)));
    for (size_t i = 0; i < segment->lookups.count + segment->tables.count; i++) {
        const Block *block = &segment->leaves[i];
        const LeafSource source = lookups_source(protocol, lookups, block);
        Form form = point_form(&lookups->point, segment->tree_height + LG_MAX_TREES, &block->shape,
                               block->offset);
        if (channel_is_reading(protocol_channel(protocol)))
            equation_add_known(protocol, known_part(lookups, &source, &form));
        form.scale = ext_of_signed(-1);
        if (source.counts)
            equation_add(protocol, source.counts, form);
        form.scale = ext_neg(lookups->lambda);
        if (source.key)
            equation_add(protocol, source.key, form);
        if (source.values)
            claim_values(protocol, &source, &form);
    }
}
