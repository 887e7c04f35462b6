#include "cli/command.h"
#include "jobs/jobs.h"

static Status run(Call *call) {
    const Options *options = call->options;
    const JobRequest request = {.source = {option_text(options, "input"), all_commands, options},
                                .check_only = option_given(options, "check"),
                                .force = option_given(options, "force"),
                                .collect = option_given(options, "json"),
                                .launcher = option_text(options, "launcher"),
                                .point = option_text(options, "point")};
    call->summary->silent = !request.collect; // each step prints its own
    return job_run(call->arena, call->cluster, &request, call->summary);
}

static const Option options[] = {
    {"input", OPTION_INPUT, "JOB.yaml", "the job file", .required = true, .positional = true},
    {"check", OPTION_FLAG, .help = "check the file, and run nothing"},
    {"force", OPTION_FLAG, .help = "run finished steps again"},
    {"launcher", OPTION_TEXT, "WORDS",
     .help = "starts a sweep's points (default: srun in an allocation, else mpirun)"},
    {"point", OPTION_TEXT, "NAME", .help = "run one point of a sweep, on these ranks"},
    {0}};

const Command run_command = {
    .name = "run",
    .purpose = "Run the steps of a job file, skipping those that have finished",
    .details =
        "A step is a command with its long options as keys; paths start from the job file:\n\n"
        "  steps:\n"
        "    - commit: {model: net.h5}\n"
        "    - prove: {model: net.h5, input: x.npy, output: proof.h5}\n\n"
        "Progress and checkpoints are kept in JOB.yaml.state. On SIGUSR1 the job stops at\n"
        "its next checkpoint with status 75. The options for every command pass to the steps.",
    .options = options,
    .placement = ON_RANKS_WITHOUT_DEVICE,
    .run = run,
};
