#include <string.h>

#include "base/signals.h"
#include "cli/frame.h"
#include "cluster/job.h"

static void print_commands(void) {
    puts("Tessera proves neural networks in zero knowledge, and computes on encrypted data.\n\n"
         "usage: tessera COMMAND [options], alone or under mpirun or srun\n");
    for (const Command *const *command = all_commands; *command; command++)
        printf("  %-9s %s\n", (*command)->name, (*command)->purpose);
    puts("\n`tessera COMMAND --help` lists a command's options.\n"
         "Exit status: 0 done, 1 proof rejected, 2 wrong usage or an unusable file,\n"
         "3 failure while running, 75 stopped at a checkpoint.");
}

static void print_help(const Command *command) {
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
    options_print_help(common_options);
}

static bool is_help(const char *argument) {
    return strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;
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
    TRY(invocation_begin(arena, argv[1], invocation));
    for (int i = 2; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (is_help(argv[i])) {
            if (speak)
                print_help(invocation->command);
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
    return invocation_execute(invocation, world);
}

int main(int argc, char **argv) {
    Arena arena = {0};
    Invocation invocation = {0};
    Cluster world = cluster_alone(NULL);
    world.rank = launch_from_environment().rank;
    log_enable(world.rank == 0);
    signals_install();
    forbid_core_dumps();

    Status status = parse(&arena, argc, argv, world.rank == 0, &invocation);
    if (status == STATUS_OK && invocation.command)
        status = execute(&invocation, &world);
    if (status == STATUS_OK && (fflush(stdout) != 0 || ferror(stdout)))
        status = FAIL(STATUS_FAILED, "cannot write to standard output");
    if (status != STATUS_OK && world.rank == 0 && *status_message())
        log_failure();
    // Without MPI to hold it back, another rank's failure would make the launcher kill rank 0
    // before it had spoken. The job's status is then rank 0's.
    if (world.rank != 0 && !world.transport)
        status = STATUS_OK;
    job_stop(&world);
    arena_free(&arena);
    return (int)status;
}
