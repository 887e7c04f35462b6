#include "decoder/program.h"

#include <stdlib.h>

#include "base/log.h"
#include "decoder/builder.h"
#include "executor/misfit.h"
#include "kernels/decode_steps.h"
#include "verifier/choice.h"
#include "verifier/lowering/operator.h"

// Refuses what no proof could hold, such as values too wide for the kernels' 128 bits.
static Status check_graph(Arena *arena, const Claim *model) {
    const Nodes nodes = model->graph->nodes;
    for (size_t i = 0; i < nodes.count; i++)
        REQUIRE(node_elements(nodes.at[i]) <= INT32_MAX, "node \"%s\" is too large to decode",
                nodes.at[i]->name);
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, model->graph, model->subject,
                              model->bindings[ROLE_MODEL]);
    claim.samples = claim.batch = 1;
    TRY(claim_set_prompt(arena, &claim, 1, graph_logits(model->graph) != NULL));
    Lowered lowered;
    return claim_lower(arena, &claim, &lowered);
}

// The body and the head are those of docs/spec/tokens.md, so that the same values must fit.
static void assign_parts(Builder *builder) {
    const Nodes nodes = builder->model->graph->nodes;
    NodeState *states = builder->nodes;
    for (size_t i = 0; i < nodes.count; i++) {
        const Node *node = nodes.at[i];
        if (node->op == &tokens_operator || node->op == &attention_operator)
            states[i].part = PART_BODY;
        else if (node->op == &place_operator)
            states[i].part = PART_HEAD;
        for (int j = 0; j < node->operand_count; j++) {
            NodeState *operand = &states[node->operands[j]->index];
            operand->uses++;
            if (operand->part != PART_FIXED && states[i].part == PART_FIXED)
                states[i].part = PART_HEAD;
        }
    }
    for (size_t i = nodes.count; i-- > 0;)
        for (int j = 0; states[i].part == PART_BODY && j < nodes.at[i]->operand_count; j++) {
            NodeState *operand = &states[nodes.at[i]->operands[j]->index];
            operand->part = operand->part == PART_FIXED ? PART_FIXED : PART_BODY;
        }
}

// An output of integers is the next token, and any other is the logits.
static void build_choice(Builder *builder) {
    const Node *output = builder->node = builder->model->graph->outputs.at[0];
    const Step step = {output->attributes.integer ? STEP_MOVE : STEP_ARGMAX, .count = 1,
                       .terms = (uint32_t)node_elements(output),
                       .out = {NULL, offsetof(TokenRow, choice), SPACE_ROWS, sizeof(int64_t)}};
    builder_step(builder, step, 64, &(Input){node_array(builder, output)}, 1);
}

static Status build_parts(Builder *builder) {
    const Graph *graph = builder->model->graph;
    const Node *logits = graph_logits(graph);
    builder->nodes[graph->outputs.at[0]->index].uses++;
    if (logits)
        builder->nodes[logits->index].uses++;
    size_t done = 0;
    log_progress("loading the model", done, graph->nodes.count);
    for (ProgramPart part = PART_FIXED; part < PARTS; part++) {
        builder->part = part;
        for (size_t i = 0; i < graph->nodes.count; i++) {
            if (builder->nodes[i].part != part)
                continue;
            builder->node = graph->nodes.at[i];
            builder_end_node(builder, operator_build(builder));
            TRY(builder->status);
            log_progress("loading the model", ++done, graph->nodes.count);
        }
        if (part == PART_HEAD)
            build_choice(builder);
        builder_end_stage(builder);
        builder->program->part_ends[part] = builder->stages.count;
    }
    if (logits)
        builder->program->logits = node_array(builder, logits).slot;
    builder->program->output = node_array(builder, graph->outputs.at[0]).slot;
    return builder->status;
}

static Status run_fixed_part(const Program *program) {
    Device *device = program->device;
    TokenRow row = {0};
    const Pass pass = {.bases[SPACE_ROWS] = device_alloc_copy(device, &row, sizeof row), .rows = 1};
    program_run(program, PART_FIXED, &pass);
    device_download(device, &row, pass.bases[SPACE_ROWS], sizeof row);
    device_free(device, pass.bases[SPACE_ROWS]);
    TRY(device_wait(device));
    return row.misfit ? program_refuse(program, row.misfit, "") : STATUS_OK;
}

