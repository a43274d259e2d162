"""Capture a small program's `work` for real, and compare ports with it."""

import itertools
import sys
import textwrap
from dataclasses import dataclass, replace

import pytest

from ports.port import Port
from ports.source.regions import region_at
from workbench.check.capture import capture_regions
from workbench.check.comparison import compare
from workbench.check.job import Candidate, CheckOptions, Job
from workbench.profile.launch import LaunchOptions, prepare
from workbench.progress import Progress

PRELUDE = "import numpy as np\nrng = np.random.default_rng(1)\n"
FALLBACK = "class Fallback(Exception):\n    pass\n"


class Captured:
    def __init__(self, folder, source=None, script="app.py"):
        self.folder = folder
        self._names = (f"port_{number}" for number in itertools.count())
        if source is not None:
            (folder / script).write_text(PRELUDE + textwrap.dedent(source))
        launch = LaunchOptions((script,), sys.executable, folder.with_suffix(".run"), cwd=folder)
        run = prepare(replace(launch, self_sample=True))
        line = dict(run.project()[script].functions)["work"].lineno
        region = region_at(run.project(), script, line)
        options = CheckOptions(sys.executable, folder, budget_s=20)
        patient = replace(options, budget_s=3000)  # so that the program is watched to its end
        capture = capture_regions(run, [region], patient, Progress())[region]
        assert not isinstance(capture, str), capture
        run.path("scratch").mkdir()
        self.job = Job(capture, options, run.path("scratch"), Progress())

    def compare(self, source, generated=False, rules=(), **options):
        """`source` is a module that defines `work`, or only the expression that it returns."""
        inputs = self.job.capture.facts.region.inputs
        source = textwrap.dedent(source)
        if "def work" not in source:
            source = f"def work({', '.join(inputs)}):\n    return {source}\n"
        body = "import numpy as np\n" + FALLBACK * generated + source
        path = self.folder / f"{next(self._names)}.py"
        path.write_text(body)
        port = Port("test", body, "work", inputs, "function" if generated else "user", rules=rules)
        job = replace(self.job, options=replace(self.job.options, **options))
        return compare(job, Candidate(port, path))


@dataclass(frozen=True)
class Pair:
    """A port of `program`, what the check must say of it, and words that its report must hold."""

    name: str
    program: str
    port: str
    correct: bool | None
    says: str = ""
    quick: bool = False  # the others run with --slow


def right(name, program, port, says="", quick=False):
    return Pair(name, program, port, True, says, quick)


def wrong(name, program, port, says="", quick=False):
    return Pair(name, program, port, False, says, quick)


def untold(name, program, port, says="", quick=False):
    return Pair(name, program, port, None, says, quick)


def each_of(pairs, quick=False):
    marks = {True: (), False: pytest.mark.slow}
    cases = [pytest.param(pair, id=pair.name, marks=marks[quick or pair.quick]) for pair in pairs]
    return pytest.mark.parametrize("pair", cases)


_captured = {}


def captured(program, tmp_path_factory):
    """Ports of one program share its capture, and its original's runs, as they do in a race."""
    if program not in _captured:
        _captured[program] = Captured(tmp_path_factory.mktemp("program"), program)
    return _captured[program]


def assert_verdict(pair, tmp_path_factory, **settings):
    found = captured(pair.program, tmp_path_factory).compare(pair.port, **settings)
    assert found.correct is pair.correct, f"{found.summary} {found.skipped} {found.detail or ''}"
    report = " ".join((found.summary, *found.rules, *found.fallbacks))
    assert pair.says in report, report
    if pair.correct:
        assert found.planted_error_caught
    return found
