#include "bench/bench.h"

#include "cli/proving.h"

static Status check(const Options *options) {
    return bench_check_name(option_text(options, "name"));
}

static Status run(Call *call) {
    const Options *options = call->options;
    const BenchRequest request = {.name = option_text(options, "name"),
                                  .size = option_number(options, "size"),
                                  .runs = option_number(options, "runs"),
                                  .share_of = (int)option_number(options, "share-of"),
                                  .prompts = option_number(options, "prompts"),
                                  .project = (int)option_number(options, "project"),
                                  .times = option_text(options, "times"),
                                  .no_hiding = option_given(options, "no-hiding"),
                                  .fork_cells = option_number(options, "fork-cells"),
                                  .segment_cells = option_number(options, "segment-cells"),
                                  .output = option_text(options, "output")};
    return bench_run(call->arena, call->run, &request, call->summary);
}

static const Option options[] = {
    {"name", OPTION_TEXT, "NAME", "the workload", .required = true, .positional = true},
    {"size", OPTION_NUMBER, "N", "another size than the workload's own", .min = 1,
     .max = 1ULL << 40},
    {"runs", OPTION_NUMBER, "N", "timed runs (default: 3 to 21, for about 2 s)", .min = 1,
     .max = BENCH_MAX_RUNS},
    {"share-of", OPTION_NUMBER, "RANKS", "time one rank's share of so many, unchecked, to project",
     .min = 2, .max = 1 << 16},
    {"prompts", OPTION_NUMBER, "N", "in a language model's proof (default: 1)", .min = 1,
     .max = 1 << 12},
    {"project", OPTION_NUMBER, "RANKS", "run nothing, and project a proof's time on so many ranks",
     .min = 1, .max = PROOF_MAX_RANKS},
    TIMES_OPTION,
    {"no-hiding", OPTION_FLAG, .help = "prove with public weights, and no masks"},
    SEGMENT_OPTION,
    FORK_OPTION,
    {"output", OPTION_OUTPUT, "FILE", .help = "keep the times, for `tessera report`"},
    {0}};

const Command bench_command = {
    .name = "bench",
    .purpose = "Time a standard workload on random data, and check its result",
    .details = "The median is taken after one run to warm up, which counts too if it "
               "takes over 4 s. Workloads:"
#define WORKLOAD(name, function, purpose) "\n  " name ": " purpose
#include "bench/workloads.def"
    ,
    .options = options,
    .placement = ON_ANY_RANKS,
    .run = run,
    .check = check,
};
