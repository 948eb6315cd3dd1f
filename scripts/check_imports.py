"""Checks that includes point only down the layers of src/, and that each driver stays in its own folder."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent
LAYERS = ["cli", "api", "app", "admin", "flow", "inputs", "listener", "resources", "store", "txn", "message", "base"]
DRIVER_FOLDERS = {
    "sql.h": "resources/odbc",
    "sqlext.h": "resources/odbc",
    "librdkafka/": "resources/kafka",
    "rdkafka": "resources/kafka",
    "proton/": "resources/amqp",
    "libpq": "resources/postgres",
}
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)[">]')


def resource_of(path: PurePosixPath) -> str | None:
    """Files directly in src/resources belong to no one resource."""
    return path.parts[1] if path.parts[0] == "resources" and len(path.parts) > 2 else None


def check_system_include(source: PurePosixPath, header: str) -> str | None:
    for prefix, folder in DRIVER_FOLDERS.items():
        if header.startswith(prefix) and not source.is_relative_to(f"src/{folder}"):
            return f"a driver's header belongs in src/{folder} only"
    if (ROOT / "src" / header).is_file():
        return "headers of src/ are included in quotes"
    return None


def check_project_include(source: PurePosixPath, header: PurePosixPath) -> str | None:
    if not source.is_relative_to("src"):
        return "a public header includes only <txflow/...> and system headers"
    if len(header.parts) < 2 or header.parts[0] not in LAYERS or ".." in header.parts:
        return 'write it as "layer/file.h", relative to src/, or as <txflow/file.h>'
    source = source.relative_to("src")
    layer, included = source.parts[0], header.parts[0]
    if layer == "cli" and included != "cli":
        return "src/cli includes only <txflow/...> and its own headers"
    if LAYERS.index(included) < LAYERS.index(layer):
        return f"{layer} is below {included}"
    if resource_of(source) and resource_of(header) not in (None, resource_of(source)):
        return "one resource never includes another"
    return None


def violations(source: PurePosixPath) -> Iterator[str]:
    if source.is_relative_to("src") and source.parts[1] not in LAYERS:
        yield f"{source}: is in none of the layers {', '.join(LAYERS)}"
        return
    for number, line in enumerate((ROOT / source).read_text().splitlines(), 1):
        if found := INCLUDE.match(line):
            bracket, header = found.groups()
            if bracket == "<":
                problem = check_system_include(source, header)
            else:
                problem = check_project_include(source, PurePosixPath(header))
            if problem:
                yield f"{source}:{number}: {line.strip()}: {problem}"


def main() -> int:
    files = sorted(path for folder in ("src", "include") for path in (ROOT / folder).rglob("*"))
    sources = [PurePosixPath(path.relative_to(ROOT)) for path in files if path.suffix in (".c", ".h", ".cpp")]
    problems = [problem for source in sources for problem in violations(source)]
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
