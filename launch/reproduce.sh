#!/usr/bin/env bash
# From the Kaggle zip to the paper's three tables and its figure: 60 runs, shared among this
# machine's GPUs. The same command again resumes.
#   launch/reproduce.sh KAGGLE_ZIP OUT [--split-by content] [key=value ...]
# As a Slurm array, each task does its share:
#   sbatch --array=0-19 --gpus=1 --wrap "launch/reproduce.sh KAGGLE_ZIP OUT"
set -euo pipefail
POLLEN_EXTRAS="${POLLEN_EXTRAS:+$POLLEN_EXTRAS,}umap"
source "$(dirname "$0")/environment.sh"
needs 2 "$#"
export POLLEN_NEEDS_GPU=1
experiment=(experiment experiments/paper --data "$1" --out "$2" "${@:3}")

if [ -n "${SLURM_ARRAY_TASK_ID:-}" ]; then
    task=$((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))
    exec "$python" -m pollen_jax "${experiment[@]}" --shard "$task/$SLURM_ARRAY_TASK_COUNT"
fi

count=$("$python" -c 'import jax; print(jax.device_count())')
IFS=, read -ra gpus <<< "${CUDA_VISIBLE_DEVICES:-$(seq -s, 0 $((count - 1)))}"
workers=()
trap 'kill "${workers[@]}"' INT TERM
for ((shard = 0; shard < count; shard++)); do
    CUDA_VISIBLE_DEVICES="${gpus[shard]}" \
        "$python" -m pollen_jax "${experiment[@]}" --shard "$shard/$count" &
    workers+=($!)
done
status=0
for worker in "${workers[@]}"; do wait "$worker" || status=$?; done
exit "$status"
