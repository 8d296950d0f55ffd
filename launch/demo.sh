#!/usr/bin/env bash
# Set everything up in .venv, and run the demo.
#   launch/demo.sh [--out DIR]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
pollen_jax demo "$@"
