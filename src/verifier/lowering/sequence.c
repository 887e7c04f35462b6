// Inference on a graph with tokens, which describes one token. A group of samples lies end to end
// on the sample axis, and goes through the graph a sheet at a time. Only `attention` looks at other
// tokens, and only at the earlier ones of their own sample.
//
// The body is the nodes on which an attention rests. The rest, the head, concerns each token alone.
// So it is lowered in pieces of its own size, and for generated tokens only at the answers' places.
#include "verifier/lowering/choice.h"
#include "verifier/lowering/prompts.h"

// A node's tokens make about a sixteenth of a segment, within these bounds. A large model pays for
// each further sheet with a pass over its weights, and with boundaries that live in many forks. So
// in the large segments that such models have, a node of the body may make a quarter.
enum { NODES_PER_SEGMENT = 16, MIN_SHEET = 16, MAX_SHEET = 2048 };
enum { LARGE_SEGMENT_CELLS = 1 << 28, NODES_PER_LARGE_SEGMENT = 4 };
enum { GROUP_MAX_REQUESTS = 64, GROUP_SHEETS = 4 };

typedef struct {
    const char *name;
    Value tokens;
    size_t length, first_output; // the tokens that the model is given, and the first that counts
} Sample;

typedef struct {
    Lowering *lowering;
    const Claim *claim;
    const Value *data;
    const bool *in_body; // by node
    size_t node_count;   // that are lowered: requests need none after the logits
    size_t sheet_size, piece_size;
    Value *piece_values;
    PrivatePrompts prompts;
    ChoiceTables tables;
    int64_t *shortfalls; // where the next piece's go

    size_t first_sample; // of the group
    Sample *samples;
} Sequence;

// Some tokens of a sheet that go through the head, and their columns in the sheet.
typedef struct {
    TokenRun *runs;
    Range *columns;
    size_t run_count, count;
} Selection;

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

static size_t tokens_at_once(const Claim *claim, const bool *in_body, bool of_body) {
    const Nodes nodes = claim->graph->nodes;
    size_t widest = 1, size = MAX_SHEET;
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.at[i]->op->forward && in_body[i] == of_body)
            widest = max_size(widest, node_elements(nodes.at[i]));
    const size_t parts = of_body && claim->segment_cells >= LARGE_SEGMENT_CELLS
                             ? NODES_PER_LARGE_SEGMENT
                             : NODES_PER_SEGMENT;
    while (size > MIN_SHEET && size * widest * parts > claim->segment_cells)
        size /= 2;
    return size;
}

// A group ends once it nearly fills its sheets, since each sheet costs a pass over the weights.
static Bundle find_group(const Claim *claim, size_t sheet, size_t first) {
    if (!claim->requests.count)
        return (Bundle){1, claim_tokens(claim)};
    Bundle group = {0};
    do
        group.rows += request_length(&claim->requests.at[first + group.samples++]);
    while (first + group.samples < claim->samples && group.samples < GROUP_MAX_REQUESTS &&
           group.rows < GROUP_SHEETS * sheet &&
           round_up(group.rows, sheet) - group.rows > group.rows / 16);
    return group;
}

Bundle sequence_group(const Claim *claim, size_t first) {
    Arena own = {0};
    const size_t sheet =
        claim->requests.count ? tokens_at_once(claim, find_body(&own, claim->graph), true) : 0;
    arena_free(&own);
    return find_group(claim, sheet, first);
}

// The token axis is padded to a power of two. So what is left is taken whole only if that adds a
// sixteenth of the length at most, or a few tokens; otherwise a power of two is.
static size_t next_size(size_t rest, size_t most, size_t length) {
    if (rest >= most)
        return most;
    const size_t padded = pow2(lg_ceil(rest));
    return padded - rest <= max_size(MIN_SHEET, length / 16) ? rest : padded / 2;
}

static void use_runs(Lowering *lowering, const TokenRun *runs, size_t count) {
    lowering->runs = arena_copy(lowering->arena, runs, count * sizeof *runs);
    lowering->run_count = count;
    lowering->token_count = runs[count - 1].column + runs[count - 1].count;
}

static void lower_nodes(Sequence *sequence, bool in_body) {
    Lowering *lowering = sequence->lowering;
    const Nodes nodes = lowering->graph->nodes;
    if ((lowering->visits += nodes.count) > CLAIM_MAX_TOKEN_VISITS)
        circuit_refuse(lowering->circuit, "its tokens go through the graph in too many parts; "
                                          "prove fewer, or in larger segments");
    circuit_allow_fork(lowering->circuit, EDGE_NARROW);
    for (size_t i = 0; i < sequence->node_count && !circuit_refused(lowering->circuit); i++)
        if (nodes.at[i]->op->forward && sequence->in_body[i] == in_body)
            lower_node(lowering, nodes.at[i], &(Batch){0, lowering->token_count, SIZE_MAX});
}

