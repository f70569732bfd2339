# shellcheck shell=bash
# Sourced by each set-up script. Everything that is not a system package goes under $runtimes.

setup_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=scripts/packages.sh
. "$setup_dir/../../scripts/packages.sh"

runtimes=${PROF_TEST_RUNTIMES:-${XDG_CACHE_HOME:-$HOME/.cache}/prof-tests}
mkdir -p "$runtimes"

# once NAME COMMAND...: makes $runtimes/NAME with COMMAND, unless that same command already did.
once() {
    local dir=$runtimes/$1
    shift
    [ "$(cat "$dir/.made-by" 2>/dev/null)" != "$*" ] || return 0
    echo "Setting up $dir" >&2
    rm -rf "${dir:?}"
    "$1" "$dir" "${@:2}"
    echo "$*" >"$dir/.made-by"
}

# python_env NAME REQUIREMENT...
python_env() { once "$1" make_python_env "${@:2}"; }
make_python_env() {
    need_packages python3 python3-venv ca-certificates
    /usr/bin/python3 -m venv "$1"
    "$1/bin/pip" install --quiet "${@:2}"
}

# conda_env NAME SPEC...: packages from conda-forge, installed by the rattler library.
conda_env() { once "$1" make_conda_env "${@:2}"; }
make_conda_env() {
    python_env tools "${tools[@]}"
    "$runtimes/tools/bin/python" "$setup_dir/conda_env.py" "$@"
}

tools=(py-rattler==0.30.2 ruff==0.17.9 mypy==2.5.0)
