#include <string.h>
#include <unistd.h>

#include "base/signals.h"
#include "cli/command.h"
#include "cluster/job.h"
#include "command/frame.h"
#include "command/programs.h"
#include "files/request_text.h"

enum { SECONDS_TO_SPEAK = 2 };

static void print_commands(void) {
    puts("Tessera proves neural networks in zero knowledge, and computes on encrypted data.\n\n"
         "usage: tessera COMMAND [options], alone or under mpirun or srun\n");
    for (const Command *const *command = all_commands; *command; command++)
        printf("  %-9s %s\n", (*command)->name, (*command)->purpose);
    puts("\n`tessera COMMAND --help` lists a command's options.\n"
         "Exit status: 0 done, 1 proof rejected, 2 wrong usage or an unusable file,\n"
         "3 failure while running, 75 stopped at a checkpoint.");
}

static void print_help(const Invocation *invocation) {
    const Command *command = invocation->command;
    printf("usage: tessera %s", command->name);
    for (const Option *option = command->options; option && option->name; option++)
        if (option->positional)
            printf(option->required ? " %s" : " [%s]", option->value);
        else if (option->required && strcmp(option->name, "output") == 0)
            printf(" -o %s", option->value);
        else if (option->required)
            printf(" --%s %s", option->name, option->value);
    printf(" [options]\n\n%s\n\n", command->purpose);
    if (command->details)
        printf("%s\n\n", command->details);
    options_print_help(command->options);
    puts("\nFor every command:");
    for (const Option *common = common_options; common->name; common++)
        if (options_find(&invocation->options, common->name)->option == common)
            options_print_help((const Option[]){*common, {0}});
}

static bool is_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
}

// Whether the arguments name nothing to work on: they ask for help, or are every command's options.
static bool only_ask_for_help(const Options *options, int count, char **arguments) {
    for (int i = 0; i < count; i++) {
        if (is_help(arguments[i]))
            continue;
        const Setting *setting =
            strncmp(arguments[i], "--", 2) == 0 ? options_find(options, arguments[i] + 2) : NULL;
        if (!setting || !option_is_common(setting->option))
            return false;
        i += setting->option->kind != OPTION_FLAG;
    }
    return true;
}

// Leaves `invocation->command` NULL when there is nothing to execute.
static Status parse(Arena *arena, int argc, char **argv, bool speak, Invocation *invocation) {
    if (argc < 2)
        return FAIL(STATUS_BAD_INPUT, "no command; `tessera --help` lists them");
    if (is_help(argv[1]) || strcmp(argv[1], "help") == 0) {
        if (speak)
            print_commands();
        return STATUS_OK;
    }
    if (strcmp(argv[1], "--version") == 0) {
        if (speak)
            puts("tessera " TESSERA_VERSION);
        return STATUS_OK;
    }
    TRY(invocation_begin(arena, all_commands, argv[1], invocation));
    for (int i = 2; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (is_help(argv[i])) {
            if (speak)
                print_help(invocation);
            if (invocation->command->gives_verdict &&
                !only_ask_for_help(&invocation->options, argc - 2, argv + 2))
                return FAIL(STATUS_BAD_INPUT, "nothing was checked, since %s asks for help",
                            argv[i]);
            invocation->command = NULL;
            return STATUS_OK;
        }
    if (options_parse(&invocation->options, argc - 2, argv + 2) != STATUS_OK)
        return FAIL(STATUS_BAD_INPUT, "%s; see `tessera %s --help`", status_message(), argv[1]);
    return invocation_check(invocation);
}

static Status execute(const Invocation *invocation, Cluster *world) {
    if (command_uses_ranks(invocation->command))
        TRY(job_start(world));
    else if (world->rank != 0)
        (void)fprintf(stderr, "rank %d does nothing: `%s` runs on rank 0 alone\n", world->rank,
                      invocation->command->name);
    return invocation_execute(invocation, world);
}

// A launcher's tasks may each have been given a proof of their own, or a misspelt command.
static bool stands_alone(const char *name) {
    for (const Command *const *command = all_commands; *command; command++)
        if (strcmp((*command)->name, name) == 0)
            return (*command)->gives_verdict;
    return !is_help(name) && strcmp(name, "help") != 0 && strcmp(name, "--version") != 0;
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Invocation invocation = {0};
    Cluster world = cluster_alone(NULL);
    if (argc > 1 && !stands_alone(argv[1]))
        world.rank = launch_from_environment().rank;
    log_enable(world.rank == 0);
    text_use_service(ask_python_about_text);
    signals_install();
    forbid_core_dumps();

    Status status = parse(&arena, argc, argv, world.rank == 0, &invocation);
    if (status == STATUS_OK && invocation.command)
        status = execute(&invocation, &world);
    if (status == STATUS_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL(STATUS_FAILED, "cannot write to standard output");
    if (status != STATUS_OK && world.rank == 0 && *status_message())
        log_failure();
    signals_keep_status((int)status); // before MPI's end, which no rank leaves until all have come
    // Without MPI to hold it back, another rank's failure would make the launcher kill rank 0
    // before it had spoken.
    if (status != STATUS_OK && world.rank != 0 && !world.transport)
        sleep(SECONDS_TO_SPEAK);
    job_stop(&world);
    arena_free(&arena);
    return (int)status;
}
