#!/usr/bin/env bash
# Build POLLEN20L-det's three sets with TFDS's own command, which needs TensorFlow.
#   launch/build_tfds.sh KAGGLE_ZIP_OR_FOLDER [options of `tfds build`, such as --data_dir DIR]
set -euo pipefail
POLLEN_EXTRAS="${POLLEN_EXTRAS:+$POLLEN_EXTRAS,}tfds"
source "$(dirname "$0")/environment.sh"
needs 1 "$#"
# TFDS's command would fail before it loads any code of ours, with a traceback.
if ! "$python" -c 'import importlib.util as u, sys; sys.exit(not u.find_spec("tensorflow"))'; then
    echo "Error: This needs the extra 'tfds'. In pollen-jax's folder, run: pip install '.[tfds]'" \
        "Or use launch/prepare.sh, which builds the same sets without it." >&2
    exit 2
fi
exec "$python" -m tensorflow_datasets.scripts.cli.main build --imports pollen_jax.data.builders \
    pollen20ldet --manual_dir "$@"
