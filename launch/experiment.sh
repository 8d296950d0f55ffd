#!/usr/bin/env bash
# Run a grid of models and seeds, with one process on each of this machine's GPUs. Each process
# takes the next run that is free. The same command again resumes.
#   launch/experiment.sh [--slurm] EXPERIMENT DATA OUT [options of `experiment`] [key=value ...]
# With --slurm, run it on the login node. It installs and fetches the weights there, then submits
# an array of 8 tasks, each with a GPU and 8 cores, that save and requeue at their time limit.
# SLURM_OPTIONS overrules those, as in SLURM_OPTIONS="--array=1-20 --time=4:00:00".
set -euo pipefail
POLLEN_EXTRAS="${POLLEN_EXTRAS:+$POLLEN_EXTRAS,}umap"
source "$(dirname "$0")/environment.sh"
use_slurm=
[ "${1:-}" != --slurm ] || { use_slurm=yes; shift; }
needs 3 "$#"
export POLLEN_NEEDS_GPU=1
experiment=(experiment "$1" --data "$2" --out "$3" "${@:4}")

# A task of an array that the user has submitted.
[ -z "${SLURM_ARRAY_TASK_ID:-}" ] || exec "$python" -m pollen_jax "${experiment[@]}"

fetch_weights "$1" "${@:4}"
if [ -n "$use_slurm" ]; then
    [ -e "$2" ] || { echo "Error: $2: no such file or folder." >&2; exit 2; }
    submit_array "${experiment[@]}"
fi

count=$("$python" -c 'import jax; print(jax.device_count())')
IFS=, read -ra gpus <<< "${CUDA_VISIBLE_DEVICES:-$(seq -s, 0 $((count - 1)))}"
workers=()
trap 'kill "${workers[@]}"' INT TERM
for gpu in "${gpus[@]}"; do
    CUDA_VISIBLE_DEVICES=$gpu "$python" -m pollen_jax "${experiment[@]}" &
    workers+=($!)
done
status=0
for worker in "${workers[@]}"; do wait "$worker" || status=$?; done
exit "$status"
