#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "command/programs.h"
#include "files/text_file.h"
#include "jobs/launcher.h"
#include "jobs/memory_check.h"
#include "jobs/yaml_file.h"
#include "kernels/arith/scalar.h"

enum { MAX_TEMPLATE_BYTES = 1 << 16, MAX_POWER_OF_TWO_RANKS = 1024 };

static const Option site_keys[] = {
    {"account", OPTION_TEXT, .help = "Slurm's account"},
    {"partition", OPTION_TEXT, .help = "Slurm's partition"},
    {"qos", OPTION_TEXT, .help = "Slurm's quality of service"},
    {"constraint", OPTION_TEXT, .help = "the nodes' features"},
    {"cpus-per-task", OPTION_NUMBER, .help = "cores per rank", .min = 1, .max = 4096},
    {"mem", OPTION_TEXT, .help = "memory per node, such as 200G"},
    {"sbatch", OPTION_LINES, .help = "further options of sbatch, such as --exclusive"},
    {"modules", OPTION_LINES, .help = "environment modules to load"},
    {"setup", OPTION_LINES, .help = "shell commands to run first"},
    {"launcher", OPTION_TEXT, .help = "what starts the ranks", .fallback = SLURM_LAUNCHER},
    {"gpu-bind", OPTION_TEXT, .help = "Slurm's GPU binding", .fallback = "none"},
    {"gpu-memory", OPTION_NUMBER, .help = "GiB per GPU", .fallback = "80", .min = 1,
     .max = 1 << 20},
    {"warning", OPTION_NUMBER, .help = "seconds before the time limit at which to stop", .min = 1,
     .max = 65535},
    {"restarts", OPTION_NUMBER, .help = "the most requeues", .fallback = "100", .max = 1 << 20},
    {0}};

typedef struct {
    Arena *arena;
    const ScriptRequest *request;
    Options site;
    JobFile job;
    uint64_t ranks_a_node, ranks;
} Submission;

// Slurm's forms: minutes, m:s, h:m:s, d-h, d-h:m and d-h:m:s. Returns 0 for anything else.
static uint64_t time_limit_seconds(const char *text) {
    uint64_t fields[4] = {0}, count = 0;
    const bool days = strchr(text, '-') != NULL;
    for (char *end; count < 3u + days; text = end + 1) {
        fields[count++] = strtoull(text, &end, 10);
        if (!isdigit((unsigned char)*text) || end - text > 6)
            return 0;
        if (!*end && days)
            return ((fields[0] * 24 + fields[1]) * 60 + fields[2]) * 60 + fields[3];
        if (!*end)
            return count == 3 ? (fields[0] * 60 + fields[1]) * 60 + fields[2]
                              : fields[0] * 60 + fields[1];
        if (*end != (days && count == 1 ? '-' : ':'))
            return 0;
    }
    return 0;
}

Status slurm_check_time_limit(const char *limit) {
    if (time_limit_seconds(limit) == 0)
        return FAIL(STATUS_BAD_INPUT, "--time takes minutes, H:M:S or D-H:M:S, not '%s'", limit);
    return STATUS_OK;
}

static Status read_site(const char *path, Options *site) {
    options_add(site, site_keys);
    if (!path)
        return STATUS_OK;
    YamlFile file;
    TRY(yaml_file_load(site->arena, path, &file));
    return yaml_file_options(&file, file.root, site);
}

static uint64_t default_ranks(const JobFile *job, uint64_t slots, uint64_t gpu_bytes) {
    const uint64_t power = min_size(pow2(lg_ceil(slots + 1) - 1), MAX_POWER_OF_TWO_RANKS);
    Arena arena = {0};
    const bool takes_power =
        stage_power_of_two_step(job->stages, true) ||
        (power < slots && proofs_need_power_of_two(&arena, job, power, slots, gpu_bytes));
    arena_free(&arena);
    if (takes_power)
        return power;
    for (size_t i = 0; i < job->stages->step_count; i++)
        if (command_uses_ranks(job->stages->steps[i].invocation.command))
            return slots;
    return 1;
}

