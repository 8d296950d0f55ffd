#!/usr/bin/env bash
# Set everything up in .venv, and open the app in a browser.
#   launch/app.sh [FOLDER] [--port N] [--no-browser]
set -euo pipefail
POLLEN_EXTRAS="${POLLEN_EXTRAS:-slides}"
source "$(dirname "$0")/environment.sh"
pollen_jax app "$@"
