#!/usr/bin/env bash
# Train on several machines. Run it on the login node: it fetches the weights and prepares the
# data there, then submits a job that saves and requeues itself at its time limit.
#   SLURM_OPTIONS="--nodes=2 --gpus-per-node=4 --cpus-per-task=16 --time=4:00:00" \
#       launch/slurm.sh CONFIG DATA RUN [key=value ...]
# A task may have one GPU or several.
# To pass data options, run `prepare` yourself and name its output.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
needs 3 "$#"
config=$1 data=$2 run=$3
shift 3

fetch_weights "$config" "$@"
if [ -z "$(find "$data" -maxdepth 4 -name dataset_info.json)" ]; then
    pollen_jax prepare "$data" --out "$run.data"
    data=$run.data
fi
submit "" train "$config" --data "$data" --out "$run" "$@" --distributed
