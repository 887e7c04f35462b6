#!/bin/bash
# Tests a site. With tessera on the PATH: sbatch doctor.sbatch [DIR]
#SBATCH --job-name=tessera-doctor
#SBATCH --nodes=2
#SBATCH --time=5
# One rank a GPU. Every rank must see all of its node's GPUs, or NCCL cannot connect them.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --gpu-bind=none
# NCCL keeps a thread busy beside the rank's own. A memory of 0 is all that the node has.
#SBATCH --cpus-per-task=2
#SBATCH --mem=0

export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
[[ $* == *--backend* ]] || set -- --backend "${TESSERA_BACKEND:-cuda}" "$@"

srun --mpi=pmix --kill-on-bad-exit=1 tessera doctor "$@"
