"""Read a run's GPU trace: lanes for a timeline, and findings ranked by what they cost."""

from datetime import datetime

from workbench.guest.messages.trace import NANOSECOND_S
from workbench.record.store import Run
from workbench.record.trace import TRACE_FOLDER, GpuTrace, TraceFinding
from workbench.trace.faults import allocations, copies, kernels
from workbench.trace.intervals import merged
from workbench.trace.lanes import lanes_of
from workbench.trace.process import Process, read_process

RULES = (
    copies.copies_in_a_loop,
    copies.round_trips,
    copies.pageable_copies,
    copies.missed_overlap,
    copies.page_migration,
    kernels.tiny_kernels,
    kernels.idle_gpu,
    kernels.low_occupancy,
    allocations.allocation_faults,
)
LEAST_COST_S = 1e-3
LEAST_COST_SHARE = 0.01  # of the time for which the device was in use
NOTHING_RAN = "No GPU work was recorded. The program may have run on the CPU alone."


def read_trace(run: Run) -> GpuTrace | None:
    """None unless the run was recorded with `--gpu-trace`."""
    folder = run.path(TRACE_FOLDER)
    if not folder.is_dir():
        return None
    paths = [path for path in sorted(folder.glob("*.jsonl")) if path.stem.isdecimal()]
    processes = [read_process(run.path(path)) for path in paths]
    notes = tuple(dict.fromkeys(note for process in processes for note in process.notes))
    launches = [launch for process in processes for launch in process.launches]
    busy = merged([*launches, *(copy for process in processes for copy in process.copies)])
    if not busy:
        return GpuTrace(notes=notes or (NOTHING_RAN,))
    origin_ns = round(datetime.fromisoformat(run.info().started_at).timestamp() / NANOSECOND_S)
    active_s = (busy[-1][1] - busy[0][0]) * NANOSECOND_S
    return GpuTrace(
        lanes=tuple(lane for process in processes for lane in lanes_of(process, origin_ns)),
        findings=ranked_findings(processes, active_s),
        launches=len(launches),
        busy_s=sum(end - start for start, end in busy) * NANOSECOND_S,
        active_s=active_s,
        notes=notes,
    )


def ranked_findings(processes: list[Process], active_s: float) -> tuple[TraceFinding, ...]:
    """One for each kind and line: the costliest, where several processes or kernels share it."""
    found = [finding for process in processes for rule in RULES for finding in rule(process)]
    least_s = max(LEAST_COST_S, LEAST_COST_SHARE * active_s)
    ranked: dict[object, TraceFinding] = {}
    for finding in sorted(found, key=lambda finding: -finding.cost_s):
        if finding.cost_s >= least_s and not _is_explained(finding, found):
            ranked.setdefault((finding.title, finding.file, finding.line), finding)
    return tuple(ranked.values())


def _is_explained(finding: TraceFinding, found: list[TraceFinding]) -> bool:
    """An idle GPU is only the symptom where a fault on the same line accounts for much of it."""
    return finding.kind == "idle-gpu" and any(
        other.kind != finding.kind
        and (other.file, other.line) == (finding.file, finding.line)
        and other.cost_s > finding.cost_s / 2
        for other in found
    )