static Status build(Builder *builder, const StoredCells *stored) {
    Program *program = builder->program;
    TRY(check_graph(builder->scratch, builder->model));
    if (stored)
        TRY(sources_borrow(builder, stored));
    assign_parts(builder);
    TRY(build_parts(builder));
    const size_t bytes = builder->steps.count * sizeof(Step);
    program->steps = arena_copy(builder->arena, builder->steps.items, bytes);
    program->device_steps = device_keep(builder->device, builder->arena,
                                        device_alloc_copy(builder->device, program->steps, bytes));
    program->stages =
        arena_copy(builder->arena, builder->stages.items, builder->stages.count * sizeof(Stage));
    return run_fixed_part(program);
}

Status program_build(Arena *arena, Cluster *team, const Claim *model, const StoredCells *stored,
                     Program *program) {
    Arena scratch = {0};
    Device *device = team->device;
    *program = (Program){model->graph, device, team, .row_bytes[SPACE_ROWS] = sizeof(TokenRow)};
    Builder builder = {
        arena, &scratch, device,
        model, program,  .nodes = ARENA_ALLOC(&scratch, NodeState, model->graph->nodes.count)};
    const Status status = build(&builder, stored);
    free(builder.steps.items);
    free(builder.stages.items);
    free(builder.tables.items);
    free((void *)builder.made.items);
    free((void *)builder.dying.items);
    free((void *)builder.dead.items);
    arena_free(&scratch);
    return status;
}

Pass program_pass(Arena *arena, const Program *program, size_t rows, size_t head_rows,
                  size_t positions) {
    // An odd multiple of this many positions keeps a key's elements in different sets of a cache.
    enum { POSITION_RUN = 32 };
    Pass pass = {.positions = (div_ceil(positions, POSITION_RUN) | 1) * POSITION_RUN};
    const size_t counts[SPACES] = {[SPACE_ROWS] = rows,
                                   [SPACE_BODY] = rows,
                                   [SPACE_HEAD] = head_rows,
                                   [SPACE_CACHE] = pass.positions};
    for (int space = SPACE_ROWS; space < SPACES; space++) {
        pass.bases[space] =
            device_keep(program->device, arena,
                        device_alloc(program->device, counts[space], program->row_bytes[space]));
        pass.row_bytes[space] = space == SPACE_CACHE ? 0 : program->row_bytes[space];
    }
    return pass;
}

// Each row has this rank's `count` results at its start, and gets every rank's in their place.
static void gather_results(Cluster *team, const Pass *pass, Slot slot, size_t count) {
    Device *device = team->device;
    const size_t own = pass->rows * count, stride = pass->row_bytes[slot.space] / slot.bytes;
    void *rows = slot_address(pass, slot, 0);
    int64_t *packed = DEVICE_ALLOC(device, int64_t, own * (1 + (size_t)team->size));
    KERNEL(device, tensor, restride,
           &(RestrideJob){
               own, packed, rows, slot.bytes, pass->rows, count, {0, count, 1}, {0, stride, 1}});
    cluster_all_gather(team, packed + own, packed, own * sizeof *packed);
    KERNEL(device, tensor, restride,
           &(RestrideJob){own * (size_t)team->size,
                          rows,
                          packed + own,
                          slot.bytes,
                          pass->rows,
                          count,
                          {count, stride, 1},
                          {own, count, 1}});
    device_free(device, packed);
}

void program_run(const Program *program, ProgramPart part, const Pass *pass) {
    for (size_t i = part ? program->part_ends[part - 1] : 0; i < program->part_ends[part]; i++) {
        const Stage *stage = &program->stages[i];
        if (stage->kind == STAGE_RUN)
            KERNEL(program->device, decode, run, pass, program->device_steps + stage->first,
                   stage->count);
        else if (stage->kind == STAGE_MULTIPLY)
            KERNEL(program->device, decode, multiply, pass, &stage->product);
        else
            KERNEL(program->device, decode, attend, pass, &program->steps[stage->first]);
        for (size_t m = 0; stage->is_shared && m < stage->product.count; m++)
            gather_results(program->team, pass, stage->product.outs[m],
                           stage->product.matrices[m].rows);
    }
}

Status program_refuse(const Program *program, uint64_t misfit, const char *where) {
    static const Rule rules[MISFIT_KINDS] = {
        [MISFIT_UNMASKED] = RULE_UNMASKED, [MISFIT_WIDTH] = RULE_WIDTH,
        [MISFIT_DIVISOR] = RULE_DIVISOR,   [MISFIT_ROOT] = RULE_ROOT,
        [MISFIT_MASK] = RULE_MASK,
    };
    const Node *node = program->graph->nodes.at[~(uint32_t)(misfit / MISFIT_KINDS)];
    const size_t kind = misfit % MISFIT_KINDS;
    return FAIL(STATUS_BAD_INPUT, "node \"%s\"%s: %s", node->name, where,
                kind == MISFIT_INDEX ? MISFIT_INDEX_PROBLEM : misfit_problem(rules[kind]));
}
