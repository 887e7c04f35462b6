#include "command/frame.h"

#include <string.h>

#include "base/text.h"
#include "cluster/job.h"
#include "cluster/phases.h"
#include "cluster/shared_file.h"
#include "output/checkpoint.h"
#include "output/together.h"

const Option common_options[] = {
    {"backend", OPTION_CHOICE, "auto|cpu|cuda", .help = "where to compute", .fallback = "auto"},
    {"json", OPTION_FLAG, .help = "print the summary as one JSON object"},
    {"share-gpu", OPTION_FLAG, .help = "let ranks share a GPU; slow, for tests"},
    {"io", OPTION_CHOICE, "mpi|rank0", .help = "who writes results", .fallback = "mpi"},
    {"profile", OPTION_FLAG, .help = "record timings even in a file that hides secrets"},
    {"force", OPTION_FLAG, .help = "let a result replace a key or a trained model"},
    {"seed", OPTION_NUMBER, "N", .help = "fixed randomness, for tests; nothing stays secret"},
    {0}};

bool option_is_common(const Option *option) {
    for (const Option *common = common_options; common->name; common++)
        if (option == common)
            return true;
    return false;
}

Status invocation_begin(Arena *arena, const Command *const *commands, const char *name,
                        Invocation *invocation) {
    Nearest nearest = {.word = name};
    for (const Command *const *command = commands; *command; command++) {
        nearest_offer(&nearest, (*command)->name);
        if (strcmp((*command)->name, name) != 0)
            continue;
        *invocation = (Invocation){.command = *command, .options = {.arena = arena}};
        options_add(&invocation->options, (*command)->options);
        options_add(&invocation->options, common_options);
        return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT, "unknown command '%s'; the nearest is '%s'", name, nearest.best);
}

static Status check_not_overwritten(const Options *options, const Setting *output) {
    for (size_t i = 0; i < options->count; i++) {
        const Setting *other = &options->settings[i];
        const OptionKind kind = other->option->kind;
        if (other != output && other->text && (kind == OPTION_INPUT || kind == OPTION_OUTPUT) &&
            paths_name_one_file(output->text, array_spec_file(options->arena, other->text)))
            return FAIL(STATUS_BAD_INPUT,
                        "%s is both the %s and the %s, and would be lost; choose another name",
                        output->text, other->option->name, output->option->name);
    }
    return STATUS_OK;
}

Status invocation_check(const Invocation *invocation) {
    const Options *options = &invocation->options;
    for (size_t i = 0; i < options->count; i++)
        if (options->settings[i].option->kind == OPTION_OUTPUT && options->settings[i].text)
            TRY(check_not_overwritten(options, &options->settings[i]));
    return invocation->command->check ? invocation->command->check(options) : STATUS_OK;
}

bool command_uses_ranks(const Command *command) {
    return command->placement != ON_HOST && command->placement != ON_ONE_DEVICE;
}

static bool is_not_seed(const Option *option) {
    return strcmp(option->name, "seed") != 0;
}

bool option_affects_result(const Option *option) {
    return !option_is_common(option) || strcmp(option->name, "seed") == 0;
}

static Digest command_digest(const Invocation *invocation) {
    Blake2s hash = blake2s_begin();
    blake2s_update(&hash, invocation->command->name, strlen(invocation->command->name) + 1);
    for (const char **word = options_arguments(&invocation->options, option_affects_result); *word;
         word++)
        blake2s_update(&hash, *word, strlen(*word) + 1);
    return blake2s_end(&hash);
}

// A command that has a --force of its own gives it a narrower meaning.
static bool forces_replacement(const Options *options) {
    const Setting *force = options_find(options, "force");
    return force->given && option_is_common(force->option);
}

// Before any result is created, so that none can take the place of an input that is opened later.
static void note_named_files(const Options *options) {
    for (const Setting *at = options->settings; at < options->settings + options->count; at++)
        if (at->text && at->option->kind == OPTION_INPUT)
            touched_note_read(array_spec_file(options->arena, at->text));
        else if (at->text && at->option->kind == OPTION_OUTPUT)
            touched_note_written(at->text);
}

// An earlier command may have written them from another node.
static void look_again_at_named_files(const Options *options) {
    for (const Setting *at = options->settings; at < options->settings + options->count; at++) {
        const OptionKind kind = at->option->kind;
        if (at->text && (kind == OPTION_INPUT || kind == OPTION_OUTPUT || kind == OPTION_PATH))
            shared_file_look_again(at->text);
    }
}

