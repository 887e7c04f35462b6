// The workloads that answer requests, with the weights where a commitment would hold them.
#include <string.h>

#include "bench/sketch.h"
#include "decoder/decoder.h"
#include "executor/executor.h"
#include "proving/proving.h"

enum { ANSWER_TOKENS = 256 }; // a prompt has twice as many

static Status store_weights(Arena *arena, Cluster *alone, Claim model, StoredCells *stored) {
    model.kind = CLAIM_RANGE;
    Lowered lowered;
    TRY(claim_lower(arena, &model, &lowered));
    const Circuit *circuit = lowered.statement.circuit;
    Executor executor;
    executor_open(&executor, alone, circuit);
    stored->length = circuit->stacks.items[0].cells;
    stored->table = values_zeros(alone->device, executor_stack_type(&executor, 0), stored->length);
    device_keep(alone->device, arena, stored->table.data);
    executor_fill(&executor, 0, *stored);
    const Status status = executor_run(&executor);
    executor_close(&executor);
    return status;
}

// The circuit of a proof, given the answers, must choose each of their tokens again.
static Status check_answers(Bench *bench, Cluster *alone, Claim claim, const StoredCells *stored) {
    const Range own = cluster_range(bench->cluster, claim.samples);
    const int64_t *prompts = claim.inputs.values[0], *answers = claim.continuation;
    claim.samples = 1;
    bench->checked = true;
    for (size_t i = own.first; i < own.first + own.count; i++) {
        claim.inputs.values[0] = (int64_t *)prompts + i * claim_prompt(&claim);
        claim.continuation = answers + i * claim.generated;
        memset(claim.outputs.values[0], -1, claim.generated * sizeof *answers);
        TRY(claim_run(alone, &claim, stored));
        bench->checked &= memcmp(claim.outputs.values[0], claim.continuation,
                                 claim.generated * sizeof *answers) == 0;
    }
    return STATUS_OK;
}

static Status bench_answers(Bench *bench, const char *model, size_t most_tokens, size_t requests) {
    Arena *arena = bench->arena;
    Cluster *cluster = bench->cluster, alone = cluster_alone(cluster->device);
    const size_t tokens = bench_size(bench, ANSWER_TOKENS);
    REQUIRE(tokens <= most_tokens / 3, "%s gives at most %zu tokens", bench->name, most_tokens / 3);
    Sketch sketch;
    TRY(sketch_open(bench, model, most_tokens, &sketch));
    Claim claim = claim_about(FORMAT_LATEST, CLAIM_INFERENCE, &sketch.model.graph,
                              sketch.model.digest, binding_for_budget(FORMAT_LATEST, 0));
    claim.weights = sketch_weights(&sketch);
    StoredCells stored[ROLES] = {0};
    TRY(cluster_agree(cluster, store_weights(arena, &alone, claim, stored)));
    claim.samples = requests;
    claim.batch = 1;
    TRY(claim_set_prompt(arena, &claim, 2 * tokens, tokens));
    sketch_draw_data(arena, &sketch, &claim);

    Decoder *decoder = decoder_new(arena, &alone, &claim, stored);
    while (bench_next(bench))
        TRY(decoder_continue(arena, cluster, decoder, &claim));
    summary_real(bench->summary, "answer_tokens_per_s",
                 (double)(requests * tokens) / bench_median_seconds(bench));
    return cluster_agree(cluster, check_answers(bench, &alone, claim, stored));
}

Status bench_answer_gpt2(Bench *bench) {
    return bench_answers(bench, "gpt2", 1024, 1);
}

Status bench_answer_llama_8b(Bench *bench) {
    return bench_answers(bench, "llama-8b", 2048, 1);
}

Status bench_answer_llama_8b_16(Bench *bench) {
    return bench_answers(bench, "llama-8b", 2048, 16);
}
