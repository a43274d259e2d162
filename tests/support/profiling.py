"""Record real programs, or write a profile by hand, and read the result."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

import psutil

from ports.source.project import Project
from workbench.profile import launch
from workbench.profile.ranking import Ranker
from workbench.profile.reader import ProfileReader
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Frame, Profile, ThreadSamples, Window
from workbench.record.store import Run
from workbench.record.target import RunInfo

GPUBENCH = [sys.executable, "-m", "gpubench"]
PATIENCE_S = 60

# Programs go on until the run has seen them, however loaded the machine is: `until_sampled` ends
# when the sample file has grown by a window since it was called.
PRELUDE = """\
import os, sys, time

def windows_saved():
    import glob, zlib
    count = 0
    for path in glob.glob(os.environ["RUN_FOLDER"] + "/samples.bin"):
        data = open(path, "rb").read()
        while len(data) >= 4 + (size := int.from_bytes(data[:4], "little")):
            count += b"seconds" in zlib.decompress(data[4 : 4 + size])
            data = data[4 + size :]
    return count

def until_sampled(windows=2):
    goal, deadline = windows_saved() + windows, time.time() + 30
    while windows_saved() < goal and time.time() < deadline:
        yield

def spin():
    for _ in until_sampled():
        for _ in range(3_000_000):  # long, since a sampling thread favours where the GIL is let go
            pass

def rest():
    for _ in until_sampled():
        time.sleep(0.1)
"""


@dataclass
class Recorded:
    run: Run
    info: RunInfo
    profile: Profile
    hotspots: list[Hotspot]

    @property
    def names(self):
        return [hotspot.function for hotspot in self.hotspots]

    def __getitem__(self, name):
        return self.hotspots[self.names.index(name)]


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def write_app(folder, source):
    (folder / "app.py").write_text(PRELUDE + textwrap.dedent(source))


def begin(folder, source=None, argv=("app.py",), **options):
    if source is not None:
        write_app(folder, source)
    out = options.pop("out", folder / "run")
    env = {"RUN_FOLDER": str(out), **options.pop("env", {})}
    options.setdefault("python", sys.executable)
    options = launch.LaunchOptions(argv, out=out, cwd=folder, env=env, **options)
    run = launch.prepare(options)
    return run, launch.start(run, options)


def record(folder, source=None, **options):
    run, recording = begin(folder, source, **options)
    recording.wait()
    return read(run.folder)


def read(folder):
    run = Run.open(folder)
    profile = ProfileReader(run).read()
    return Recorded(run, run.info(), profile, Ranker(run.project()).rank(profile))


@contextlib.contextmanager
def profiling(folder, *arguments, before=(), env=None, **popen):
    """The real command in a session of its own, all of which is ended afterwards."""
    command = [*before, *GPUBENCH, "profile", "--python", sys.executable, "--out", "run"]
    env = {**os.environ, "RUN_FOLDER": str(folder / "run"), **(env or {})}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | popen
    with subprocess.Popen(
        [*command, *arguments], cwd=folder, env=env, text=True, start_new_session=True, **streams
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class HandMade:
    """A profile of given stacks. A frame is `function:line` in app.py, or `file:function:line`."""

    def __init__(self, source, **other_files):
        files = {f"{name}.py": text for name, text in {"app": source, **other_files}.items()}
        self.files = {name: textwrap.dedent(text) for name, text in files.items()}
        self.project = Project(self.files.get)
        self.frames, self.stacks, self.windows = {}, {}, []

    def thread(self, busy=None, waiting=None, gil=None, role="main"):
        gil_s = None if gil is None else self._numbered(gil)
        return ThreadSamples(
            1, role, self._numbered(busy), None, self._numbered(waiting), gil_s, role
        )

    def second(self, *threads, rank=None):
        start_s = sum(window.rank == rank for window in self.windows)
        self.windows.append(Window(start_s, start_s + 1, threads, rank))
        return self

    def profile(self):
        return Profile(
            tuple(self.frames),
            tuple(self.stacks),
            tuple(self.windows),
            elapsed_s=max(window.end_s for window in self.windows),
            ranks=len({window.rank for window in self.windows}),
        )

    def hotspots(self, during=None):
        return Ranker(self.project).rank(self.profile(), during)

    def _numbered(self, seconds):
        return {self._stack(stack): value for stack, value in (seconds or {}).items()}

    def _stack(self, text):
        stack = tuple(self._frame(*frame.split(":")[::-1]) for frame in text.split())
        return self.stacks.setdefault(stack, len(self.stacks))

    def _frame(self, line, name, file="app.py"):
        library = None if file in self.files else file.partition("/")[0].removesuffix(".py")
        return self.frames.setdefault(Frame(name, file, int(line), library), len(self.frames))
