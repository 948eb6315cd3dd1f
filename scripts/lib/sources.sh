# shellcheck shell=bash
# Lists the project's files for the linters and formatters.

PATH=$PWD/.deps/venv/bin:$PWD/.deps/tools/bin:$PATH

# Prints the files that match the pathspecs, tracked or new but not ignored, each followed by a NUL.
sources() {
    local file
    git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -r -d '' file; do
        if [[ -f $file ]]; then printf '%s\0' "$file"; fi
    done
}

# Runs a command on the files that `sources` listed, if there are any.
run_on_them() { xargs --null --no-run-if-empty "$@"; }
