#!/usr/bin/env bash
# Prepare POLLEN20L-det's three sets of taxa, with one split, as OUT/pollen20l, OUT/pollen13l
# and OUT/honey8.
#   launch/prepare.sh KAGGLE_ZIP_OR_FOLDER OUT [options of `prepare`]
set -euo pipefail
source "$(dirname "$0")/environment.sh"
needs 2 "$#"
for subset in pollen20l pollen13l honey8; do
    pollen_jax prepare "$1" --subset "$subset" --out "$2/$subset" "${@:3}"
done
