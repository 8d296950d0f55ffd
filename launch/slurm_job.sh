#!/usr/bin/env bash
# The job that launch/slurm.sh submits: PYTHON, then the arguments of pollen-jax.
set -uo pipefail
python=$1
shift

export HF_HUB_OFFLINE=1 POLLEN_NEEDS_GPU=1
# In some versions of Slurm, srun does not inherit this, and would give each task one core.
[ -z "${SLURM_CPUS_PER_TASK:-}" ] || export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK
export SLURM_KILL_BAD_EXIT=1  # or the other tasks would wait for one that has failed
out_of_time=
# Slurm sends USR1 shortly before the limit. The steps get TERM, on which they save and exit.
trap 'out_of_time=yes; scancel --signal=TERM "$SLURM_JOB_ID"' USR1
srun "$python" -m pollen_jax "$@" --distributed &
wait $!
status=$?
if [ -n "$out_of_time" ]; then
    wait $! || scontrol requeue "$SLURM_JOB_ID"
    exit
fi
exit "$status"
