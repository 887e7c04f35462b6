#include "cli/command.h"
#include "jobs/jobs.h"

static Status check(const Options *options) {
    return slurm_check_time_limit(option_text(options, "time"));
}

static Status run(Call *call) {
    Options given = *call->options;
    const ScriptRequest request = {.source = {option_text(&given, "input"), all_commands, &given},
                                   .site = option_text(&given, "site"),
                                   .time_limit = option_text(&given, "time"),
                                   .nodes = option_number(&given, "nodes"),
                                   .gpus_a_node = option_number(&given, "gpus-per-node"),
                                   .ranks = option_number(&given, "ranks"),
                                   .share_gpu = option_given(&given, "share-gpu")};
    if (!option_given(&given, "backend")) // a job that was given GPUs must not crawl without them
        TRY(options_set(&given, "--", "backend", request.gpus_a_node ? "cuda" : "cpu"));
    BatchScript script;
    TRY(slurm_write_script(call->arena, &request, &script));
    if (script.needs_cuda && !device_build_has_cuda()) { // the script starts this very program
        REQUIRE(option_given(&given, "dry-run"), "the job would fail after its wait: %s",
                device_gpu_absence());
        log_warning("the job would fail: %s", device_gpu_absence());
    }

    const bool json = option_given(&given, "json");
    call->summary->silent = !json;
    summary_count(call->summary, "ranks", script.ranks);
    summary_count(call->summary, "idle_gpus", script.idle_gpus);
    summary_text(call->summary, "script", "%s", script.text);
    if (!option_given(&given, "dry-run"))
        return slurm_submit(&script, json);
    if (!json)
        fputs(script.text, stdout);
    return STATUS_OK;
}

static const Option options[] = {
    {"input", OPTION_INPUT, "JOB.yaml", "the job file", .required = true, .positional = true},
    {"nodes", OPTION_NUMBER, "N", "nodes to ask for", .fallback = "1", .min = 1, .max = 1 << 16},
    {"gpus-per-node", OPTION_NUMBER, "N", "GPUs on each; 0 for the CPU", .required = true,
     .max = 256},
    {"ranks", OPTION_NUMBER, "N", "default: the most that the steps allow, one per GPU", .min = 1,
     .max = 1 << 20},
    {"time", OPTION_TEXT, "H:M:S", "the time limit; the job requeues itself",
     .fallback = "1:00:00"},
    {"site", OPTION_INPUT, "FILE", .help = "account, partition, modules and launcher"},
    {"dry-run", OPTION_FLAG, .help = "print the batch script, and submit nothing"},
    {0}};

const Command submit_command = {
    .name = "submit",
    .purpose = "Write a Slurm batch script for a job file, and submit it",
    .details = "The log is tessera-JOBID.log, beside the job file.",
    .options = options,
    .placement = ON_HOST,
    .run = run,
    .check = check,
};
