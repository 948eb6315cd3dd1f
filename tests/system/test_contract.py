"""The contract that the simulation's fakes keep, run on the real servers."""

import json
import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(__file__).resolve().parents[2] / "build/test/tests/test_contract"


@pytest.mark.skipif(not PROGRAM.exists(), reason="`make test-c` builds the program")
@pytest.mark.parametrize("kind", ["postgres", "odbc"])
def test_real_drivers_keep_the_contract(request, world, kind):
    if kind == "odbc":
        server = request.getfixturevalue("mariadb")
        address = {"connection": server.connection(server.create_database(world.name))}
    else:
        address = {"url": world.env["DATABASE_URL"]}
    command = [PROGRAM, json.dumps({"type": kind, **address}), world.env["KAFKA"]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
