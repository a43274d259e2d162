"""Other interpreters, other users, and machines that deny ptrace."""

import glob
import os
import platform
import shutil
import subprocess
import sys

import pytest

from tests.support.profiling import profiling, read, record, write_app
from workbench.profile import ptrace

# Without its capabilities root is any other user to ptrace, and can still read this installation.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
# As a container's seccomp profile does: process_vm_readv and ptrace fail with EPERM.
DENY_PTRACE = """
import ctypes, os, struct, sys
LOAD, JUMP_IF, RETURN = 0x20, 0x15, 0x06
rules = [(LOAD, 0, 0, 0), (JUMP_IF, 2, 0, 310), (JUMP_IF, 1, 0, 101), (RETURN, 0, 0, 0x7FFF0000),
         (RETURN, 0, 0, 0x50001)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def find_python(version):
    pyenv = os.environ.get("PYENV_ROOT", os.path.expanduser("~/.pyenv"))
    for python in [*glob.glob(f"{pyenv}/versions/{version}.*/bin/python"), f"python{version}"]:
        if (
            shutil.which(python)
            and not subprocess.run([python, "-V"], capture_output=True).returncode
        ):
            return python
    pytest.skip(f"Python {version} is not installed")


@pytest.mark.parametrize("self_sample", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "version",
    ["3.10", *(pytest.param(v, marks=pytest.mark.slow) for v in ("3.12", "3.13", "3.14"))],
)
def test_the_program_may_use_another_python_without_gpubench(tmp_path, version, self_sample):
    recorded = record(
        tmp_path, "spin()\nrest()", python=find_python(version), self_sample=self_sample
    )
    assert recorded.info.environment["python"].startswith(version)
    assert recorded["spin"].split.python_s > recorded["spin"].time_s / 2
    assert recorded["rest"].split.waiting_s > recorded["rest"].time_s / 2


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the filter has x86-64's call numbers")
def test_where_ptrace_is_denied_the_program_samples_itself_and_says_so(tmp_path):
    write_app(tmp_path, "rest()")
    with profiling(tmp_path, "app.py", before=[sys.executable, "-c", DENY_PTRACE]) as process:
        _, said = process.communicate()
    recorded = read(tmp_path / "run")
    assert (recorded.info.sampler, recorded.names[0]) == ("self", "rest")
    assert "SYS_PTRACE" in said


@pytest.mark.parametrize(
    ("scope", "privileged", "allowed"),
    [(1, False, True), (2, False, False), (2, True, True), (3, True, False)],
)
def test_yamas_scope_decides_whether_py_spy_is_tried(
    tmp_path, monkeypatch, scope, privileged, allowed
):
    (tmp_path / "scope").write_text(f"{scope}\n")
    monkeypatch.setattr(ptrace, "YAMA_SCOPE", tmp_path / "scope")
    monkeypatch.setattr(ptrace, "_is_privileged", lambda: privileged)
    assert (ptrace.ptrace_obstacle() is None) == allowed


def test_profiling_needs_no_root(tmp_path):
    write_app(tmp_path, "rest()")
    with profiling(tmp_path, "app.py", before=UNPRIVILEGED) as process:
        process.communicate()
    recorded = read(tmp_path / "run")
    assert (recorded.info.sampler, recorded.names[0]) == ("py-spy", "rest")


def test_a_program_that_locks_py_spy_out_gets_the_remedy(tmp_path):
    write_app(tmp_path, "import ctypes\nctypes.CDLL(None).prctl(4, 0, 0, 0, 0)\ntime.sleep(4)")
    with profiling(tmp_path, "app.py", before=UNPRIVILEGED) as process:
        _, said = process.communicate()
    assert process.returncode == 0 and read(tmp_path / "run").profile.gaps
    assert said.count("--self-sample") == 1
