"""The results as Markdown: every kernel, losses included."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from benchmarks.npbench_runner.checking import read_checks
from benchmarks.npbench_runner.contestants import ORIGINAL, PEERS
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


def race_table(folders: Sequence[Path], peers: Sequence[str]) -> Iterator[Block]:
    raced = {folder: read_times(folder) for folder in folders}
    rows = [[f.name, *(cell(t, who) for who in (_ours(t), *peers))] for f, t in raced.items()]
    yield Paragraph("Each cell gives the time on the device, and then end to end.")
    yield Table(["Kernel", "Ours", *peers], rows)
    agreed = sum(bool(times.get(_ours(times), {}).get("agrees")) for times in raced.values())
    yield Paragraph(f"{agreed} of {len(raced)} kernels have a port that gives NumPy's answer.")
    for peer in peers:
        for way, how in [*WAYS.items()][peer == ORIGINAL :]:
            yield _mean(f"Against {peer}, {how}", _gains(raced, peer, way))


def _ours(times: Times) -> str:
    """The quickest end to end, of those that agree if any does."""
    ours = [who for who in times if who not in (ORIGINAL, *PEERS)]
    rank = {w: (not times[w].get("agrees"), times[w].get("end_to_end_s", math.inf)) for w in ours}
    return min(ours, key=rank.__getitem__, default="")


def cell(times: Times, who: str) -> str:
    found = times.get(who, {"failed": "none"})
    mark = " (differs)" * (found.get("agrees") is False)
    mark += " (so does NumPy, from its inputs' last bits)" * found.get("chaotic", False)
    return found.get("failed") or " / ".join(seconds(found[w]) for w in WAYS if w in found) + mark


def _gains(raced: dict[Path, Times], peer: str, way: str) -> dict[str, float]:
    gains = {}
    for folder, times in raced.items():
        theirs, ours = times.get(peer, {}), times.get(_ours(times), {})
        if way not in theirs or way not in ours or not ours["agrees"]:
            continue
        # Hand-written CuPy that loses to NumPy is no rival.
        if peer != "CuPy" or theirs["on_device_s"] < FirstCall.read(folder).seconds:
            gains[folder.name] = theirs[way] / ours[way]
    return gains


def _mean(title: str, gains: dict[str, float]) -> Paragraph:
    if not gains:
        return Paragraph(f"{title}: nothing was measured.")
    worst = min(gains, key=gains.__getitem__)
    return Paragraph(
        f"{title}: geometric mean {ratio(geometric_mean(gains.values()))} over {len(gains)} "
        f"kernels; the least is {ratio(gains[worst])}, on {worst}."
    )
