"""Where the time of a port's call goes, and on which processor it really ran."""

import statistics
from collections import defaultdict
from dataclasses import replace

from workbench.check.timing.sides import Side
from workbench.guest.messages import timing as messages
from workbench.guest.messages.timing import (
    Observed,
    Step,
    Transfer,
)
from workbench.record.measurement import Breakdown, RanOn
from workbench.trace.intervals import covered_s

SHORT_CALL_S = 0.5  # worth running twice, since CUPTI sets itself up during the first
TOKEN_DEVICE_SHARE = 0.02
TOKEN_BYTES = 1024
# Generous ceilings on the host's time for driving the device.
SLOWEST_LAUNCH_S = 2e-4
SLOWEST_COPY_BYTES_PER_S = 5e8


def observe_calls(port: Side) -> list[Observed]:
    """One for each timed call. CUPTI must be attached."""
    first = next(iter(port.samples))
    if port.call_timing(first).median_s < SHORT_CALL_S:
        port.ask(messages.observe(first, _variant(port)))
    return [port.ask(messages.observe(call, _variant(port))) for call in port.samples]


def cupti_breakdown(observed: list[Observed], weights: list[int], call_s: float) -> Breakdown:
    totals = _mean([_totals(call) for call in observed], weights)
    return _breakdown(Breakdown("cupti"), totals, call_s - totals["busy_s"])


def event_breakdown(port: Side) -> Breakdown:
    """Events see only the transfers that the port makes by name, and the stretches between them."""
    calls = [port.ask(messages.observe_with_events(call, _variant(port))) for call in port.samples]
    totals = _mean(list(map(_event_totals, calls)), port.weights())
    if "kernel_s" not in totals:
        return Breakdown("host-clock")
    on_device_s = sum(totals.get(part, 0.0) for part in ("h2d_s", "kernel_s", "d2h_s"))
    return _breakdown(Breakdown("cuda-events"), totals, port.timing().median_s - on_device_s)


def logged_breakdown(calls: list[list[Step]], weights: list[int], call_s: float) -> Breakdown:
    each = [dict.fromkeys(("kernel_s", "launches"), 0.0) for _ in calls]
    for totals, steps in zip(each, calls, strict=True):
        for step in steps:
            count = "launches" if step.kind == "kernel" else f"{step.kind}_count"
            amounts = {
                f"{step.kind}_s": step.seconds,
                f"{step.kind}_bytes": step.size_bytes,
                count: 1,
            }
            totals.update({name: totals.get(name, 0) + n for name, n in amounts.items()})
    totals = _mean(each, weights)
    busy_s = sum(totals.get(part, 0.0) for part in ("h2d_s", "kernel_s", "d2h_s"))
    return _breakdown(Breakdown("port-log"), totals, call_s - busy_s)


def logged_calls(port: Side) -> list[list[Step]]:
    return [port.ask(messages.observe_with_log(call, _variant(port))) for call in port.samples]


def where_it_ran(launched: list[bool], breakdown: Breakdown, original_s: float) -> RanOn:
    """Only kernels are evidence of the GPU, and a token kernel beside CPU work is not enough."""
    if not any(launched):
        return "cpu"
    return "gpu" if all(launched) and not _host_does_the_work(breakdown, original_s) else "mixed"


def _host_does_the_work(breakdown: Breakdown, original_s: float) -> bool:
    host_s = breakdown.host_s or 0.0
    requests = sum(
        count or 0 for count in (breakdown.launches, breakdown.h2d_count, breakdown.d2h_count)
    )
    moved = (breakdown.h2d_bytes or 0) + (breakdown.d2h_bytes or 0)
    driving_s = requests * SLOWEST_LAUNCH_S + moved / SLOWEST_COPY_BYTES_PER_S
    is_token = (breakdown.kernel_s or 0.0) < TOKEN_DEVICE_SHARE * host_s
    # A port that does send its data may prepare it on the host, if that is a small part of the job.
    yardstick_s = max(original_s, host_s) if moved > TOKEN_BYTES else host_s
    return is_token and host_s - driving_s > yardstick_s / 2


def _variant(port: Side) -> int | None:
    return port.new_variant() if port.remembers_answers else None


def _event_totals(transfers: list[Transfer]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for transfer in transfers:
        totals[f"{transfer.way}_s"] += transfer.seconds
        totals[f"{transfer.way}_bytes"] += transfer.size_bytes
        totals[f"{transfer.way}_count"] += 1
        if transfer.since_last_s is not None:
            totals["kernel_s"] += transfer.since_last_s
    return totals


def _totals(call: Observed) -> dict[str, float]:
    launches, copies = call.device.launches, call.device.copies
    on_device = [copy for copy in copies if copy.kind in ("copy", "fill")]
    totals = {
        "busy_s": covered_s([*launches, *copies]),
        "kernel_s": covered_s([*launches, *on_device]),
        "launches": len(launches),
        "syncs": call.syncs,
    }
    for way in ("h2d", "d2h"):
        moved = [copy for copy in copies if copy.kind == way]
        totals[f"{way}_s"] = covered_s(moved)
        totals[f"{way}_bytes"] = sum(copy.size for copy in moved)
        totals[f"{way}_count"] = len(moved)
    return totals


def _mean(calls: list[dict[str, float]], weights: list[int]) -> dict[str, float]:
    names = {name for call in calls for name in call}
    return {
        name: statistics.fmean([call.get(name, 0.0) for call in calls], weights) for name in names
    }


def _breakdown(empty: Breakdown, totals: dict[str, float], host_s: float) -> Breakdown:
    def count(name: str) -> int | None:
        return round(totals[name]) if name in totals else None

    def rate(way: str) -> float | None:
        seconds = totals.get(f"{way}_s")
        return totals[f"{way}_bytes"] / seconds / 1e9 if seconds else None

    return replace(
        empty,
        h2d_s=totals.get("h2d_s"),
        h2d_bytes=count("h2d_bytes"),
        h2d_count=count("h2d_count"),
        h2d_gb_per_s=rate("h2d"),
        kernel_s=totals["kernel_s"],
        launches=count("launches"),
        d2h_s=totals.get("d2h_s"),
        d2h_bytes=count("d2h_bytes"),
        d2h_count=count("d2h_count"),
        d2h_gb_per_s=rate("d2h"),
        syncs=count("syncs"),
        host_s=max(0.0, host_s),
    )
