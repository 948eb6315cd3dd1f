# shellcheck shell=bash
# Installs Debian packages, where that needs no password.

apt_offers() {
    local candidate
    candidate=$(LC_ALL=C apt-cache policy "$1" | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
    [[ -n $candidate ]] && dpkg --compare-versions "$candidate" ge "$2"
}

install_from_debian() {
    on_path apt-get || return 0
    local name packages=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return 0
        apt=(sudo -n "${apt[@]}")
    fi
    say "missing: $*. Refreshing the list of Debian packages."
    "${apt[@]}" update || true
    for name in "$@"; do
        if apt_offers "${DEBIAN_PACKAGE[$name]}" "${MINIMUM[$name]:-0}"; then
            packages+=("${DEBIAN_PACKAGE[$name]}")
        fi
    done
    ((${#packages[@]})) || return 0
    say "installing Debian packages: ${packages[*]}"
    "${apt[@]}" install --yes --no-install-recommends "${packages[@]}" >/dev/null || say "apt-get failed"
}

# conda-forge has none. Unpacking Debian's needs no root, and starts no service.
unpack_pgbouncer() {
    local package folder=$PWD/.deps/pgbouncer
    [[ ! -x $folder/usr/sbin/pgbouncer && ! -x /usr/sbin/pgbouncer ]] && ! on_path pgbouncer || return 0
    mkdir -p "$folder"
    for package in libevent-2.1-7 libevent-2.1-7t64 libc-ares2 libcares2 pgbouncer; do
        if on_path apt-get && apt_offers "$package" 0; then
            (cd "$folder" && apt-get -qq download "$package" 2>/dev/null && dpkg -x "$package"_*.deb .) || true
        fi
    done
    [[ -x $folder/usr/sbin/pgbouncer ]] || say "without PgBouncer on PATH, the tests behind a pooler are skipped"
}
