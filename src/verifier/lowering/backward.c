// A step's samples go forward through the graph, and their loss's gradient back. Lines of tokens go
// a sheet at a time, and the weights' gradients add up over the sheets.
//
// The backward pass reads the forward pass's own cells. Where a fork lies between them they are its
// boundary, which costs one more opening and so far less than proving the forward pass again.
#include "verifier/lowering/attention.h"
#include "verifier/lowering/gradient_rules.h"
#include "verifier/lowering/prompts.h"

// Results depend on these sizes in their last bits, so they do not follow the proof's parameters.
enum { SHEET_TOKENS = 1024, PIECE_TOKENS = 512 };
enum { WEIGHT_EXTRA_SCALE = 8 };

struct Backward {
    Pass pass;
    const Claim *claim;
    Value inputs[GRAPH_MAX_PORTS], targets; // with tokens, all lines lie end to end in the first
    size_t *starts;                         // of the lines
};

static bool is_trainable(const Node *node) {
    return node->op == &weight_operator && node->attributes.trainable;
}

const bool *backward_nodes(Arena *arena, const Graph *graph) {
    const Nodes nodes = graph->nodes;
    bool *depends = ARENA_ALLOC(arena, bool, nodes.count);
    bool *reached = ARENA_ALLOC(arena, bool, nodes.count);
    for (size_t i = 0; i < nodes.count; i++) {
        depends[i] = is_trainable(nodes.at[i]);
        for (int j = 0; j < nodes.at[i]->operand_count; j++) {
            const Node *receiver = gradient_receiver(nodes.at[i], j);
            depends[i] |= receiver && depends[receiver->index];
        }
    }
    const size_t output = graph->outputs.at[0]->index;
    reached[output] = depends[output];
    for (size_t i = nodes.count; i-- > 0;)
        for (int j = 0; reached[i] && j < nodes.at[i]->operand_count; j++) {
            const Node *receiver = gradient_receiver(nodes.at[i], j);
            if (receiver)
                reached[receiver->index] = depends[receiver->index];
        }
    return reached;
}

// The tokens that the model is given.
static size_t line_length(Line line) {
    return (size_t)line.prompt + line.answer - 1;
}

static Status check_lines(const Claim *claim) {
    const size_t most = min_size((size_t)claim->graph->tokens->attributes.max, LINE_MAX_TOKENS);
    size_t total = 0;
    for (size_t i = 0; i < claim->samples; i++) {
        const Line line = claim->lines[i];
        REQUIRE(line.prompt >= 1 && line.answer >= 1 && line_length(line) <= most,
                "sample %zu needs a prompt and an answer, of at most %zu tokens together", i,
                most + 1);
        total += line_length(line) + 1;
    }
    REQUIRE(total <= DATA_MAX_TOKENS, "one proof takes lines of at most %d tokens together",
            DATA_MAX_TOKENS);
    return STATUS_OK;
}

Status backward_check(Arena *arena, const Claim *claim) {
    const Graph *graph = claim->graph;
    REQUIRE(graph->outputs.count == 1, "training needs a model with one output");
    // The data's id covers `labelled`, and so must say what the commitment holds.
    REQUIRE(claim->labelled == !graph->tokens,
            "training needs data with labels, or for a model with tokens, lines without them");
    const bool *reached = backward_nodes(arena, graph);
    REQUIRE(reached[graph->outputs.at[0]->index],
            "the model has no trainable weights; import it with --train or --lora");
    TRY(loss_gradient_check(claim));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.at[i];
        if (reached[i] && gradient_check(node, reached) != STATUS_OK)
            return FAIL(STATUS_BAD_INPUT,
                        "training cannot pass %s \"%s\": %s; import the model with --train",
                        node->op->name, node->name, status_message());
    }
    return graph->tokens ? check_lines(claim) : STATUS_OK;
}

// ---- The data ----

static void commit_lines(Backward *backward, Lowering *lowering) {
    Claim flat = *backward->claim;
    backward->starts = ARENA_ALLOC(lowering->arena, size_t, flat.samples + 1);
    for (size_t i = 0; i < flat.samples; i++)
        backward->starts[i + 1] = backward->starts[i] + line_length(flat.lines[i]) + 1;
    flat.samples = backward->starts[flat.samples];
    backward->inputs[0] = lower_private(lowering, &flat, flat.graph->tokens);
}

