"""`--format trace`: the run's timeline in the Trace Event format, which Perfetto reads."""

import json
from collections.abc import Iterator

from workbench.record.profile import Profile
from workbench.record.trace import GpuTrace
from workbench.report.contents import Contents
from workbench.report.gauges import readings_by_device

Event = dict[str, object]
DEVICE_COUNTERS = (
    "utilisation_percent", "own_utilisation_percent", "used_bytes", "own_used_bytes", "power_w",
    "temperature_c", "sm_clock_mhz", "pcie_tx_bytes_per_s", "pcie_rx_bytes_per_s",
)  # fmt: skip


class _Tracks:
    """Gives each named row of a process the thread number that the format wants."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[int, str], int] = {}

    def slice(
        self, pid: int, track: str, name: str, start_s: float, end_s: float, **details: object
    ) -> Event:
        tid = self._numbers.setdefault((pid, track), len(self._numbers) + 1)
        start_us, end_us = round(start_s * 1e6, 3), round(end_s * 1e6, 3)
        known = {key: value for key, value in details.items() if value is not None}
        place = {"pid": pid, "tid": tid, "ts": start_us, "dur": round(end_us - start_us, 3)}
        return {"ph": "X", "name": name, **place, "args": known}

    def names(self) -> Iterator[Event]:
        for (pid, track), tid in self._numbers.items():
            yield {
                "ph": "M",
                "name": "thread_name",
                "pid": pid,
                "tid": tid,
                "args": {"name": track},
            }


def render_trace(contents: Contents) -> str:
    findings = contents.findings
    tracks, pid = _Tracks(), findings.info.target.pid or 0
    events = [
        *_phases(findings.profile, tracks),
        *_counters(findings.profile, pid),
        *_gpu_work(contents.trace or GpuTrace(), tracks),
        *(tracks.slice(pid, "gaps", g.reason, g.start_s, g.end_s) for g in findings.profile.gaps),
    ]
    return json.dumps({"traceEvents": [*tracks.names(), *events]}) + "\n"


def _phases(profile: Profile, tracks: _Tracks) -> Iterator[Event]:
    """Samples have no order within a window, so each window shows its commonest stack."""
    for window in profile.windows:
        for thread in window.threads:
            if not thread.seconds:
                continue
            stack = max(thread.seconds, key=thread.seconds.__getitem__)
            frames = [profile.frames[index] for index in profile.stacks[stack]]
            track = f"{thread.thread} (commonest stack)"
            for frame in [frame for frame in frames if frame.library is None] or frames[-1:]:
                span = (window.start_s, window.end_s)
                where = f"{frame.file}:{frame.line}"
                yield tracks.slice(thread.pid, track, frame.name, *span, source=where)


def _counters(profile: Profile, pid: int) -> Iterator[Event]:
    readings = [
        (field, gauge.time_s, getattr(gauge, field))
        for gauge in profile.gauges
        for field in ("host_cpu_percent", "host_rss_bytes")
    ]
    readings += [
        (f"GPU {number} {field}", time_s, getattr(device, field))
        for number, timed in enumerate(readings_by_device(profile).values())
        for time_s, device in timed
        for field in DEVICE_COUNTERS
    ]
    for name, time_s, value in readings:
        if value is not None:
            yield {
                "ph": "C",
                "name": name,
                "pid": pid,
                "ts": time_s * 1e6,
                "args": {"value": value},
            }


def _gpu_work(trace: GpuTrace, tracks: _Tracks) -> Iterator[Event]:
    for lane in trace.lanes:
        for span in lane.spans:
            source = span.file and f"{span.file}:{span.line}"
            details = {"source": source, "range": span.nvtx_range, "bytes": span.size_bytes}
            yield tracks.slice(lane.pid, lane.name, span.name, span.start_s, span.end_s, **details)
