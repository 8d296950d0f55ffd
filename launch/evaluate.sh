#!/usr/bin/env bash
# Score a run, with its tables and figures in RUN/evaluation.
#   launch/evaluate.sh RUN DATA [options of `evaluate`]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
needs 2 "$#"
pollen_jax evaluate "$1" --data "$2" "${@:3}"
