"""The contract that the simulation's fakes keep, run on the real servers."""

import subprocess
from pathlib import Path

import pytest

PROGRAM = Path(__file__).resolve().parents[2] / "build/test/tests/test_contract"


@pytest.mark.skipif(not PROGRAM.exists(), reason="`make test-c` builds the program")
def test_real_drivers_keep_the_contract(world):
    command = [PROGRAM, world.env["DATABASE_URL"], world.env["KAFKA"]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
