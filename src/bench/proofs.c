// The workloads that prove.
#include "bench/sketch_requests.h"
#include "bench/time_proofs.h"
#include "files/examples.h"
#include "proving/choose_tuning.h"
#include "proving/proving.h"
#include "verifier/lowering/backward.h"

typedef struct {
    const char *model;
    size_t samples;
    size_t tokens; // 0 unless it is a language model
    bool trains;   // one step, on all the samples
    const RequestMix *requests;
} Job;

// AdamW's first step, on a line whose every token but the first enters the loss. The graph was
// calibrated on trained weights; a loss scale gives random ones more room, and changes no cost.
static void describe_tuning(Bench *bench, Job job, Claim *claim) {
    enum { LG_LOSS_SCALE = -1 };
    claim->labelled = false;
    claim->learning_rate = 2e-4;
    claim->tuning = tuning_default(OPTIMISER_ADAMW);
    claim->tuning.lg_loss_scale = LG_LOSS_SCALE;
    claim->bindings[ROLE_NEW_STATE] = binding_for_budget(
        claim->format, state_budget(bench->request->no_hiding ? 0 : DEFAULT_BUDGET));
    examples_set(bench->arena, job.samples, (Line){1, (uint32_t)job.tokens}, NULL, claim);
}

static Status describe_job(Bench *bench, const Sketch *sketch, Job job, Claim *claim) {
    const Binding hiding =
        binding_for_budget(FORMAT_LATEST, bench->request->no_hiding ? 0 : DEFAULT_BUDGET);
    *claim = claim_about(FORMAT_LATEST, job.trains ? CLAIM_TRAINING : CLAIM_INFERENCE,
                         &sketch->model.graph, sketch->model.digest, hiding);
    choose_sizes(claim, bench->request->segment_cells, bench->request->fork_cells);
    claim->weights = sketch_weights(sketch);
    claim->samples = claim->batch = job.samples;
    if (job.requests)
        sketch_set_requests(bench->arena, sketch, job.requests, claim);
    else if (job.tokens && !job.trains)
        TRY(claim_set_prompt(bench->arena, claim, job.tokens, 0));
    if (job.trains) {
        claim->bindings[ROLE_NEW_MODEL] = hiding;
        claim->bindings[ROLE_DATA] = binding_for_one_proof(claim->format);
        claim->labelled = true;
        claim->steps = 1;
        claim->learning_rate = 0.01;
        if (job.tokens)
            describe_tuning(bench, job, claim);
    } else {
        TRY(claim_choose_batch(claim, claim->segment_cells));
    }
    return claim_check(bench->arena, claim);
}

static Status project_job(Bench *bench, const Claim *claim) {
    const BenchRequest *request = bench->request;
    Timeline recorded;
    Forecast forecast;
    if (request->times)
        TRY(timeline_read(bench->arena, request->times, &recorded));
    TRY(claim_forecast(bench->arena, claim, request->project, PLANNED_CAPACITY, &forecast));
    REQUIRE(forecast.peak_bytes <= PLANNED_CAPACITY, "%s does not fit %d cards of 80 GB",
            bench->name, request->project);
    const Projection projection =
        projection_of(bench->arena, &forecast, request->times ? &recorded : NULL);
    bench->projection = arena_copy(bench->arena, &projection, sizeof projection);
    bench->timeline = projection.timeline;
    summary_count(bench->summary, "projected_ranks", (uint64_t)request->project);
    summary_count(bench->summary, "forks", forecast.forks);
    summary_count(bench->summary, "team_size", (uint64_t)forecast.team_size);
    summary_bytes(bench->summary, "planned_peak_bytes", forecast.peak_bytes);
    projection_summarise(&projection, &forecast, bench->summary);
    return STATUS_OK;
}

static Status bench_job(Bench *bench, Job job) {
    Sketch sketch;
    Claim claim;
    TRY(sketch_open(bench, job.model, job.tokens, &sketch));
    TRY(describe_job(bench, &sketch, job, &claim));
    if (bench->request->project)
        return project_job(bench, &claim);
    Teams teams;
    TRY(claim_form_teams(bench->cluster, &claim, &teams));
    if (job.requests)
        TRY(sketch_answer_requests(bench, &claim));
    else
        sketch_draw_data(bench->arena, &sketch, &claim);
    TRY(bench_proofs(bench, teams, &claim));
    size_t tokens = job.requests ? 0 : job.samples * job.tokens;
    for (size_t i = 0; i < claim.requests.count; i++)
        tokens += request_length(&claim.requests.at[i]);
    if (tokens)
        summary_real(bench->summary, "tokens_per_s", (double)tokens / bench_median_seconds(bench));
    return STATUS_OK;
}