static Status choose_ranks(Submission *submission) {
    const JobFile *job = &submission->job;
    const uint64_t nodes = submission->request->nodes,
                   gpus = nodes * submission->request->gpus_a_node;
    uint64_t ranks = submission->request->ranks;
    if (job->is_sweep && ranks)
        return FAIL(STATUS_BAD_INPUT, "%s sets its own rank counts; leave out --ranks", job->path);
    for (size_t i = 0; job->is_sweep && i < job->stage_count; i++)
        ranks = max_size(ranks, point_processes(&job->stages[i].point));
    submission->ranks = ranks =
        ranks ? ranks
              : default_ranks(job, gpus ? gpus : nodes,
                              option_number(&submission->site, "gpu-memory") << 30);
    submission->ranks_a_node = div_ceil(ranks, nodes);
    if (gpus && ranks > gpus && !submission->request->share_gpu)
        return FAIL(STATUS_BAD_INPUT,
                    "%" PRIu64 " ranks need as many GPUs, and the nodes have %" PRIu64
                    "; ask for more nodes",
                    ranks, gpus);
    if (gpus >= ranks) {
        submission->ranks_a_node = submission->request->gpus_a_node;
        log_note("%" PRIu64 " ranks on %" PRIu64 " GPUs, which leaves %" PRIu64 " idle", ranks,
                 gpus, gpus - ranks);
    }
    if (div_ceil(ranks, submission->ranks_a_node) < nodes)
        log_warning("--nodes %zu would do", div_ceil(ranks, submission->ranks_a_node));
    return job->is_sweep ? STATUS_OK : stage_check_ranks(job, job->stages, ranks);
}

static void add_line(Arena *arena, const char **lines, const char *line) {
    *lines = arena_printf(arena, "%s%s%s", *lines, **lines ? "\n" : "", line);
}

