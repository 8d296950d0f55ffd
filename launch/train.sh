#!/usr/bin/env bash
# Train on all of this machine's GPUs. The same command again resumes.
#   launch/train.sh CONFIG DATA RUN [key=value ...]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
needs 3 "$#"
export POLLEN_NEEDS_GPU=1
exec "$python" -m pollen_jax train "$1" --data "$2" --out "$3" "${@:4}"
