// Inference on a graph with tokens, which describes one token. Each sample's tokens go through it
// on the sample axis, a sheet at a time, and only `attention` looks back at earlier sheets.
//
// The body is the nodes on which an attention rests. The rest, the head, concerns each token alone.
// So it is lowered in pieces of its own size, and for generated tokens only at the answer's places.
#include "verifier/lowering/lower.h"

// A node's tokens make about a sixteenth of a segment, within these bounds.
enum { NODES_PER_SEGMENT = 16, MIN_SHEET = 16, MAX_SHEET = 2048 };
_Static_assert(MAX_SHEET <= JOIN_MAX_PIECES << LG_ATTENTION_TILE, "a sheet's tiles are joined");

typedef struct {
    Lowering *lowering;
    const Claim *claim;
    const bool *in_body; // by node
    size_t sheet_size, piece_size;
    size_t length,
        first_output; // the tokens that the model is given, and the first place that counts
    Value *piece_values;
} Sequence;

static const bool *find_body(Arena *arena, const Graph *graph) {
    bool *in_body = ARENA_ALLOC(arena, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.at[i];
        in_body[i] |= node->op == &attention_operator || !node->op->forward;
        for (int j = 0; in_body[i] && j < node->operand_count; j++)
            in_body[node->operands[j]->index] = true;
    }
    return in_body;
}

static size_t tokens_at_once(const Sequence *sequence, bool in_body) {
    const Nodes nodes = sequence->claim->graph->nodes;
    size_t widest = 1, size = MAX_SHEET;
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.at[i]->op->forward && sequence->in_body[i] == in_body)
            widest = max_size(widest, node_elements(nodes.at[i]));
    while (size > MIN_SHEET && size * widest * NODES_PER_SEGMENT > sequence->claim->segment_cells)
        size /= 2;
    return size;
}

// The token axis is padded to a power of two. So what is left is taken whole only if that adds a
// sixteenth of the length at most, or a few tokens; otherwise a power of two is.
static size_t next_size(size_t rest, size_t most, size_t length) {
    if (rest >= most)
        return most;
    const size_t padded = pow2(lg_ceil(rest));
    return padded - rest <= max_size(MIN_SHEET, length / 16) ? rest : padded / 2;
}

static void lower_nodes(Sequence *sequence, bool in_body, size_t first, size_t count) {
    Lowering *lowering = sequence->lowering;
    const Nodes nodes = lowering->graph->nodes;
    if ((lowering->visits += nodes.count) > CLAIM_MAX_TOKEN_VISITS)
        circuit_refuse(lowering->circuit, "its tokens go through the graph in too many parts; "
                                          "prove fewer, or in larger segments");
    lowering->first_token = first;
    lowering->token_count = count;
    circuit_allow_fork(lowering->circuit, EDGE_NARROW);
    for (size_t i = 0; i < nodes.count && !circuit_refused(lowering->circuit); i++)
        if (nodes.at[i]->op->forward && sequence->in_body[i] == in_body)
            lower_node(lowering, nodes.at[i], &(Batch){first, count, SIZE_MAX});
}

static void publish_outputs(const Sequence *sequence, size_t sample, size_t first, size_t count) {
    Lowering *lowering = sequence->lowering;
    Circuit *circuit = lowering->circuit;
    const Claim *claim = sequence->claim;
    for (size_t i = 0; i < claim->graph->outputs.count && !circuit_refused(circuit); i++) {
        const Node *node = claim->graph->outputs.at[i];
        lower_begin(lowering, "output", node, &(Batch){first, count, SIZE_MAX});
        Value output = lowering->values[node->index];
        Layout dense = layout_dense(node, count);
        if (claim->generated && !node->attributes.integer) {
            output = value_argmax(lowering, output, LAST_AXIS);
            layout_resize(&dense, LAST_AXIS, 1);
        }
        const size_t place =
            sample * (sequence->length - sequence->first_output) + first - sequence->first_output;
        int64_t *values = claim->outputs.values[i]; // a plan has none
        circuit_output(circuit, wide_tensor(circuit, value_arrange(circuit, output, &dense).wide),
                       values ? values + place * ((size_t)layout_elements(&dense) / count) : NULL);
    }
}

// The head, on `count` tokens from place `first` on, of the sheet that starts at `sheet_first`.
static void lower_piece(Sequence *sequence, size_t sample, size_t sheet_first, size_t first,
                        size_t count) {
    Lowering *lowering = sequence->lowering;
    const Nodes nodes = lowering->graph->nodes;
    Value *const sheet = lowering->values, *const piece = sequence->piece_values;
    for (size_t i = 0; i < nodes.count; i++)
        piece[i].wide.count = 0;
    for (size_t i = 0; i < nodes.count; i++)
        for (int j = 0; !sequence->in_body[i] && j < nodes.at[i]->operand_count; j++) {
            const size_t used = nodes.at[i]->operands[j]->index;
            if (!sequence->in_body[used] || piece[used].wide.count)
                continue;
            piece[used] = sheet[used];
            if (sheet[used].layout.dims[SAMPLE_AXIS] > 1)
                piece[used] = value_slice(lowering->circuit, sheet[used], SAMPLE_AXIS,
                                          (int64_t)(first - sheet_first), (int64_t)count);
        }
    lowering->values = piece;
    lower_nodes(sequence, false, first, count);
    publish_outputs(sequence, sample, first, count);
    lowering->values = sheet;
}

