#!/usr/bin/env bash
# Set everything up in .venv, and run the tests.
#   launch/test.sh [pytest's options]
set -euo pipefail
POLLEN_EXTRAS="${POLLEN_EXTRAS:-test}"
source "$(dirname "$0")/environment.sh"
cd "$root"
"$python" -m pytest --numprocesses=2 --dist=worksteal "$@"
