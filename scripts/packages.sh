# shellcheck shell=bash
# Sourced by the other scripts: installs system packages that are not there yet.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_packages NAME...: Debian package names.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not a Debian-like system: going on as if it had the equivalents of: $*" >&2
        return
    fi
    local name missing=()
    for name in "$@"; do
        dpkg-query -W -f '${Status}\n' "$name" 2>/dev/null | grep -q 'ok installed' || missing+=("$name")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get -qq update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}
