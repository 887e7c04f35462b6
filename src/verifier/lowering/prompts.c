#include "verifier/lowering/prompts.h"

#include "verifier/private_prompt.h"

static Layout line_of(int axis, size_t count) {
    Layout layout = layout_scalar();
    layout_resize(&layout, axis, (int64_t)count);
    return layout;
}

Value tokens_public(Lowering *lowering, const int64_t *values, size_t count) {
    return value_public(lowering->circuit, line_of(SAMPLE_AXIS, count),
                        (Bounds){0, lowering->graph->tokens->attributes.vocabulary - 1}, values);
}

// 0 <= token, and 0 <= vocabulary - 1 - token.
void tokens_require_in_vocabulary(Lowering *lowering, Value tokens) {
    const Attributes *port = &lowering->graph->tokens->attributes;
    const Value room = value_offset(lowering->circuit, value_negate(tokens), port->vocabulary - 1);
    const Rule outer = circuit_label_rule(lowering->circuit, RULE_VOCABULARY);
    value_require_range(lowering->circuit, tokens, (int)port->bits - 1, UNSIGNED);
    value_require_range(lowering->circuit, room, (int)port->bits - 1, UNSIGNED);
    circuit_label_rule(lowering->circuit, outer);
}

// ---- The commitment ----

static size_t committed_count(const Request *request, int part) {
    return !request->is_private ? 0 : part == COMMITTED_PADS ? PROMPT_TAGS : request->prompt.count;
}

typedef struct {
    Claim claim;
    int part;
} PartSource;

static Status load_part(const void *context, size_t first, size_t count, int64_t *values) {
    const PartSource *source = context;
    const Requests requests = source->claim.requests;
    for (size_t r = 0, start = 0, end; r < requests.count && start < first + count;
         r++, start = end) {
        end = start + committed_count(&requests.at[r], source->part);
        if (end == start || end <= first)
            continue;
        int64_t pads[PROMPT_TAGS];
        if (source->part == COMMITTED_PADS)
            prompt_pads(&source->claim, r, &requests.at[r], pads);
        const int64_t *own = source->part == COMMITTED_PADS ? pads : requests.at[r].prompt.at;
        for (size_t i = max_size(start, first); i < min_size(end, first + count); i++)
            values[i - first] = own[i - start];
    }
    return STATUS_OK;
}

void prompts_commit(Lowering *lowering, const Claim *claim, Value data[COMMITTED_PARTS]) {
    const Node *tokens = claim->graph->tokens;
    for (int part = 0; part < COMMITTED_PARTS; part++) {
        size_t count = 0;
        for (size_t r = 0; r < claim->requests.count; r++)
            count += committed_count(&claim->requests.at[r], part);
        const Layout layout = line_of(SAMPLE_AXIS, count);
        const PartSource source = {*claim, part};
        lower_begin(lowering, "input", tokens, NULL);
        const Tensor hint = circuit_private(lowering->circuit, layout_shape(&layout), load_part,
                                            arena_copy(lowering->arena, &source, sizeof source));
        const BitRun run = {part == COMMITTED_PADS ? prompt_tag_bits(claim->graph)
                                                   : (int)tokens->attributes.bits,
                            claim_commitment(claim, ROLE_DATA)};
        data[part] = value_commit_hint(lowering->circuit, &layout, hint, 0, run, SIGNED);
    }
}

// ---- The tie ----

PrivatePrompts prompts_begin(const Claim *claim, const Value *data) {
    const bool has_any = data && claim->requests.count;
    return (PrivatePrompts){.claim = claim,
                            .data = data,
                            .challenge = has_any ? prompts_challenge(claim) : (Digest){{0}}};
}

static Value take_part(Lowering *lowering, Value part, size_t first, size_t count) {
    return lower_batch(lowering, part,
                       &(Batch){first, count, (size_t)part.layout.dims[SAMPLE_AXIS]});
}

// pad + g x - tag = 0 modulo 2^bits.
static void require_tags(Lowering *lowering, const PrivatePrompts *prompts, size_t number,
                         Value tokens) {
    Circuit *circuit = lowering->circuit;
    const Request *request = &prompts->claim->requests.at[number];
    const int bits = prompt_tag_bits(lowering->graph);
    const int64_t half = (int64_t)1 << (bits - 1);
    const Value pads = value_swap(take_part(lowering, prompts->data[COMMITTED_PADS],
                                            PROMPT_TAGS * prompts->prompts_before, PROMPT_TAGS),
                                  SAMPLE_AXIS, LAST_AXIS);
    Layout rows = pads.layout;
    layout_resize(&rows, SAMPLE_AXIS, (int64_t)request->prompt.count);
    const Value coefficients = value_public(
        circuit, rows, (Bounds){-half, half - 1},
        prompt_coefficients(lowering->arena, prompts->claim, prompts->challenge, number));
    const Value tags = value_public(circuit, pads.layout, (Bounds){0, 2 * half - 1}, request->tags);
    const Value hash = value_contract(circuit, coefficients, tokens, AXIS_BIT(SAMPLE_AXIS));
    const Value rest = value_subtract(circuit, value_add(circuit, hash, pads), tags);
    const int high_bits = wide_width(circuit, &rest.wide) - bits;
    Value pieces[2];
    value_cut(circuit, rest, (BitRun[]){{bits, ADVICE}, {high_bits > 1 ? high_bits : 1, ADVICE}}, 2,
              SIGNED, pieces);
    wide_require_zero(circuit, pieces[0].wide);
}

Value prompts_take(Lowering *lowering, PrivatePrompts *prompts, size_t number) {
    const Request *requests = prompts->claim->requests.at;
    for (; prompts->next < number; prompts->next++) {
        prompts->tokens_before += committed_count(&requests[prompts->next], COMMITTED_PROMPTS);
        prompts->prompts_before += requests[prompts->next].is_private;
    }
    const Value tokens = take_part(lowering, prompts->data[COMMITTED_PROMPTS],
                                   prompts->tokens_before, requests[number].prompt.count);
    tokens_require_in_vocabulary(lowering, tokens);
    require_tags(lowering, prompts, number, tokens);
    return tokens;
}
