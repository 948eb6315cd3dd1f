"""What `make install` puts in place, used as a C programmer would. `make libraries` builds it."""

import os
import re
import shlex
import subprocess

import pytest

from testbed.process import txflow_program

PROGRAM = """\
#include <txflow/app.h>

int main(void) {
    txf_app *app;
    txf_error error;
    if (txf_app_load(&app, "absent.yaml", &error) == TXF_OK)
        return 1;
    return printf("%s %s", txf_version(), error.message) < 0;
}
"""
XA_CALLBACKS = {"ax_reg", "ax_unreg"}
PROJECT = """\
cmake_minimum_required(VERSION 4.4)
project(user C)
find_package(txflow 0.1 REQUIRED)
foreach(library txflow static)
  add_executable(with_${library} main.c)
  target_link_libraries(with_${library} txflow::${library})
endforeach()
"""


def run(*command, env=None, cwd=None):
    result = subprocess.run(command, env=os.environ | (env or {}), cwd=cwd, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Staged, and so used from another place than it was installed for."""
    stage = tmp_path_factory.mktemp("a stage")
    run("cmake", "--install", txflow_program().parent, "--prefix", "/opt/txflow", env={"DESTDIR": str(stage)})
    return stage / "opt/txflow"


@pytest.fixture
def lib(prefix):
    return next(prefix.rglob("libtxflow.so")).parent


@pytest.fixture
def project(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    return tmp_path


def assert_works(program, *, shared):
    assert re.match(r"\d+\.\d+\.\d+ .*absent\.yaml", run(program, cwd=program.parent))
    assert bool(re.search(r"NEEDED.*\[libtxflow\.so\.\d", run("readelf", "-d", program))) == shared


def test_the_command_runs(prefix):
    assert run(prefix / "bin/txflow", "reference").startswith("#")


def test_the_shared_library_exports_what_the_headers_declare(prefix, lib):
    headers = "".join(path.read_text() for path in (prefix / "include/txflow").iterdir())
    declared = set(re.findall(r"^TXF_API[^;]*?\b(txf_\w+)\(", headers, re.MULTILINE))
    assert (
        set(run("nm", "-D", "--defined-only", "--format=just-symbols", lib / "libtxflow.so").split())
        == declared | XA_CALLBACKS
    )


def test_the_static_library_is_machine_code_that_takes_none_of_a_programs_names(lib):
    assert ".gnu.lto_" not in run("readelf", "-SW", lib / "libtxflow.a")
    names = run("nm", "-g", "--defined-only", "--format=just-symbols", lib / "libtxflow.a").split()
    assert names and [name for name in names if not name.startswith("txf_") and name not in XA_CALLBACKS] == []


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, compiler):
    headers = sorted((prefix / "include/txflow").iterdir())
    run(*compiler.split(), "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", f"-I{prefix}/include", *headers)
    assert [
        path.name
        for path in headers
        if re.search(r"^TXF_API", text := path.read_text(), re.MULTILINE) and "TXF_BEGIN_DECLARATIONS" not in text
    ] == []


@pytest.mark.parametrize(("compiler", "shared"), [("cc", True), ("c++", True), ("cc", False)])
def test_pkg_config(lib, project, compiler, shared):
    options = ["--cflags", "--libs"] + ([] if shared else ["--static"])
    flags = shlex.split(run("pkg-config", *options, "txflow", env={"PKG_CONFIG_PATH": str(lib / "pkgconfig")}))
    flags = [flag if shared or flag != "-ltxflow" else "-l:libtxflow.a" for flag in flags]
    run(compiler, "main.c", *flags, f"-Wl,-rpath,{lib}", cwd=project)
    assert_works(project / "a.out", shared=shared)


def test_cmake_package(prefix, project):
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    run("cmake", "--build", project)
    assert_works(project / "with_txflow", shared=True)
    assert_works(project / "with_static", shared=False)
