#!/usr/bin/env bash
# From the Kaggle zip to the paper's three tables and its figure: 60 runs, shared among this
# machine's GPUs or, with --slurm, among the tasks of an array. See launch/experiment.sh.
#   launch/reproduce.sh [--slurm] KAGGLE_ZIP OUT [--split-by content] [key=value ...]
set -euo pipefail
slurm=()
[ "${1:-}" != --slurm ] || { slurm=(--slurm); shift; }
[ "$#" -ge 2 ] || { sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2; exit 2; }
exec "$(dirname "$0")/experiment.sh" ${slurm[@]+"${slurm[@]}"} experiments/paper "$@"
