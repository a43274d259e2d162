"""Run compute-sanitizer or Nsight Compute on a port, and say in a few lines what it found."""

import re
from collections import Counter
from collections.abc import Iterator

from workbench import units
from workbench.check.inspections import INSPECTIONS, NSIGHT
from workbench.check.job import Candidate, Job
from workbench.check.timing.nsight import Counters, Efficiency, read_counters
from workbench.check.timing.nvidia_tools import ToolFailed, ToolOutput, run_under
from workbench.check.timing.repeats import heaviest_first

PREFIX = "========="
MAX_REPORTS = 200
MAX_SHOWN = 8
SHOWN_UNITS = 3
POOR_EFFICIENCY = 0.6


def inspect_port(job: Job, candidate: Candidate, tool: str) -> str:
    """Raises a `WorkbenchError` if the tool is missing or cannot run."""
    job.progress.say(f"Running {tool} on the {candidate.port.library} port")
    calls, timeout_s = heaviest_first(job.capture.facts), job.options.budget_s
    if tool == NSIGHT:
        return summarise_counters(read_counters(job, candidate, calls[0], timeout_s))
    command = (
        "compute-sanitizer", "--tool", tool, "--print-limit", str(MAX_REPORTS),
        "--show-backtrace", "device",
        "--report-api-errors", "no",  # libraries probe the driver with calls that may fail
    )  # fmt: skip
    return summarise_sanitizer(tool, run_under(command, job, candidate, calls, timeout_s))


def summarise_sanitizer(tool: str, result: ToolOutput) -> str:
    lines = [line.removeprefix(PREFIX) for line in result.log.splitlines()]
    summary = next((line for line in reversed(lines) if "SUMMARY:" in line), "")
    count = re.search(r"\d+", summary)
    refusal = next((line for line in lines if _is_refusal(line)), None)
    last_output = result.output.strip().splitlines()[-1:]
    if count is None or refusal or (count[0] == "0" and not result.port_ended_well):
        why = refusal or "".join(last_output) or "it wrote no summary"
        raise ToolFailed(f"compute-sanitizer could not check this port: {why.strip()}")
    if count[0] == "0":
        raised = [line for line in result.output.splitlines() if re.match(r"Call \d+ raised", line)]
        return "\n".join([f"{tool} found no {INSPECTIONS[tool]} on the captured calls.", *raised])
    reports = Counter(_reports(lines))
    shown = [f"  {times} x {report}" for report, times in reports.most_common(MAX_SHOWN)]
    return "\n".join(
        [f"{tool} found {INSPECTIONS[tool]}: {summary.split(':', 1)[1].strip()}", *shown]
    )


def summarise_counters(kernels: dict[str, Counters]) -> str:
    lines = ["Nsight Compute, on the first launch of each kernel:"]
    for name, counters in sorted(kernels.items(), key=lambda item: -item[1].seconds):
        busiest = sorted(counters.unit_shares.items(), key=lambda item: -item[1])[:SHOWN_UNITS]
        shares = ", ".join(f"{unit} {units.percent(share)}" for unit, share in busiest)
        lines += [f"{name}: {units.seconds(counters.seconds)}", f"  of their peaks: {shares}"]
        if counters.efficiency:
            lines += [f"  {line}" for line in _efficiency_lines(counters.efficiency)]
    return "\n".join(lines)


def _efficiency_lines(found: Efficiency) -> Iterator[str]:
    yield (
        f"occupancy {units.percent(found.occupancy)}; warp efficiency {units.percent(found.warps)};"
        f" coalescing: loads {units.percent(found.loads or None)},"
        f" stores {units.percent(found.stores or None)}"
    )
    if found.warps < POOR_EFFICIENCY:
        yield "Threads of a warp take different paths, or blocks are smaller than a warp."
    if any(0 < share < POOR_EFFICIENCY for share in (found.loads, found.stores)):
        yield "Accesses are scattered. Give neighbouring threads neighbouring elements."


def _is_refusal(line: str) -> bool:
    return bool(re.search(r"not supported|before first instrumented|[Ff]ailed to init", line))


def _reports(lines: list[str]) -> list[str]:
    """Each report's headline and place, without what differs from one thread to the next."""
    reports = []
    for headline, detail in zip(lines, [*lines[1:], ""], strict=True):
        if re.match(r" \S", headline) and detail.startswith("     "):
            text = f"{headline.strip()} {detail.strip()}"
            reports.append(re.sub(r"\+0x[0-9a-f]+| at 0x[0-9a-f]+| \[\d+ hazards\]", "", text))
    return reports
