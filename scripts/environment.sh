# Sourced by the scripts beside it.

# Tests and benchmarks start hundreds of processes, and without a cache each would compile the project again.
unset PYTHONDONTWRITEBYTECODE

# prepare_environment FOLDER PIP_ARGUMENTS...: make a virtual environment, unless it is up to date.
# Call it from the top of the checkout.
prepare_environment() {
    local folder=$1 python=${PYTHON:-python3} stamp
    shift
    stamp="$PWD $* $(cat pyproject.toml setup.py | cksum)"
    [ "$(cat "$folder/stamp" 2>/dev/null)" = "$stamp" ] && return

    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "Blackboard needs Python 3.11 or later. Name one with PYTHON=python3.12." >&2
        exit 1
    fi
    echo "Setting up $folder. This happens once." >&2
    [ -x "$folder/bin/python" ] || "$python" -m venv "$folder"
    # Dependency groups need pip 25.1.
    "$folder/bin/python" -m pip install --quiet --quiet "pip>=25.1" >&2
    "$folder/bin/python" -m pip install --quiet --quiet "$@" >&2
    echo "$stamp" >"$folder/stamp"
}
