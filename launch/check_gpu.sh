#!/usr/bin/env bash
# Check this machine's GPUs, and write the verdict and the timings to gpu-check.json.
#   launch/check_gpu.sh [options of `check-gpu`]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
pollen_jax check-gpu "$@"
