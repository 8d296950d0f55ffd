# Sourced by the other scripts: sets $root, and $python to an interpreter that has pollen-jax.
# That is $POLLEN_PYTHON if it is set, or else the checkout's .venv, which is made on first use
# and brought up to date when pyproject.toml or the extras change. $POLLEN_EXTRAS names extras.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
python="${POLLEN_PYTHON:-$root/.venv/bin/python}"
stamp="$root/.venv/installed-${POLLEN_EXTRAS:-core}"

is_installed() { cmp -s "$root/pyproject.toml" "$stamp"; }

if [ -z "${POLLEN_PYTHON:-}" ] && ! is_installed; then
    {
        # The tasks of a job array start together. One installs, and the others wait here.
        # Python takes the lock, since macOS has no flock command.
        "${PYTHON:-python3}" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
        if ! is_installed; then
            echo "Installing pollen-jax into $root/.venv" >&2
            [ -x "$python" ] || "${PYTHON:-python3}" -m venv "$root/.venv"
            "$python" -m pip install --quiet --disable-pip-version-check \
                --editable "$root${POLLEN_EXTRAS:+[$POLLEN_EXTRAS]}" >&2
            cp "$root/pyproject.toml" "$stamp"
        fi
    } 9> "$root/.venv.lock"
fi

pollen_jax() { "$python" -m pollen_jax "$@"; }

# Usage: fetch_weights CONFIG "$@". Of a command's arguments, `fetch` takes settings and plugins.
fetch_weights() {
    local kept=("$1") previous=
    for argument in "${@:2}"; do
        case $previous:$argument in
            --plugin:*) kept+=(--plugin "$argument") ;;
            *:--plugin=*) kept+=("$argument") ;;
            *:-*) ;;
            *:*=*) kept+=("$argument") ;;
        esac
        previous=$argument
    done
    pollen_jax fetch "${kept[@]}" > /dev/null
}

# Usage: needs COUNT "$#". Prints the script's own heading if there are too few arguments.
needs() {
    [ "$2" -ge "$1" ] || { sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2; exit 2; }
}

# Usage: submit "OPTIONS" ARGUMENTS. A Slurm job runs pollen-jax with the arguments, and requeues at
# its time limit. The user's SLURM_OPTIONS overrule the options.
submit() {
    # shellcheck disable=SC2086  # the options are meant to be split
    exec sbatch --job-name=pollen-jax $1 --requeue --signal=B:USR1@300 --open-mode=append \
        ${SLURM_OPTIONS:-} "$root/launch/slurm_job.sh" "$python" "${@:2}"
}

# Usage: submit_array ARGUMENTS. Each task runs pollen-jax with them.
submit_array() {
    local gpus=--gpus=1
    [ "${JAX_PLATFORMS:-}" != cpu ] || gpus=
    submit "--array=1-8 --ntasks=1 --cpus-per-task=8 $gpus" "$@"
}