static Status bench_language_model(Bench *bench, const char *model, size_t tokens) {
    enum { MOST_TOKENS = 8192 };
    tokens = bench_size(bench, tokens);
    if (tokens > MOST_TOKENS)
        return FAIL(STATUS_BAD_INPUT, "%s takes at most %d tokens", bench->name, MOST_TOKENS);
    return bench_job(
        bench,
        (Job){.model = model, .samples = max_size(bench->request->prompts, 1), .tokens = tokens});
}

Status bench_train_mlp(Bench *bench) {
    return bench_job(
        bench, (Job){.model = "trainable-mlp", .samples = bench_size(bench, 64), .trains = true});
}

static Status bench_lora(Bench *bench, const char *model) {
    const size_t tokens = bench_size(bench, 512);
    REQUIRE(tokens <= LINE_MAX_TOKENS, "%s takes at most %d tokens", bench->name, LINE_MAX_TOKENS);
    return bench_job(bench, (Job){.model = model, .samples = 1, .tokens = tokens, .trains = true});
}

Status bench_lora_gpt2(Bench *bench) {
    return bench_lora(bench, "lora-gpt2");
}

Status bench_lora_llama_1b(Bench *bench) {
    return bench_lora(bench, "lora-llama-1b");
}

Status bench_lora_llama_8b(Bench *bench) {
    return bench_lora(bench, "lora-llama-8b");
}

Status bench_prove_mlp(Bench *bench) {
    return bench_job(bench, (Job){.model = "mlp", .samples = bench_size(bench, 256)});
}

Status bench_prove_resnet18(Bench *bench) {
    return bench_job(bench, (Job){.model = "resnet18", .samples = bench_size(bench, 1)});
}

Status bench_prove_gpt2_128(Bench *bench) {
    return bench_language_model(bench, "gpt2", 128);
}

Status bench_prove_gpt2_1024(Bench *bench) {
    return bench_language_model(bench, "gpt2", 1024);
}

Status bench_prove_llama_1b(Bench *bench) {
    return bench_language_model(bench, "llama-1b", 512);
}

Status bench_prove_llama_8b(Bench *bench) {
    return bench_language_model(bench, "llama-8b", 2048);
}

Status bench_prove_llama_8b_4096(Bench *bench) {
    return bench_language_model(bench, "llama-8b", 4096);
}

Status bench_prove_llama_70b(Bench *bench) {
    return bench_language_model(bench, "llama-70b", 2048);
}

Status bench_prove_llama_70b_quarter(Bench *bench) {
    return bench_language_model(bench, "llama-70b-quarter", 2048);
}

Status bench_prove_llama_small(Bench *bench) {
    return bench_language_model(bench, "llama-small", 128);
}

static Status bench_requests(Bench *bench, const char *model, size_t most_tokens, RequestMix mix) {
    const size_t longest = bench_size(bench, mix.longest);
    REQUIRE(longest <= most_tokens, "%s takes at most %zu tokens", bench->name, most_tokens);
    mix.shortest = div_ceil(mix.shortest * longest, mix.longest);
    mix.longest = longest;
    return bench_job(bench, (Job){.model = model, .tokens = most_tokens, .requests = &mix});
}

// Every setting at once, which costs the most.
static const Sampler SAMPLED = {.temperature = 700000, .top_k = 50, .top_p = 900000};

Status bench_prove_llama_8b_requests(Bench *bench) {
    return bench_requests(
        bench, "llama-8b", 2048,
        (RequestMix){.count = 16, .shortest = 100, .longest = 2000, .answer_share = 4});
}

Status bench_prove_llama_8b_greedy(Bench *bench) {
    return bench_requests(
        bench, "llama-8b", 2048,
        (RequestMix){.count = 1, .shortest = 2048, .longest = 2048, .answer_share = 2});
}

Status bench_prove_llama_8b_sampled(Bench *bench) {
    return bench_requests(
        bench, "llama-8b", 2048,
        (RequestMix){
            .count = 1, .shortest = 2048, .longest = 2048, .answer_share = 2, .sampling = SAMPLED});
}

Status bench_prove_llama_small_requests(Bench *bench) {
    return bench_requests(
        bench, "llama-small", 128,
        (RequestMix){
            .count = 4, .shortest = 16, .longest = 64, .answer_share = 4, .sampling = SAMPLED});
}
