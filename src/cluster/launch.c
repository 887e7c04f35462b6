// A shell that srun started keeps that step's variables, and hands them to everything it starts,
// later steps included. So a launcher's variables count only if they are about this process.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cluster/job.h"

// -1 if it is not set.
static int number_in(const char *variable) {
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : -1;
}

// Of size 0 unless both are set.
static Launch place_in(const char *rank, const char *size) {
    return getenv(rank) && getenv(size) ? (Launch){number_in(rank), number_in(size)} : (Launch){0};
}

// A later step inherits the number of PMI's socket, but not the socket.
static bool has_pmi_socket(void) {
    struct stat facts;
    return fstat(number_in("PMI_FD"), &facts) == 0 && S_ISSOCK(facts.st_mode);
}

// Slurm names a step's namespace slurm.pmix.JOB.STEP.
static bool step_has_pmix(void) {
    static const char slurms[] = "slurm.pmix.";
    const char *name = getenv("PMIX_NAMESPACE");
    if (name && strncmp(name, slurms, strlen(slurms)) == 0)
        return strtol(strrchr(name, '.') + 1, NULL, 10) == number_in("SLURM_STEP_ID");
    return getenv("PMIX_RANK") != NULL;
}

// Only the first task of `srun --pty` has a terminal. An interactive shell there gives each command
// a process group of its own, which a script that wraps the program on every task does not.
static bool typed_at_a_prompt(void) {
    if (!getenv("SLURM_PTY_PORT") || getpgrp() == number_in("SLURM_TASK_PID"))
        return false;
    const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    return terminal >= 0 && close(terminal) == 0;
}

Launch launch_from_environment(void) {
    // mpirun inside an allocation also hands down the variables of its daemons' step.
    const Launch open_mpi = place_in("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
    if (open_mpi.size)
        return open_mpi;
    // A batch script has SLURM_NTASKS, but only srun's tasks have SLURM_STEP_NUM_TASKS.
    Launch step = place_in("SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
    const Launch pmi = place_in("PMI_RANK", "PMI_SIZE");
    const bool agree = pmi.rank == step.rank && pmi.size == step.size;
    if (pmi.size && !agree && (!step.size || has_pmi_socket()))
        return pmi;
    if (!step.size || typed_at_a_prompt())
        return (Launch){.size = 1};
    const bool has_pmi = agree && (!getenv("PMI_FD") || has_pmi_socket());
    step.lacks_process_manager = !has_pmi && !step_has_pmix();
    return step;
}
