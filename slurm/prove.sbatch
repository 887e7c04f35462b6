#!/bin/bash
# Proves a batch, over as many time limits as it takes, and verifies the proof.
# With tessera on the PATH, after `tessera commit net.h5`: sbatch prove.sbatch net.h5 x.npy proof.h5
# Further arguments go to `tessera prove`.
#SBATCH --job-name=tessera-prove
#SBATCH --nodes=2
#SBATCH --time=1:00:00
# One rank per GPU. Every rank must see all of its node's GPUs.
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --gpu-bind=none
# NCCL keeps a thread busy beside the rank's own. A memory of 0 is all that the node has.
#SBATCH --cpus-per-task=2
#SBATCH --mem=0
# Five minutes before the limit the ranks are told to stop at a checkpoint, with status 75.
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

model=$1 input=$2 proof=$3
shift 3
export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
backend=${TESSERA_BACKEND:-cuda} # without a usable GPU the job fails, and does not crawl

srun --mpi=pmix --kill-on-bad-exit=1 tessera prove "$model" --backend "$backend" \
    --input "$input" --checkpoint "$proof.checkpoint" -o "$proof" "$@"
status=$?
[ $status = 75 ] && scontrol requeue "$SLURM_JOB_ID"
[ $status = 0 ] || exit $status

tessera verify "$proof" --model "${model%.h5}.pub.h5" --input "$input"
