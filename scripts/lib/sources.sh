# shellcheck shell=bash
# Lists the project's files for the linters and formatters.

PATH=$PWD/.deps/venv/bin:$PWD/.deps/tools/bin:$PATH

CLANG_FORMAT=$(type -P clang-format-22 || echo clang-format)
CLANG_TIDY=$(type -P clang-tidy-22 || echo clang-tidy)
export CLANG_FORMAT CLANG_TIDY

# Prints the files that match the pathspecs, tracked or new but not ignored, each followed by a NUL.
sources() {
    local file
    git ls-files -z --cached --others --exclude-standard -- "$@" | while IFS= read -r -d '' file; do
        if [[ -f $file ]]; then printf '%s\0' "$file"; fi
    done
}

# Runs a command on the files that `sources` listed, if there are any.
run_on_them() { xargs --null --no-run-if-empty "$@"; }