// ---- The head ----

// Without requests, a piece has one run.
static void publish_outputs(const Sequence *sequence, const TokenRun *run) {
    Lowering *lowering = sequence->lowering;
    Circuit *circuit = lowering->circuit;
    const Claim *claim = sequence->claim;
    const Sample *sample = sequence->samples;
    const size_t place =
        run->sample * (sample->length - sample->first_output) + run->place - sample->first_output;
    for (size_t i = 0; i < claim->graph->outputs.count && !circuit_refused(circuit); i++) {
        const Node *node = claim->graph->outputs.at[i];
        lower_begin(lowering, "output", node, &(Batch){0, run->count, SIZE_MAX});
        Value output = lowering->values[node->index];
        Layout dense = layout_dense(node, run->count);
        if (claim->generated && !node->attributes.integer) {
            output = value_argmax(lowering, output, LAST_AXIS);
            layout_resize(&dense, LAST_AXIS, 1);
        }
        int64_t *values = claim->outputs.values[i]; // a plan has none
        const size_t per_place = (size_t)layout_elements(&dense) / run->count;
        circuit_output(circuit, wide_tensor(circuit, value_arrange(circuit, output, &dense).wide),
                       values ? values + place * per_place : NULL);
    }
}

// The logits at a place choose the token of the next.
static void require_answers(Sequence *sequence, Selection piece) {
    Lowering *lowering = sequence->lowering;
    const Claim *claim = sequence->claim;
    int64_t *tokens = ARENA_ALLOC(lowering->arena, int64_t, 2 * piece.count);
    int64_t *draws = tokens + piece.count;
    for (TokenRun *run = piece.runs; run < piece.runs + piece.run_count; run++) {
        const Request *request = &claim->requests.at[run->sample];
        run->place -= request->prompt.count - 1;
        run->name = arena_printf(lowering->arena, "the answer to %s", run->name);
        for (size_t i = 0; i < run->count; i++) {
            tokens[run->column + i] = request->answer.at[run->place + i];
            if (request->sampling.temperature)
                draws[run->column + i] = choice_draw(request->sampling.seed, run->place + i);
        }
    }
    use_runs(lowering, piece.runs, piece.run_count);
    lower_begin(lowering, "output", claim->graph->outputs.at[0],
                &(Batch){0, piece.count, SIZE_MAX});
    const Choices choices = {.sampler = &claim->requests.at[piece.runs->sample].sampling,
                             .tokens = tokens,
                             .draws = draws,
                             .count = piece.count,
                             .within = claim->within,
                             .shortfalls = sequence->shortfalls};
    lower_choices(lowering, &sequence->tables, &choices,
                  lowering->values[graph_logits(claim->graph)->index]);
    if (sequence->shortfalls)
        sequence->shortfalls += piece.count;
}

// Makes the piece's value of a node of the body, once.
static void see_from_head(const Sequence *sequence, Selection piece, const Node *node) {
    Value *own = &sequence->piece_values[node->index];
    if (!sequence->in_body[node->index] || own->wide.count)
        return;
    *own = sequence->lowering->values[node->index];
    if (own->layout.dims[SAMPLE_AXIS] > 1)
        *own = value_take_ranges(sequence->lowering->circuit, *own, SAMPLE_AXIS, piece.columns,
                                 piece.run_count);
}

static void lower_piece(Sequence *sequence, Selection piece) {
    Lowering *lowering = sequence->lowering;
    const Nodes nodes = lowering->graph->nodes;
    Value *const sheet = lowering->values, *const own = sequence->piece_values;
    for (size_t i = 0; i < nodes.count; i++)
        own[i].wide.count = 0;
    for (size_t i = 0; i < sequence->node_count; i++)
        for (int j = 0; !sequence->in_body[i] && j < nodes.at[i]->operand_count; j++)
            see_from_head(sequence, piece, nodes.at[i]->operands[j]);
    if (sequence->claim->requests.count)
        see_from_head(sequence, piece, graph_logits(lowering->graph));
    lowering->values = own;
    use_runs(lowering, piece.runs, piece.run_count);
    lower_nodes(sequence, false);
    if (!sequence->claim->requests.count)
        publish_outputs(sequence, piece.runs);
    else if (!circuit_refused(lowering->circuit))
        require_answers(sequence, piece);
    lowering->values = sheet;
}

