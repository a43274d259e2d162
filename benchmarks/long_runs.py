"""What a long or wide run costs: the recorder's memory, the run's size, and the time to open it.

It records a real program once, then replays draws from its stacks through the real writer, at the
rates at which a real recording samples.

    python benchmarks/long_runs.py [--hours 10] app.py ARGS
"""

import argparse
import random
import shutil
import tempfile
import time
from collections import Counter
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import psutil

from workbench.findings import FindingsReader
from workbench.profile import launch
from workbench.profile.ranks import Rank, join_run, run_parts
from workbench.profile.reader import ProfileReader
from workbench.profile.samplers.interface import (
    FULL_RATE_HZ,
    RawFrame,
    RawStack,
    SampledThread,
    sampling_rate_hz,
)
from workbench.profile.samplers.spy import SIDE_RATE_SHARE
from workbench.profile.samplers.spy_plan import GIL_EVERY
from workbench.profile.writer import SampleWriter
from workbench.record.profile import DeviceReading, Frame, GaugeReading
from workbench.record.samples import SAMPLES_FILE
from workbench.record.store import Run

HOUR_S = 3600
RANK_RUN_S = 300


class Replay:
    def __init__(self, recorded: Run) -> None:
        profile = ProfileReader(recorded).read()
        self.recorded = recorded
        self.info = replace(recorded.info(), target=replace(recorded.info().target, wall_s=None))
        raw = [(frame.name, frame.file, frame.line) for frame in profile.frames]
        self.frames: dict[RawFrame, Frame] = dict(zip(raw, profile.frames, strict=True))
        self.stacks: list[RawStack] = [
            tuple(raw[index] for index in profile.stacks[stack])
            for window in profile.windows
            for thread in window.threads
            for stack, seconds in thread.seconds.items()
            for _ in range(round(seconds * FULL_RATE_HZ))
        ]
        self.random = random.Random(0)

    def writer(self, run: Run, part: Run) -> SampleWriter:
        shutil.copytree(self.recorded.path("sources"), run.path("sources"), dirs_exist_ok=True)
        return SampleWriter(part.path(SAMPLES_FILE), self.frames.__getitem__)

    def play(self, writer: SampleWriter, start_s: int, end_s: int) -> None:
        for second in range(start_s, end_s):
            rate_hz = sampling_rate_hz(second, processes=1)
            thread = SampledThread(1, "MainThread", "main", self._draw(rate_hz))
            if second % GIL_EVERY == 0:
                thread.gil_s = self._draw(round(rate_hz * SIDE_RATE_SHARE))
            writer.add_window(second, second + 1, [thread])
            if second % 2 == 0:
                writer.add_gauge(self._gauge(second))

    def _draw(self, count: int) -> dict[RawStack, float]:
        drawn = Counter(self.random.choices(self.stacks, k=count))
        return {stack: times / count for stack, times in drawn.items()}

    def _gauge(self, second: int) -> GaugeReading:
        """Noise in every field, which compresses worse than real readings."""
        numbers = [field.name for field in fields(DeviceReading) if field.default is None]
        noise: dict[str, Any] = {name: self.random.getrandbits(30) for name in numbers}
        device = DeviceReading("GPU-replayed", "replayed", **noise)
        return GaugeReading(second, (device,), None, self.random.getrandbits(30), 100.0)


def timed_read(reader: FindingsReader) -> float:
    began = time.perf_counter()
    if not reader.read().hotspots:
        raise SystemExit("the replayed run has no hotspots")
    return time.perf_counter() - began


def long_run(replay: Replay, hours: int, folder: Path) -> None:
    run = Run.create(folder)
    run.save_info(replay.info)
    writer = replay.writer(run, run)
    print("hour  writer's process MB  run MB")
    for hour in range(1, hours + 1):
        replay.play(writer, (hour - 1) * HOUR_S, hour * HOUR_S)
        size_mb = run.path(SAMPLES_FILE).stat().st_size / 1e6
        print(f"{hour:4} {psutil.Process().memory_info().rss / 1e6:20.1f} {size_mb:7.1f}")
    reader = FindingsReader(run)
    print(f"open, rank and recommend: {timed_read(reader):.2f} s")
    replay.play(writer, hours * HOUR_S, hours * HOUR_S + 1)
    print(f"follow it by one more second: {timed_read(reader) * 1000:.0f} ms")


def wide_runs(replay: Replay, folder: Path) -> None:
    print(f"ranks  open s  ms for each rank of {RANK_RUN_S} s")
    for count in (8, 16, 32, 64):
        for number in range(count):
            run = join_run(
                folder / str(count), Rank(number, count), replace(replay.info, state="recording")
            )
            replay.play(replay.writer(run, run_parts(run)[number]), 0, RANK_RUN_S)
        open_s = timed_read(FindingsReader(run))
        print(f"{count:5} {open_s:7.2f} {open_s / count * 1000:7.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hours", type=int, default=10)
    parser.add_argument("program", nargs=argparse.REMAINDER)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options = launch.LaunchOptions(args.program, out=Path(scratch, "recorded"))
        recorded = launch.prepare(options)
        launch.start(recorded, options).wait()
        replay = Replay(recorded)
        print(f"replaying {len(set(replay.stacks))} distinct stacks")
        long_run(replay, args.hours, Path(scratch, "long"))
        wide_runs(replay, Path(scratch, "wide"))


if __name__ == "__main__":
    main()
