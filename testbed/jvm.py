"""The JDK, and jars fetched by Maven. Run as a program, it fetches the brokers'."""

import fcntl
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from testbed import ROOT, TOOLS_PATH
from testbed.child import environment

JARS = ROOT / ".deps" / "jars"
BROKER_POM = ROOT / "testbed" / "broker" / "pom.xml"
TOOLS_POM = ROOT / "testbed" / "kafka-tools" / "pom.xml"
ARTEMIS_POM = ROOT / "testbed" / "artemis" / "pom.xml"
QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"


def _jdk_version(home: Path) -> int:
    release = home / "release"
    if not (release.is_file() and (home / "bin" / "javac").is_file()):
        return 0
    found = re.search(r'JAVA_VERSION="(\d+)', release.read_text())
    return int(found[1]) if found else 0


@functools.cache
def _jdk_home() -> Path:
    """The newest JDK, since that is where the benchmark's peers are fastest."""
    homes = sorted(Path("/usr/lib/jvm").glob("*"))
    if javac := shutil.which("javac", path=TOOLS_PATH):
        homes.append(Path(javac).resolve().parent.parent)
    if java_home := os.environ.get("JAVA_HOME"):
        homes.append(Path(java_home))
    newest = max(homes, key=_jdk_version, default=None)
    if newest is None or _jdk_version(newest) < 25:
        raise RuntimeError("found no JDK of version 25 or newer: run `make servers`")
    return newest


def jdk_program(name: str) -> Path:
    return _jdk_home() / "bin" / name


def class_path(pom: Path) -> str:
    """The jars that `pom` depends on, fetched on first use and whenever it has changed."""
    folder = JARS / pom.parent.name
    fetched = folder / "pom.xml"
    JARS.mkdir(parents=True, exist_ok=True)
    with (JARS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # parallel test workers all get here at once
        if not fetched.exists() or fetched.read_bytes() != pom.read_bytes():
            print(f"txflow: fetching jars into {folder.relative_to(ROOT)}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            maven = ["mvn", "-q", "-B", "-f", str(pom), "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
            result = subprocess.run(maven, env=environment({"PATH": TOOLS_PATH}), capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"Maven could not fetch the jars of {pom}:\n{result.stdout}{result.stderr}")
            shutil.copyfile(pom, fetched)
    return f"{folder}/*"


def write_properties(path: Path, settings: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return path


if __name__ == "__main__":
    class_path(BROKER_POM)
    class_path(TOOLS_POM)
    class_path(ARTEMIS_POM)
