# Sourced by the other scripts: sets $root, and $python to an interpreter that has pollen-jax.
# That is $POLLEN_PYTHON if it is set, or else the checkout's .venv, which is made on first use
# and brought up to date when pyproject.toml or the extras change. $POLLEN_EXTRAS names extras.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
python="${POLLEN_PYTHON:-$root/.venv/bin/python}"

if [ -z "${POLLEN_PYTHON:-}" ]; then
    stamp="$root/.venv/installed-${POLLEN_EXTRAS:-core}"
    if ! cmp -s "$root/pyproject.toml" "$stamp"; then
        echo "Installing pollen-jax into $root/.venv" >&2
        [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
        "$python" -m pip install --quiet --disable-pip-version-check \
            --editable "$root${POLLEN_EXTRAS:+[$POLLEN_EXTRAS]}" >&2
        cp "$root/pyproject.toml" "$stamp"
    fi
fi

pollen_jax() { "$python" -m pollen_jax "$@"; }

# A GPU machine must not spend its hours on the CPU because the CUDA build is missing.
require_gpu() {
    [ "${JAX_PLATFORMS:-}" = cpu ] ||
        "$python" -c 'import jax, sys; sys.exit(jax.default_backend() == "cpu")' || {
        echo "JAX finds no GPU. Set POLLEN_EXTRAS=cuda (or cuda13), or JAX_PLATFORMS=cpu to do without." >&2
        exit 2
    }
}

# Usage: needs COUNT "$#". Prints the script's own heading if there are too few arguments.
needs() {
    [ "$2" -ge "$1" ] || { sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2; exit 2; }
}
