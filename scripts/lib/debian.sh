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
