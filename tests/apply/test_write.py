from contextlib import nullcontext

import pytest

from tests.support.applying import keep, python
from tests.support.capturing import options_for, run_for, write_project
from workbench.apply.choice import Selection
from workbench.apply.outputs import Agreement
from workbench.apply.trial import NotVerified
from workbench.apply.verify import Verified
from workbench.apply.write import apply_patch, can_undo, undo
from workbench.cli.main import execute
from workbench.errors import WorkbenchError
from workbench.progress import Progress

PROGRAM = """
    import datetime, logging, random, time
    def work(k):
        return k * k
    def other(k):
        return -k
    began, then = time.perf_counter(), datetime.datetime.now()
    logging.basicConfig(format="%(asctime)s %(message)s")
    with open("squares.txt", "w") as squares:
        print([work(k) for k in range(60)], file=squares)
    print(other(1), random.random(), f"{time.perf_counter() - began:.4f} s")
    logging.error("took %.4f s", (datetime.datetime.now() - then).total_seconds())
"""
RIGHT = "def port(k): return k ** 2"
DECLINES = "from ports.runtime.fallback import Fallback\ndef port(k): raise Fallback('no')"
WRONG_ON_THE_38TH = "def port(k): return k ** 2 + (k == 37)"


@pytest.fixture
def project(tmp_path):
    folder = write_project(tmp_path / "p", {"app.py": PROGRAM, "squares.txt": "mine"})
    (folder / "app.py").chmod(0o751)
    return folder


def files_of(project):
    return {p.name: (p.read_bytes(), p.stat().st_mode) for p in project.iterdir() if p.is_file()}


def write(run, required_speedup=0.0, **arguments):
    """However slow the patch, unless a test says otherwise."""
    options = options_for(run)
    return apply_patch(run, options, Progress(), required_speedup=required_speedup, **arguments)


def test_a_patch_is_verified_written_and_undone(project):
    run, before = run_for(project), files_of(project)
    keep(run, RIGHT, ["k"])
    assert "stderr vary by themselves" in write(run)
    assert run.checks()[0].judgement.program_speedup.measured > 0
    assert files_of(project)["squares.txt"] == before["squares.txt"]
    assert b"fast_ports.work(k)" in (project / "app.py").read_bytes()
    with pytest.raises(WorkbenchError, match="already applied"):
        write(run)
    undo(run, project)
    assert files_of(project) == before and not can_undo(run)
    assert not (project / "fast_ports").exists()


def test_undo_does_not_lose_later_edits(project):
    run = run_for(project)
    keep(run, RIGHT, ["k"])
    write(run)
    with open(project / "app.py", "a") as file:
        file.write("# mine\n")
    with pytest.raises(WorkbenchError, match="has changed since it was patched"):
        undo(run, project)
    assert python(project).stdout.startswith("-1")


def test_only_the_port_that_changes_the_result_is_rejected(project):
    run, before = run_for(project), files_of(project)
    keep(run, WRONG_ON_THE_38TH, ["k"])
    keep(run, "def port(k): return 0 - k", ["k"], "def other")
    with pytest.raises(NotVerified, match=r"squares\.txt, line 1"):
        write(run)
    assert files_of(project) == before
    assert {c.region.function: c.judgement.verdict for c in run.checks()} == {
        "work": "reject",
        "other": "keep",
    }


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        (DECLINES, {}, r"never ran .*\(no\)"),
        ("import ctypes\ndef port(k): ctypes.string_at(0)", {}, "exit status is -11"),
        (RIGHT, {"required_speedup": 1000.0}, "was required"),
    ],
)
def test_nothing_is_written_when(project, body, arguments, message):
    run, before = run_for(project), files_of(project)
    keep(run, body, ["k"])
    with pytest.raises(NotVerified, match=message):
        write(run, **arguments)
    assert files_of(project) == before


def test_a_port_that_never_ran_is_left_out(project):
    run = run_for(project)
    keep(run, RIGHT, ["k"])
    keep(run, DECLINES, ["k"], "def other")
    assert "other never ran (no; it is left out)" in write(run)
    assert "fast_ports.other" not in (project / "app.py").read_text()
    assert sorted(file.name for file in project.glob("fast_ports/*.py")) == [
        "__init__.py",
        "work_cpu.py",
    ]


@pytest.mark.parametrize(
    ("original_s", "patched_s", "arguments", "is_written"),
    [
        (5.0, 6.0, {}, False),
        (0.1, 1.0, {}, False),
        (5.0, 5.3, {}, True),
        (0.05, 0.1, {}, True),
        (5.0, 6.0, {"selection": Selection(["cpu"])}, True),
        (5.0, 6.0, {"required_speedup": 0.5}, True),
    ],
)
def test_a_slower_patch_is_refused(
    project, monkeypatch, original_s, patched_s, arguments, is_written
):
    run, before = run_for(project), files_of(project)
    keep(run, RIGHT, ["k"])
    times = Verified(original_s, patched_s, Agreement(), {})
    monkeypatch.setattr("workbench.apply.write.verify", lambda *_: times)
    with nullcontext() if is_written else pytest.raises(NotVerified, match=r"slower.*--with cpu"):
        write(run, **{"required_speedup": None} | arguments)
    assert (files_of(project) != before) == is_written


def test_a_port_that_is_guarded_by_whole_files_runs_before_it_is_written(tmp_path):
    app = "def work(k):\n    import powers\n    return powers.square(k)\nprint(work(7))\n"
    files = {"app.py": app, "powers.py": "def square(k):\n    return k * k\n"}
    run = run_for(project := write_project(tmp_path / "p", files))
    keep(run, RIGHT, ["k"])
    assert "same output" in write(run)
    assert '"powers.py": ' in (project / "fast_ports" / "__init__.py").read_text()


def test_the_whole_program_vouches_for_a_port_that_could_not_be_compared(project):
    run = run_for(project)
    keep(run, RIGHT, ["k"], verdict="unverified")
    write(run, selection=Selection(unverified=True))
    assert run.checks()[0].judgement.verdict in ("keep", "revise")


def test_the_command_prints_verifies_and_refuses_an_edited_source(project, capfd):
    run, before = run_for(project), files_of(project)
    assert execute(["apply", str(run.folder)]) == 0
    assert execute(["apply", str(run.folder), "--require-speedup", "2"]) == 1
    keep(run, RIGHT, ["k"])
    assert execute(["apply", str(run.folder), "--verify"]) == 0
    assert capfd.readouterr().out.startswith("--- a/app.py\n+++ b/app.py\n")
    assert files_of(project) == before
    (project / "app.py").write_text("print()\n")
    assert execute(["apply", str(run.folder), "--write"]) == 2
    assert "app.py has changed since the run" in capfd.readouterr().err
