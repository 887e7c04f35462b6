// The running equation, from the relations down to the commitments.
#include "base/guard.h"
#include "verifier/circuit/shape.h"
#include "verifier/protocol/fork.h"
#include "verifier/protocol/protocol.h"

void equation_add_total(Protocol *protocol, Ext factor, Affine value) {
    protocol->segment.total =
        affine_add(&protocol->messages, protocol->segment.total, factor, value);
}

void equation_add_known(Protocol *protocol, Ext value) {
    protocol->segment.total.sent = ext_sub(protocol->segment.total.sent, value);
}

// The form starts at row `first_row`, which is 0 but for cells.
static void claim_rows(Protocol *protocol, Tensor tensor, Form form, size_t first_row) {
    const TensorInfo *info = tensor_info(protocol->circuit, tensor);
    const bool verifies = channel_is_reading(protocol_channel(protocol));
    const TensorClaim claim = {tensor, info->offset + (first_row << shape_shift(&info->shape, 0)),
                               form};
    // With <f, t> for the sum of f(i) t(i):
    //   <f, c + sum of k_i t_i> = c <f, 1> + sum of <k_i f, t_i>
    //   <f, view of t>          = <f carried back through the view, t>
    if (info->kind == TENSOR_LINEAR) {
        if (info->as.linear.constant && verifies)
            equation_add_known(
                protocol, ext_scale(form_total(&form), gl_from_signed(info->as.linear.constant)));
        for (int i = 0; i < info->input_count; i++) {
            Form term = form;
            term.scale = ext_scale(term.scale, gl_from_signed(info->as.linear.coefficients[i]));
            claim_rows(protocol, info->inputs[i], term, 0);
        }
    } else if (info->kind == TENSOR_REMAINDER) {
        claim_rows(protocol, info->inputs[0], form, 0);
    } else if (info->kind == TENSOR_VIEW) {
        const Shape *source = &tensor_info(protocol->circuit, info->inputs[0])->shape;
        const Rows rows = circuit_claimed_rows(protocol->circuit, info);
        claim_rows(protocol, info->inputs[0],
                   form_through_view(protocol->segment.scratch, &form, info->as.view, source, rows),
                   (size_t)rows.first);
    } else if (info->kind == TENSOR_PRODUCT) {
        LIST_PUSH(protocol->segment.product_claims, claim);
    } else if (tensor_is_committed(info)) {
        LIST_PUSH(protocol->ledgers[info->stack].fresh_claims, claim);
    } else if (verifies) {
        equation_add_known(protocol, form_apply(&form, info->as.values));
    }
}

void equation_add(Protocol *protocol, Tensor tensor, Form form) {
    ASSERT(form.rank == tensor_info(protocol->circuit, tensor)->shape.rank);
    claim_rows(protocol, tensor, form, 0);
}

// Adds the sum over i of e^(i + 1) <eq(z, .), t_i> to the left side, and nothing to the right.
// A tensor that is not zero escapes for at most (its variables + the tensors) challenges. Powers
// start at the first, which keeps these claims apart from the lookups'.
void equation_add_zeros(Protocol *protocol) {
    const Segment *segment = protocol_segment(protocol);
    Point point = {.arena = protocol->segment.scratch};
    channel_challenges(protocol_channel(protocol), point.coordinates, LG_MAX_POSITIONS);
    const Ext challenge = channel_challenge(protocol_channel(protocol));
    Ext power = challenge;
    for (size_t i = 0; i < segment->zeros.count; i++) {
        const Shape *shape = &tensor_info(protocol->circuit, segment->zeros.items[i])->shape;
        Form form = point_form(&point, shape_shift(shape, -1), shape, 0);
        form.scale = power;
        equation_add(protocol, segment->zeros.items[i], form);
        power = ext_mul(power, challenge);
    }
}

// The last ledger's sum is what the others leave of the total.
static bool claims_sum_is_sent(const Protocol *protocol, size_t stack) {
    if (protocol->ledgers[stack].fresh_claims.count == 0)
        return false;
    while (++stack < protocol->mask_ledger)
        if (protocol->ledgers[stack].fresh_claims.count)
            return true;
    return false;
}

static void outlive_segment(Protocol *protocol, Form *form) {
    for (int axis = 0; axis < form->rank; axis++)
        form->axes[axis] = vector_keep(protocol->arena, form->axes[axis],
                                       !channel_is_reading(protocol_channel(protocol)));
}

// A fresh challenge keeps this segment's claims apart from earlier ones.
static void post(Protocol *protocol, size_t stack, Affine sum) {
    Ledger *ledger = &protocol->ledgers[stack];
    const bool is_closed = stack < (size_t)closed_stacks(protocol->circuit);
    const Ext challenge = ledger->last_challenge = channel_challenge(protocol_channel(protocol));
    ledger->sum = affine_add(&protocol->messages, ledger->sum, challenge, sum);
    for (size_t i = 0; i < ledger->fresh_claims.count; i++) {
        TensorClaim claim = ledger->fresh_claims.items[i];
        claim.form.scale = ext_mul(claim.form.scale, challenge);
        if (is_closed ||
            protocol->circuit->stacks.items[stack].last_segment > protocol->segment.number)
            outlive_segment(protocol, &claim.form);
        LIST_PUSH(ledger->claims, claim);
    }
    ledger->fresh_claims.count = 0;
}

void equation_post(Protocol *protocol, const Ext *sums) {
    Messages *messages = &protocol->messages;
    for (size_t stack = 0; stack < protocol->mask_ledger; stack++) {
        if (protocol->ledgers[stack].fresh_claims.count == 0)
            continue;
        const Affine sum = claims_sum_is_sent(protocol, stack)
                               ? message_single(messages, sums ? &sums[stack] : NULL)
                               : protocol->segment.total;
        const bool last = !claims_sum_is_sent(protocol, stack);
        protocol->segment.total = affine_sub(messages, protocol->segment.total, sum);
        post(protocol, stack, sum);
        if (last)
            return;
    }
    // No cell is claimed, so the left side is empty: total = 0.
    require_equal(messages, protocol->segment.total, affine_of(ext_of(0)),
                  "the relations do not hold");
}

void equation_post_masks(Protocol *protocol) {
    Vector *weights =
        vector_new(protocol->segment.scratch, mask_count(protocol->messages.capacity));
    Ledger *ledger = &protocol->ledgers[protocol->mask_ledger];
    ledger->sum = affine_of(messages_settle(&protocol->messages, weights->values));
    if (protocol->closing)
        closing_join_masks(protocol, weights);
    LIST_PUSH(ledger->claims,
              (TensorClaim){.offset = protocol->header->first_mask[protocol->number],
                            .form = {.scale = ext_of(1), .rank = 1, .axes = {weights}}});
    protocol->messages.masking = false;
}