static Selection selection_new(Arena *arena, size_t most_runs) {
    return (Selection){.runs = ARENA_ALLOC(arena, TokenRun, most_runs),
                       .columns = ARENA_ALLOC(arena, Range, most_runs)};
}

// Adds `count` tokens of a run, after its first `skipped`. The run starts at `column` of the sheet.
static void select_tokens(Selection *selection, TokenRun run, size_t column, size_t skipped,
                          size_t count) {
    run.column = selection->count;
    run.place += skipped;
    run.count = count;
    selection->runs[selection->run_count] = run;
    selection->columns[selection->run_count++] = (Range){column + skipped, count};
    selection->count += count;
}

// `whole` is the count of tokens against which a piece's padding is weighed.
static void lower_pieces(Sequence *sequence, Arena *arena, Selection all, size_t whole) {
    for (size_t first = 0, end; first < all.count && !circuit_refused(sequence->lowering->circuit);
         first = end) {
        end = first + next_size(all.count - first, sequence->piece_size, whole);
        Selection piece = selection_new(arena, all.run_count);
        for (size_t i = 0; i < all.run_count; i++) {
            const TokenRun *run = &all.runs[i];
            const size_t from = max_size(first, run->column);
            const size_t to = min_size(end, run->column + run->count);
            if (from < to)
                select_tokens(&piece, *run, all.columns[i].first, from - run->column, to - from);
        }
        lower_piece(sequence, piece);
    }
}

static bool choose_alike(const Claim *claim, const TokenRun *a, const TokenRun *b) {
    if (!claim->requests.count)
        return true;
    const Sampler *x = &claim->requests.at[a->sample].sampling;
    const Sampler *y = &claim->requests.at[b->sample].sampling;
    return x->temperature == y->temperature &&
           (!x->temperature || (x->top_k == y->top_k && x->top_p == y->top_p));
}

// Places that choose their tokens alike share pieces.
static void lower_head(Sequence *sequence, Arena *arena, const TokenRun *runs, size_t count) {
    const Sample *only = sequence->samples;
    const size_t whole = sequence->claim->requests.count ? sequence->lowering->token_count
                                                         : only->length - only->first_output;
    bool *is_done = ARENA_ALLOC(arena, bool, count);
    for (size_t first = 0; first < count; first++) {
        Selection all = selection_new(arena, count);
        for (size_t i = first; i < count; i++) {
            if (is_done[i] || !choose_alike(sequence->claim, &runs[first], &runs[i]))
                continue;
            is_done[i] = true;
            const size_t start =
                sequence->samples[runs[i].sample - sequence->first_sample].first_output;
            const size_t skipped = start > runs[i].place ? start - runs[i].place : 0;
            if (skipped < runs[i].count)
                select_tokens(&all, runs[i], runs[i].column, skipped, runs[i].count - skipped);
        }
        lower_pieces(sequence, arena, all, whole);
    }
}

// ---- The body ----

// The prompt, and then the continuation, whose last token the model is never given.
static Value array_tokens(const Sequence *sequence, size_t sample) {
    Lowering *lowering = sequence->lowering;
    const Claim *claim = sequence->claim;
    const size_t prompt = claim_prompt(claim), generated = claim->generated;
    const int64_t *prompts = claim->inputs.values[0], *answers = claim->continuation;
    Value parts[2];
    if (sequence->data) {
        parts[0] =
            value_swap(lower_batch(lowering, *sequence->data, &(Batch){sample, 1, claim->samples}),
                       LAST_AXIS, SAMPLE_AXIS);
        tokens_require_in_vocabulary(lowering, parts[0]);
    } else {
        parts[0] = tokens_public(lowering, prompts ? prompts + sample * prompt : NULL, prompt);
    }
    if (generated)
        parts[1] =
            tokens_public(lowering, answers ? answers + sample * generated : NULL, generated);
    return value_join(lowering->circuit, parts, generated ? 2 : 1, SAMPLE_AXIS);
}

static Value request_tokens(Sequence *sequence, size_t number) {
    Lowering *lowering = sequence->lowering;
    const Request *request = &sequence->claim->requests.at[number];
    Value parts[2];
    parts[0] = request->is_private
                   ? prompts_take(lowering, &sequence->prompts, number)
                   : tokens_public(lowering, request->prompt.at, request->prompt.count);
    parts[1] = tokens_public(lowering, request->answer.at, request->answer.count);
    return value_join(lowering->circuit, parts, 2, SAMPLE_AXIS);
}

