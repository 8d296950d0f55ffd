#!/usr/bin/env bash
# Share one count among the tasks of a Slurm array. The same command again resumes, or adds tasks.
#   launch/slurm_count.sh predict RUN PATH... --out DIR [options of `predict`]
#   launch/slurm_count.sh find PATH... --out DIR [options of `find`]
# Run it on the login node. It submits 8 tasks, each with a GPU and 8 cores. SLURM_OPTIONS
# overrules those, as in SLURM_OPTIONS="--array=1-20". With JAX_PLATFORMS=cpu they get no GPU.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
case ${1:-} in
    predict) needs 4 "$#" ;;
    find) needs 3 "$#"; fetch_weights quick ;;  # The tasks may have no network.
    *) needs 1 0 ;;
esac
submit_array "$1" --shared "${@:2}"
