"""A build without Proton runs other flows, and says what a queue needs."""

import os
import subprocess

import pytest

from testbed import ROOT
from testbed.process import run_command


@pytest.mark.long
def test_a_build_without_proton(tmp_path, monkeypatch):
    reference, build = run_command("reference").stdout, tmp_path / "build"
    options = ["-DTXFLOW_WITHOUT=PROTON", "-DTXFLOW_WERROR=ON", f"-DCMAKE_PREFIX_PATH={ROOT}/.deps/conda"]
    subprocess.run(["cmake", "-S", ROOT, "-B", build, "-DTXFLOW_TESTS=ON", *options], check=True)
    subprocess.run(["cmake", "--build", build, "--target", "txflow", "--parallel", str(os.cpu_count())], check=True)
    monkeypatch.setenv("TXFLOW", str(build / "txflow"))
    assert b"libqpid" not in subprocess.check_output(["ldd", build / "txflow"])
    assert run_command("reference").stdout == reference
    assert run_command("init", tmp_path).returncode == 0
    assert run_command("check", tmp_path / "flow.yaml").returncode == 0
    (tmp_path / "mq.yaml").write_text("resources:\n  mq: {type: amqp, url: 'amqp://127.0.0.1'}\n")
    refusal = run_command("check", tmp_path / "mq.yaml")
    assert refusal.returncode == 2
    assert "built without Qpid Proton" in refusal.stderr
    assert "libqpid-proton11-dev" in refusal.stderr