static Status open_device(Call *call, Device *device) {
    Cluster *cluster = call->cluster;
    const BackendChoice choice = (BackendChoice)option_choice(call->options, "backend");
    TRY(job_open_device(cluster, choice, option_given(call->options, "share-gpu"), device));
    if (choice == CHOOSE_AUTO)
        log_note("back end: %s (%s), %d rank%s", device->backend == BACKEND_CUDA ? "cuda" : "cpu",
                 device->name, cluster->size, cluster->size == 1 ? "" : "s");
    return STATUS_OK;
}

static Status start_and_run(const Command *command, Call *call, Device *device) {
    if (call->run->seeded && command->placement != ON_RANKS_WITHOUT_DEVICE)
        log_warning("--seed makes the randomness predictable: nothing written is secret");
    if (command->placement == ON_POWER_OF_TWO_RANKS)
        TRY(cluster_require_power_of_two(call->cluster, command->name));
    cluster_phase(call->cluster, "start");
    if (command->placement != ON_HOST && command->placement != ON_RANKS_WITHOUT_DEVICE)
        TRY(open_device(call, device));
    call->cluster->counters = (ClusterCounters){0};
    cluster_phase(call->cluster, "prepare");
    TRY(command->run(call));
    if (*call->run->rests_on_seed)
        summary_text(call->summary, "seeded", "rests on --seed, so nothing in it is secret");
    return call->cluster->device ? device_wait(device) : STATUS_OK;
}

static Status run_to_completion(const Command *command, Call *call, Device *device) {
    look_again_at_named_files(call->options);
    note_named_files(call->options);
    const Status status = start_and_run(command, call, device);
    return call->run->completion->found_done ? STATUS_OK : status;
}

// On rank 0, once the command has ended well on all.
static Status complete(const Invocation *invocation, Completion *completion) {
    if (!completion->found_done)
        TRY(together_publish(completion));
    if (completion->checkpoint)
        checkpoint_remove_directory(completion->checkpoint);
    touched_watch(NULL);
    return invocation->record ? invocation->record(invocation->context, completion->touched)
                              : STATUS_OK;
}

Status invocation_execute(const Invocation *invocation, Cluster *world) {
    const Command *command = invocation->command;
    const Options *options = &invocation->options;
    Arena arena = {0};
    Device device;
    Cluster cluster = command_uses_ranks(command) ? *world : cluster_alone(NULL);
    cluster.phases = ARENA_ALLOC(&arena, Phases, 1);
    Summary summary = {.arena = &arena, .collected = invocation->collector != NULL};
    Completion completion = {.arena = &arena,
                             .command = command_digest(invocation),
                             .touched = touched_new(&arena),
                             .summary = &summary};
    Touched *outer = touched_watch(completion.touched);
    const Run run = {.cluster = &cluster,
                     .command = command->name,
                     .command_line =
                         arena_printf(&arena, "tessera %s %s", command->name,
                                      shell_line(&arena, options_arguments(options, is_not_seed))),
                     .label = invocation->label,
                     .step = invocation->step,
                     .completion = &completion,
                     .force = forces_replacement(options),
                     .owns_checkpoint = invocation->owns_checkpoint,
                     .rests_on_seed = ARENA_ALLOC(&arena, bool, 1),
                     .seeded = option_given(options, "seed"),
                     .seed = option_number(options, "seed"),
                     .profile = option_given(options, "profile"),
                     .through_rank0 = strcmp(option_text(options, "io"), "rank0") == 0};
    Call call = {&arena, options, &summary, &cluster, &run};

    const char *outer_command = log_command(command->name);
    const bool takes_part =
        command_uses_ranks(command) || command->gives_verdict || world->rank == 0;
    Status status =
        job_conclude(world, takes_part ? run_to_completion(command, &call, &device) : STATUS_OK);
    if (status == STATUS_OK)
        status =
            cluster_agree(world, world->rank == 0 ? complete(invocation, &completion) : STATUS_OK);
    if (status != STATUS_OK && completion.has_waiting) // it speaks of files that have no names
        summary = (Summary){.arena = &arena};

    const bool json = option_given(options, "json");
    log_command(outer_command);
    if (status != STATUS_OK && json)
        summary_failure(&summary, status);
    if (invocation->collector)
        summary_append(invocation->collector, "summary", &summary);
    else if (world->rank == 0 && (status == STATUS_OK || json))
        summary_print(&summary, json, stdout);
    if (status == STATUS_OK)
        together_close(&completion);
    touched_watch(outer);
    cluster.phases = NULL;
    arena_free(&arena);
    job_close_device(&cluster);
    return status;
}