Backward *backward_commit_data(Lowering *lowering, const Claim *claim) {
    const Graph *graph = claim->graph;
    Backward *backward = ARENA_ALLOC(lowering->arena, Backward, 1);
    backward->claim = claim;
    backward->pass = (Pass){.lowering = lowering,
                            .reached = backward_nodes(lowering->arena, graph),
                            .lg_loss_scale = claim->tuning.lg_loss_scale};
    for (size_t i = 0; i < graph->nodes.count; i++)
        backward->pass.has_formats |= graph->nodes.at[i]->attributes.gradient.count > 0;
    lowering->edges = lower_find_edges(lowering->arena, graph);
    if (graph->tokens) {
        lowering->sheets = ARENA_ALLOC(lowering->arena, struct Sheet *, graph->nodes.count);
        commit_lines(backward, lowering);
        return backward;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        backward->inputs[i] = lower_private(lowering, claim, graph->inputs.at[i]);
    const Node targets = training_targets(graph);
    backward->targets = lower_private(lowering, claim, &targets);
    return backward;
}

// Each digit is viewed before they are summed, so that a batch costs only its own rows.
static Value gather_rows(Circuit *circuit, Value data, const int32_t *index, size_t count) {
    Value rows = data;
    for (int i = 0; i < data.wide.count; i++) {
        const Value digit = value_with(data, wide_of(data.wide.parts[i].tensor));
        const Value view = value_gather(circuit, digit, SAMPLE_AXIS, index, count);
        rows.wide.parts[i].tensor = view.wide.parts[0].tensor;
        rows.layout = view.layout;
    }
    return value_with(rows, wide_single(circuit, rows.wide));
}

// ---- The backward pass ----

Value pass_round(const Pass *pass, const Node *node, int pair, Value gradient) {
    const int64_t *format = node->attributes.gradient.at + pair;
    return value_round(pass->lowering->circuit, gradient, (int)format[0] + pass->lg_loss_scale,
                       (int)format[1]);
}

// A graph without formats of its own takes the output's, wherever format 1 rounds.
static Value rounded_at(const Pass *pass, const Node *node, Value gradient) {
    Circuit *circuit = pass->lowering->circuit;
    const Attributes *output = &pass->lowering->graph->outputs.at[0]->attributes;
    const int scale = (int)output->gradient_scale + pass->lg_loss_scale;
    if (node->attributes.gradient.count)
        return pass_round(pass, node, GRADIENT_SCALE, gradient);
    if (node->op == &weight_operator)
        return value_round(circuit, gradient, scale + WEIGHT_EXTRA_SCALE, ANY_WIDTH);
    return !pass->has_formats && node->op->narrows_gradient
               ? value_round(circuit, gradient, scale, (int)output->gradient_bits)
               : gradient;
}

// A weight's share is rounded at once, so that no later fork needs the factors of its product.
void pass_give(Pass *pass, const Node *node, Value share) {
    Circuit *circuit = pass->lowering->circuit;
    Value *gradient = &pass->gradients[node->index];
    share = value_sum_like(circuit, share, &pass->lowering->values[node->index].layout);
    if (node->op == &weight_operator) {
        lower_begin(pass->lowering, "the gradient of weight", node, NULL);
        circuit_label_rule(circuit, RULE_GRADIENT);
        share = rounded_at(pass, node, share);
    }
    pass->waiting += node->op->forward && !gradient->wide.count;
    *gradient = gradient->wide.count ? value_add(circuit, *gradient, share) : share;
}

// A fork may begin where a single node's gradient is on its way.
static void go_back(Pass *pass, const Batch *batch) {
    Lowering *lowering = pass->lowering;
    const Nodes nodes = lowering->graph->nodes;
    for (size_t i = nodes.count; i-- > 0 && !circuit_refused(lowering->circuit);) {
        const Node *node = nodes.at[i];
        if (!node->op->forward || !pass->gradients[i].wide.count)
            continue;
        lower_begin(lowering, "the gradient at node", node, batch);
        circuit_label_rule(lowering->circuit, RULE_GRADIENT);
        const Value gradient = rounded_at(pass, node, pass->gradients[i]);
        pass->gradients[i].wide.count = 0;
        if (--pass->waiting == 0 && gradient.wide.depth == 0)
            circuit_allow_fork(lowering->circuit, EDGE_NARROW);
        gradient_through(pass, node, gradient);
    }
}

// ---- Samples of a graph without tokens ----

static void lower_samples(Backward *backward, const size_t *samples, size_t count) {
    Pass *pass = &backward->pass;
    Lowering *lowering = pass->lowering;
    const Graph *graph = lowering->graph;
    const Batch run = {samples[0], count, backward->claim->samples};
    const Batch *batch = &run; // for messages, which can name a sample only of a run
    int32_t *index = ARENA_ALLOC(lowering->arena, int32_t, count);
    for (size_t i = 0; i < count; i++) {
        index[i] = (int32_t)samples[i];
        batch = samples[i] == (run.first + i) % run.total ? batch : NULL;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        lowering->values[graph->inputs.at[i]->index] =
            gather_rows(lowering->circuit, backward->inputs[i], index, count);
    lower_forward(lowering, batch);
    if (circuit_refused(lowering->circuit))
        return;
    lower_begin(lowering, "the loss at", graph->outputs.at[0], batch);
    const Value targets = gather_rows(lowering->circuit, backward->targets, index, count);
    (backward->claim->loss == LOSS_MSE ? squared_error_gradient : distribution_gradient)(pass,
                                                                                         targets);
    go_back(pass, batch);
}

// ---- Lines of tokens ----

// Whole lines, side by side.
typedef struct {
    TokenRun *runs;
    size_t run_count, columns, answers;
    int32_t *tokens;    // by column: its token's place in the data
    int32_t *answer_of; // by column: the number of the answer's token that follows, or -1
    int32_t *column_of,
        *classes; // by answer's token: the column before it, and its place in the data
} LineSheet;

static LineSheet fill_sheet(Arena *arena, const Backward *backward, const size_t *samples,
                            size_t count) {
    Arena *lasting = backward->pass.lowering->arena; // as the circuit's labels need
    int32_t *room = ARENA_ALLOC(arena, int32_t, (size_t)4 * LINE_MAX_TOKENS);
    LineSheet sheet = {.runs = ARENA_ALLOC(lasting, TokenRun, min_size(count, SHEET_TOKENS)),
                       .tokens = room,
                       .answer_of = room + LINE_MAX_TOKENS,
                       .column_of = room + (size_t)2 * LINE_MAX_TOKENS,
                       .classes = room + (size_t)3 * LINE_MAX_TOKENS};
    for (; sheet.run_count < count; sheet.run_count++) {
        const size_t sample = samples[sheet.run_count];
        const Line line = backward->claim->lines[sample];
        if (sheet.columns && sheet.columns + line_length(line) > SHEET_TOKENS)
            break;
        sheet.runs[sheet.run_count] = (TokenRun){sheet.columns, line_length(line), 0, sample,
                                                 arena_printf(lasting, "sample %zu", sample)};
        for (size_t place = 0; place < line_length(line); place++, sheet.columns++) {
            const int32_t at = (int32_t)(backward->starts[sample] + place);
            sheet.tokens[sheet.columns] = at;
            sheet.answer_of[sheet.columns] = place + 1 < line.prompt ? -1 : (int32_t)sheet.answers;
            if (place + 1 < line.prompt)
                continue;
            sheet.column_of[sheet.answers] = (int32_t)sheet.columns;
            sheet.classes[sheet.answers++] = at + 1;
        }
    }
    return sheet;
}

// The loss covers the answers' tokens, a piece at a time, and no other column enters it.
static void lower_answers(Backward *backward, const LineSheet *sheet, const Node *last) {
    Pass *pass = &backward->pass;
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    Value *value = &lowering->values[last->index];
    Layout layout = value->layout; // which lacks the tokens if it depends on none
    layout_resize(&layout, SAMPLE_AXIS, (int64_t)sheet->columns);
    const Value all = value_arrange(circuit, *value, &layout);
    Value pieces[LINE_MAX_TOKENS / PIECE_TOKENS];
    int count = 0;
    for (size_t first = 0; first < sheet->answers; first += PIECE_TOKENS) {
        const size_t size = min_size(PIECE_TOKENS, sheet->answers - first);
        lower_begin(lowering, "the loss at", lowering->graph->outputs.at[0], NULL);
        circuit_allow_fork(circuit, EDGE_NARROW);
        const Value x = value_gather(circuit, all, SAMPLE_AXIS, sheet->column_of + first, size);
        pieces[count++] = class_gradient(
            pass, x, gather_rows(circuit, backward->inputs[0], sheet->classes + first, size));
    }
    pass_give(pass, last,
              value_gather(circuit, value_join(circuit, pieces, count, SAMPLE_AXIS), SAMPLE_AXIS,
                           sheet->answer_of, sheet->columns));
}

// Takes the lines that fit a sheet, and returns their count.
static size_t lower_sheet(Backward *backward, const size_t *samples, size_t count) {
    Pass *pass = &backward->pass;
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const Graph *graph = lowering->graph;
    Arena *own = arena_child(lowering->arena);
    const LineSheet sheet = fill_sheet(own, backward, samples, count);
    lowering->runs = sheet.runs;
    lowering->run_count = sheet.run_count;
    lowering->token_count = sheet.columns;
    lowering->kept = &(KeptAttentions){own, ARENA_ALLOC(own, KeptAttention *, graph->nodes.count)};
    lowering->visits += graph->nodes.count;
    if (lowering->visits > CLAIM_MAX_NODE_VISITS)
        circuit_refuse(circuit, "its lines go through the graph too often; take fewer steps");

    const Batch batch = {0, sheet.columns, SIZE_MAX};
    circuit_allow_fork(circuit, EDGE_NARROW);
    lower_begin(lowering, "input", graph->tokens, &batch);
    const Value tokens = gather_rows(circuit, backward->inputs[0], sheet.tokens, sheet.columns);
    tokens_require_in_vocabulary(lowering, tokens);
    lowering->values[graph->tokens->index] = tokens;
    const Node *last = class_gradient_node(graph, pass->reached);
    for (size_t i = 0; i <= last->index && !circuit_refused(circuit); i++)
        if (graph->nodes.at[i]->op->forward)
            lower_node(lowering, graph->nodes.at[i], &batch);
    if (!circuit_refused(circuit))
        lower_answers(backward, &sheet, last);
    go_back(pass, &batch);

    lowering->runs = NULL;
    lowering->kept = NULL;
    lowering->run_count = lowering->token_count = 0;
    arena_free(own);
    return sheet.run_count;
}

// ---- A step ----

// The terms over which the loss is a mean.
static size_t count_terms(const Claim *claim, const size_t *samples, size_t count) {
    if (!claim->graph->tokens)
        return count * (claim->loss == LOSS_MSE ? nodes_elements(claim->graph->outputs) : 1);
    size_t terms = 0;
    for (size_t i = 0; i < count; i++)
        terms += claim->lines[samples[i]].answer;
    return terms;
}

LossHint backward_step(Backward *backward, const size_t *samples, size_t count, Value *gradients) {
    Pass *pass = &backward->pass;
    Lowering *lowering = pass->lowering;
    Circuit *circuit = lowering->circuit;
    const Graph *graph = lowering->graph;
    const size_t terms = count_terms(backward->claim, samples, count);
    for (size_t i = 0; i < graph->nodes.count; i++)
        gradients[i].wide.count = 0;
    pass->gradients = gradients;
    pass->mean = 1 / (double)terms;
    pass->loss_terms = arena_bytes(lowering->arena);
    if (!graph->tokens)
        lower_samples(backward, samples, count);
    for (size_t done = 0; graph->tokens && done < count && !circuit_refused(circuit);)
        done += lower_sheet(backward, samples + done, count - done);

    for (size_t i = 0; i < graph->weights.count; i++) {
        Value *gradient = &gradients[graph->weights.at[i]->index];
        if (gradient->wide.count)
            *gradient = value_over(circuit, *gradient, terms);
    }
    return (LossHint){(const LossTerm *)pass->loss_terms->items,
                      pass->loss_terms->count / sizeof(LossTerm)};
}