static Sample begin_sample(Sequence *sequence, size_t number) {
    Lowering *lowering = sequence->lowering;
    const Claim *claim = sequence->claim;
    const Request *request = claim->requests.count ? &claim->requests.at[number] : NULL;
    Sample sample = {
        .name = request ? arena_printf(lowering->arena, "request \"%.64s\"", request->id)
                        : arena_printf(lowering->arena, "sample %zu", claim->first_sample + number),
        .length = request ? request_length(request) : claim_tokens(claim),
        .first_output = request            ? request->prompt.count - 1
                        : claim->generated ? claim_prompt(claim) - 1
                                           : 0};
    use_runs(lowering, &(TokenRun){.count = sample.length, .sample = number, .name = sample.name},
             1);
    lower_begin(lowering, "input", claim->graph->tokens, &(Batch){0, sample.length, SIZE_MAX});
    sample.tokens = request ? request_tokens(sequence, number) : array_tokens(sequence, number);
    return sample;
}

// The group's tokens from `tokens.first` on, counted through all its samples.
static void lower_sheet(Sequence *sequence, size_t samples, Range tokens) {
    Lowering *lowering = sequence->lowering;
    Arena *own = arena_child(lowering->arena);
    TokenRun *runs = ARENA_ALLOC(own, TokenRun, samples);
    Value *parts = ARENA_ALLOC(own, Value, samples);
    size_t count = 0;
    for (size_t i = 0, start = 0; i < samples; start += sequence->samples[i++].length) {
        const Sample *sample = &sequence->samples[i];
        const size_t from = max_size(tokens.first, start);
        const size_t to = min_size(range_end(tokens), start + sample->length);
        if (from >= to)
            continue;
        runs[count] = (TokenRun){.column = from - tokens.first,
                                 .count = to - from,
                                 .place = from - start,
                                 .sample = sequence->first_sample + i,
                                 .name = sample->name};
        parts[count++] = value_slice(lowering->circuit, sample->tokens, SAMPLE_AXIS,
                                     (int64_t)(from - start), (int64_t)(to - from));
    }
    lowering->values[lowering->graph->tokens->index] =
        value_join(lowering->circuit, parts, (int)count, SAMPLE_AXIS);
    use_runs(lowering, runs, count);
    lower_nodes(sequence, true);
    lower_head(sequence, own, runs, count);
    arena_free(own);
}

static void lower_group(Sequence *sequence, size_t first_sample, Bundle group) {
    Circuit *circuit = sequence->lowering->circuit;
    circuit_allow_fork(circuit, EDGE_FRESH);
    sequence->first_sample = first_sample;
    for (size_t i = 0; i < group.samples; i++)
        sequence->samples[i] = begin_sample(sequence, first_sample + i);
    for (size_t first = 0, count; first < group.rows && !circuit_refused(circuit); first += count) {
        count = next_size(group.rows - first, sequence->sheet_size, group.rows);
        lower_sheet(sequence, group.samples, (Range){first, count});
    }
}

void lower_sequences(Lowering *lowering, const Claim *claim, const Value *data, Range samples) {
    Arena *own = arena_child(lowering->arena);
    const size_t nodes = claim->graph->nodes.count;
    const bool *in_body = find_body(own, claim->graph);
    Sequence sequence = {.lowering = lowering,
                         .claim = claim,
                         .data = data,
                         .in_body = in_body,
                         .node_count =
                             claim->requests.count ? graph_logits(claim->graph)->index + 1 : nodes,
                         .sheet_size = tokens_at_once(claim, in_body, true),
                         .piece_size = tokens_at_once(claim, in_body, false),
                         .piece_values = ARENA_ALLOC(own, Value, nodes),
                         .prompts = prompts_begin(claim, data),
                         .shortfalls = claim->shortfalls,
                         .samples = ARENA_ALLOC(own, Sample, GROUP_MAX_REQUESTS)};
    for (size_t i = 0; claim->shortfalls && i < samples.first; i++)
        sequence.shortfalls += claim->requests.at[i].answer.count;
    lowering->sheets = ARENA_ALLOC(own, struct Sheet *, nodes);
    for (size_t first = samples.first;
         first < range_end(samples) && !circuit_refused(lowering->circuit);) {
        const Bundle group = find_group(claim, sequence.sheet_size, first);
        lower_group(&sequence, first, group);
        first += group.samples;
    }
    arena_free(own);
}
