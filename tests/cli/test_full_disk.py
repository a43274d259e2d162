"""A full disk gives one message, whichever process meets it, and never a verdict."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.applying import keep
from tests.support.capturing import run_for, write_project

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
PORT = """
    import sys, numpy as np
    def work(x):
        print("working " * 3000)
        np.save("out.npy", np.tile(x, 4))
        return np.tile(x, 8)
"""
PROGRAM = f"""{PORT}
    work(np.arange(20000.0))
    print("read", len(sys.stdin.read()))
"""
FILL = "cat /dev/zero > small/filler 2>/dev/null"


@pytest.fixture
def shell(tmp_path):
    """Runs a script in a project whose folder `small` is a disk of that size."""
    project = write_project(tmp_path / "p", {"app.py": PROGRAM, "port.py": PORT})
    (project / "small").mkdir()

    def run(size, script):
        mount = f"mount -t tmpfs -o {size} none small"
        if subprocess.run([*PRIVATE_MOUNTS, mount], cwd=project, capture_output=True).returncode:
            pytest.skip("cannot mount a small file system here")
        script = f'gpubench() {{ "{sys.executable}" -m gpubench "$@"; }}; {mount}; {script}'
        env = os.environ | {"PYTHONPATH": os.getcwd()}
        done = subprocess.run(
            [*PRIVATE_MOUNTS, script], cwd=project, env=env, capture_output=True, text=True
        )
        assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
        assert done.stderr.count(f"no space left on the disk at {project}/small,") == 1, done.stderr
        return done.stdout

    run.project = project
    return run


@pytest.mark.parametrize(
    "size",
    [
        "size=2m",
        *(
            pytest.param(size, marks=pytest.mark.slow)
            for size in ("size=200k", "size=500k", "size=900k", "size=3m", "size=9m,nr_inodes=30")
        ),
    ],
)
def test_a_check_that_runs_out_of_space_gives_no_verdict_and_goes_on_once_there_is_room(
    shell, size
):
    said = shell(
        size,
        "echo abc | gpubench run --out small/run --budget 1 --port port.py:work app.py >out;"
        "echo $?; grep read out; mount -o remount,size=200m,nr_inodes=9999 small;"
        "gpubench report small/run --format json -o before.json;"
        "gpubench check small/run --budget 1 --port port.py:work >/dev/null; echo $?",
    )
    assert said.split() == ["2", "read", "4", "0"]
    hotspots = json.loads((shell.project / "before.json").read_text())["hotspots"]
    assert {check["verdict"] for one in hotspots for check in one["checks"]} <= {"unverified"}


@pytest.mark.parametrize(
    "command",
    [
        "report ../p-run -o small/report.txt",
        "report ../p-run > small/report.txt",
        "runs pack ../p-run -o small/run.zip",
        "profile --out small/run app.py",
    ],
)
def test_the_message_names_the_disk_that_a_command_writes_to(shell, command):
    run_for(shell.project)
    assert (
        shell("size=64k", f"{FILL}; gpubench {command}; echo $?; find small -name '*.zip'") == "2\n"
    )


@pytest.mark.slow
def test_a_patched_program_that_fills_the_disk_is_not_rejected(shell):
    write_project(shell.project, {"app.py": "def work(n): return 'x' * n\nprint(work(600_000))"})
    keep(run_for(shell.project), "def port(n): return 'x' * n", ["n"])
    script = "cp -r ../p-run small/run; gpubench apply small/run --write; echo $?;"
    script += "cat small/run/checks/*"
    status, check = shell("size=1m", script).split("\n", 1)
    assert (status, json.loads(check)["judgement"]["verdict"]) == ("2", "keep")
    assert "fast_ports" not in (shell.project / "app.py").read_text()


def test_a_trace_keeps_whole_batches_only(shell):
    code = (
        "from workbench.guest.trace.recorder import append_batch as add;"
        "print([add('small', {'notes': ['x' * size]}) for size in (10, 100_000, 10)])"
    )
    run_for(shell.project)
    said = shell(
        "size=64k",
        f'"{sys.executable}" -c "{code}"; cat small/*.jsonl | wc -c;'
        f"{FILL}; gpubench report ../p-run -o small/report.txt",
    )
    assert said.splitlines() == ["[True, False, True]", str(2 * len('{"notes":["xxxxxxxxxx"]}\n'))]