// One sample's `count` public tokens, each of which the verifier checks to be in the vocabulary.
static Value public_tokens(Circuit *circuit, const Node *port, const int64_t *values,
                           size_t sample) {
    Layout layout = layout_scalar();
    layout_resize(&layout, SAMPLE_AXIS, port->dims[0]);
    const Tensor tensor =
        circuit_public(circuit, layout_shape(&layout), (Bounds){0, port->attributes.vocabulary - 1},
                       values ? values + sample * (size_t)port->dims[0] : NULL);
    return (Value){wide_of(tensor), layout, 0};
}

// 0 <= token, and 0 <= vocabulary - 1 - token.
static Value private_tokens(Lowering *lowering, const Claim *claim, Value data, size_t sample) {
    const Attributes *port = &claim->graph->tokens->attributes;
    const Value tokens = value_swap(
        lower_batch(lowering, data, &(Batch){sample, 1, claim->samples}), LAST_AXIS, SAMPLE_AXIS);
    const Value room = value_offset(lowering->circuit, value_negate(tokens), port->vocabulary - 1);
    const Rule outer = circuit_label_rule(lowering->circuit, RULE_VOCABULARY);
    value_require_range(lowering->circuit, tokens, (int)port->bits - 1, UNSIGNED);
    value_require_range(lowering->circuit, room, (int)port->bits - 1, UNSIGNED);
    circuit_label_rule(lowering->circuit, outer);
    return tokens;
}

// The prompt, and then the continuation, whose last token the model is never given.
static Value sample_tokens(Lowering *lowering, const Claim *claim, const Value *data,
                           size_t sample) {
    Circuit *circuit = lowering->circuit;
    Value parts[2];
    parts[0] =
        data ? private_tokens(lowering, claim, *data, sample)
             : public_tokens(circuit, claim->inputs.nodes.at[0], claim->inputs.values[0], sample);
    if (!claim->generated)
        return parts[0];
    parts[1] = public_tokens(circuit, claim->outputs.nodes.at[0], claim->continuation, sample);
    return value_join(circuit, parts, 2, SAMPLE_AXIS);
}

static void lower_sample(Sequence *sequence, const Value *data, size_t sample) {
    Lowering *lowering = sequence->lowering;
    Circuit *circuit = lowering->circuit;
    const Node *input = lowering->graph->tokens;
    const size_t length = sequence->length, outputs = length - sequence->first_output;
    lowering->sample = sequence->claim->first_sample + sample;
    lowering->token_count = length;
    circuit_allow_fork(circuit, EDGE_FRESH);
    lower_begin(lowering, "input", input, &(Batch){0, length, SIZE_MAX});
    const Value tokens = sample_tokens(lowering, sequence->claim, data, sample);
    for (size_t first = 0, end; first < length && !circuit_refused(circuit); first = end) {
        end = first + next_size(length - first, sequence->sheet_size, length);
        lowering->values[input->index] =
            value_slice(circuit, tokens, SAMPLE_AXIS, (int64_t)first, (int64_t)(end - first));
        lower_nodes(sequence, true, first, end - first);
        for (size_t at = max_size(first, sequence->first_output), count;
             at < end && !circuit_refused(circuit); at += count) {
            count = next_size(end - at, sequence->piece_size, outputs);
            lower_piece(sequence, sample, first, at, count);
        }
    }
}

void lower_sequences(Lowering *lowering, const Claim *claim, const Value *data, Range samples) {
    Arena *own = arena_child(lowering->arena);
    const size_t nodes = claim->graph->nodes.count;
    Sequence sequence = {.lowering = lowering,
                         .claim = claim,
                         .in_body = find_body(own, claim->graph),
                         .length = claim_tokens(claim),
                         .first_output = claim->generated ? claim_prompt(claim) - 1 : 0,
                         .piece_values = ARENA_ALLOC(own, Value, nodes)};
    sequence.sheet_size = tokens_at_once(&sequence, true);
    sequence.piece_size = tokens_at_once(&sequence, false);
    lowering->sheets = ARENA_ALLOC(own, struct Sheet *, nodes);
    for (size_t sample = samples.first;
         sample < range_end(samples) && !circuit_refused(lowering->circuit); sample++)
        lower_sample(&sequence, data, sample);
    arena_free(own);
}
