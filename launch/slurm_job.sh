#!/usr/bin/env bash
# The job that the other scripts submit: PYTHON, then the arguments of pollen-jax.
set -uo pipefail
python=$1
shift

export HF_HUB_OFFLINE=1 POLLEN_NEEDS_GPU=1
# In some versions of Slurm, srun does not inherit this, and would give each task one core.
[ -z "${SLURM_CPUS_PER_TASK:-}" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
export SLURM_KILL_BAD_EXIT=1  # or the other tasks would wait for one that has failed
# The last task of an array has the array's own number, which would stand for all its tasks.
job=$SLURM_JOB_ID
[ -z "${SLURM_ARRAY_TASK_ID:-}" ] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
out_of_time=
# Slurm sends USR1 shortly before the limit. The steps get TERM, on which they save and exit.
trap 'out_of_time=yes; scancel --signal=TERM "$job"' USR1
srun "$python" -m pollen_jax "$@" &
wait $!
status=$?
if [ -n "$out_of_time" ]; then
    wait $! || scontrol requeue "$job"
    exit
fi
exit "$status"