// sbatch reads a directive with quotes and backslashes much as a shell would, but expands nothing.
static void add_directive(Arena *arena, const char **lines, const char *name, const char *value) {
    static const Replacement escapes[] = {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", " "}, {"\r", " "}};
    if (!value)
        return;
    if (shell_quote(arena, value) != value)
        value =
            arena_printf(arena, "\"%s\"", text_replace(arena, value, escapes, COUNT_OF(escapes)));
    add_line(arena, lines, arena_printf(arena, "#SBATCH --%s=%s", name, value));
}

// Takes the next line that is not empty from `*rest`; NULL at the end.
static const char *next_line(char **rest) {
    const char *line = strsep(rest, "\n");
    return line && !*line ? next_line(rest) : line;
}

static char *lines_of(const Options *site, const char *key) {
    return option_text(site, key) ? arena_printf(site->arena, "%s", option_text(site, key)) : NULL;
}

// Whether a word among the site's own options of sbatch starts with one of these.
static bool site_passes(const Options *site, const char *const *starts) {
    const char *text = option_text(site, "sbatch");
    for (const char *at = text; at && *at; at++)
        for (const char *const *start = starts; *start; start++)
            if ((at == text || isspace((unsigned char)at[-1])) &&
                strncmp(at, *start, strlen(*start)) == 0)
                return true;
    return false;
}

// Slurm's default is one CPU a task, with that CPU's part of the memory. Beside the rank's own
// thread NCCL has one that polls. Any fixed size of memory is more than some site's nodes have.
static void add_default_resources(const Submission *submission, const char **lines) {
    const Options *site = &submission->site;
    const bool sets_cpus = option_given(site, "cpus-per-task") ||
                           site_passes(site, (const char *[]){"--cpus-per-", "-c", NULL});
    const bool sets_memory =
        option_given(site, "mem") ||
        site_passes(site, (const char *[]){"--mem=", "--mem ", "--mem-per-", NULL});
    if (!sets_cpus && submission->ranks_a_node <= submission->request->gpus_a_node)
        add_directive(submission->arena, lines, "cpus-per-task", "2");
    else if (!sets_cpus)
        log_note("each rank gets one CPU; cpus-per-task in the site file asks for more");
    if (!sets_memory && submission->request->gpus_a_node) {
        add_directive(submission->arena, lines, "mem", "0");
        log_note("the job asks for all of its nodes' memory; mem in the site file asks for less");
    }
}

static const char *directives(const Submission *submission) {
    static const char *const passed[] = {"account",    "partition",     "qos",
                                         "constraint", "cpus-per-task", "mem"};
    Arena *arena = submission->arena;
    const Options *site = &submission->site;
    const char *lines = "", *limit = submission->request->time_limit;
    const uint64_t warning = option_given(site, "warning")
                                 ? option_number(site, "warning")
                                 : min_size(300, div_ceil(time_limit_seconds(limit), 4));
    add_directive(arena, &lines, "job-name", submission->job.file_name);
    add_directive(arena, &lines, "nodes",
                  arena_printf(arena, "%" PRIu64, submission->request->nodes));
    add_directive(arena, &lines, "ntasks-per-node",
                  arena_printf(arena, "%" PRIu64, submission->ranks_a_node));
    if (submission->request->gpus_a_node) {
        add_directive(arena, &lines, "gpus-per-node",
                      arena_printf(arena, "%" PRIu64, submission->request->gpus_a_node));
        add_directive(arena, &lines, "gpu-bind", option_text(site, "gpu-bind"));
    }
    add_directive(arena, &lines, "time", limit);
    add_directive(arena, &lines, "signal", arena_printf(arena, "B:USR1@%" PRIu64, warning));
    const char *directory =
        text_replace(arena, submission->job.directory, &(Replacement){"%", "%%"}, 1);
    add_directive(arena, &lines, "output", arena_printf(arena, "%s/tessera-%%j.log", directory));
    for (size_t i = 0; i < COUNT_OF(passed); i++)
        add_directive(arena, &lines, passed[i], option_text(site, passed[i]));
    add_default_resources(submission, &lines);
    char *rest = lines_of(site, "sbatch");
    for (const char *line; (line = next_line(&rest));)
        add_line(arena, &lines, arena_printf(arena, "#SBATCH %s", line));
    return lines;
}

static const char *setup_commands(const Options *site) {
    Arena *arena = site->arena;
    const char *lines = "";
    char *rest = lines_of(site, "modules");
    for (const char *module; (module = next_line(&rest));)
        add_line(arena, &lines,
                 arena_printf(arena, "module load %s || exit 3", shell_quote(arena, module)));
    // Some versions of srun inherit the CPUs per task, and some do not. mpirun uses srun to start
    // one daemon a node, and all of that node's ranks would have to share the daemon's CPUs.
    const char *launcher = option_text(site, "launcher");
    add_line(
        arena, &lines,
        launcher_is(arena, launcher, "mpirun") || launcher_is(arena, launcher, "mpiexec")
            ? "unset SRUN_CPUS_PER_TASK SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK"
            : "[ -z \"$SLURM_CPUS_PER_TASK\" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK");
    if (option_given(site, "setup"))
        add_line(arena, &lines, option_text(site, "setup"));
    return lines;
}

static Status write_script(const Submission *submission, const char **script) {
    Arena *arena = submission->arena;
    const char *launcher = option_text(&submission->site, "launcher");
    const LaunchPlan plan =
        submission->job.is_sweep
            ? (LaunchPlan){.argument = arena_printf(arena, "--launcher=%s", launcher)}
            : (LaunchPlan){launcher, submission->ranks, submission->ranks_a_node};
    const Replacement parts[] = {
        {"@DIRECTIVES@", directives(submission)},
        {"@SETUP@", setup_commands(&submission->site)},
        {"@DIRECTORY@", shell_quote(arena, submission->job.directory)},
        {"@LAUNCH@", shell_line(arena, launcher_arguments(&submission->job, plan))},
        {"@RESTARTS@",
         arena_printf(arena, "%" PRIu64, option_number(&submission->site, "restarts"))}};
    Bytes template;
    TRY(text_file_read(arena, resource_path(arena, "slurm/job.sbatch.in"), MAX_TEMPLATE_BYTES,
                       &template));
    *script = text_replace(arena, (const char *)template.items, parts, COUNT_OF(parts));
    return STATUS_OK;
}

Status slurm_submit(const BatchScript *script, bool quietly) {
    const Program sbatch = {(const char *[]){"sbatch", NULL}, script->text,
                            .output_to_log = quietly};
    int code = 0;
    if (run_program(&sbatch, &code) != STATUS_OK)
        return FAIL(STATUS_FAILED, "%s; submit from a login node, or see the script with --dry-run",
                    status_message());
    return code == 0 ? STATUS_OK
                     : FAIL(STATUS_FAILED, "sbatch refused the job; --dry-run prints the script");
}

static bool needs_cuda(const JobFile *job) {
    for (const Stage *stage = job->stages; stage < job->stages + job->stage_count; stage++)
        for (const Step *step = stage->steps; step < stage->steps + stage->step_count; step++)
            if (step->invocation.command->placement != ON_HOST &&
                strcmp(option_text(&step->invocation.options, "backend"), "cuda") == 0)
                return true;
    return false;
}

Status slurm_write_script(Arena *arena, const ScriptRequest *request, BatchScript *script) {
    Submission submission = {.arena = arena, .request = request, .site = {.arena = arena}};
    TRY(read_site(request->site, &submission.site));
    TRY(job_file_load(arena, &request->source, &submission.job));
    if (strpbrk(submission.job.directory, "\\\n\r"))
        return FAIL(
            STATUS_BAD_INPUT,
            "Slurm cannot write a log in %s, whose name has a backslash or a line break; rename it",
            submission.job.directory);
    TRY(choose_ranks(&submission));
    if (request->gpus_a_node)
        TRY(memory_check(arena, &submission.job, submission.ranks,
                         option_number(&submission.site, "gpu-memory") << 30));
    const uint64_t gpus = request->nodes * request->gpus_a_node;
    script->ranks = submission.ranks;
    script->needs_cuda = needs_cuda(&submission.job);
    script->idle_gpus = gpus - min_size(gpus, submission.ranks);
    return write_script(&submission, &script->text);
}
