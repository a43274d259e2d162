"""The results as Markdown: every kernel, losses included."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.npbench_runner.checking import read_checks
from benchmarks.npbench_runner.contestants import PEERS
from benchmarks.npbench_runner.reference import FirstCall
from workbench.report.blocks import Block, Paragraph, Table
from workbench.units import ratio, seconds

TIMES_FILE = "times.json"
WAYS = {"on_device_s": "on the device", "end_to_end_s": "end to end"}

Times = dict[str, dict[str, Any]]  # by contestant, then way; or {"failed": why}


def read_times(folder: Path) -> Times:
    return json.loads((folder / TIMES_FILE).read_text()) if (folder / TIMES_FILE).exists() else {}


def save_times(folder: Path, who: str, found: dict[str, Any]) -> None:
    (folder / TIMES_FILE).write_text(json.dumps(read_times(folder) | {who: found}, indent=1))


def check_table(folders: Sequence[Path], libraries: Sequence[str]) -> Iterator[Block]:
    rows, on_gpu = [], 0
    for folder in folders:
        checks = {check["library"]: check for check in read_checks(folder)}
        on_gpu += any(check["correct"] and check["ran_on"] == "gpu" for check in checks.values())
        rows.append([folder.name, *(_outcome(checks.get(library)) for library in libraries)])
    yield Table(["Kernel", *libraries], rows)
    yield Paragraph(f"{on_gpu} of {len(folders)} kernels have a correct GPU port.")


def _outcome(check: dict[str, Any] | None) -> str:
    if check is None:
        return "not finished"
    return "correct" if check["correct"] else check["reason"]


def race_table(folders: Sequence[Path]) -> Iterator[Block]:
    raced = {folder.name: _with_numpy(folder) for folder in folders}
    columns = [f"{who}, {how}" for who in ("Ours", *PEERS) for how in WAYS.values()]
    yield Table(["Kernel", "NumPy", *columns], [_race_row(*item) for item in raced.items()])
    for peer in PEERS:
        for way, how in WAYS.items():
            yield _mean(f"Against {peer}, {how}", _gains(raced, peer, way))
    over_numpy = {
        name: max(1.0, _numpy_s(times) / (_best(times, "end_to_end_s") or _numpy_s(times)))
        for name, times in raced.items()
    }
    yield _mean("Against NumPy, end to end, the original where no port wins", over_numpy)


def _with_numpy(folder: Path) -> Times:
    """The original gets the better of its first call, on two threads, and its time alone."""
    times = read_times(folder)
    alone_s = times.get("numpy", {}).get("end_to_end_s", math.inf)
    return times | {"numpy": {"end_to_end_s": min(alone_s, FirstCall.read(folder).seconds)}}


def _numpy_s(times: Times) -> float:
    return times["numpy"]["end_to_end_s"]


def _best(times: Times, way: str) -> float | None:
    ours = [found for who, found in times.items() if who not in ("numpy", *PEERS)]
    return min((found[way] for found in ours if found.get("agrees") and way in found), default=None)


def _race_row(name: str, times: Times) -> list[str]:
    def cell(who: str, way: str) -> str:
        found = times.get(who, {})
        mark = " (differs)" if found.get("agrees") is False else ""
        return found.get("failed") or seconds(found.get(way)) + mark

    ours = [seconds(_best(times, way)) for way in WAYS]
    peers = [cell(peer, way) for peer in PEERS for way in WAYS]
    return [name, seconds(_numpy_s(times)), *ours, *peers]


def _gains(raced: dict[str, Times], peer: str, way: str) -> dict[str, float]:
    gains = {}
    for name, times in raced.items():
        theirs, ours = times.get(peer, {}), _best(times, way)
        if way not in theirs or ours is None:
            continue
        # Hand-written CuPy that loses to NumPy is no rival.
        if peer != "CuPy" or theirs["on_device_s"] < _numpy_s(times):
            gains[name] = theirs[way] / ours
    return gains


def _mean(title: str, gains: dict[str, float]) -> Paragraph:
    if not gains:
        return Paragraph(f"{title}: nothing was measured.")
    worst = min(gains, key=gains.__getitem__)
    return Paragraph(
        f"{title}: geometric mean {ratio(geometric_mean(gains.values()))} over {len(gains)} "
        f"kernels; the least is {ratio(gains[worst])}, on {worst}."
    )
