# shellcheck shell=bash
# Installs conda-forge's packages into .deps/.

find_conda() { type -P micromamba || type -P mamba || type -P conda; }

conda_install() {
    local conda=$1 prefix=$2 verb=create
    shift 2
    [[ ! -d $prefix/conda-meta ]] || verb=install
    say "installing from conda-forge into ${prefix#"$PWD/"}: $*"
    "$conda" "$verb" --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >/dev/null ||
        say "$conda failed"
}

# Some of conda-forge's builds of Lua come without a description for pkg-config.
describe_lua() {
    [[ -f $LIBRARY_PREFIX/include/lua.h ]] || return 0
    mkdir -p "$LIBRARY_PREFIX/lib/pkgconfig"
    cat >"$LIBRARY_PREFIX/lib/pkgconfig/lua5.4.pc" <<EOF
Name: Lua
Description: The Lua language engine
Version: 5.4
Cflags: -I$LIBRARY_PREFIX/include
Libs: -L$LIBRARY_PREFIX/lib -llua -lm
EOF
}

# A library that only came along with another must not displace the system's.
offer_only_what_the_system_lacks() {
    local name file
    for name in "${!MODULE[@]}"; do
        file=$LIBRARY_PREFIX/lib/pkgconfig/${MODULE[$name]}.pc
        if [[ -f $file ]]; then mv "$file" "$file.hidden"; fi
        if [[ -f $file.hidden ]] && ! is_present "$name"; then mv "$file.hidden" "$file"; fi
    done
}

# A second server for the tests, in a prefix of its own so that it does not displace the first.
install_postgres18() {
    local conda prefix=$PWD/.deps/postgres18
    [[ ! -x $prefix/bin/initdb && ! -x /usr/lib/postgresql/18/bin/initdb ]] || return 0
    if conda=$(find_conda); then
        conda_install "$conda" "$prefix" postgresql=18
    else
        say "without micromamba, mamba or conda on PATH, the tests on PostgreSQL 18 are skipped"
    fi
}

# Debian's is too old to speak AMQP 1.0 by itself.
install_rabbitmq() {
    local conda prefix=$PWD/.deps/rabbitmq
    [[ ! -x $prefix/lib/rabbitmq/sbin/rabbitmq-server ]] || return 0
    if conda=$(find_conda); then
        conda_install "$conda" "$prefix" "rabbitmq-server>=4"
    else
        say "without micromamba, mamba or conda on PATH, the tests on RabbitMQ are skipped"
    fi
}

install_from_conda() {
    local conda name programs=() libraries=()
    conda=$(find_conda) || return 0
    for name in "$@"; do
        [[ -v MODULE[$name] ]] || programs+=("${CONDA_PACKAGE[$name]}")
    done
    if ((${#programs[@]})); then conda_install "$conda" "$PROGRAM_PREFIX" "${programs[@]}"; fi
    for name in "$@"; do
        # Asked again, since pkg-config itself may have been missing until now.
        if [[ -v MODULE[$name] ]] && ! is_present "$name"; then libraries+=("${CONDA_PACKAGE[$name]}"); fi
    done
    ((${#libraries[@]})) || return 0
    conda_install "$conda" "$LIBRARY_PREFIX" "${libraries[@]}"
    describe_lua
    offer_only_what_the_system_lacks
}
