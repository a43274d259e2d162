"""Verifying without the job's time: against the real run, or on a stretch."""

import sys
import time
from dataclasses import replace

import pytest

from tests.support.applying import keep
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from workbench.apply import bounding, real_run, verify
from workbench.apply.patch import build_patch
from workbench.apply.trial import NotVerified
from workbench.check.capture import live_capture_env, rerun
from workbench.check.capture.changed_world import only_wrote_files
from workbench.profile import launch
from workbench.progress import Progress

APP = """
    import os, time
    import numpy
    TABLE = numpy.ones(2**20, int)  # so large that its captures are links to one file
    def work(k):
        return k * k * int(TABLE[k])
    began = time.perf_counter()
    total = sum(work(k) for k in range(40))
    time.sleep(0.2)
    print(f"{total % 2} in {time.perf_counter() - began:.4f} s")
    open("total.txt", "w").write(str(total % 3))
    if total % 4 == 0:
        %s
"""
SCRATCH = (
    "import shutil, tempfile; folder = tempfile.mkdtemp(); "
    "TABLE.tofile(f'{folder}/table'); shutil.rmtree(folder)"
)
NATIVE = "import ctypes; ctypes.CDLL(None).creat(b'native.bin', 0o600)"


def verified(run, **options):
    said, options = [], options_for(run, **options)
    result = verify.verify(run, build_patch(run, options.project), options, Progress(said.append))
    return result.summary(), " ".join(said)


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    monkeypatch.setattr(real_run, "WORTH_REUSING_S", 0.0)
    monkeypatch.setattr(verify, "REAL_GAIN", 0.0)  # so that no clock decides

    def run_with(error, effect="pass"):
        project = write_project(tmp_path / "p", {"app.py": APP.replace("%s", effect)})
        options = launch.LaunchOptions(
            ("app.py",), sys.executable, tmp_path / "p-run", cwd=project, self_sample=True
        )
        run = launch.prepare(options)
        env = live_capture_env(run, [region_holding(run, "def work")], options_for(run))
        launch.start(run, replace(options, env=env)).wait()
        capture_of(run, region_holding(run, "def work"))
        keep(run, f"def port(k): return k * k + {error} * (k == 37)", ["k"], bit_exact=True)
        return run

    return run_with


def test_the_real_run_is_the_originals_side_even_if_it_prints_its_time(recorded):
    summary, said = verified(recorded(0, f"{NATIVE}; {SCRATCH}"))
    assert "not run again" in summary and "original" not in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("error", "effect", "where"),
    [(3, "pass", "stdout"), (4, "pass", "total.txt"), (6, NATIVE, "native.bin")],
)
def test_a_difference_from_the_real_run_is_found(recorded, error, effect, where):
    with pytest.raises(NotVerified, match=where):
        verified(recorded(error, effect))


@pytest.mark.slow
@pytest.mark.parametrize("why", ["command", "edited since", "asked"])
def test_the_original_runs_again_unless_the_real_run_is_all_there(recorded, why):
    run = recorded(0, "os.system('true')" if why == "command" else "pass")
    if why == "edited since":
        time.sleep(2 * real_run.END_MARGIN_S)
        (options_for(run).project / "total.txt").write_text("2")
    summary, said = verified(run, thorough=why == "asked")
    assert "not run again" not in summary and "Running the original" in said
    assert ("did not leave ./total.txt as now" in said) == (why == "edited since")


@pytest.mark.slow
def test_a_folder_that_was_there_is_not_the_runs_own(recorded, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "total.txt").touch()
    remove = f"import shutil; os.makedirs('{inbox}', exist_ok=True); shutil.rmtree('{inbox}')"
    assert not only_wrote_files(recorded(0, remove))


ENDLESS = """
    def work(x, steps):
        for step in range(steps):
            x = (x + step) % 1009
        return x
    print(work(1, 10**12))
"""


@pytest.mark.slow
@pytest.mark.parametrize("error", [0, 1])
def test_a_job_that_was_not_seen_to_end_is_verified_on_a_stretch(tmp_path, monkeypatch, error):
    monkeypatch.setattr(rerun, "PATIENCE_S", 0.0)
    monkeypatch.setattr(bounding, "STRETCH_S", 0.5)
    monkeypatch.setattr(verify, "STRETCH_S", 0.5)
    run = run_for(write_project(tmp_path / "p", {"app.py": ENDLESS}), wall_s=3600.0)
    capture_of(run, region_holding(run, "def work"))
    body = f"def port(x, steps): return (x + steps * (steps - 1) // 2 + {error}) % 1009"
    keep(run, body, ["x", "steps"], bit_exact=True)
    if error:
        with pytest.raises(NotVerified, match=r"differs.*--thorough"):
            verified(run)
    else:
        assert "`steps` cut from 1,000,000,000,000 to" in verified(run)[0]
    (check,) = run.checks()
    assert (check.judgement.verdict, check.judgement.program_speedup.measured) == ("keep", None)
